//! Operations on sessions.

use std::collections::BTreeMap;

use colossus_core::agent::NewSession;
use colossus_core::contracts::{
    Attachment, ChatMessage, Message, Result, RunId, SessionId, SessionInfo,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::replies::Erased;
use crate::call::{Local, Target, operations};

/// A message, with the content of the attachments that its own JSON only names.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct WholeMessage {
    message: Message,
    attachments: Vec<Attachment>,
}

/// Some of a session's messages.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct MessagePage {
    messages: Vec<Message>,
    /// If there are earlier ones, the `before` that lists them.
    earlier: Option<u64>,
}

operations!(
    /// Creates a session. No model is called, and nothing is charged.
    #[operation("sessions.new", Application, Write)]
    async fn create(
        local: &Local,
        title: Option<String>,
        /// The host's own names and values.
        #[serde(default)]
        metadata: BTreeMap<String, String>,
        /// The history that it begins with.
        #[serde(default)]
        messages: Vec<ChatMessage>,
    ) -> Result<SessionInfo> {
        local.agent.runtime.gateway.refresh_secrets().await;
        let new = NewSession {
            title,
            metadata,
            history: messages,
        };
        local.agent.records().create_session(new).await
    }

    /// Creates a session that begins with a history from elsewhere.
    #[operation("sessions.import", Application, Write)]
    async fn import(
        local: &Local,
        /// Chat Completions messages, oldest first.
        messages: Vec<ChatMessage>,
        title: Option<String>,
    ) -> Result<SessionInfo> {
        Self::create(local, title, BTreeMap::new(), messages).await
    }

    /// Gives a session another title.
    #[operation("sessions.rename", Application, Write)]
    async fn rename(local: &Local, id: SessionId, title: String) -> Result<SessionInfo> {
        let records = local.agent.records();
        records
            .label_session(id, Some(title), BTreeMap::new())
            .await
    }

    /// Sets entries of a session's metadata, and keeps the others.
    #[operation("sessions.set-metadata", Application, Write)]
    async fn set_metadata(
        local: &Local,
        id: SessionId,
        /// A value of null removes its entry.
        metadata: BTreeMap<String, Option<String>>,
    ) -> Result<SessionInfo> {
        local
            .agent
            .records()
            .label_session(id, None, metadata)
            .await
    }

    /// Lists the caller's sessions, newest first.
    #[operation("sessions.list", Application, Read)]
    async fn list(
        local: &Local,
        /// The most to return. The default is 100.
        limit: Option<usize>,
        /// The last id of the page before.
        before: Option<SessionId>,
        /// Only those that have all of these words, in their title or their messages.
        search: Option<String>,
        /// Only those whose metadata has all of these entries.
        #[serde(default)]
        metadata: BTreeMap<String, String>,
    ) -> Result<Vec<SessionInfo>> {
        let page = local.page(limit, before)?;
        if search.is_none() && metadata.is_empty() {
            return local.agent.records().sessions(page).await;
        }
        find(local, search, metadata, before, page.limit).await
    }

    /// Describes a session.
    #[operation("sessions.show", Application, Read)]
    async fn show(local: &Local, id: SessionId) -> Result<SessionInfo> {
        local.agent.records().session(id).await
    }

    /// Describes the session that was created or prompted last, if there is one.
    #[operation("sessions.latest", Application, Read)]
    async fn latest(local: &Local) -> Result<Option<SessionInfo>> {
        local.agent.records().latest_session().await
    }

    /// Lists a session's messages, oldest first.
    #[operation("sessions.messages", Application, Read)]
    async fn list_messages(local: &Local, id: SessionId) -> Result<Vec<Message>> {
        local.agent.records().messages(id).await
    }

    /// Lists the messages of a session's latest prompts, oldest first. Its cost does not grow with
    /// the session's length.
    #[operation("sessions.latest-messages", Application, Read)]
    async fn latest_messages(
        local: &Local,
        id: SessionId,
        /// How many prompts to list, each with all that followed it. The default is 100.
        limit: Option<usize>,
        /// The `earlier` of the page after.
        before: Option<u64>,
    ) -> Result<MessagePage> {
        let turns = local.page(limit, None::<SessionId>)?.limit;
        let records = local.agent.records();
        let (messages, earlier) = records.latest_messages(id, turns, before).await?;
        Ok(MessagePage { messages, earlier })
    }

    /// Lists a session's messages, oldest first, each with the content of its attachments.
    #[operation("sessions.whole-messages", Application, Read)]
    async fn whole_messages(local: &Local, id: SessionId) -> Result<Vec<WholeMessage>> {
        let messages = Self::list_messages(local, id).await?;
        Ok(messages.into_iter().map(WholeMessage::new).collect())
    }

    /// Lists the runs in a session's history, newest first, also those from before it was forked.
    #[operation("sessions.runs", Application, Read)]
    async fn run_ids(local: &Local, id: SessionId) -> Result<Vec<RunId>> {
        local.agent.records().run_ids(id).await
    }

    /// Branches a session, and describes the branch.
    #[operation("sessions.fork", Application, Write)]
    async fn fork(
        local: &Local,
        id: SessionId,
        /// The run at whose end to branch. The default is the last one that has ended.
        at: Option<RunId>,
        /// Keeps only what the user and the assistant said.
        #[serde(default)]
        visible_only: bool,
    ) -> Result<SessionInfo> {
        local.agent.control().fork(id, at, visible_only).await
    }

    /// Removes, for good, all that was said and kept in a session.
    #[operation("sessions.erase", Application, Write)]
    async fn erase(local: &Local, id: SessionId) -> Result<Erased> {
        local.agent.control().erase(id).await?;
        let caller = local.agent.caller.id();
        local.setup.stop_background(caller, Some(id)).await;
        local
            .setup
            .purge_erased(&local.agent.runtime.journal)
            .await?;
        Ok(Erased::new(id))
    }
);

