use std::sync::{Arc, OnceLock};

use jsonschema::Validator;
use serde_json::Value;

use super::{Access, ToolAdapter};
use crate::contracts::{Caller, Error, ErrorKind, Result, ToolSpec, canonical_json, provider_name, sha256_hex};
use crate::domain::clip;

/// The bound on what a policy is asked about before an effect.
const MAX_ARGUMENT_BYTES: usize = 1 << 20;

/// Every tool of a workspace.
#[derive(Default)]
pub struct Catalog {
    entries: Vec<Entry>,
}

pub(super) struct Entry {
    pub adapter: Arc<dyn ToolAdapter>,
    provider_name: String,
    /// Why no model sees it. Host tools can still use it.
    withheld: Option<String>,
    /// It stays out of the prompt until a model finds it.
    deferred: bool,
    /// Compiled at first use, so that start-up pays for no tool.
    validator: OnceLock<Result<Validator, String>>,
    digest: OnceLock<u32>,
}

impl Catalog {
    pub fn add(&mut self, adapter: Arc<dyn ToolAdapter>, withheld: Option<String>) -> Result<()> {
        let spec = adapter.spec();
        let provider_name = provider_name(&spec.name);
        let refuse = |cause: String, remedy| Err(Error::new(ErrorKind::Config, cause).with_remedy(remedy));
        if provider_name != spec.name.replace('.', "_") {
            return refuse(
                format!("{:?} is not a tool name", spec.name),
                "use 1 to 64 ASCII letters, digits, `.`, `_` and `-`",
            );
        }
        if let Some(twin) = self.find(&provider_name) {
            let cause = format!("the tools {} and {} look the same to a model", twin.adapter.spec().name, spec.name);
            return refuse(cause, "rename one of them");
        }
        if spec.schema.get("type").is_some_and(|kind| kind != "object") {
            return refuse(
                format!("the arguments of {} are not an object", spec.name),
                "take a struct with named fields",
            );
        }
        self.entries.push(Entry {
            adapter,
            provider_name,
            withheld,
            deferred: false,
            validator: OnceLock::new(),
            digest: OnceLock::new(),
        });
        Ok(())
    }

    /// Keeps a tool out of the prompt until a model finds it.
    pub fn defer(&mut self, name: &str) {
        self.entries
            .iter_mut()
            .rfind(|entry| entry.adapter.spec().name == name)
            .into_iter()
            .for_each(|entry| entry.deferred = true);
    }

    /// The tools that this caller's models may use: those in the prompt, or the deferred ones.
    pub(crate) fn usable<'a>(
        &'a self,
        access: &'a Access,
        caller: &'a Caller,
        deferred: bool,
    ) -> impl Iterator<Item = &'a ToolSpec> {
        self.entries
            .iter()
            .filter(move |entry| entry.deferred == deferred && entry.hidden(access, caller).is_none())
            .map(|entry| entry.adapter.spec())
    }

    /// Every tool, each with the reason why this caller's models do not see it, if they do not.
    pub fn survey<'a>(&'a self, access: &Access, caller: &Caller) -> Vec<(&'a ToolSpec, Option<&'a str>)> {
        self.entries.iter().map(|entry| (entry.adapter.spec(), entry.hidden(access, caller))).collect()
    }

    /// The tool with this name, its own or the one that providers see.
    pub(crate) fn spec(&self, name: &str) -> Option<&ToolSpec> {
        self.find(name).map(|entry| entry.adapter.spec())
    }

    /// How arguments do not fit a tool's schema, but for the values that `is_open` says are not known yet.
    #[cfg(feature = "workflow")]
    pub(crate) fn misfit(&self, tool: &str, arguments: &Value, is_open: impl Fn(&Value) -> bool) -> Option<String> {
        let entry = self.find(tool)?;
        let validator = entry.validator.get_or_init(|| compile(&entry.adapter.spec().schema)).as_ref().ok()?;
        let is_whole = |fault: &jsonschema::ValidationError<'_>| {
            ["anyOf", "oneOf"].iter().any(|word| fault.schema_path().as_str().ends_with(word))
        };
        let fault = validator.iter_errors(arguments).find(|fault| !is_open(fault.instance()) && !is_whole(fault))?;
        Some(clip(&fault.to_string(), 300).into())
    }

    /// Changes with what a model is told of the tool.
    pub(crate) fn digest(&self, name: &str) -> u32 {
        let digest = |ToolSpec { description, schema, .. }: &ToolSpec| {
            u32::from_str_radix(&sha256_hex(description.clone() + &canonical_json(schema))[..8], 16).unwrap_or(0)
        };
        self.find(name).map_or(0, |entry| *entry.digest.get_or_init(|| digest(entry.adapter.spec())))
    }

    /// The same tools, each behind another adapter.
    pub(crate) fn wrapped(&self, wrap: impl Fn(Arc<dyn ToolAdapter>) -> Arc<dyn ToolAdapter>) -> Result<Self> {
        let mut catalog = Self::default();
        self.entries.iter().try_for_each(|entry| catalog.add(wrap(entry.adapter.clone()), entry.withheld.clone()))?;
        catalog.entries.iter_mut().zip(&self.entries).for_each(|(new, old)| new.deferred = old.deferred);
        Ok(catalog)
    }

    pub(super) fn find(&self, name: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.provider_name == name || entry.adapter.spec().name == name)
    }
}

impl Entry {
    pub fn hidden(&self, access: &Access, caller: &Caller) -> Option<&str> {
        let spec = self.adapter.spec();
        self.withheld(access)
            .or(caller.remit.hides(spec))
            .or((!caller.has_tool(&spec.name)).then_some("the caller was not granted it"))
    }

    pub fn withheld(&self, access: &Access) -> Option<&str> {
        self.withheld.as_deref().or(access.hides(&self.adapter.spec().name))
    }

    /// Parses arguments and checks them against the schema.
    pub fn validate(&self, arguments: &str) -> Result<Value> {
        let spec = self.adapter.spec();
        let invalid = |cause: String| {
            Error::new(ErrorKind::InvalidToolCall, format!("the arguments of {} {cause}", spec.name))
                .with_remedy("call it again with arguments that fit its schema")
        };
        if arguments.len() > MAX_ARGUMENT_BYTES {
            return Err(invalid("are over the limit of 1 MiB".into()).with_remedy("do the work in smaller calls"));
        }
        let value = serde_json::from_str(arguments).map_err(|cause| invalid(format!("are not JSON: {cause}")))?;
        let validator = self.validator.get_or_init(|| compile(&spec.schema)).as_ref().map_err(|cause| {
            Error::new(ErrorKind::Tool, format!("the schema of {} cannot be used: {cause}", spec.name))
        })?;
        faults(validator, &value).map_or(Ok(value), |faults| Err(invalid(format!("are wrong: {faults}"))))
    }
}

pub fn compile(schema: &Value) -> Result<Validator, String> {
    jsonschema::validator_for(schema)
        .map_err(|cause| format!("at {:?}, {}", cause.instance_path().as_str(), clip(&cause.to_string(), 300)))
}

/// The first few ways in which a value does not fit, for a model to correct.
pub fn faults(validator: &Validator, value: &Value) -> Option<String> {
    let describe = |fault: jsonschema::ValidationError<'_>| match fault.instance_path().as_str() {
        "" => clip(&fault.to_string(), 300).into_owned(),
        path => format!("at {path}, {}", clip(&fault.to_string(), 300)),
    };
    (!validator.is_valid(value))
        .then(|| validator.iter_errors(value).take(5).map(describe).collect::<Vec<_>>().join("; "))
}
