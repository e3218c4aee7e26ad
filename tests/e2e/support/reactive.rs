//! A model in this process whose reply depends on what it is sent, for runs that go on at once.

use colossus_sdk::ports::{ModelRequest, Permit, Provider, Reply, async_trait};
use colossus_sdk::{Message, Model, Result, Usage};
use serde_json::Value;

/// The request that a script replies to.
pub struct Asked {
    pub instructions: String,
    pub tools: Vec<String>,
    pub messages: Vec<Message>,
}

impl Asked {
    /// Returns the text of the first message.
    pub fn first(&self) -> &str {
        self.messages[0].content()
    }

    /// Returns the text of the last message.
    pub fn last(&self) -> &str {
        self.messages.last().unwrap().content()
    }

    /// Returns how many replies of the model the request holds.
    pub fn turn(&self) -> usize {
        self.messages
            .iter()
            .filter(|message| matches!(message, Message::Assistant { .. }))
            .count()
    }
}

/// A script's reply.
pub enum Said {
    Text(String),
    Calls(Vec<(&'static str, Value)>),
}

/// Replies with text.
pub fn say(text: impl Into<String>) -> Result<Said> {
    Ok(Said::Text(text.into()))
}

/// Replies with one tool call.
pub fn call(tool: &'static str, arguments: Value) -> Result<Said> {
    Ok(Said::Calls(vec![(tool, arguments)]))
}

struct Reactive<F>(F);

/// Makes a model that passes each request to `script`. Each reply reports 100 input tokens.
pub fn reactive<F, Fut>(script: F) -> Model
where
    F: FnOnce(Asked) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<Said>> + Send,
{
    Model::custom("reactive", Reactive(script))
}

#[async_trait]
impl<F, Fut> Provider for Reactive<F>
where
    F: FnOnce(Asked) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<Said>> + Send,
{
    async fn generate(
        &self,
        permit: Permit<ModelRequest<'_>>,
        reply: &mut Reply<'_>,
    ) -> Result<()> {
        let request = permit.into_request();
        let tools = request
            .tools()
            .iter()
            .map(|tool| tool.name.clone())
            .collect();
        match self.0.clone()(Asked {
            instructions: request.instructions().into(),
            tools,
            messages: request.messages().into(),
        })
        .await?
        {
            Said::Text(text) => reply.text(&text),
            Said::Calls(calls) => calls
                .into_iter()
                .for_each(|(tool, arguments)| reply.call("", tool, arguments.to_string())),
        }
        let mut usage = Usage::default();
        usage.input_tokens = 100;
        reply.usage(usage);
        Ok(())
    }
}
