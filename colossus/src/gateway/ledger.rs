//! What a stream's events add up to: its open effects, its approvals and its usage.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde_json::Value;

use super::seen_files::SeenFiles;
use crate::contracts::Citation;
use crate::contracts::{
    Answer, Approval, ApprovalId, DELEGATE_TOOL, EffectId, Ending, Event, FileChange, FoundTool,
    Intent, Intervention, JobId, RecordedAnswer, RunId, Spent, Timestamp, ToolResult, Usage,
};
use crate::contracts::{ToolStatus, provider_name};
use crate::ports::FileHash;

/// The most found tools that stay on offer. Each costs tokens on every turn, so older ones go.
const MAX_FOUND_TOOLS: usize = 64;

/// The state of a stream's effects, approvals and usage, which its events are applied to in order.
#[derive(Default)]
pub struct Ledger {
    open_effects: BTreeMap<EffectId, OpenEffect>,
    /// For each call without a result, how many changes may have begun under it.
    begun_changes: HashMap<String, usize>,
    /// For each call without a result that was itself a change, what shows that it was made.
    proven_calls: HashMap<String, String>,
    /// For each call without a result, what hooks did to it.
    interventions: HashMap<String, Intervention>,
    /// The jobs that the run has delegated, each with whether its model has the result.
    pub(crate) children: BTreeMap<JobId, bool>,
    /// How many more jobs the last reply asks for.
    pub(crate) delegations: u64,
    deferred: Vec<Approval>,
    /// The answers that no effect has used yet.
    unused_answers: Vec<RecordedAnswer>,
    /// For each call without a result, the answer by which an approver changed it.
    changed_calls: HashMap<String, RecordedAnswer>,
    /// The session's runs that can go on in branches, each with the version of its branch up to which
    /// the session has been told what happened.
    pub(crate) branches: BTreeMap<RunId, u64>,
    /// The named agent to which the session has been handed.
    pub(crate) agent: Option<String>,
    /// The approvals that hold for the whole session, by the hash of their request.
    pub(crate) for_session: BTreeMap<String, ApprovalId>,
    /// What the latest run has used.
    pub(crate) usage: Usage,
    /// The part of that which counts against the run's budget.
    pub(crate) spent: Spent,
    /// The sources of the latest run's replies.
    pub(crate) citations: Vec<Citation>,
    /// The action of an effect whose unknown outcome is to stop the run.
    pub(crate) unknown: Option<String>,
    /// The latest run's effects whose outcome is unknown.
    pub(crate) unknown_effects: Vec<EffectId>,
    /// The idempotency keys of the effects whose outcome is unknown.
    unknown_keys: Vec<(EffectId, String)>,
    /// The tools that the session's model has found, oldest first.
    pub(crate) found: Arc<Vec<FoundTool>>,
    /// The weight of the latest request that was measured.
    pub(super) request_weight: u64,
    /// How many of the latest run's tool calls were denied.
    pub(crate) denied_calls: u64,
    pub(crate) seen_files: SeenFiles,
    /// The files that the run has changed, with the hash that it left each with.
    changed_files: HashMap<String, Option<String>>,
}

/// An effect that has an intent and no ending.
struct OpenEffect {
    action: String,
    is_repeatable: bool,
    call_id: Option<String>,
    is_nested: bool,
    is_expendable: bool,
    idempotency_key: Option<String>,
    /// The files that it has said that it will change.
    files: Option<Vec<FileHashes>>,
    /// The streams of the records that it has changed.
    records: Vec<String>,
    /// Its ending, if the files or the records tell it.
    evident_ending: Option<Ending>,
}

/// The answer that covers a request.
pub(super) struct Covering {
    pub id: ApprovalId,
    pub answer: Answer,
    pub reason: Option<String>,
}

/// A file's hashes before and after a change. `None` stands for no file.
#[derive(PartialEq)]
struct FileHashes {
    path: String,
    before: Option<String>,
    after: Option<String>,
}

/// What became of a tool call that has no result.
#[derive(PartialEq)]
pub(crate) enum CallOutcome {
    /// It changed nothing.
    NotStarted,
    /// It was carried out. The text says what shows that.
    Done(String),
    /// It may or may not have taken effect.
    Unknown,
}

