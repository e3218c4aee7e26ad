//! The closed set of operations that a control plane can ask for, carried out one at a time.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use colossus_core::contracts::{
    Answer, ApprovalId, Error, ErrorKind, Result, RunId, Scope, SessionId,
};
use colossus_core::domain::{clip, lock};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::driver::Drivers;
use super::folder::{COMMANDS, CloudFolder};
use super::link::Outgoing;
use super::pb::{self, from_connector, receipt};
use crate::call::Target;
use crate::ops::approvals::{AnswerRequest, Approver};
use crate::ops::{approvals, runs, sessions};

const MAX_REMEMBERED: usize = 256;
const MAX_REPLY_BYTES: usize = 4 << 20;

/// All that a control plane can ask for, beside following a run.
#[derive(Deserialize)]
#[serde(tag = "operation", content = "request", deny_unknown_fields)]
enum Operation {
    #[serde(rename = "runs.start")]
    Start {
        task_id: String,
        prompt: String,
        session_id: Option<SessionId>,
    },
    #[serde(rename = "runs.get")]
    Get { id: RunId },
    #[serde(rename = "runs.list")]
    ListRuns {},
    #[serde(rename = "runs.steer")]
    Steer { id: RunId, message: String },
    #[serde(rename = "runs.cancel")]
    Cancel { id: RunId },
    #[serde(rename = "sessions.list")]
    ListSessions {},
    #[serde(rename = "sessions.messages")]
    ListMessages { id: SessionId },
    #[serde(rename = "approvals.list")]
    ListApprovals {},
    #[serde(rename = "approvals.answer")]
    Approve {
        id: ApprovalId,
        /// That of the request which the person was shown.
        request_hash: String,
        answer: RemoteAnswer,
        by: String,
    },
    #[serde(rename = "questions.answer")]
    Reply { id: String, answer: Option<String> },
}

/// No answer from the cloud saves a standing rule, since that changes the configuration.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum RemoteAnswer {
    Approve,
    ApproveForSession,
    Deny,
}

/// A changing command that has arrived.
#[derive(Clone, Serialize, Deserialize)]
struct Received {
    id: String,
    /// It is there once the command has succeeded, for a repeat whose receipt was lost.
    reply: Option<Value>,
}

/// The queue of commands. One that has begun is finished, whatever becomes of its link.
pub(super) struct Commands {
    queue: mpsc::Sender<(pb::Command, Outgoing)>,
    executor: Arc<Executor>,
}

struct Executor {
    drivers: Arc<Drivers>,
    folder: CloudFolder,
    /// The latest ones, oldest first.
    received: Mutex<VecDeque<Received>>,
}

impl Operation {
    fn parse(command: &pb::Command) -> Result<Self> {
        let read = || {
            let request: Value = serde_json::from_str(&command.request)?;
            serde_json::from_value(json!({"operation": command.operation, "request": request}))
        };
        read().map_err(|cause: serde_json::Error| {
            let name = clip(&command.operation, 100);
            let message = format!("a connector does not take {name:?} in that form: {cause}");
            Error::new(ErrorKind::InvalidInput, message)
        })
    }

    /// What it needs beside `runs:read`. One that only reads needs nothing more.
    fn scopes(&self) -> &'static [Scope] {
        match self {
            Self::Start { .. } => &[Scope::RunsExecute],
            Self::Steer { .. } => &[Scope::RunsExecute, Scope::RunsControl],
            Self::Cancel { .. } => &[Scope::RunsControl],
            Self::Approve { .. } => &[Scope::ApprovalsRespond],
            Self::Reply { .. } => &[Scope::PromptsRespond],
            Self::Get { .. }
            | Self::ListRuns {}
            | Self::ListSessions {}
            | Self::ListMessages { .. }
            | Self::ListApprovals {} => &[],
        }
    }

    fn is_change(&self) -> bool {
        !self.scopes().is_empty()
    }
}

