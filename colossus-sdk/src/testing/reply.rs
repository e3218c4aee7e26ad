//! One reply of a scripted model.

use std::time::Duration;

use colossus_core::contracts::Usage;
use colossus_core::ports::Reply;
use serde_json::Value;

/// What a [`ScriptedModel`](super::ScriptedModel) does in one turn. Its parts are streamed in the
/// order in which they were added.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ScriptedReply {
    parts: Vec<Part>,
    delay: Duration,
    usage: Usage,
}

#[derive(Clone, Debug)]
enum Part {
    Reasoning(String),
    Text(String),
    Call { tool: String, arguments: String },
}

impl ScriptedReply {
    /// An empty reply.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a summary of reasoning, which is streamed word by word. Only a run whose settings ask
    /// for summaries shows it.
    pub fn reasoning(mut self, summary: impl Into<String>) -> Self {
        self.parts.push(Part::Reasoning(summary.into()));
        self
    }

    /// Adds text, which is streamed word by word.
    pub fn say(mut self, text: impl Into<String>) -> Self {
        self.parts.push(Part::Text(text.into()));
        self
    }

    /// Adds a call to a tool. Its arguments are streamed in several pieces.
    pub fn call(mut self, tool: &str, arguments: Value) -> Self {
        self.parts.push(Part::Call {
            tool: tool.into(),
            arguments: arguments.to_string(),
        });
        self
    }

    /// Waits this long before each piece of the stream.
    pub fn delay(mut self, delay: Duration) -> Self {
        self.delay = delay;
        self
    }

    /// Sets the tokens that the reply reports. Without this, they are estimated.
    pub fn usage(mut self, input_tokens: u64, output_tokens: u64) -> Self {
        self.usage.input_tokens = input_tokens;
        self.usage.output_tokens = output_tokens;
        self
    }

    /// Writes the reply as a provider would.
    pub(super) async fn play(&self, reply: &mut Reply<'_>) {
        for (index, part) in self.parts.iter().enumerate() {
            match part {
                Part::Reasoning(summary) => {
                    for word in summary.split_inclusive(' ') {
                        self.pause().await;
                        reply.reasoning(word);
                    }
                }
                Part::Text(text) => {
                    for word in text.split_inclusive(' ') {
                        self.pause().await;
                        reply.text(word);
                    }
                }
                Part::Call { tool, arguments } => {
                    for piece in arguments.split_inclusive([' ', ':', ',']) {
                        self.pause().await;
                        reply.call_piece(index, "", tool, piece);
                    }
                    reply.call("", tool, arguments);
                }
            }
        }
        reply.usage(self.usage);
    }

    async fn pause(&self) {
        if !self.delay.is_zero() {
            tokio::time::sleep(self.delay).await;
        }
    }
}