impl Ledger {
    pub fn apply(&mut self, event: &Event) {
        match event {
            Event::RunStarted(_) => self.begin_run(),
            // A run that is continued after its end has its budget afresh.
            Event::RunStopped(end) if !end.is_parked() => {
                self.spent = Spent::default();
                self.unknown = None;
                self.branches
                    .extend(end.branch.map(|branch| (branch.run, 0)));
            }
            Event::BranchReported {
                branch,
                goes_on_after,
                ..
            } => {
                match goes_on_after {
                    Some(version) => self.branches.insert(*branch, *version),
                    None => self.branches.remove(branch),
                };
            }
            Event::HandedOff { agent } => self.agent = Some(agent.clone()),
            Event::Reply {
                usage,
                calls,
                provenance,
                sent,
                ..
            } => {
                if *sent > 0 {
                    self.request_weight = *sent;
                }
                for citation in &provenance.citations {
                    citation.clone().add_to(&mut self.citations);
                }
                self.add_usage(*usage);
                let delegations = calls.iter().filter(|call| call.name == DELEGATE_TOOL);
                self.delegations = delegations.count() as u64;
            }
            Event::Consulted { usage, .. } => self.add_usage(*usage),
            Event::ToolsFound(tools) => self.add_found_tools(tools),
            Event::HookIntervened {
                call_id,
                intervention,
            } => {
                self.interventions
                    .insert(call_id.clone(), intervention.clone());
            }
            Event::ToolResult(result) => self.end_call(result),
            Event::Reported { jobs, .. } => {
                self.children.extend(jobs.iter().map(|job| (*job, true)));
            }

            Event::EffectDenied { approval, .. } => self.use_answer(*approval),
            Event::EffectStarted(intent) => self.begin_effect(intent),
            Event::FilesChanging { id, files } => {
                if let Some(effect) = self.open_effects.get_mut(id) {
                    effect.files = Some(FileHashes::of(files));
                }
            }
            Event::RecordsChanged { id, records } => self.add_changed_records(*id, records),
            Event::EffectEnded {
                id, ending, shown, ..
            } => {
                if let Some(file) = shown {
                    self.seen_files.note_read(file);
                }
                self.end_effect(*id, *ending);
            }
            Event::EffectSettled { id, happened, .. } => {
                self.unknown_effects.retain(|unknown| unknown != id);
                if *happened {
                    self.unknown_keys.retain(|(unknown, _)| unknown != id);
                }
            }

            Event::ApprovalDeferred(approval) => self.deferred.push((**approval).clone()),
            Event::ApprovalMoved { id } => self.deferred.retain(|approval| approval.id != *id),
            Event::ApprovalAnswered(answered) => self.add_answer(answered),
            _ => {}
        }
    }

    fn begin_run(&mut self) {
        self.citations.clear();
        self.denied_calls = 0;
        self.unused_answers.clear();
        self.unknown = None;
        self.unknown_effects.clear();
        self.changed_files.clear();
        self.usage = Usage::default();
        self.spent = Spent::default();
        self.children.clear();
    }

    fn add_usage(&mut self, usage: Usage) {
        self.usage += usage;
        self.spent += usage.spent();
    }

    fn add_found_tools(&mut self, new: &[FoundTool]) {
        let is_replaced = |old: &FoundTool| new.iter().any(|new| new.spec.name == old.spec.name);
        let kept = self.found.iter().filter(|old| !is_replaced(old));
        let mut all: Vec<_> = kept.chain(new).cloned().collect();
        all.drain(..all.len().saturating_sub(MAX_FOUND_TOOLS));
        self.found = Arc::new(all);
    }

    fn end_call(&mut self, result: &ToolResult) {
        self.denied_calls += u64::from(result.status == ToolStatus::Denied);
        self.begun_changes.remove(&result.call_id);
        self.proven_calls.remove(&result.call_id);
        self.interventions.remove(&result.call_id);
        self.changed_calls.remove(&result.call_id);
        if result.name == DELEGATE_TOOL {
            self.delegations = self.delegations.saturating_sub(1);
        }
    }

    fn add_answer(&mut self, answered: &RecordedAnswer) {
        self.deferred.retain(|approval| approval.id != answered.id);
        self.unused_answers.push(answered.clone());
        if answered.answer == Answer::ApproveForSession {
            self.for_session
                .insert(answered.request_hash.clone(), answered.id);
        }
        if let Some(changed) = &answered.changed {
            // The hooks must see the new arguments.
            self.interventions.remove(&changed.call_id);
            self.changed_calls
                .insert(changed.call_id.clone(), answered.clone());
        }
    }

    fn use_answer(&mut self, approval: Option<ApprovalId>) {
        self.unused_answers
            .retain(|unused| Some(unused.id) != approval);
    }

