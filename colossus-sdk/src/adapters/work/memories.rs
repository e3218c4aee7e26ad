//! `memory.*`. A model reads global memories and writes none, so that no workspace's text can reach the others.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::notes::superseder;
use super::{deferred, done, entry, listing, session, tool};
use crate::adapters::Offer;
use crate::adapters::recall::Library;
use crate::{ActionClass, MemoryInfo, MemoryScope};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Create {
    text: String,
    /// Default workspace.
    #[schemars(with = "Option<String>", extend("enum" = ["session", "workspace"]))]
    scope: Option<MemoryScope>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Search {
    query: String,
}

pub(crate) fn offers(library: Arc<Library>) -> [Offer; 3] {
    let tools = [
        tool(
            ActionClass::LocalState,
            "memory.create",
            "Remember a fact for later sessions.",
            async |Create { text, scope }, agent, call| {
                let scope = scope.unwrap_or(MemoryScope::Workspace);
                let session = (scope == MemoryScope::Session).then(|| session(&call)).transpose()?;
                agent.create_memory(scope, session, &text).await.map(|memory| done(memory.id, memory.status))
            },
        ),
        superseder::<MemoryInfo>("memory.supersede", "Correct or forget a memory."),
        tool(
            ActionClass::Read,
            "memory.search",
            "Search your memories.",
            async move |Search { query }, agent, call| {
                let found = library.search(&agent, session(&call).ok(), &query, 20).await?;
                Ok(listing(&found, |memory| entry(memory.id, memory.status, &memory.text)))
            },
        ),
    ];
    tools.map(deferred)
}
