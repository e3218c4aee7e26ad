//! The tools `memory.*`. A model reads global memories and writes none, so that no workspace's text
//! can reach the others.

use std::sync::Arc;

use colossus_core::contracts::{MemoryInfo, MemoryScope};
use colossus_core::domain::ActionClass;
use schemars::JsonSchema;
use serde::Deserialize;

use super::common::{
    deferred, json_entry, json_list, json_status, record_tool, session_of, supersede_tool,
};
use crate::adapters::Offer;
use crate::adapters::recall::MemoryJournals;
use colossus_core::work::Notes;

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

pub(crate) fn offers(library: Arc<MemoryJournals>) -> [Offer; 3] {
    let tools = [
        record_tool(
            ActionClass::LocalState,
            "memory.create",
            "Remember a fact for later sessions.",
            async |Create { text, scope }, records, call| {
                let scope = scope.unwrap_or(MemoryScope::Workspace);
                let session = match scope {
                    MemoryScope::Session => Some(session_of(&call)?),
                    _ => None,
                };
                Notes::new(records)
                    .create_memory(scope, session, &text)
                    .await
                    .map(|memory| json_status(memory.id, memory.status))
            },
        ),
        supersede_tool::<MemoryInfo>("memory.supersede", "Correct or forget a memory."),
        record_tool(
            ActionClass::Read,
            "memory.search",
            "Search your memories.",
            async move |Search { query }, records, call| {
                let memories = library
                    .search(&records, session_of(&call).ok(), &query, 20)
                    .await?;
                Ok(json_list(&memories, |memory| {
                    json_entry(memory.id, memory.status, &memory.text)
                }))
            },
        ),
    ];
    tools.map(deferred)
}
