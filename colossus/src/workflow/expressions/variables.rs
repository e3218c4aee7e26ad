//! The values that expressions can name.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use cel::common::types::CelBool;
use cel::common::value::{CowVal, Val};
use cel::context::VariableResolver;

use super::conversion::to_cel;
use crate::gateway::Redactor;
use crate::workflow::values::{Data, redacted};

// Each has a space, so that no expression can spell such a name by itself.
const STEP_PREFIX: &str = "steps ";
const PRESENCE_PREFIX: &str = "has ";

/// A set of variables, by name. It is cheap to clone.
#[derive(Clone, Default)]
pub(crate) struct Variables(BTreeMap<Arc<str>, Variable>);

/// A value that is cheap to share. It is converted and redacted at most once.
#[derive(Clone)]
pub(crate) struct Variable(Arc<Forms>);

/// A variable's value, and the other forms of it that have been needed so far.
struct Forms {
    data: Data,
    converted: OnceLock<Box<dyn Val>>,
    /// It is set to `None` if the value holds no secret.
    redacted: OnceLock<Option<Variable>>,
}

/// Returns the name of the variable that holds a step's result.
pub(crate) fn step_variable(id: &str) -> String {
    format!("{STEP_PREFIX}{id}")
}

/// Returns the id of the step whose result a variable holds, if it is such a variable.
pub(crate) fn step_id(variable: &str) -> Option<&str> {
    variable.strip_prefix(STEP_PREFIX)
}

/// Returns the name of the variable that says whether another one is set.
pub(super) fn presence_variable(variable: &str) -> String {
    format!("{PRESENCE_PREFIX}{variable}")
}

impl Variables {
    pub fn set(&mut self, name: impl Into<Arc<str>>, data: impl Into<Data>) {
        self.share(name.into(), Variable::new(data.into()));
    }

    /// Sets a variable to a value that others may have too.
    pub fn share(&mut self, name: Arc<str>, variable: Variable) {
        self.0.insert(name, variable);
    }

    /// Sets all the variables of another set.
    pub fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn get(&self, name: &str) -> Option<&Data> {
        self.0.get(name).map(|variable| &variable.0.data)
    }

    /// Returns a copy in which the named variables are redacted, or `None` if they hold no secret.
    pub fn redacted<'a>(
        &self,
        names: impl Iterator<Item = &'a str>,
        redactor: &Redactor,
    ) -> Option<Self> {
        let mut copy = None;
        for name in names {
            if let Some(variable) = self.0.get(name)
                && let Some(clean) = variable.redacted(redactor)
            {
                copy.get_or_insert_with(|| self.clone())
                    .share(name.into(), clean);
            }
        }
        copy
    }
}

impl Variable {
    pub fn new(data: Data) -> Self {
        Self(Arc::new(Forms {
            data,
            converted: OnceLock::new(),
            redacted: OnceLock::new(),
        }))
    }

    /// Returns the value with markers for its secrets, or `None` if it holds none.
    fn redacted(&self, redactor: &Redactor) -> Option<Self> {
        let data = &self.0.data;
        let redact = || {
            let json = redacted(&data.json, redactor);
            if json == data.json {
                return None;
            }
            let gaps = data.gaps.clone();
            Some(Self::new(Data { json, gaps }))
        };
        self.0.redacted.get_or_init(redact).clone()
    }
}

impl VariableResolver for Variables {
    fn resolve<'b>(&'b self, name: &str) -> Option<CowVal<'b, 'b>> {
        if let Some(variable) = name.strip_prefix(PRESENCE_PREFIX) {
            return Some(CowVal::owned(CelBool::from(self.0.contains_key(variable))));
        }
        let forms = &self.0.get(name)?.0;
        let converted = forms.converted.get_or_init(|| to_cel(&forms.data));
        Some(CowVal::Borrowed(&**converted))
    }
}