/// Returns the newest sessions that match.
#[cfg(feature = "session-search")]
async fn find(
    local: &Local,
    text: Option<String>,
    metadata: BTreeMap<String, String>,
    before: Option<SessionId>,
    limit: usize,
) -> Result<Vec<SessionInfo>> {
    let caller = &local.agent.caller;
    caller.require(colossus_core::contracts::Scope::RunsRead)?;
    let query = crate::adapters::session_index::SessionQuery {
        actor: caller.id().into(),
        text,
        metadata,
        before,
        limit,
    };
    let journal = &local.agent.runtime.journal;
    let index = local.setup.session_indexes.of(journal);
    let is_encrypted = journal.is_encrypted();
    let ids = journal.read(move |view| index.search(view, is_encrypted, &query));
    local.agent.records().sessions_with_ids(ids.await?).await
}

#[cfg(not(feature = "session-search"))]
async fn find(
    _: &Local,
    _: Option<String>,
    _: BTreeMap<String, String>,
    _: Option<SessionId>,
    _: usize,
) -> Result<Vec<SessionInfo>> {
    Err(crate::base::not_built(
        "search of sessions",
        "session-search",
    ))
}

/// Lists a session's messages with their attachments, also through a worker.
pub(crate) async fn messages(target: &Target, id: SessionId) -> Result<Vec<Message>> {
    let messages = whole_messages(target, id).await?.into_iter();
    Ok(messages.map(WholeMessage::into_message).collect())
}

impl WholeMessage {
    fn new(mut message: Message) -> Self {
        let attachments = attachments_of(&mut message).cloned().unwrap_or_default();
        Self {
            message,
            attachments,
        }
    }

    fn into_message(mut self) -> Message {
        if let Some(named) = attachments_of(&mut self.message) {
            *named = self.attachments;
        }
        self.message
    }
}

fn attachments_of(message: &mut Message) -> Option<&mut Vec<Attachment>> {
    match message {
        Message::User { attachments, .. } => Some(attachments),
        Message::Tool(result) => Some(&mut result.attachments),
        _ => None,
    }
}
