//! A model whose turns the client gives, for an app's own tests.

use std::time::Duration;

use colossus_core::contracts::{Error, ErrorKind};

use crate::call::messages::{ClientRequest, ScriptedRequest, ScriptedTurn};
use crate::serve::{ClientLink, NoAnswer};
use crate::testing::{ScriptedModel, ScriptedReply, SeenRequest};

/// Makes the model of a role, which sends `model.turn` for each of its turns.
pub(super) fn model_of_client(role: String, link: ClientLink) -> ScriptedModel {
    ScriptedModel::new().answer(async move |seen: SeenRequest| {
        let request = ScriptedRequest {
            role,
            instructions: seen.instructions,
            tools: seen.tools,
            messages: seen.messages,
            settings: seen.settings,
        };
        let turn = link
            .ask(ClientRequest::ScriptedTurn(Box::new(request)))
            .await;
        turn.map(reply_of).map_err(error_of)
    })
}

fn reply_of(turn: ScriptedTurn) -> ScriptedReply {
    let mut reply = ScriptedReply::new()
        .delay(Duration::from_millis(turn.delay_ms))
        .usage(turn.input_tokens, turn.output_tokens)
        .reasoning(turn.reasoning)
        .say(turn.text);
    for call in turn.calls {
        reply = reply.call(&call.tool, call.arguments);
    }
    reply
}

fn error_of(no_answer: NoAnswer) -> Error {
    match no_answer {
        NoAnswer::Failed(error) => error,
        NoAnswer::Unreadable(cause) => Error::new(
            ErrorKind::Provider,
            format!("the scripted turn is wrong: {cause}"),
        ),
        NoAnswer::NotSent | NoAnswer::Gone => Error::new(
            ErrorKind::Interrupted,
            "the client that scripts the model has gone",
        ),
    }
}
