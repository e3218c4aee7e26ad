use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::contracts::{
    Answer, Approval, ApprovalId, DELEGATE_TOOL, EffectId, Ending, Event, FileChange, FoundTool, Intent, JobId, Spent,
    Usage,
};
use crate::ports::FileHash;

/// Each costs tokens on every turn, so older ones give way.
const MAX_FOUND: usize = 64;

/// The fold of a stream's effects, approvals and usage.
#[derive(Default)]
pub struct Ledger {
    open: BTreeMap<EffectId, OpenEffect>,
    /// How many unrepeatable effects may have begun under each unanswered tool call.
    touched: HashMap<String, usize>,
    /// Unanswered calls that were themselves a change which is known to have been made, with what shows that.
    done: HashMap<String, String>,
    /// The jobs that the run has delegated, each with whether its model has the result.
    pub(crate) children: BTreeMap<JobId, bool>,
    /// How many more the last reply asks for.
    pub(crate) delegations: u64,
    deferred: Vec<Approval>,
    /// Answers that no effect has used yet, with the hash that each is for.
    unused: Vec<(String, ApprovalId, Answer)>,
    pub(crate) for_session: BTreeMap<String, ApprovalId>,
    /// Of the latest run.
    pub(crate) usage: Usage,
    /// The part of that which counts against the run's budget.
    pub(crate) spent: Spent,
    /// The action of an effect whose unknown outcome is to stop the run.
    pub(crate) unknown: Option<String>,
    pub(crate) unknown_effects: Vec<EffectId>,
    /// The idempotency keys of calls whose outcome is unknown, for the same call to have again.
    pub(super) doubtful_keys: Vec<(EffectId, String)>,
    /// The tools that the session's model has found, oldest first.
    pub(crate) found: Arc<Vec<FoundTool>>,
    /// The files that the run has changed, with the hash that it left each with.
    pub(super) changed: HashMap<String, Option<String>>,
}

struct OpenEffect {
    action: String,
    repeatable: bool,
    call_id: Option<String>,
    nested: bool,
    expendable: bool,
    key: Option<String>,
    files: Option<Vec<FileState>>,
    records: Vec<String>,
    /// Its ending, as the files or the records tell it.
    found: Option<Ending>,
}

/// A path, with its hashes before and after.
pub(super) type FileState = (String, Option<String>, Option<String>);

pub(super) fn file_states(files: &[FileChange]) -> Vec<FileState> {
    files.iter().map(|file| (file.path.clone(), file.before.clone(), file.after.clone())).collect()
}

/// What became of a tool call that has no result.
#[derive(PartialEq)]
pub(crate) enum Fate {
    NotStarted,
    Done(String),
    Unknown,
}

impl Ledger {
    pub fn apply(&mut self, event: &Event) {
        match event {
            Event::RunStarted(_) => {
                (
                    self.unused,
                    self.unknown,
                    self.unknown_effects,
                    self.changed,
                    self.usage,
                    self.spent,
                    self.children,
                ) = Default::default();
            }
            // A run that is continued after its end has its budget afresh.
            Event::RunStopped(end) if !end.is_parked() => (self.spent, self.unknown) = Default::default(),
            Event::Reply { usage, .. } | Event::Consulted { usage, .. } => {
                self.usage += *usage;
                self.spent += usage.spent();
                if let Event::Reply { calls, .. } = event {
                    self.delegations = calls.iter().filter(|call| call.name == DELEGATE_TOOL).count() as u64;
                }
            }
            Event::EffectStarted(intent) => self.begin(intent),
            Event::ToolsFound(new) => {
                let kept = self.found.iter().filter(|old| new.iter().all(|new| new.spec.name != old.spec.name));
                let all: Vec<_> = kept.chain(new).cloned().collect();
                self.found = Arc::new(all[all.len().saturating_sub(MAX_FOUND)..].into());
            }
            Event::FilesChanging { id, files } => {
                self.open.entry(*id).and_modify(|effect| effect.files = Some(file_states(files)));
            }
            Event::RecordsChanged { id, records } => {
                let jobs = records.iter().filter_map(|stream| stream.strip_prefix("job:")?.parse::<JobId>().ok());
                self.children.extend(jobs.map(|job| (job, false)));
                self.open
                    .entry(*id)
                    .and_modify(|effect| (effect.records, effect.found) = (records.clone(), Some(Ending::Completed)));
            }
            Event::Reported { jobs, .. } => self.children.extend(jobs.iter().map(|job| (*job, true))),
            Event::EffectDenied { approval, .. } => self.unused.retain(|(_, id, _)| Some(*id) != *approval),
            Event::EffectEnded { id, ending, .. } => self.end(*id, *ending),
            Event::EffectSettled { id, happened, .. } => {
                self.unknown_effects.retain(|unknown| unknown != id);
                self.doubtful_keys.retain(|(doubtful, _)| doubtful != id || !happened);
            }
            Event::ToolResult(result) => {
                self.touched.remove(&result.call_id);
                self.done.remove(&result.call_id);
                self.delegations = self.delegations.saturating_sub(u64::from(result.name == DELEGATE_TOOL));
            }
            Event::ApprovalDeferred(approval) => self.deferred.push((**approval).clone()),
            Event::ApprovalAnswered { id, request_hash, answer, .. } => {
                self.deferred.retain(|approval| approval.id != *id);
                self.unused.push((request_hash.clone(), *id, *answer));
                if *answer == Answer::ApproveForSession {
                    self.for_session.insert(request_hash.clone(), *id);
                }
            }
            _ => {}
        }
    }

