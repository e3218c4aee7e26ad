//! Works out what a run did to files, and has an adapter put them back.

use std::collections::{BTreeMap, HashMap};

use serde_json::json;

use super::Agent;
use super::control::attend;
use crate::contracts::{Earlier, EffectId, Ending, Event, FileChange, NotUndone, Result, RunId, Undone};
use crate::domain::{ActionClass, clip};
use crate::gateway::{Asker, Call, Operation};
use crate::journal::{Kind, misplaced};

/// The fold of one run's changes.
#[derive(Default)]
struct Deeds {
    arguments: HashMap<String, String>,
    open: HashMap<EffectId, (String, Option<Vec<FileChange>>)>,
    /// From before the run's first change of each file, or its first since something else changed it, to after its last.
    files: BTreeMap<String, FileChange>,
    /// The files that each effect removed, and those that it created.
    moves: Vec<[Vec<String>; 2]>,
    not_undone: Vec<NotUndone>,
}

impl Deeds {
    fn apply(&mut self, event: Event) {
        match event {
            Event::Reply { calls, .. } => {
                self.arguments = calls.into_iter().map(|call| (call.id, call.arguments)).collect()
            }
            Event::EffectStarted(intent) if !intent.attempt.class.is_repeatable() => {
                let of_call = intent.attempt.call_id.and_then(|id| self.arguments.get(&id).cloned());
                let arguments = intent.attempt.arguments.or(of_call).unwrap_or_default();
                self.open.insert(intent.id, (format!("{} {}", intent.attempt.action, clip(&arguments, 400)), None));
            }
            Event::FilesChanging { id, files } => drop(self.open.entry(id).and_modify(|effect| effect.1 = Some(files))),
            Event::EffectEnded { id, ending, .. } => match (self.open.remove(&id), ending) {
                (None, _) | (_, Ending::Interrupted) | (Some((_, Some(_))), Ending::Failed) => {}
                (Some((what, None)), _) => {
                    self.not_undone.push(NotUndone { what, why: "only file and patch tools can be undone" })
                }
                (Some((_, Some(files))), _) => {
                    let paths =
                        |is: fn(&&FileChange) -> bool| files.iter().filter(is).map(|file| file.path.clone()).collect();
                    self.moves.push([paths(|file| file.after.is_none()), paths(|file| file.before.is_none())]);
                    files.into_iter().for_each(|file| self.add(file));
                }
            },
            _ => {}
        }
    }

    fn add(&mut self, file: FileChange) {
        match self.files.get_mut(&file.path) {
            Some(net) if net.after == file.before => net.after = file.after,
            Some(net) => {
                let why = "something else changed it during the run, so it goes back only to that point";
                self.not_undone.push(NotUndone { what: std::mem::replace(net, file).path, why });
            }
            None => drop(self.files.insert(file.path.clone(), file)),
        }
    }

    fn finish(mut self) -> (Vec<FileChange>, Vec<NotUndone>) {
        let lacks_copy = |path: &String| {
            self.files.get(path).is_some_and(|file| matches!(file.earlier, Earlier::Secret | Earlier::TooLarge))
        };
        let only_copies: Vec<_> = self
            .moves
            .into_iter()
            .filter(|[removed, _]| removed.iter().any(lacks_copy))
            .flat_map(|[_, created]| created)
            .collect();
        let mut files = Vec::new();
        for (what, file) in self.files {
            let why = match file.earlier {
                _ if only_copies.contains(&what) => "it may be all that is left of a file that was moved here",
                Earlier::Secret => "its earlier content held a secret, so no copy was kept",
                Earlier::TooLarge => "its earlier content was over 8 MiB, so no copy was kept",
                _ => {
                    files.push(file);
                    continue;
                }
            };
            self.not_undone.push(NotUndone { what, why });
        }
        (files, self.not_undone)
    }
}

impl Agent {
    /// `reverse` prepares the effect, whose output is the JSON list of the files that it put back.
    pub async fn undo<F>(&self, id: RunId, reverse: impl FnOnce(Vec<FileChange>) -> F) -> Result<Undone>
    where
        F: Future<Output = Result<Operation>>,
    {
        let session = self.find(Kind::Run, id, |_, _, first| first.id(Kind::Session).ok_or_else(misplaced)).await?;
        let (claim, frame, _) = self.take_idle_session(session).await?;
        let deeds = self.find(Kind::Run, id, |view, located, _| {
            let mut deeds = Deeds::default();
            view.each(&located.stream, located.first..=located.last, |record| {
                if record.id::<RunId>(Kind::Run).is_some() {
                    deeds.apply(record.event);
                }
            })?;
            Ok(deeds.finish())
        });
        let (files, not_undone) = deeds.await?;
        if files.is_empty() {
            return Ok(Undone { restored: Vec::new(), not_undone });
        }
        let operation = reverse(files).await?;
        let restoring = attend(claim, frame, async move |frame| {
            let request = frame.request("filesystem.write", ActionClass::Mutation, json!({"undo": id}));
            let listed = Call::new(&frame, None).operate(Asker::Host, request, operation).await?;
            let restored: Vec<String> = serde_json::from_str(&listed).unwrap_or_default();
            if !restored.is_empty() {
                frame.record(&Event::Noted {
                    text: format!("[The user undid a run's changes to {}.]", clip(&listed, 2000)),
                });
            }
            Ok(restored)
        });
        Ok(Undone { restored: restoring.await?, not_undone })
    }
}
