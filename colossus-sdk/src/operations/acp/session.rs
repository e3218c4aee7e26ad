//! One conversation of an editor's, with a handle of its own on the workspace.

use std::path::PathBuf;
use std::pin::pin;
use std::sync::Mutex;

use colossus_core::agent::Halt;
use colossus_core::agent::title_of;
use colossus_core::contracts::{Answer, Approval, Error, ErrorKind, Result, RunEvent, SessionId};
use colossus_core::domain::{ApprovalMode, lock};
use serde::Serialize;
use tokio::sync::{mpsc, oneshot};

use super::editor::Editor;
use super::requests::{OpenSession, Prompt};
use super::updates::{AvailableCommand, Translator, Update};
use crate::api::colossus::Colossus;
use crate::api::open::Open;
use crate::api::run::Run;
use crate::config::mcp_json::read_servers;

type Question = (Approval, oneshot::Sender<Answer>);

pub(super) struct Session {
    pub id: SessionId,
    pub colossus: Colossus,
    workspace: PathBuf,
    editor: Editor,
    /// The approvals to ask for. The prompt that is under way holds the lock.
    questions: tokio::sync::Mutex<mpsc::UnboundedReceiver<Question>>,
    /// What the person is told before the first answer.
    warnings: Mutex<Vec<String>>,
    /// Cancels the prompts that have been received so far.
    halt: Mutex<Halt>,
}

/// Why a prompt's turn has ended.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum StopReason {
    EndTurn,
    MaxTokens,
    MaxTurnRequests,
    Refusal,
    Cancelled,
}

impl Session {
    /// Opens the workspace, and creates a session in it unless one is named.
    pub async fn open(
        mut open: Open,
        request: OpenSession,
        id: Option<SessionId>,
        editor: Editor,
    ) -> Result<Self> {
        let mut warnings = Vec::new();
        open.options
            .servers
            .extend(read_servers(&request.servers_file(), &[], &mut warnings));
        // The model puts its questions in its answer, since the protocol has no other place.
        open.options.answerer = None;
        let (asker, questions) = mpsc::unbounded_channel();
        let approver = move |approval| {
            let (sender, answer) = oneshot::channel();
            let _ = asker.send((approval, sender));
            async { answer.await.unwrap_or(Answer::Deny) }
        };
        let colossus = open
            .default_approval_mode(ApprovalMode::Ask)
            .on_approval(approver)
            .await?;
        let session = match id {
            Some(id) => colossus.sessions().get(id).await?,
            None => colossus.sessions().create().await?,
        };
        warnings.extend(colossus.effective().warnings);
        Ok(Self {
            id: session.id,
            colossus,
            workspace: request.cwd,
            editor,
            questions: questions.into(),
            warnings: warnings.into(),
            halt: Mutex::default(),
        })
    }

    /// Sends the editor all that has been said in the session.
    pub async fn replay(&self) -> Result<()> {
        let mut translator = Translator::new(&self.workspace);
        for message in self.colossus.sessions().messages(self.id).await? {
            for update in translator.message(message) {
                self.editor.update(self.id, update).await;
            }
        }
        Ok(())
    }

    /// Offers the workspace's skills and commands as slash commands.
    pub async fn announce_commands(&self) {
        let available_commands = self.commands().await;
        self.editor
            .update(
                self.id,
                Update::AvailableCommandsUpdate { available_commands },
            )
            .await;
    }

    async fn commands(&self) -> Vec<AvailableCommand> {
        let skills = self.colossus.skills().list().await.unwrap_or_default();
        let trusted = skills.into_iter().filter(|skill| skill.is_trusted);
        trusted
            .map(|skill| AvailableCommand {
                name: skill.id,
                description: skill.description,
            })
            .collect()
    }

    /// Returns the switch that the next [`cancel`](Self::cancel) throws.
    pub fn halt(&self) -> Halt {
        lock(&self.halt).clone()
    }

    pub fn cancel(&self) {
        std::mem::take(&mut *lock(&self.halt)).cancel();
    }

    /// Runs a prompt to its end, and shows it as it goes.
    pub async fn prompt(&self, prompt: Prompt, halt: Halt) -> Result<StopReason> {
        let mut questions = self.questions.lock().await;
        let mut asking = pin!(self.ask_all(&mut questions));
        let warnings = std::mem::take(&mut *lock(&self.warnings));
        for warning in warnings {
            self.editor.update(self.id, Update::notice(&warning)).await;
        }
        let mut run = tokio::select! {
            biased;
            () = halt.stopped() => return Ok(StopReason::Cancelled),
            run = self.start_run(prompt) => run?,
            never = &mut asking => match never {},
        };

        let mut translator = Translator::new(&self.workspace);
        let mut is_cancelled = false;
        let error = loop {
            // Events go before questions, so that a call is shown before it is asked about.
            tokio::select! {
                biased;
                () = halt.stopped(), if !is_cancelled => {
                    run.cancel();
                    is_cancelled = true;
                }
                event = run.next() => match event {
                    Some(RunEvent::Finished(ended)) => break ended.error,
                    Some(event) => self.show(translator.event(event)).await,
                    None => break run.await.err(),
                },
                never = &mut asking => match never {},
            }
        };
        if is_cancelled {
            Ok(StopReason::Cancelled)
        } else {
            stop_reason(error)
        }
    }

    async fn show(&self, update: Option<Update>) {
        if let Some(update) = update {
            self.editor.update(self.id, update).await;
        }
    }

    async fn start_run(&self, prompt: Prompt) -> Result<Run> {
        let (mut text, attachments) = prompt.into_parts()?;
        let sessions = self.colossus.sessions();
        if sessions.get(self.id).await?.title.is_none()
            && let Some(line) = text.lines().next()
        {
            sessions.rename(self.id, title_of(line)).await?;
        }
        if let Some(line) = text.strip_prefix('/') {
            let (name, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
            if self
                .commands()
                .await
                .iter()
                .any(|command| command.name == name)
            {
                text = self
                    .colossus
                    .skills()
                    .prompt(name, arguments.trim())
                    .await?;
            }
        }
        let mut run = self.colossus.run(text).session(self.id);
        for attachment in attachments {
            run = run.attach(attachment);
        }
        run.start().await
    }

    /// Puts each approval to the person, one at a time.
    async fn ask_all(
        &self,
        questions: &mut mpsc::UnboundedReceiver<Question>,
    ) -> std::convert::Infallible {
        let translator = Translator::new(&self.workspace);
        while let Some((approval, mut sender)) = questions.recv().await {
            let asking =
                self.editor
                    .ask_permission(self.id, &approval, translator.approval(&approval));
            tokio::select! {
                biased;
                () = sender.closed() => {}
                answer = asking => drop(sender.send(answer)),
            }
        }
        std::future::pending().await
    }
}

fn stop_reason(error: Option<Error>) -> Result<StopReason> {
    let Some(error) = error else {
        return Ok(StopReason::EndTurn);
    };
    match error.kind() {
        ErrorKind::Cancelled => Ok(StopReason::Cancelled),
        ErrorKind::MaxTurns => Ok(StopReason::MaxTurnRequests),
        ErrorKind::OutputLimit | ErrorKind::TokenBudget => Ok(StopReason::MaxTokens),
        ErrorKind::Refusal => Ok(StopReason::Refusal),
        _ => Err(error),
    }
}
