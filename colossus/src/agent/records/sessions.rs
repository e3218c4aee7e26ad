//! Creates a caller's sessions, and reads them and their histories.

use super::labels::SessionLabel;
use super::store::{Page, RecordStore};
use crate::agent::state::{Lineage, Progress, session_stream};
use crate::contracts::{
    Compaction, ErrorKind, Event, Message, Result, RunId, Scope, SessionId, SessionInfo,
    SnapshotInfo, Timestamp,
};
use crate::journal::{Kind, Located, Position, Record, View, misplaced};

/// The start of a session, or of a run in it.
struct SessionUse {
    /// The id of the session or of the run.
    id: String,
    session: SessionId,
    /// False for the session of a child agent or of a workflow's step.
    is_conversation: bool,
}

impl RecordStore {
    /// Lists the caller's sessions.
    pub async fn sessions(&self, page: Page) -> Result<Vec<SessionInfo>> {
        let read = |view: &View<'_>, located, first| {
            let session = read_session(view, located, first)?;
            Ok((!session.is_branch()).then_some(session))
        };
        self.list_owned_by(Kind::Session, self.caller.id().into(), page, read)
            .await
    }

    /// Describes one of the caller's sessions.
    pub async fn session(&self, id: SessionId) -> Result<SessionInfo> {
        self.caller.require(Scope::RunsRead)?;
        self.describe_session(id).await
    }

    /// Describes these sessions, but for those that are gone or are another caller's.
    pub async fn sessions_with_ids(&self, ids: Vec<SessionId>) -> Result<Vec<SessionInfo>> {
        self.caller.require(Scope::RunsRead)?;
        self.read(move |reader| {
            let mut sessions = Vec::new();
            for id in ids {
                match reader
                    .view
                    .find(Kind::Session, reader.actor, &id.to_string())
                {
                    Ok((located, first)) => {
                        sessions.push(read_session(reader.view, located, first)?)
                    }
                    Err(gone) if gone.kind() == ErrorKind::NotFound => {}
                    Err(error) => return Err(error),
                }
            }
            Ok(sessions)
        })
        .await
    }

    /// Describes a session, and checks no scope.
    pub(crate) async fn describe_session(&self, id: SessionId) -> Result<SessionInfo> {
        self.find(Kind::Session, id, read_session).await
    }

    /// Creates a session whose first event is `created`.
    pub(crate) async fn create_session_with(&self, created: Event) -> Result<SessionInfo> {
        self.caller.require(Scope::RunsExecute)?;
        let id = SessionId::generate();
        self.append(
            Position::new_stream(session_stream(id)),
            Some(id),
            [created],
            Vec::new(),
        )
        .await?;
        self.describe_session(id).await
    }

    /// Fails unless the caller may add a record, and owns the session that it is for.
    pub(crate) async fn check_can_add_to(&self, session: Option<SessionId>) -> Result<()> {
        self.require(Scope::RunsExecute)?;
        match session {
            Some(id) => self.describe_session(id).await.map(drop),
            None => Ok(()),
        }
    }

    /// Lists the snapshots that a session's compactions and restorations have made.
    pub async fn snapshots(&self, id: SessionId, page: Page) -> Result<Vec<SnapshotInfo>> {
        self.session(id).await?;
        let read = |_: &View<'_>, _, first| {
            snapshot_in(first).map(|(snapshot, at)| Some(snapshot.info(at)))
        };
        self.list_owned_by(Kind::Snapshot, session_stream(id), page, read)
            .await
    }

    /// Returns the session that was created or prompted last. Those of child agents and of
    /// workflows' steps do not count.
    pub async fn latest_session(&self) -> Result<Option<SessionInfo>> {
        let created = self.latest_conversation(Kind::Session).await?;
        let prompted = self.latest_conversation(Kind::Run).await?;
        // Ids sort by time, more finely than timestamps do.
        let latest = created
            .into_iter()
            .chain(prompted)
            .max_by(|one, other| one.id.cmp(&other.id));
        match latest {
            Some(latest) => self.session(latest.session).await.map(Some),
            None => Ok(None),
        }
    }

    /// Returns the newest session or run that is part of a person's conversation.
    async fn latest_conversation(&self, kind: Kind) -> Result<Option<SessionUse>> {
        let read = move |view: &View<'_>, located: Located, first: Record| {
            let created = view.record(&located.stream, 1)?.event;
            Ok(SessionUse {
                id: first.id(kind).ok_or_else(misplaced)?,
                session: first.id(Kind::Session).ok_or_else(misplaced)?,
                is_conversation: matches!(created, Event::SessionCreated { made_for: None, .. }),
            })
        };
        // Usually it is the very first.
        let mut page = Page::newest(1);
        loop {
            let listed = self.list_own(kind, page, read).await?;
            let Some(oldest) = listed.last() else {
                return Ok(None);
            };
            page = Page {
                before: Some(oldest.id.clone()),
                ..Page::newest(64)
            };
            if let Some(latest) = listed.into_iter().find(|used| used.is_conversation) {
                return Ok(Some(latest));
            }
        }
    }

    /// Returns every message of a session, with whole tool results. What providers attached and
    /// what the model was told as background are left out.
    pub async fn messages(&self, id: SessionId) -> Result<Vec<Message>> {
        self.caller.require(Scope::RunsRead)?;
        self.find(Kind::Session, id, |view, located, _| {
            read_messages(view, &located.stream)
        })
        .await
    }

    /// Returns the messages of a session's last `turns` prompts, or of those before a place. It reads
    /// no earlier ones. If there are any, it also returns the place before which they are.
    pub async fn latest_messages(
        &self,
        id: SessionId,
        turns: usize,
        before: Option<u64>,
    ) -> Result<(Vec<Message>, Option<u64>)> {
        self.caller.require(Scope::RunsRead)?;
        self.find(Kind::Session, id, move |view, located, _| {
            let mut lineage = Lineage::to_end(view, &located.stream)?;
            if let Some(place) = before {
                lineage.end_before(place);
            }
            let Some(start) = start_of_turns(view, &lineage, turns)? else {
                return Ok((messages_from(view, &lineage, 1)?, None));
            };
            let messages = messages_from(view, &lineage, start)?;
            lineage.end_before(start);
            // The first record of each part only creates its session.
            let has_earlier = lineage.parts.iter().any(|part| part.last > 1);
            Ok((messages, has_earlier.then_some(start)))
        })
        .await
    }

    /// Returns the ids of a session's runs, newest first, with those of the history that it was
    /// forked from.
    pub async fn run_ids(&self, id: SessionId) -> Result<Vec<RunId>> {
        self.caller.require(Scope::RunsRead)?;
        self.find(Kind::Session, id, |view, located, _| {
            let mut ids = Vec::new();
            for part in Lineage::to_end(view, &located.stream)?.parts {
                part.each(view, 1, |record| {
                    if matches!(record.event, Event::RunStarted(_)) {
                        ids.extend(record.id::<RunId>(Kind::Run));
                    }
                })?;
            }
            ids.reverse();
            Ok(ids)
        })
        .await
    }
}

