//! The tools of a workspace and of a run, by name.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use serde_json::Value;

use super::arguments::signature;
use super::schema::{Validator, compile, faults};
use super::{Access, ToolAdapter};
use crate::contracts::{Caller, Error, ErrorKind, Result, ToolSpec, provider_name};

/// The bound on what a policy is asked about before an effect.
const MAX_ARGUMENT_BYTES: usize = 1 << 20;

/// A set of tools: those of a workspace, or a run's own.
#[derive(Default)]
pub struct Catalog {
    /// In the order in which a model is offered them.
    entries: Vec<Entry>,
    /// The index of each entry, under its own name and under the one that providers see.
    by_name: HashMap<String, usize>,
}

/// One tool in a catalogue.
pub(super) struct Entry {
    pub adapter: Arc<dyn ToolAdapter>,
    /// Why no model sees the tool, if none does. Host tools can still use it.
    withheld: Option<String>,
    /// True if the tool stays out of the prompt until a model finds it.
    is_deferred: bool,
    /// True if a run that was offered the tool can be resumed only while its description and
    /// schema are the same.
    is_pinned: bool,
    /// Compiled at first use, so that start-up pays for no tool.
    validator: OnceLock<Result<Validator, String>>,
    digest: OnceLock<u32>,
}

impl Catalog {
    /// Adds a built-in tool, with the reason why no model sees it, if none does.
    ///
    /// Fails if its name is unusable or taken, or its arguments are not an object.
    pub fn add(&mut self, adapter: Arc<dyn ToolAdapter>, withheld: Option<String>) -> Result<()> {
        self.insert(Entry {
            withheld,
            ..Entry::new(adapter)
        })
    }

    /// Adds a run's own tool or a client's, which whoever resumes a run could have declared
    /// differently. It fails as [`add`](Self::add) does.
    pub fn add_pinned(&mut self, adapter: Arc<dyn ToolAdapter>) -> Result<()> {
        self.insert(Entry {
            is_pinned: true,
            ..Entry::new(adapter)
        })
    }

    fn insert(&mut self, entry: Entry) -> Result<()> {
        let spec = entry.adapter.spec();
        let name_for_providers = provider_name(&spec.name);
        let refuse =
            |cause: String, remedy| Err(Error::new(ErrorKind::Config, cause).with_remedy(remedy));
        if name_for_providers != spec.name.replace('.', "_") {
            let cause = format!("{:?} is not a tool name", spec.name);
            return refuse(cause, "use 1 to 64 ASCII letters, digits, `.`, `_` and `-`");
        }
        if let Some(other) = self.spec(&name_for_providers) {
            let cause = if other.name == spec.name {
                format!("two tools are named {}", spec.name)
            } else {
                format!(
                    "the tools {} and {} look the same to a model",
                    other.name, spec.name
                )
            };
            return refuse(cause, "rename one of them");
        }
        if spec.schema.get("type").is_some_and(|kind| kind != "object") {
            let cause = format!("the arguments of {} are not an object", spec.name);
            return refuse(cause, "take a struct with named fields");
        }

        let index = self.entries.len();
        self.by_name.insert(spec.name.clone(), index);
        self.by_name.insert(name_for_providers, index);
        self.entries.push(entry);
        Ok(())
    }

    /// Keeps a tool out of the prompt until a model finds it.
    pub fn defer(&mut self, name: &str) {
        if let Some(&index) = self.by_name.get(name) {
            self.entries[index].is_deferred = true;
        }
    }

    /// Returns every tool, each with the reason why this caller's models do not see it, if they do
    /// not.
    pub fn survey<'a>(
        &'a self,
        access: &Access,
        caller: &Caller,
    ) -> Vec<(&'a ToolSpec, Option<&'a str>)> {
        let describe = |entry: &'a Entry| (entry.adapter.spec(), entry.why_hidden(access, caller));
        self.entries.iter().map(describe).collect()
    }

    /// Returns the tool with this name, which is its own or the one that providers see.
    pub(crate) fn spec(&self, name: &str) -> Option<&ToolSpec> {
        self.find(name).map(|entry| entry.adapter.spec())
    }

    /// Says how arguments do not fit a tool's schema. It passes over the values of which `is_open`
    /// says that they are not known yet.
    #[cfg(feature = "workflow")]
    pub(crate) fn misfit(
        &self,
        tool: &str,
        arguments: &Value,
        is_open: impl Fn(&Value) -> bool,
    ) -> Option<String> {
        let validator = self.find(tool)?.validator().ok()?;
        // A union fails as a whole, so an open value within it may be the cause.
        let is_union = |fault: &jsonschema::ValidationError<'_>| {
            let keyword = fault.schema_path().as_str();
            keyword.ends_with("anyOf") || keyword.ends_with("oneOf")
        };
        let fault = validator
            .errors(arguments)
            .find(|fault| !is_open(fault.instance()) && !is_union(fault))?;
        Some(super::schema::describe(&fault))
    }

    /// Returns the same tools, each behind the adapter that `wrap` makes of it.
    pub(crate) fn wrapped(
        &self,
        wrap: impl Fn(Arc<dyn ToolAdapter>) -> Arc<dyn ToolAdapter>,
    ) -> Result<Self> {
        let mut catalog = Self::default();
        for entry in &self.entries {
            catalog.insert(Entry {
                withheld: entry.withheld.clone(),
                is_deferred: entry.is_deferred,
                is_pinned: entry.is_pinned,
                ..Entry::new(wrap(entry.adapter.clone()))
            })?;
        }
        Ok(catalog)
    }

    pub(super) fn find(&self, name: &str) -> Option<&Entry> {
        self.by_name.get(name).map(|&index| &self.entries[index])
    }

    pub(super) fn entries(&self) -> &[Entry] {
        &self.entries
    }
}