    fn begin_effect(&mut self, intent: &Intent) {
        let attempt = &intent.attempt;
        let is_repeatable = attempt.class.is_repeatable();
        if !is_repeatable && let Some(call_id) = &attempt.call_id {
            *self.begun_changes.entry(call_id.clone()).or_default() += 1;
        }
        let effect = OpenEffect {
            action: attempt.action.clone(),
            is_repeatable,
            call_id: attempt.call_id.clone(),
            is_nested: attempt.nested,
            is_expendable: intent.expendable,
            idempotency_key: intent.key.clone(),
            files: None,
            records: Vec::new(),
            // An atomic effect has not happened until its records are stored.
            evident_ending: intent.atomic.then_some(Ending::Interrupted),
        };
        self.open_effects.insert(intent.id, effect);
        self.use_answer(intent.approval);
    }

    fn add_changed_records(&mut self, id: EffectId, records: &[String]) {
        let job_of = |stream: &String| stream.strip_prefix("job:")?.parse::<JobId>().ok();
        for job in records.iter().filter_map(job_of) {
            self.children.insert(job, false);
        }
        if let Some(effect) = self.open_effects.get_mut(&id) {
            effect.records = records.to_vec();
            effect.evident_ending = Some(Ending::Completed);
        }
    }

    fn end_effect(&mut self, id: EffectId, ending: Ending) {
        let Some(effect) = self.open_effects.remove(&id) else {
            return;
        };
        match ending {
            Ending::Completed => self.complete_effect(effect),
            Ending::Interrupted if !effect.is_repeatable => {
                if let Some(call_id) = &effect.call_id
                    && let Some(count) = self.begun_changes.get_mut(call_id)
                {
                    *count -= 1;
                }
            }
            Ending::OutcomeUnknown => {
                if !effect.is_expendable {
                    self.unknown = Some(effect.action);
                }
                self.unknown_effects.push(id);
                if let Some(key) = effect.idempotency_key {
                    self.unknown_keys.push((id, key));
                }
            }
            Ending::Interrupted | Ending::Failed => {}
        }
    }

    fn complete_effect(&mut self, effect: OpenEffect) {
        let own_key = effect.idempotency_key.as_ref();
        self.unknown_keys.retain(|(_, key)| Some(key) != own_key);
        if !effect.is_nested
            && let Some(proof) = effect.proof()
            && let Some(call_id) = effect.call_id
        {
            self.proven_calls.insert(call_id, proof);
        }
        for file in effect.files.into_iter().flatten() {
            self.seen_files
                .note_change(&file.path, file.before.as_deref(), file.after.as_deref());
            self.changed_files.insert(file.path, file.after);
        }
    }

    /// Returns the tool that the session's model has found, by its own name or the providers'.
    pub(crate) fn found_tool(&self, name: &str) -> Option<&FoundTool> {
        let is_named =
            |tool: &&FoundTool| tool.spec.name == name || provider_name(&tool.spec.name) == name;
        self.found.iter().find(is_named)
    }

    /// Returns what hooks did to a call that has no result yet, unless they allowed it as it was.
    pub(super) fn intervention(&self, call_id: &str) -> Option<Intervention> {
        self.interventions.get(call_id).cloned()
    }

    /// Returns the idempotency key with this start of an effect whose outcome is unknown.
    pub(super) fn unknown_key_starting(&self, start: &str) -> Option<&str> {
        let mut keys = self.unknown_keys.iter().map(|(_, key)| key.as_str());
        keys.find(|key| key.starts_with(start))
    }

    /// Whether the run itself left a file with this hash.
    pub(super) fn has_left_file(&self, path: &str, hash: &Option<String>) -> bool {
        self.changed_files.get(path) == Some(hash)
    }

    /// Whether any answer could cover a request.
    pub(super) fn has_answers(&self) -> bool {
        !self.unused_answers.is_empty() || !self.for_session.is_empty()
    }

    /// Returns an answer that covers a request, and has not lapsed.
    pub(super) fn answer_for(&self, asked: &Approval) -> Option<Covering> {
        let mut unused = self.unused_answers.iter();
        if let Some(once) = unused.find(|unused| covers(unused, asked)) {
            return Some(Covering {
                id: once.id,
                answer: once.answer,
                reason: once.reason.clone(),
            });
        }
        Some(Covering {
            id: *self.for_session.get(&asked.request_hash)?,
            answer: Answer::ApproveForSession,
            reason: None,
        })
    }

    /// Returns the answer by which an approver changed a call that has no result yet.
    pub(crate) fn change_of(&self, call_id: &str) -> Option<&RecordedAnswer> {
        self.changed_calls.get(call_id)
    }

    /// Returns the note that tells the model of such a change. It follows the call's result.
    pub(crate) fn note_of_change(&self, call_id: &str, tool: &str) -> Option<Event> {
        let answered = self.change_of(call_id)?;
        let arguments = &answered.changed.as_ref()?.arguments;
        let mut text = format!("[The approver changed the arguments of {tool} to {arguments}.");
        text.extend(
            answered
                .reason
                .iter()
                .map(|reason| format!(" Their reason: {reason}")),
        );
        text.push(']');
        Some(Event::Noted { text })
    }

