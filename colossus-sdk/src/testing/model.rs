//! A model that plays a script, for an app's tests.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use colossus_core::contracts::{Error, ErrorKind, Message, ModelSettings, Result};
use colossus_core::domain::lock;
use colossus_core::ports::{ModelRequest, Permit, Provider, Reply};
use futures_util::future::BoxFuture;
use serde_json::Value;

use super::ScriptedReply;
use crate::compose::Model;

/// A model that plays its turns in order. After them it [answers by a closure](Self::answer), or
/// fails if it has none. Clones share the script and the record of what it was sent.
///
/// ```
/// # use colossus_sdk::{Caller, Colossus, testing::ScriptedModel};
/// # #[tokio::main] async fn main() -> colossus_sdk::Result<()> {
/// let model = ScriptedModel::new().say("Paris.");
/// let open = Colossus::open_workspace(".", Caller::app("test"));
/// let colossus = open.model(model.clone()).in_memory().await?;
/// assert_eq!(colossus.run("The capital of France?").await?.text(), "Paris.");
/// assert_eq!(model.requests()[0].messages[0].content(), "The capital of France?");
/// # Ok(()) }
/// ```
#[derive(Clone, Default)]
pub struct ScriptedModel(Arc<Mutex<Script>>);

#[derive(Default)]
struct Script {
    turns: VecDeque<Result<ScriptedReply>>,
    answerer: Option<Answerer>,
    seen: Vec<SeenRequest>,
}

type Answerer = Arc<dyn Fn(SeenRequest) -> BoxFuture<'static, Result<ScriptedReply>> + Send + Sync>;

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
    /// The settings that the run chose.
    pub settings: ModelSettings,
}

impl ScriptedModel {
    /// An empty script.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a turn that answers.
    pub fn say(self, text: impl Into<String>) -> Self {
        self.reply(ScriptedReply::new().say(text))
    }

    /// Adds a turn that calls one tool.
    pub fn call(self, tool: &str, arguments: Value) -> Self {
        self.calls([(tool, arguments)])
    }

    /// Adds a turn that calls several tools.
    pub fn calls<'a>(self, calls: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        let mut reply = ScriptedReply::new();
        for (tool, arguments) in calls {
            reply = reply.call(tool, arguments);
        }
        self.reply(reply)
    }

    /// Adds a turn with any reply, such as a slow one.
    pub fn reply(self, reply: ScriptedReply) -> Self {
        self.then(Ok(reply))
    }

    /// Adds a turn that fails, as a provider might.
    pub fn fail(self, error: Error) -> Self {
        self.then(Err(error))
    }

    /// Has `answer` reply to every request for which no turn is left. Runs that go on at once can
    /// then share the model.
    ///
    /// ```
    /// # use colossus_sdk::testing::{ScriptedModel, ScriptedReply, SeenRequest};
    /// let model = ScriptedModel::new().answer(async |request: SeenRequest| {
    ///     let said = request.messages.last().map_or("", |message| message.content());
    ///     Ok(ScriptedReply::new().say(format!("You said: {said}")))
    /// });
    /// ```
    pub fn answer<F, Fut>(self, answer: F) -> Self
    where
        F: FnOnce(SeenRequest) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<ScriptedReply>> + Send + 'static,
    {
        let answerer: Answerer = Arc::new(move |request| Box::pin(answer.clone()(request)));
        lock(&self.0).answerer = Some(answerer);
        self
    }

    /// Every request so far.
    pub fn requests(&self) -> Vec<SeenRequest> {
        lock(&self.0).seen.clone()
    }

    fn then(self, turn: Result<ScriptedReply>) -> Self {
        lock(&self.0).turns.push_back(turn);
        self
    }

    /// Records a request, and returns the reply to it.
    async fn reply_to(&self, request: SeenRequest) -> Result<ScriptedReply> {
        let answerer = {
            let mut script = lock(&self.0);
            if let Some(turn) = script.turns.pop_front() {
                script.seen.push(request);
                return turn;
            }
            script.seen.push(request.clone());
            script.answerer.clone()
        };
        match answerer {
            Some(answer) => answer(request).await,
            None => {
                let cause = "the scripted model has no turn left";
                Err(Error::new(ErrorKind::Provider, cause).with_remedy("add one to its script"))
            }
        }
    }
}

#[async_trait]
impl Provider for ScriptedModel {
    async fn generate(
        &self,
        permit: Permit<ModelRequest<'_>>,
        reply: &mut Reply<'_>,
    ) -> Result<()> {
        let request = permit.into_request();
        let seen = SeenRequest {
            instructions: request.instructions().into(),
            tools: request
                .tools()
                .iter()
                .map(|tool| tool.name.clone())
                .collect(),
            messages: request.messages().into(),
            settings: request.settings().clone(),
        };
        self.reply_to(seen).await?.play(reply).await;
        Ok(())
    }
}

impl From<ScriptedModel> for Model {
    fn from(script: ScriptedModel) -> Self {
        Self::custom("scripted", script)
    }
}
