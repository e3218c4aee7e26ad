//! A process's rules, in a form that tells whether another process is at least as strict.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Error, ErrorKind, Result};
use crate::domain::ApprovalMode;

/// The rules that a client asks for, or that a worker has. Each is named by its field in the
/// configuration.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Rules {
    /// Lists that forbid, such as `access.paths.deny`. A longer one is stricter.
    pub restrictions: BTreeMap<String, BTreeSet<String>>,
    /// Lists that permit, such as `sandbox.networkDestinations`. An absent one permits everything.
    pub permissions: BTreeMap<String, BTreeSet<String>>,
    /// Upper limits, such as `agent.maxTurns`. An absent one limits nothing.
    pub limits: BTreeMap<String, f64>,
    /// The mode that the client chose, if any. It is applied rather than compared: the stricter of
    /// the two holds.
    pub approval_mode: Option<ApprovalMode>,
}

impl Rules {
    /// Fails if these rules would allow something that `asked` does not.
    pub fn check_as_strict_as(&self, asked: &Self) -> Result<()> {
        let Some(difference) = self.first_looser_rule(asked) else {
            return Ok(());
        };
        let cause =
            format!("the worker does not keep to the rules that were asked for: {difference}");
        Err(Error::new(ErrorKind::Config, cause).with_remedy(
            "restart the worker with the same configuration, \
             or stop it and do the work without one",
        ))
    }

    /// Describes the first of these rules that allows more than `asked`, if any does.
    fn first_looser_rule(&self, asked: &Self) -> Option<String> {
        for (name, entries) in &asked.restrictions {
            let own = self.restrictions.get(name);
            let is_missing = |entry: &&String| own.is_none_or(|own| !own.contains(*entry));
            if let Some(missing) = entries.iter().find(is_missing) {
                return Some(format!("its {name} lacks {missing}"));
            }
        }
        for (name, entries) in &asked.permissions {
            let Some(own) = self.permissions.get(name) else {
                return Some(format!("it is not bound by {name}"));
            };
            if let Some(extra) = own.difference(entries).next() {
                return Some(format!("its {name} also has {extra}"));
            }
        }
        for (name, limit) in &asked.limits {
            if self.limits.get(name).is_none_or(|own| own > limit) {
                return Some(format!("its {name} is over {limit}"));
            }
        }
        None
    }
}