    /// Whether this approval is open, or its answer still bears on a call.
    pub(crate) fn is_in_play(&self, id: ApprovalId) -> bool {
        let mut answers = self
            .unused_answers
            .iter()
            .chain(self.changed_calls.values());
        answers.any(|answered| answered.id == id) || self.deferred.iter().any(|open| open.id == id)
    }

    /// Whether the run is parked for an approval, which may have its answer by now.
    pub(crate) fn awaits_approval(&self) -> bool {
        !self.deferred.is_empty() || !self.unused_answers.is_empty()
    }

    /// Whether an effect has said that it will make exactly these changes, or `None` if it has
    /// ended.
    pub(super) fn has_declared(&self, id: EffectId, files: &[FileChange]) -> Option<bool> {
        let effect = self.open_effects.get(&id)?;
        Some(effect.files == Some(FileHashes::of(files)))
    }

    /// The approvals that the run is parked for.
    pub fn deferred(&self) -> &[Approval] {
        &self.deferred
    }

    /// Returns the events that deny the open approvals, since nobody need answer those of a run
    /// that has ended.
    pub(crate) fn withdrawals(&self) -> Vec<Event> {
        let withdraw =
            |approval: &Approval| approval.answered(Answer::Deny, "the end of the run").into();
        self.deferred.iter().map(withdraw).collect()
    }

    /// Says what became of a call that has no result.
    pub(crate) fn call_outcome(&self, call_id: &str) -> CallOutcome {
        if let Some(proof) = self.proven_calls.get(call_id) {
            return CallOutcome::Done(proof.clone());
        }
        match self.begun_changes.get(call_id) {
            Some(1..) => CallOutcome::Unknown,
            _ => CallOutcome::NotStarted,
        }
    }

    /// Settles what a dead process was doing to files, by what they hold now.
    pub(crate) fn examine_files(&mut self, hash: FileHash) {
        for effect in self.open_effects.values_mut() {
            let Some(files) = &effect.files else { continue };
            let mut is_untouched = true;
            let mut is_finished = true;
            for file in files {
                let now = hash(&file.path);
                is_untouched &= now.as_ref() == Some(&file.before);
                is_finished &= now.as_ref() == Some(&file.after);
            }
            effect.evident_ending = if is_untouched {
                Some(Ending::Interrupted)
            } else if is_finished {
                Some(Ending::Completed)
            } else {
                None
            };
        }
    }

    /// Returns the open changes of which neither files nor records will tell whether they were
    /// made.
    pub(super) fn open_without_trace(&self) -> impl Iterator<Item = EffectId> {
        let untraceable = self.open_effects.iter().filter(|(_, effect)| {
            !effect.is_repeatable && effect.files.is_none() && effect.evident_ending.is_none()
        });
        untraceable.map(|(id, _)| *id)
    }

    /// Returns the endings of the open effects, for when nobody will finish them.
    pub fn abandon_effects(&self) -> Vec<Event> {
        let end = |(&id, effect): (&EffectId, &OpenEffect)| {
            let ending = match effect.evident_ending {
                Some(ending) => ending,
                None if effect.is_repeatable => Ending::Interrupted,
                None => Ending::OutcomeUnknown,
            };
            Event::EffectEnded {
                id,
                action: effect.action.clone(),
                ending,
                error: None,
                shown: None,
            }
        };
        self.open_effects.iter().map(end).collect()
    }
}

/// Whether an answer is for this request, and can still be used.
fn covers(answered: &RecordedAnswer, asked: &Approval) -> bool {
    if answered.expires_at.is_some_and(Timestamp::has_passed) {
        return false;
    }
    let Some(changed) = &answered.changed else {
        return answered.request_hash == asked.request_hash;
    };
    let request = &asked.request;
    let arguments = serde_json::from_str::<Value>(&changed.arguments);
    !request.nested
        && request.call_id.as_ref() == Some(&changed.call_id)
        && arguments.is_ok_and(|arguments| arguments == request.arguments)
}

impl OpenEffect {
    /// Says what shows that the effect was carried out, if anything does.
    fn proof(&self) -> Option<String> {
        if self.files.is_some() {
            Some("the files show".into())
        } else if !self.records.is_empty() {
            Some(format!("{} shows", self.records.join(" and ")))
        } else {
            None
        }
    }
}

impl FileHashes {
    fn of(changes: &[FileChange]) -> Vec<Self> {
        let hashes = |change: &FileChange| Self {
            path: change.path.clone(),
            before: change.before.clone(),
            after: change.after.clone(),
        };
        changes.iter().map(hashes).collect()
    }
}
