//! The tool `user.ask`, by which a model puts a question to a person.

use std::sync::Arc;

use colossus_core::domain::ActionClass;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::base::{Cx, Tool};

pub(crate) const NAME: &str = "user.ask";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    #[schemars(length(min = 1, max = 4000))]
    question: String,
}

/// Puts a question to the user. `None` is no answer.
pub(crate) type Answerer = Arc<dyn Fn(String) -> BoxFuture<'static, Option<String>> + Send + Sync>;

/// Makes the tool. The run's client gets the question if there is one, and otherwise `answer` does.
pub(crate) fn tool(answer: Answerer) -> Tool {
    let description = "Ask the user a question, and wait for the answer.";
    Tool::new(
        ActionClass::None,
        NAME,
        description,
        async move |Arguments { question }, cx: Cx| {
            // A person is asked one thing at a time.
            let call = cx.0.gateway_call()?;
            let _turn = call.wait_to_ask("the model asks a question").await?;
            let reply = match call.client() {
                Some(client) => client.ask(question).await,
                None => answer(question).await,
            };
            Ok(reply.ok_or("the user gave no answer; go on without one")?)
        },
    )
}