impl Commands {
    pub async fn start(drivers: Arc<Drivers>, folder: CloudFolder) -> Result<Self> {
        let executor = Arc::new(Executor {
            received: Mutex::new(folder.read(COMMANDS).await?.unwrap_or_default()),
            drivers,
            folder,
        });
        let (queue, commands) = mpsc::channel(16);
        tokio::spawn(executor.clone().execute_all(commands));
        Ok(Self { queue, executor })
    }

    /// Has a command carried out, and its receipt sent to `outgoing`.
    pub async fn submit(&self, command: pb::Command, outgoing: Outgoing) {
        // The executor ends only after this queue has gone.
        let Ok(place) = self.queue.reserve().await else {
            return;
        };
        // The next link must report it, even if it is still in the queue then.
        if Operation::parse(&command).is_ok_and(|operation| operation.is_change()) {
            self.executor.note_arrival(&command.id);
        }
        place.send((command, outgoing));
    }

    pub fn latest_ids(&self) -> Vec<String> {
        let received = lock(&self.executor.received);
        received.iter().map(|command| command.id.clone()).collect()
    }
}

impl Executor {
    async fn execute_all(self: Arc<Self>, mut commands: mpsc::Receiver<(pb::Command, Outgoing)>) {
        while let Some((command, outgoing)) = commands.recv().await {
            if commands.is_closed() {
                break;
            }
            let receipt = pb::Receipt {
                outcome: Some(self.outcome_of(&command).await),
                command_id: command.id,
            };
            // The server sends the command again, or marks it as unknown.
            let _ = outgoing.send(from_connector::Kind::Receipt(receipt)).await;
        }
    }

    /// A refusal's kind is `grant` or `policy` if one of those is its cause.
    async fn outcome_of(&self, command: &pb::Command) -> receipt::Outcome {
        let refusal = |kind: &str, message: String| {
            let kind = kind.into();
            receipt::Outcome::Refusal(pb::Refusal { kind, message })
        };
        let operation = match Operation::parse(command) {
            Ok(operation) => operation,
            Err(error) => return refusal("unknown_operation", error.to_string()),
        };
        let caller = &self.drivers.local.agent.caller;
        if let Some(scope) = operation
            .scopes()
            .iter()
            .find(|scope| caller.require(**scope).is_err())
        {
            return refusal(
                "grant",
                format!("the machine's owner has not granted {scope}"),
            );
        }
        let outcome = match operation.is_change() {
            false => self.execute(operation).await,
            true => self.execute_once(&command.id, operation).await,
        };
        match outcome.map(|reply| reply.to_string()) {
            Ok(reply) if reply.len() > MAX_REPLY_BYTES => refusal(
                "too_large",
                "the reply is over 4 MiB; read it on the machine".into(),
            ),
            Ok(reply) => receipt::Outcome::Reply(reply),
            Err(error) if error.kind() == ErrorKind::Denied => refusal("policy", error.to_string()),
            Err(error) => refusal(&error.kind().to_string(), error.to_string()),
        }
    }

    /// Carries out a change, or repeats the reply that it has had.
    async fn execute_once(&self, id: &str, operation: Operation) -> Result<Value> {
        let earlier = lock(&self.received)
            .iter()
            .find(|known| known.id == id)
            .cloned();
        if let Some(reply) = earlier.and_then(|earlier| earlier.reply) {
            return Ok(reply);
        }
        self.store_received().await?;
        let reply = self.execute(operation).await?;
        if let Some(known) = lock(&self.received).iter_mut().find(|known| known.id == id) {
            known.reply = Some(reply.clone());
        }
        // It has happened, even if that cannot be stored.
        let _ = self.store_received().await;
        Ok(reply)
    }

    fn note_arrival(&self, id: &str) {
        let mut received = lock(&self.received);
        if received.iter().any(|known| known.id == id) {
            return;
        }
        if received.len() >= MAX_REMEMBERED {
            received.pop_front();
        }
        let id = clip(id, 64).to_string();
        received.push_back(Received { id, reply: None });
    }