/// Reads what a search can find of a conversation: the session, and all that the user and the
/// assistant have said. Returns `None` if it is gone, or is no person's conversation.
pub fn searchable_session(
    view: &View<'_>,
    actor: &str,
    id: SessionId,
) -> Result<Option<(SessionInfo, Vec<Message>)>> {
    let (located, first) = match view.find(Kind::Session, actor, &id.to_string()) {
        Err(gone) if gone.kind() == ErrorKind::NotFound => return Ok(None),
        found => found?,
    };
    let stream = located.stream.clone();
    let session = read_session(view, located, first)?;
    if session.made_for.is_some() {
        return Ok(None);
    }
    let mut said = read_messages(view, &stream)?;
    said.retain(|message| {
        matches!(
            message,
            Message::Assistant { .. }
                | Message::User {
                    from_runtime: false,
                    ..
                }
        )
    });
    Ok(Some((session, said)))
}

fn read_messages(view: &View<'_>, stream: &str) -> Result<Vec<Message>> {
    messages_from(view, &Lineage::to_end(view, stream)?, 1)
}

/// Reads the messages of a history from a place on, which is its start or that of a turn.
fn messages_from(view: &View<'_>, lineage: &Lineage, place: u64) -> Result<Vec<Message>> {
    let mut messages = Vec::new();
    for part in &lineage.parts {
        let mut progress = Progress::default();
        part.each(view, place, |mut record| {
            match &mut record.event {
                Event::Reply { opaque, .. } => *opaque = None,
                Event::Background { .. } | Event::Recalled { .. } => return,
                _ => {}
            }
            let started_run = record
                .id(Kind::Run)
                .filter(|_| matches!(record.event, Event::Prompt { .. }));
            let mut completed = progress.apply_record(record);
            if let Some((_, Message::User { run_id, .. })) = completed.first_mut() {
                *run_id = started_run;
            }
            messages.extend(completed);
        })?;
        for result in progress.unstarted() {
            messages.extend(progress.apply(part.last, None, Timestamp::now(), result));
        }
    }
    Ok(messages.into_iter().map(|(_, message)| message).collect())
}

