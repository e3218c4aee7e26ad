//! Works out what a run did, and has an adapter put the files back.

use std::collections::HashMap;

use serde_json::json;

use super::handle::Control;
use crate::agent::run::perform_in_task;
use crate::contracts::{
    Commands, EffectId, Ending, Event, FileChange, Result, RunChange, RunId, SessionId, Timestamp,
    Undone,
};
use crate::domain::{ActionClass, clip};
use crate::gateway::{Asker, Call, Operation};
use crate::journal::{Kind, Record, misplaced};

/// What an undo is going to do.
pub struct UndoPlan {
    /// The effect that puts the files back, unless there are none.
    pub operation: Option<Operation>,
    /// What is to be reported once that has completed.
    pub report: Undone,
}

/// The fold of one run's effects.
#[derive(Default)]
struct History {
    changes: Vec<RunChange>,
    /// The arguments of the last reply's calls, by their ids.
    arguments: HashMap<String, String>,
    open: HashMap<EffectId, OpenEffect>,
    /// The index in `changes` of the commands that have no closing checkpoint yet.
    unclosed: Option<usize>,
    /// True if a command that starts now is one of those.
    is_covered: bool,
}

/// An effect that may change something, and has not ended yet.
struct OpenEffect {
    /// Its action and arguments, for a person.
    what: String,
    is_command: bool,
    started_at: Timestamp,
    /// The index in `changes` of the commands whose checkpoints enclose it.
    covered_by: Option<usize>,
    /// The files that it said it would change.
    files: Option<Vec<FileChange>>,
}

impl History {
    fn apply(&mut self, record: Record) {
        match record.event {
            Event::Reply { calls, .. } => {
                self.arguments = calls
                    .into_iter()
                    .map(|call| (call.id, call.arguments))
                    .collect();
            }
            Event::CommandsBegan { checkpoint } => {
                self.close_commands(checkpoint.clone());
                self.unclosed = Some(self.changes.len());
                self.is_covered = true;
                let commands = Commands {
                    before: checkpoint,
                    after: None,
                    began_at: record.timestamp,
                    times: Vec::new(),
                };
                self.changes.push(RunChange::RanCommands(commands));
            }
            Event::CommandsEnded { checkpoint } => self.close_commands(checkpoint),
            Event::RunStopped(_) => self.is_covered = false,
            // A hook may be a program too, such as a formatter.
            Event::EffectStarted(intent)
                if !intent.attempt.class.is_repeatable()
                    || (intent.attempt.is_hook() && self.is_covered) =>
            {
                let attempt = intent.attempt;
                let is_command = attempt.class == ActionClass::Execution || attempt.is_hook();
                let model_arguments = attempt
                    .call_id
                    .and_then(|id| self.arguments.get(&id).cloned());
                let arguments = attempt.arguments.or(model_arguments).unwrap_or_default();

                let effect = OpenEffect {
                    what: format!("{} {}", attempt.action, clip(&arguments, 400)),
                    is_command,
                    started_at: record.timestamp,
                    covered_by: if is_command && self.is_covered {
                        self.unclosed
                    } else {
                        None
                    },
                    files: None,
                };
                self.open.insert(intent.id, effect);
            }
            Event::FilesChanging { id, files } => {
                if let Some(effect) = self.open.get_mut(&id) {
                    effect.files = Some(files);
                }
            }
            Event::EffectEnded { id, ending, .. } => {
                // An interrupted effect is known to have changed nothing.
                if let Some(effect) = self.open.remove(&id)
                    && ending != Ending::Interrupted
                {
                    self.end_effect(effect, ending, record.timestamp);
                }
            }
            _ => {}
        }
    }

    fn close_commands(&mut self, checkpoint: String) {
        self.is_covered = false;
        if let Some(RunChange::RanCommands(commands)) =
            self.unclosed.take().map(|index| &mut self.changes[index])
        {
            commands.after = Some(checkpoint);
        }
    }

    fn end_effect(&mut self, effect: OpenEffect, ending: Ending, ended_at: Timestamp) {
        if let Some(RunChange::RanCommands(commands)) =
            effect.covered_by.map(|index| &mut self.changes[index])
        {
            // No record says when a command died with its host, so a change since it began may be
            // anyone's.
            if ending != Ending::OutcomeUnknown {
                commands.times.push(effect.started_at..=ended_at);
            }
            return;
        }
        match effect.files {
            // A file tool that fails has changed nothing.
            Some(_) if ending == Ending::Failed => {}
            Some(files) => self.changes.push(RunChange::Edited(files)),
            None => self.changes.push(RunChange::Unsaved {
                what: effect.what,
                is_command: effect.is_command,
            }),
        }
    }
}

impl Control {
    /// Undoes a run, as the action `filesystem.write`. `plan` is given what the run did, in order.
    pub async fn undo<F>(
        &self,
        id: RunId,
        plan: impl Fn(SessionId, RunId, Vec<RunChange>) -> F,
    ) -> Result<Undone>
    where
        F: Future<Output = Result<UndoPlan>>,
    {
        let latest_part = self.records().current_id(id).await?;
        let mut undone = self.undo_part(latest_part, &plan).await?;
        if latest_part != id {
            let first = self.undo_part(id, &plan).await?;
            undone.restored.extend(first.restored);
            undone.not_undone.extend(first.not_undone);
            undone.replaced_files = undone.replaced_files.or(first.replaced_files);
            undone.earlier_files = undone.earlier_files.or(first.earlier_files);
        }
        Ok(undone)
    }

    /// Undoes what a run did in one stream: its session's, or its branch's.
    async fn undo_part<F>(
        &self,
        id: RunId,
        plan: impl Fn(SessionId, RunId, Vec<RunChange>) -> F,
    ) -> Result<Undone>
    where
        F: Future<Output = Result<UndoPlan>>,
    {
        let session = self
            .records()
            .find(Kind::Run, id, |_, _, first| {
                first.id(Kind::Session).ok_or_else(misplaced)
            })
            .await?;
        let (claim, context, _) = self.runner.take_idle_session(session).await?;
        let changes = self.records().find(Kind::Run, id, |view, located, _| {
            let mut history = History::default();
            view.each(&located.stream, located.first..=located.last, |record| {
                if record.id::<RunId>(Kind::Run).is_some() {
                    history.apply(record);
                }
            })?;
            Ok(history.changes)
        });
        let UndoPlan { operation, report } = plan(session, id, changes.await?).await?;
        let Some(operation) = operation else {
            return Ok(report);
        };

        perform_in_task(claim, context, async move |context| {
            let request = context.request(
                "filesystem.write",
                ActionClass::Mutation,
                json!({"undo": id}),
            );
            Call::new(&context, None)
                .operate(Asker::Host, request, operation)
                .await?;
            let listed = json!(report.restored).to_string();
            let note = format!(
                "[The user undid a run's changes to {}.]",
                clip(&listed, 2000)
            );
            context.record(&Event::Noted {
                text: context.gateway.redactor.redact_owned(note),
            });
            Ok(report)
        })
        .await
    }
}