/// All the tools that one run has: the workspace's, and then its own.
#[derive(Clone, Copy)]
pub struct Toolset<'a> {
    access: &'a Access,
    workspace: &'a Catalog,
    own: Option<&'a Catalog>,
}

impl<'a> Toolset<'a> {
    pub(super) fn new(
        access: &'a Access,
        workspace: &'a Catalog,
        own: Option<&'a Catalog>,
    ) -> Self {
        Self {
            access,
            workspace,
            own,
        }
    }

    pub(super) fn find(self, name: &str) -> Option<&'a Entry> {
        self.workspace.find(name).or_else(|| self.own?.find(name))
    }

    /// Returns the tool with this name, which is its own or the one that providers see.
    pub(crate) fn spec(self, name: &str) -> Option<&'a ToolSpec> {
        self.find(name).map(|entry| entry.adapter.spec())
    }

    /// Returns a number that changes with what a model is told of a tool, or 0 for no tool.
    pub(crate) fn digest(self, name: &str) -> u32 {
        self.find(name).map_or(0, Entry::digest)
    }

    /// Whether this is a pinned tool whose description or schema no longer has this digest.
    ///
    /// The workspace's own tools are not pinned, or a new doc comment in the host or a new release
    /// would strand the runs that are parked.
    pub(crate) fn has_changed(self, name: &str, digest: u32) -> bool {
        self.find(name)
            .is_some_and(|entry| entry.is_pinned && entry.digest() != digest)
    }

    /// Returns the tools that this caller's models get in their prompt.
    pub(crate) fn offered(self, caller: &'a Caller) -> impl Iterator<Item = &'a ToolSpec> {
        let offered = self.usable(caller).filter(|entry| !entry.is_deferred);
        offered.map(|entry| entry.adapter.spec())
    }

    /// Returns the tools that this caller's models may use once they have found them.
    pub(super) fn deferred(self, caller: &'a Caller) -> impl Iterator<Item = &'a ToolSpec> {
        let deferred = self.usable(caller).filter(|entry| entry.is_deferred);
        deferred.map(|entry| entry.adapter.spec())
    }

    fn usable(self, caller: &'a Caller) -> impl Iterator<Item = &'a Entry> {
        let own = self.own.map_or(&[][..], Catalog::entries);
        let all = self.workspace.entries.iter().chain(own);
        all.filter(move |entry| entry.why_hidden(self.access, caller).is_none())
    }
}

impl Entry {
    fn new(adapter: Arc<dyn ToolAdapter>) -> Self {
        Self {
            adapter,
            withheld: None,
            is_deferred: false,
            is_pinned: false,
            validator: OnceLock::new(),
            digest: OnceLock::new(),
        }
    }

    /// Says why this caller's models do not see the tool, if they do not.
    pub fn why_hidden(&self, access: &Access, caller: &Caller) -> Option<&str> {
        let spec = self.adapter.spec();
        if let Some(reason) = self.why_withheld(access).or(caller.origin.hides(spec)) {
            return Some(reason);
        }
        (!caller.has_tool(&spec.name)).then_some("the caller was not granted it")
    }

    /// Says why no caller's models see the tool, if none do.
    pub fn why_withheld(&self, access: &Access) -> Option<&str> {
        let name = &self.adapter.spec().name;
        self.withheld.as_deref().or(access.hides(name))
    }

    pub fn digest(&self) -> u32 {
        *self.digest.get_or_init(|| self.adapter.digest())
    }

    /// Returns the compiled schema. Fails for one that cannot be used.
    pub fn validator(&self) -> Result<&Validator> {
        let spec = self.adapter.spec();
        let compiled = self.validator.get_or_init(|| compile(&spec.schema));
        compiled.as_ref().map_err(|cause| {
            let cause = format!("the schema of {} cannot be used: {cause}", spec.name);
            Error::new(ErrorKind::Tool, cause)
        })
    }

    /// Parses arguments and checks them against the schema.
    pub fn validate(&self, arguments: &str) -> Result<Value> {
        let name = &self.adapter.spec().name;
        let invalid = |cause: String| {
            Error::new(
                ErrorKind::InvalidToolCall,
                format!("the arguments of {name} {cause}"),
            )
            .with_remedy(match signature(&self.adapter.spec().schema) {
                Some(fields) => format!("call it again with an object of {fields}"),
                None => "call it again with arguments that fit its schema".into(),
            })
        };
        if arguments.len() > MAX_ARGUMENT_BYTES {
            return Err(invalid("are over the limit of 1 MiB".into())
                .with_remedy("do the work in smaller calls"));
        }
        let value = serde_json::from_str(arguments)
            .map_err(|cause| invalid(format!("are not JSON: {cause}")))?;
        match faults(self.validator()?, &value) {
            Some(faults) => Err(invalid(format!("are wrong: {faults}"))),
            None => Ok(value),
        }
    }
}
