use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use colossus_core::domain::lock;
use serde_json::Value;

use crate::ports::{ModelRequest, Permit, Provider, Reply, async_trait};
use crate::{Error, ErrorKind, Message, Model, Result};

/// A model that plays its turns in order, and then fails. Clones share the script and what it was sent.
///
/// ```
/// # use colossus_sdk::{Caller, Colossus, testing::ScriptedModel};
/// # #[tokio::main] async fn main() -> colossus_sdk::Result<()> {
/// let model = ScriptedModel::new().say("Paris.");
/// let colossus = Colossus::open_workspace(".", Caller::app("test")).model(model.clone()).in_memory().await?;
/// assert_eq!(colossus.run("The capital of France?").await?.text(), "Paris.");
/// assert_eq!(model.requests()[0].messages[0].content(), "The capital of France?");
/// # Ok(()) }
/// ```
#[derive(Clone, Default)]
pub struct ScriptedModel(Arc<Mutex<Script>>);

#[derive(Default)]
struct Script {
    turns: VecDeque<Turn>,
    seen: Vec<SeenRequest>,
}

enum Turn {
    Say(String),
    Call(Vec<(String, Value)>),
    Fail(Error),
}

/// What a [`ScriptedModel`] was sent for one turn.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SeenRequest {
    /// The system text.
    pub instructions: String,
    /// The names of the tools on offer.
    pub tools: Vec<String>,
    /// The conversation, with tool results as the model sees them.
    pub messages: Vec<Message>,
}

impl ScriptedModel {
    /// An empty script.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a turn that answers.
    pub fn say(self, text: impl Into<String>) -> Self {
        self.then(Turn::Say(text.into()))
    }

    /// Adds a turn that calls one tool.
    pub fn call(self, tool: &str, arguments: Value) -> Self {
        self.calls([(tool, arguments)])
    }

    /// Adds a turn that calls several tools.
    pub fn calls<'a>(self, calls: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        self.then(Turn::Call(calls.into_iter().map(|(tool, arguments)| (tool.into(), arguments)).collect()))
    }

    /// Adds a turn that fails, as a provider might.
    pub fn fail(self, error: Error) -> Self {
        self.then(Turn::Fail(error))
    }

    /// Every request so far.
    pub fn requests(&self) -> Vec<SeenRequest> {
        lock(&self.0).seen.clone()
    }

    fn then(self, turn: Turn) -> Self {
        lock(&self.0).turns.push_back(turn);
        self
    }
}

#[async_trait]
impl Provider for ScriptedModel {
    async fn generate(&self, permit: Permit<ModelRequest<'_>>, reply: &mut Reply<'_>) -> Result<()> {
        let (request, mut script) = (permit.into_request(), lock(&self.0));
        let tools = request.tools().iter().map(|tool| tool.name.clone()).collect();
        script.seen.push(SeenRequest {
            instructions: request.instructions().into(),
            tools,
            messages: request.messages().into(),
        });
        let ended = || {
            Error::new(ErrorKind::Provider, "the scripted model has no turn left").with_remedy("add one to its script")
        };
        match script.turns.pop_front().ok_or_else(ended)? {
            Turn::Say(text) => text.split_inclusive(' ').for_each(|word| reply.text(word)),
            Turn::Call(calls) => {
                calls.into_iter().for_each(|(tool, arguments)| reply.call("", tool, arguments.to_string()))
            }
            Turn::Fail(error) => return Err(error),
        }
        Ok(())
    }
}

impl From<ScriptedModel> for Model {
    fn from(script: ScriptedModel) -> Self {
        Self::custom("scripted", script)
    }
}