    fn begin(&mut self, Intent { id, attempt, approval, expendable, atomic, key }: &Intent) {
        let (repeatable, call_id) = (attempt.class.is_repeatable(), attempt.call_id.clone());
        if let Some(call) = call_id.clone().filter(|_| !repeatable) {
            *self.touched.entry(call).or_default() += 1;
        }
        let (action, nested, key) = (attempt.action.clone(), attempt.nested, key.clone());
        self.open.insert(
            *id,
            OpenEffect {
                action,
                repeatable,
                call_id,
                nested,
                expendable: *expendable,
                key,
                files: None,
                records: Vec::new(),
                found: atomic.then_some(Ending::Interrupted),
            },
        );
        self.unused.retain(|(_, id, _)| Some(*id) != *approval);
    }

    fn end(&mut self, id: EffectId, ending: Ending) {
        let Some(OpenEffect { action, repeatable, call_id, nested, expendable, key, files, records, .. }) =
            self.open.remove(&id)
        else {
            return;
        };
        match ending {
            Ending::OutcomeUnknown => {
                self.unknown = (!expendable).then_some(action).or(self.unknown.take());
                self.unknown_effects.push(id);
                self.doubtful_keys.extend(key.map(|key| (id, key)));
            }
            Ending::Interrupted if !repeatable => {
                call_id.and_then(|call| self.touched.get_mut(&call)).into_iter().for_each(|count| *count -= 1);
            }
            Ending::Completed => {
                self.doubtful_keys.retain(|(_, doubtful)| Some(doubtful) != key.as_ref());
                let proof = files
                    .as_ref()
                    .map(|_| "the files show".into())
                    .or((!records.is_empty()).then(|| format!("{} shows", records.join(" and "))));
                self.done.extend(call_id.filter(|_| !nested).zip(proof));
                self.changed.extend(files.into_iter().flatten().map(|(path, _, after)| (path, after)));
            }
            _ => {}
        }
    }

    pub(crate) fn found_tool(&self, name: &str) -> Option<&FoundTool> {
        self.found.iter().find(|found| found.spec.name == name)
    }

    pub(super) fn has_answers(&self) -> bool {
        !self.unused.is_empty() || !self.for_session.is_empty()
    }

    /// An answer that covers the request with this hash.
    pub(super) fn answer_for(&self, hash: &str) -> Option<(ApprovalId, Answer)> {
        let once = self.unused.iter().find(|(covered, ..)| covered == hash).map(|&(_, id, answer)| (id, answer));
        once.or_else(|| self.for_session.get(hash).map(|&id| (id, Answer::ApproveForSession)))
    }

    /// What an effect has said that it will change, or `None` if it has ended.
    pub(super) fn declared(&self, id: EffectId) -> Option<Option<&[FileState]>> {
        self.open.get(&id).map(|effect| effect.files.as_deref())
    }

    /// The approvals that the run is parked for.
    pub fn deferred(&self) -> &[Approval] {
        &self.deferred
    }

    /// Nobody need answer the approvals of a run that has ended.
    pub(crate) fn withdrawals(&self) -> Vec<Event> {
        self.deferred.iter().map(|approval| approval.answered(Answer::Deny, "the end of the run")).collect()
    }

    pub(crate) fn fate(&self, call_id: &str) -> Fate {
        match (self.done.get(call_id), self.touched.get(call_id)) {
            (Some(proof), _) => Fate::Done(proof.clone()),
            (_, Some(1..)) => Fate::Unknown,
            _ => Fate::NotStarted,
        }
    }

    /// Settles what a dead process was doing to files, by what they hold now.
    pub(crate) fn examine_files(&mut self, hash: FileHash) {
        for effect in self.open.values_mut() {
            let Some(files) = &effect.files else { continue };
            let now: Vec<_> = files.iter().map(|(path, ..)| hash(path)).collect();
            let all = |side: fn(&FileState) -> &Option<String>| {
                files.iter().map(side).map(Some).eq(now.iter().map(Option::as_ref))
            };
            effect.found =
                all(|file| &file.1).then_some(Ending::Interrupted).or(all(|file| &file.2).then_some(Ending::Completed));
        }
    }

    /// The endings of the effects that nobody will finish.
    pub fn abandon_effects(&self) -> Vec<Event> {
        let end = |(&id, effect): (&EffectId, &OpenEffect)| {
            let unseen = if effect.repeatable { Ending::Interrupted } else { Ending::OutcomeUnknown };
            Event::EffectEnded {
                id,
                action: effect.action.clone(),
                ending: effect.found.unwrap_or(unseen),
                error: None,
            }
        };
        self.open.iter().map(end).collect()
    }
}
