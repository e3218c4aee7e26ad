//! What a reply rests on besides the conversation: its sources, and the tools that its provider ran.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The most citations that a reply or a run keeps.
const MAX_CITATIONS: usize = 256;

/// A tool that runs at the model's provider. Colossus cannot approve its calls, so it is offered
/// only to a model that is granted it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum HostedTool {
    /// Searches the web.
    WebSearch,
    /// Runs code in the provider's container.
    CodeExecution,
}

impl HostedTool {
    /// The name by which a caller's grant and the access rules know it.
    pub const fn name(self) -> &'static str {
        match self {
            Self::WebSearch => "hosted.web_search",
            Self::CodeExecution => "hosted.code_execution",
        }
    }
}

/// A call that a provider made of one of its own tools.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct HostedCall {
    /// The provider's name for the tool.
    pub name: String,
    /// What the tool was given, as JSON text.
    pub arguments: String,
}

/// A source that a provider names for a reply. None of it is trusted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Citation {
    /// The page's address, if the source is on the web.
    pub url: Option<String>,
    /// The title of the page or the document.
    pub title: Option<String>,
    /// The words that are cited.
    pub quote: Option<String>,
}

impl Citation {
    /// Returns the texts that it has, for editing.
    pub(crate) fn texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        [&mut self.url, &mut self.title, &mut self.quote]
            .into_iter()
            .flatten()
    }

    /// Adds this to a list, unless it is empty, the list has it, or the list is full.
    pub(crate) fn add_to(self, list: &mut Vec<Self>) {
        if self != Self::default() && list.len() < MAX_CITATIONS && !list.contains(&self) {
            list.push(self);
        }
    }
}

/// The sources and the hosted calls of one reply.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Provenance {
    pub hosted_calls: Vec<HostedCall>,
    pub citations: Vec<Citation>,
}

impl Provenance {
    pub fn is_empty(&self) -> bool {
        self.hosted_calls.is_empty() && self.citations.is_empty()
    }

    /// Returns the events that show it.
    pub(crate) fn into_events(self) -> impl Iterator<Item = super::RunEvent> {
        let calls = self
            .hosted_calls
            .into_iter()
            .map(super::RunEvent::HostedCall);
        calls.chain(self.citations.into_iter().map(super::RunEvent::Citation))
    }
}
