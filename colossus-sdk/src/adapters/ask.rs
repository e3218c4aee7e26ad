use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{ActionClass, Cx, Tool};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    #[schemars(length(min = 1, max = 4000))]
    question: String,
}

pub(crate) fn tool<F, Fut>(answer: Arc<F>) -> Tool
where
    F: FnOnce(String) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Option<String>> + Send + 'static,
{
    let description = "Ask the user a question, and wait for the answer.";
    Tool::new(ActionClass::None, "user.ask", description, async move |Arguments { question }, cx: Cx| {
        let _turn = cx.0.persons_attention().await?;
        let given = match cx.0.attendant() {
            Some(client) => client.ask(question).await,
            None => F::clone(&answer)(question).await,
        };
        Ok(given.ok_or("the user gave no answer; go on without one")?)
    })
}