/// Returns the place at which the last `turns` turns of a history begin, if it has that many.
fn start_of_turns(view: &View<'_>, lineage: &Lineage, turns: usize) -> Result<Option<u64>> {
    let mut seen = 0;
    for part in lineage.parts.iter().rev() {
        let found = view.rfind(&part.stream, part.last, |record| {
            let begins_turn = match record.event {
                Event::RunStarted(_) => true,
                // An imported prompt has no run.
                Event::Prompt { .. } => record.id::<RunId>(Kind::Run).is_none(),
                _ => false,
            };
            seen += usize::from(begins_turn);
            (begins_turn && seen >= turns).then_some(part.inherited + record.version)
        })?;
        if found.is_some() {
            return Ok(found);
        }
    }
    Ok(None)
}

fn read_session(view: &View<'_>, located: Located, first: Record) -> Result<SessionInfo> {
    let id = first.id(Kind::Session).ok_or_else(misplaced)?;
    let Event::SessionCreated {
        title,
        fork,
        made_for,
    } = first.event
    else {
        return Err(misplaced());
    };
    let last_version = view.position(&located.stream)?.version;
    let last = view.record(&located.stream, last_version)?;
    // Only a few records, such as those of a compaction, belong to no run.
    let last_run_id = match last.id(Kind::Run) {
        None => {
            let found = view.rfind(&located.stream, last.version, |record| {
                let run = record.id(Kind::Run);
                // A reply without a run was imported, and so was all before it.
                (run.is_some() || matches!(record.event, Event::Reply { .. })).then_some(run)
            })?;
            found.flatten()
        }
        own => own,
    };
    let (given_title, metadata) = match SessionLabel::read(view, &first.actor, id)? {
        Some(label) => (label.info.title, label.info.metadata),
        None => Default::default(),
    };
    Ok(SessionInfo {
        id,
        title: given_title.or(title),
        metadata,
        created_at: first.timestamp,
        updated_at: last.timestamp,
        forked_from: fork.map(|fork| fork.session),
        last_run_id,
        made_for,
    })
}

/// Returns the snapshot that a record holds, and when it was made.
pub(crate) fn snapshot_in(record: Record) -> Result<(Compaction, Timestamp)> {
    match record.event {
        Event::Compacted(snapshot) => Ok((*snapshot, record.timestamp)),
        _ => Err(misplaced()),
    }
}
