//! The part of a run's own terms that is stored with the run.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Error, ErrorKind, Result};
use crate::domain::ActionClass;
use std::any::Any;

/// The most that OpenAI's API takes.
const MAX_STOP_TEXTS: usize = 4;

/// How one run's model generates its replies. What is not set is left to the model's profile.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ModelSettings {
    /// How random the reply is, from 0 to 2.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub temperature: Option<f64>,
    /// The share of the probability from which tokens are sampled, from 0 to 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub top_p: Option<f64>,
    /// The most tokens in one reply. The model's own limit still holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_output_tokens: Option<u32>,
    /// Texts at which the model ends its reply, up to four.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stop: Vec<String>,
    /// Makes sampling repeatable, as far as the provider can.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seed: Option<u64>,
    /// Whether the model must use a tool. A provider is given the choice for the present turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_choice: Option<ToolChoice>,
    /// Asks for readable summaries of the model's reasoning, which the run then shows and stores.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub reasoning_summaries: bool,
}

/// Whether a model must use a tool.
///
/// A demand ends once the run has made a call, so the model can always give its answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ToolChoice {
    /// The model must begin with a tool of its choice.
    Any,
    /// The model must begin with the tool of this name.
    First(String),
    /// The model must answer without a tool.
    None,
}

impl ModelSettings {
    /// Settings that change nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how random the reply is, from 0 to 2.
    #[must_use]
    pub fn temperature(mut self, temperature: f64) -> Self {
        self.temperature = Some(temperature);
        self
    }

    /// Sets the share of the probability from which tokens are sampled, from 0 to 1.
    #[must_use]
    pub fn top_p(mut self, top_p: f64) -> Self {
        self.top_p = Some(top_p);
        self
    }

    /// Lowers the most tokens in one reply.
    #[must_use]
    pub fn max_output_tokens(mut self, tokens: u32) -> Self {
        self.max_output_tokens = Some(tokens);
        self
    }

    /// Adds a text at which the model ends its reply.
    #[must_use]
    pub fn stop(mut self, text: impl Into<String>) -> Self {
        self.stop.push(text.into());
        self
    }

    /// Makes sampling repeatable, as far as the provider can.
    #[must_use]
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = Some(seed);
        self
    }

    /// Has the model begin with a tool, or answer without one.
    #[must_use]
    pub fn tool_choice(mut self, choice: ToolChoice) -> Self {
        self.tool_choice = Some(choice);
        self
    }

    /// Asks for readable summaries of the model's reasoning, as
    /// [`RunEvent::Reasoning`](super::RunEvent::Reasoning).
    #[must_use]
    pub fn reasoning_summaries(mut self) -> Self {
        self.reasoning_summaries = true;
        self
    }

    /// Whether nothing is set.
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Fails for a value that is out of its range.
    pub(crate) fn check(&self) -> Result<()> {
        let is_outside = |value: Option<f64>, most: f64| {
            value.is_some_and(|value| !(0.0..=most).contains(&value))
        };
        let (name, remedy) = if is_outside(self.temperature, 2.0) {
            ("temperature", "use a number from 0 to 2")
        } else if is_outside(self.top_p, 1.0) {
            ("top_p", "use a number from 0 to 1")
        } else if self.max_output_tokens == Some(0) {
            ("max_output_tokens", "allow at least one token")
        } else if self.stop.len() > MAX_STOP_TEXTS || self.stop.iter().any(String::is_empty) {
            ("stop", "give up to four texts, none of them empty")
        } else {
            return Ok(());
        };
        let cause = format!("the model setting {name} is out of range");
        Err(Error::new(ErrorKind::InvalidInput, cause).with_remedy(remedy))
    }
}

/// What the journal keeps of a run's own terms. Of a tool or a hook, which is a closure, it keeps
/// enough to tell whether a process has the same one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredTerms {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<StoredTool>,
    /// The names of the run's hooks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hooks: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<Arc<Value>>,
    #[serde(skip_serializing_if = "ModelSettings::is_empty")]
    pub model_settings: ModelSettings,
    /// True if the run was given a local context.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_local_context: bool,
    /// The name of the model that the run was given instead of a role's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
}

/// A value of any type that one run was given, and that never leaves its process.
#[derive(Clone, Debug, Default)]
pub struct LocalContext(Option<Arc<dyn Any + Send + Sync>>);

impl LocalContext {
    pub fn new(value: impl Any + Send + Sync) -> Self {
        Self(Some(Arc::new(value)))
    }

    pub fn is_given(&self) -> bool {
        self.0.is_some()
    }

    /// Returns the value. Fails if there is none, or it is of another type.
    pub fn get<T: Any + Send + Sync>(&self) -> Result<Arc<T>> {
        let value = self.0.clone().and_then(|value| value.downcast().ok());
        value.ok_or_else(|| {
            let wanted = std::any::type_name::<T>();
            let cause = format!("the run has no local context of the type {wanted}");
            Error::new(ErrorKind::InvalidInput, cause)
                .with_remedy("give the run one when starting it")
        })
    }
}

/// What the journal keeps of one of a run's own tools.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredTool {
    pub name: String,
    pub action: String,
    pub class: ActionClass,
    /// The digest of its description and schema.
    pub digest: u32,
}

impl StoredTerms {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Reads the context as a `T`. Fails if there is none, or it is of another type.
    pub fn context<T: DeserializeOwned>(&self) -> Result<T> {
        read_context(self.context.as_deref())
    }
}

/// Reads a run's context as a `T`. Fails if there is none, or it is of another type.
pub(super) fn read_context<T: DeserializeOwned>(context: Option<&Value>) -> Result<T> {
    let Some(context) = context else {
        return Err(
            Error::new(ErrorKind::InvalidInput, "the run has no context")
                .with_remedy("give the run one when starting it"),
        );
    };
    T::deserialize(context).map_err(|cause| {
        Error::new(
            ErrorKind::InvalidInput,
            "the run's context is of another type",
        )
        .with_source(cause)
        .with_remedy("read it as the type that the run was given")
    })
}