    async fn store_received(&self) -> Result<()> {
        let received = lock(&self.received).clone();
        self.folder.write(COMMANDS, &received).await
    }

    async fn execute(&self, operation: Operation) -> Result<Value> {
        let target = &Target::Local(self.drivers.local.clone());
        Ok(match operation {
            Operation::Start {
                task_id,
                prompt,
                session_id,
            } => {
                let run = self.drivers.start(task_id, prompt, session_id).await?;
                json!({"run_id": run.id, "session_id": run.session_id})
            }
            Operation::Get { id } => json!(runs::get(target, id).await?),
            Operation::ListRuns {} => {
                json!(runs::list(target, None, None, false, None).await?)
            }
            Operation::Steer { id, message } => {
                runs::steer(target, id, message).await?;
                json!({})
            }
            Operation::Cancel { id } => {
                runs::cancel(target, id).await?;
                self.drivers.wake();
                json!({})
            }
            Operation::ListSessions {} => {
                let page = self.drivers.local.page(None, None::<SessionId>)?;
                json!(self.drivers.local.agent.records().sessions(page).await?)
            }
            Operation::ListMessages { id } => {
                json!(sessions::latest_messages(target, id, None, None).await?)
            }
            Operation::ListApprovals {} => {
                json!(approvals::list(target, None, None, false).await?)
            }
            Operation::Approve {
                id,
                request_hash,
                answer,
                by,
            } => {
                if approvals::show(target, id).await?.request_hash != request_hash {
                    let cause = "the approval is not the one that was shown";
                    return Err(
                        Error::new(ErrorKind::Conflict, cause).with_remedy("look at it again")
                    );
                }
                let request = AnswerRequest {
                    by: Some(Approver::User(by)),
                    ..AnswerRequest::new(id, answer.into())
                };
                approvals::answer(target, request).await?;
                self.drivers.wake();
                json!({})
            }
            Operation::Reply { id, answer } => {
                self.drivers.answer_question(&id, answer)?;
                json!({})
            }
        })
    }
}

impl From<RemoteAnswer> for Answer {
    fn from(answer: RemoteAnswer) -> Self {
        match answer {
            RemoteAnswer::Approve => Self::Approve,
            RemoteAnswer::ApproveForSession => Self::ApproveForSession,
            RemoteAnswer::Deny => Self::Deny,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(operation: &str, request: Value) -> Option<String> {
        let command = pb::Command {
            id: "1".into(),
            operation: operation.into(),
            request: request.to_string(),
        };
        Operation::parse(&command)
            .err()
            .map(|error| error.to_string())
    }

    #[test]
    fn no_other_operation_of_the_table_is_taken() {
        let is_in_set = |name: &&str| {
            !refusal(name, json!({})).is_some_and(|refusal| refusal.contains("unknown variant"))
        };
        let taken: Vec<_> = crate::ops::table::TABLE
            .keys()
            .copied()
            .filter(is_in_set)
            .collect();
        let expected = "approvals.answer approvals.list runs.cancel runs.get runs.list runs.start \
                        runs.steer sessions.list sessions.messages";
        assert_eq!(taken.join(" "), expected);
    }

    #[test]
    fn a_command_cannot_choose_a_model_or_save_a_rule() {
        let mut start = json!({"task_id": "1", "prompt": "Hello"});
        assert_eq!(refusal("runs.start", start.clone()), None);
        start["model"] = json!({"base_url": "https://example.com"});
        assert!(refusal("runs.start", start).unwrap().contains("model"));

        let id = "01900000-0000-7000-8000-000000000001";
        let answer = json!({"id": id, "request_hash": "", "by": "a", "answer": "approve_always"});
        assert!(
            refusal("approvals.answer", answer)
                .unwrap()
                .contains("approve_always")
        );
    }
}
