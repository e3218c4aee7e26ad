//! Reads a session as a page shows it.

use colossus_core::contracts::{
    Attachment, Message, Result, RunEvent, RunId, RunStatus, SessionId,
};

use super::reply::{Reply, Status};
use crate::api::colossus::Colossus;

/// One side's turn in a conversation.
pub(crate) enum Entry {
    Prompt {
        id: String,
        text: String,
        attachments: Vec<Attachment>,
    },
    Reply(Reply),
}

/// Reads a session's prompts and replies, oldest first.
///
/// A reply is folded from its run's events, as a stream's is, so the two agree. The reply of a run
/// that is going on is left empty, and so is that of the run `followed`.
pub(crate) async fn read(
    colossus: &Colossus,
    session: SessionId,
    followed: Option<RunId>,
) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    let mut is_imported = true;
    let messages = colossus.sessions().messages(session).await?;
    for (index, message) in messages.into_iter().enumerate() {
        match message {
            Message::User {
                content,
                attachments,
                run_id: Some(run),
                ..
            } => {
                is_imported = false;
                entries.push(Entry::Prompt {
                    id: format!("{run}:prompt"),
                    text: content,
                    attachments,
                });
                let reply = if followed == Some(run) {
                    Reply::new(run.to_string())
                } else {
                    reply_of(colossus, run).await?
                };
                entries.push(Entry::Reply(reply));
            }
            message if is_imported => {
                add_imported(&mut entries, format!("{session}:{index}"), message);
            }
            _ => {}
        }
    }
    Ok(entries)
}

async fn reply_of(colossus: &Colossus, run: RunId) -> Result<Reply> {
    let mut reply = Reply::new(run.to_string());
    let status = colossus.runs().get(run).await?.status;
    if !matches!(status, RunStatus::Running | RunStatus::Queued) {
        let mut watch = colossus.runs().watch(run, None).await?;
        while let Some(watched) = watch.next().await {
            let (_, event) = watched?;
            reply.apply(event);
        }
    }
    Ok(reply)
}

/// Adds a message from before the session's first run.
fn add_imported(entries: &mut Vec<Entry>, id: String, message: Message) {
    match message {
        Message::User {
            content,
            attachments,
            from_runtime: false,
            ..
        } => entries.push(Entry::Prompt {
            id,
            text: content,
            attachments,
        }),
        Message::Assistant {
            content,
            tool_calls,
            ..
        } => {
            let mut reply = Reply::new(id);
            reply.status = Status::Completed;
            reply.apply(RunEvent::Text(content));
            for call in tool_calls {
                reply.apply(RunEvent::ToolCall(call));
            }
            entries.push(Entry::Reply(reply));
        }
        Message::Tool(result) => {
            if let Some(Entry::Reply(reply)) = entries.last_mut() {
                reply.apply(RunEvent::ToolResult(result));
            }
        }
        _ => {}
    }
}
