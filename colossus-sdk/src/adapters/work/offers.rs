//! Lists the tools for records of work, each with its group.

use std::collections::BTreeMap;

use super::common::deferred;
use super::{agents, notes, plans};
use crate::adapters::Offer;
use crate::base::Group;
use crate::config::NamedAgent;

/// Returns the tools for child agents, goals, tasks, decisions and plans.
pub(crate) fn offers(named_agents: &BTreeMap<String, NamedAgent>) -> Vec<Offer> {
    let mut offers = vec![
        Offer::in_group(Group::Children, agents::delegate(named_agents)),
        Offer::in_group(Group::Children, agents::result()),
        Offer {
            deferred: true,
            ..Offer::in_group(Group::Children, agents::list())
        },
        Offer::in_group(Group::Configured, plans::update_goal()),
    ];
    // A model keeps its list of tasks only if it need not search for the tools first.
    offers.extend(notes::tools().map(|tool| match tool.name() {
        "task.create" | "task.update" => Offer::in_group(Group::Work, tool),
        _ => deferred(tool),
    }));
    offers.extend(plans::tools().map(deferred));
    offers
}
