//! The title and the metadata that a host gives a session.
//!
//! They are a record of their own, so that they can change while a run has the session.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::import::events_of;
use super::store::RecordStore;
use crate::agent::state::{invalid_input, session_stream, title_of};
use crate::contracts::{
    ChatMessage, ErrorKind, Event, Result, Scope, SessionId, SessionInfo, Work, check_text,
};
use crate::journal::{Position, RecordChange, RecordIndex, Versioned, View};

const MAX_TITLE_KIB: usize = 1;
const MAX_ENTRIES: usize = 64;
const MAX_KEY_BYTES: usize = 128;
const MAX_VALUE_BYTES: usize = 4096;
const MAX_CONFLICTS: usize = 16;

/// What a new session begins with.
#[derive(Default)]
pub struct NewSession {
    pub title: Option<String>,
    pub metadata: BTreeMap<String, String>,
    /// Messages from elsewhere.
    pub history: Vec<ChatMessage>,
}

/// A session's title and metadata.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SessionLabel {
    id: SessionId,
    pub title: Option<String>,
    pub metadata: BTreeMap<String, String>,
}

impl Work for SessionLabel {
    const KIND: &'static str = "label";
    type Id = SessionId;
    type Terms = ();

    fn id(&self) -> SessionId {
        self.id
    }

    fn scope(&self) -> Option<String> {
        Some(self.id.to_string())
    }
}

impl SessionLabel {
    /// Reads a session's label, if it has one.
    pub fn read(view: &View<'_>, actor: &str, id: SessionId) -> Result<Option<Versioned<Self>>> {
        view.listed(RecordIndex::Of(actor), &id)
    }

    /// Tidies the title, and fails if it or the metadata is past a limit.
    fn check(&mut self) -> Result<()> {
        if let Some(title) = &mut self.title {
            *title = check_text("title", title, MAX_TITLE_KIB)?;
        }
        let is_usable = |(key, value): (&String, &String)| {
            (1..=MAX_KEY_BYTES).contains(&key.len()) && value.len() <= MAX_VALUE_BYTES
        };
        if self.metadata.len() > MAX_ENTRIES || !self.metadata.iter().all(is_usable) {
            return Err(invalid_input(
                "a session's metadata may have 64 entries, with keys of 1 to 128 bytes and values \
                 of up to 4 KiB",
                "keep ids there, and the rest in your own database",
            ));
        }
        Ok(())
    }
}

impl RecordStore {
    /// Creates a session, with its label and its history in the same commit. No model is called.
    pub async fn create_session(&self, new: NewSession) -> Result<SessionInfo> {
        self.caller.require(Scope::RunsExecute)?;
        let id = SessionId::generate();
        let history = events_of(new.history, &self.storage.redactor)?;
        let first_prompt = history.iter().find_map(|event| match event {
            Event::Prompt { text, .. } => Some(text),
            _ => None,
        });
        let mut events = vec![Event::SessionCreated {
            title: first_prompt.map(|prompt| title_of(prompt)),
            fork: None,
            made_for: None,
        }];
        events.extend(history);

        let mut changes = Vec::new();
        if new.title.is_some() || !new.metadata.is_empty() {
            changes.push(self.new_label(id, new.title, new.metadata)?);
        }
        self.append(
            Position::new_stream(session_stream(id)),
            Some(id),
            events,
            changes,
        )
        .await?;
        self.describe_session(id).await
    }

    /// Returns the change that gives a new session its label.
    pub(crate) fn new_label(
        &self,
        id: SessionId,
        title: Option<String>,
        metadata: BTreeMap<String, String>,
    ) -> Result<RecordChange> {
        let mut label = SessionLabel {
            id,
            title,
            metadata,
        };
        label.check()?;
        self.revise(&mut Versioned::new(label, (), self.caller.id()), "created")
    }

    /// Gives a session another title, and sets entries of its metadata. `None` removes an entry.
    pub async fn label_session(
        &self,
        id: SessionId,
        title: Option<String>,
        entries: BTreeMap<String, Option<String>>,
    ) -> Result<SessionInfo> {
        self.check_can_add_to(Some(id)).await?;
        let mut conflicts = 0;
        loop {
            let stored = self.read(move |reader| SessionLabel::read(reader.view, reader.actor, id));
            let (mut label, verb) = match stored.await? {
                Some(label) => (label, "updated"),
                None => {
                    let empty = SessionLabel {
                        id,
                        title: None,
                        metadata: BTreeMap::new(),
                    };
                    (Versioned::new(empty, (), self.caller.id()), "created")
                }
            };
            if title.is_some() {
                label.info.title = title.clone();
            }
            for (key, value) in entries.clone() {
                match value {
                    Some(value) => label.info.metadata.insert(key, value),
                    None => label.info.metadata.remove(&key),
                };
            }
            label.info.check()?;

            match self.commit(vec![self.revise(&mut label, verb)?]).await {
                Ok(()) => return self.describe_session(id).await,
                Err(error) if error.kind() == ErrorKind::Conflict && conflicts < MAX_CONFLICTS => {
                    conflicts += 1;
                }
                Err(error) => return Err(error),
            }
        }
    }
}
