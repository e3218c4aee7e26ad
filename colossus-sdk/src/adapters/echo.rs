//! A provider and a tool that repeat their input, to try the whole path with no network.

use async_trait::async_trait;
use colossus_core::contracts::Result;
use colossus_core::domain::ActionClass;
use colossus_core::ports::{ModelRequest, Permit, Provider, Reply};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::base::Tool;

/// A provider whose reply is the last message that it was sent.
pub(crate) struct Echo;

#[async_trait]
impl Provider for Echo {
    async fn generate(
        &self,
        permit: Permit<ModelRequest<'_>>,
        reply: &mut Reply<'_>,
    ) -> Result<()> {
        let request = permit.into_request();
        let last_message = request.messages().last();
        reply.text(last_message.map_or("", |message| message.content()));
        Ok(())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    message: String,
}

pub(super) fn tool() -> Tool {
    Tool::new(
        ActionClass::None,
        "echo",
        "Return the message.",
        async |arguments: Arguments, _| Ok(arguments.message),
    )
}
