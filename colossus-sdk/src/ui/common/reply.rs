//! Folds a run's events into the reply that a page shows, and says what each event changes.

use colossus_core::contracts::{
    Answer, AnswerInfo, Approval, ErrorKind, RunEvent, RunInfo, RunStatus, ToolCall, ToolStatus,
};
use serde::Serialize;
use serde_json::Value;

use super::error::PageError;

/// All that a page shows of one run.
pub(crate) struct Reply {
    /// The run's id, unless the reply was imported.
    pub id: String,
    /// The parts of each turn.
    pub turns: Vec<Vec<Part>>,
    pub status: Status,
    /// Whether the page shows reasoning in the latest turn, which `turns` may lack.
    pub page_has_reasoning: bool,
    /// The kind of the last part, while more may be added to it.
    open: Option<Prose>,
}

/// Where a reply stands.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "status", content = "error", rename_all = "snake_case")]
pub(crate) enum Status {
    Running,
    Completed,
    /// It waits for an approval.
    Waiting,
    /// Its process stopped, and another may go on with it.
    Interrupted,
    Cancelled,
    Failed(PageError),
}

pub(crate) enum Part {
    Prose(Prose, String),
    Call(Box<Call>),
    /// What the user said during the run.
    Steering(String),
}

/// The kinds of running text.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Prose {
    Text,
    Reasoning,
}

/// A tool call, as far as it has come.
#[derive(Clone)]
pub(crate) struct Call {
    pub id: String,
    pub name: String,
    /// JSON text, which may not parse.
    pub arguments: String,
    /// False while the arguments are arriving.
    pub is_whole: bool,
    pub approval: Option<Approval>,
    pub decision: Option<Decision>,
    /// The tool's output, or a sentence that says why there is none.
    pub result: Option<Result<String, &'static str>>,
}

/// The answer to a call's approval.
#[derive(Clone)]
pub(crate) struct Decision {
    pub approved: bool,
    pub reason: Option<String>,
}

/// One change to a reply. Those about a call name it by its id.
pub(crate) enum Update {
    TurnStarted,
    Opened(Prose),
    Added(Prose, String),
    Closed(Prose),
    CallStarted(String),
    ArgumentsAdded(String, String),
    ArgumentsWhole(String),
    /// An approver has replaced the call's arguments.
    ArgumentsChanged(String),
    ApprovalAsked(String),
    ApprovalAnswered(String),
    CallEnded(String),
    /// The latest part is a message of the user's.
    Steered,
    /// The typed answer, as far as it has come.
    Output(Value),
    /// All that the model said in the latest turn is withdrawn.
    Discarded {
        had_reasoning: bool,
    },
}

impl Reply {
    pub fn new(id: String) -> Self {
        Self {
            id,
            turns: Vec::new(),
            status: Status::Running,
            page_has_reasoning: false,
            open: None,
        }
    }

    /// Lists the reply's tool calls, oldest first.
    pub fn calls(&self) -> impl DoubleEndedIterator<Item = &Call> {
        self.turns.iter().flatten().filter_map(|part| match part {
            Part::Call(call) => Some(&**call),
            _ => None,
        })
    }

    /// Finds the latest call with this id.
    pub fn call(&self, id: &str) -> Option<&Call> {
        self.calls().rfind(|call| call.id == id)
    }

    /// Returns the id of the part with this index in this turn.
    pub fn part_id(&self, turn: usize, index: usize) -> String {
        format!("{}:{turn}:{index}", self.id)
    }

    /// Folds in one event, and returns what it has changed. Whatever is meant for the host alone,
    /// such as a notice or a retry, changes nothing.
    pub fn apply(&mut self, event: RunEvent) -> Vec<Update> {
        let mut updates = Vec::new();
        match event {
            RunEvent::TurnStarted { .. } => return self.start_turn(),
            RunEvent::Text(text) => return self.add_prose(Prose::Text, text),
            RunEvent::Reasoning(text) => return self.add_prose(Prose::Reasoning, text),
            RunEvent::ToolCallDelta {
                call_id,
                name,
                arguments,
                ..
            } => return self.add_arguments(call_id, name, arguments),
            RunEvent::ToolCall(call) => return self.add_call(call),
            RunEvent::ToolResult(result) => {
                return self.end_call(&result.call_id, result.status, result.content);
            }
            RunEvent::Approval(approval) => updates.extend(self.ask(*approval)),
            RunEvent::Answered(answer) => return self.answer(*answer),
            RunEvent::Steered(text) => {
                updates = self.make_room();
                self.push(Part::Steering(text));
                updates.push(Update::Steered);
            }
            RunEvent::PartialOutput { value, .. } => updates.push(Update::Output(value)),
            RunEvent::Usage(_) => updates.extend(self.open.take().map(Update::Closed)),
            RunEvent::Discarded => {
                self.open = None;
                if let Some(parts) = self.turns.last_mut() {
                    let is_reasoning =
                        |part: &Part| matches!(part, Part::Prose(Prose::Reasoning, _));
                    let had_reasoning = std::mem::take(&mut self.page_has_reasoning)
                        || parts.iter().any(is_reasoning);
                    parts.retain(|part| matches!(part, Part::Steering(_)));
                    updates.push(Update::Discarded { had_reasoning });
                }
            }
            RunEvent::Finished(run) => return self.stop(Status::of(&run)),
            _ => {}
        }
        updates
    }

    /// Gives the reply its status, and closes what will not go on.
    fn stop(&mut self, status: Status) -> Vec<Update> {
        let mut updates = Vec::new();
        if !matches!(status, Status::Interrupted | Status::Waiting) {
            updates.extend(self.open.take().map(Update::Closed));
            updates.extend(self.abandon_calls(|call| call.result.is_none()));
        }
        self.status = status;
        updates
    }

    fn start_turn(&mut self) -> Vec<Update> {
        let mut updates = Vec::from_iter(self.open.take().map(Update::Closed));
        updates.extend(self.abandon_calls(|call| !call.is_whole));
        self.turns.push(Vec::new());
        updates.push(Update::TurnStarted);
        updates
    }

    /// Readies the reply for a new part: it has a turn, and no part is open.
    fn make_room(&mut self) -> Vec<Update> {
        if self.turns.is_empty() {
            return self.start_turn();
        }
        Vec::from_iter(self.open.take().map(Update::Closed))
    }

    fn push(&mut self, part: Part) {
        if let Some(parts) = self.turns.last_mut() {
            parts.push(part);
        }
    }

    fn add_prose(&mut self, kind: Prose, text: String) -> Vec<Update> {
        let mut updates = Vec::new();
        if text.is_empty() {
            return updates;
        }
        if self.open != Some(kind) {
            updates = self.make_room();
            self.push(Part::Prose(kind, String::new()));
            self.open = Some(kind);
            updates.push(Update::Opened(kind));
        }
        let last_part = self.turns.last_mut().and_then(|parts| parts.last_mut());
        if let Some(Part::Prose(_, so_far)) = last_part {
            so_far.push_str(&text);
        }
        updates.push(Update::Added(kind, text));
        updates
    }

    fn find_call(&mut self, is_wanted: impl Fn(&Call) -> bool) -> Option<&mut Call> {
        let mut newest_first = self.turns.iter_mut().flatten().rev();
        newest_first.find_map(|part| match part {
            Part::Call(call) if is_wanted(call) => Some(&mut **call),
            _ => None,
        })
    }

    /// Adds a call without arguments, unless its arguments are arriving already.
    fn start_call(&mut self, id: &str, name: &str) -> Vec<Update> {
        if self.call(id).is_some_and(|call| !call.is_whole) {
            return Vec::new();
        }
        let mut updates = self.make_room();
        self.push(Part::Call(Box::new(Call {
            id: id.into(),
            name: name.into(),
            arguments: String::new(),
            is_whole: false,
            approval: None,
            decision: None,
            result: None,
        })));
        updates.push(Update::CallStarted(id.into()));
        updates
    }

    fn add_arguments(&mut self, id: String, name: String, piece: String) -> Vec<Update> {
        if piece.is_empty() {
            return Vec::new();
        }
        let mut updates = self.start_call(&id, &name);
        if let Some(call) = self.find_call(|call| call.id == id) {
            call.arguments.push_str(&piece);
            updates.push(Update::ArgumentsAdded(id, piece));
        }
        updates
    }

    fn add_call(&mut self, whole: ToolCall) -> Vec<Update> {
        let mut updates = self.start_call(&whole.id, &whole.name);
        if let Some(call) = self.find_call(|call| call.id == whole.id) {
            call.name = whole.name;
            call.arguments = whole.arguments;
            call.is_whole = true;
            updates.push(Update::ArgumentsWhole(whole.id));
        }
        updates
    }

    fn ask(&mut self, approval: Approval) -> Option<Update> {
        let call_id = approval.request.call_id.as_ref()?;
        let call = self.find_call(|call| call.id == *call_id)?;
        call.approval = Some(approval);
        call.decision = None;
        Some(Update::ApprovalAsked(call.id.clone()))
    }

    fn answer(&mut self, given: AnswerInfo) -> Vec<Update> {
        let is_asking = |call: &Call| {
            let asked = call.open_approval();
            asked.is_some_and(|approval| approval.id == given.approval_id)
        };
        let Some(call) = self.find_call(is_asking) else {
            return Vec::new();
        };
        let mut updates = Vec::new();
        if let Some(arguments) = given.arguments {
            call.arguments = arguments.to_string();
            updates.push(Update::ArgumentsChanged(call.id.clone()));
        }
        updates.push(call.decide(given.answer != Answer::Deny, given.reason));
        updates
    }

    fn end_call(&mut self, id: &str, status: ToolStatus, content: String) -> Vec<Update> {
        match self.find_call(|call| call.id == id) {
            Some(call) => call.end(status, content),
            None => Vec::new(),
        }
    }

    /// Ends the calls that the run will not make.
    fn abandon_calls(&mut self, is_abandoned: impl Fn(&Call) -> bool) -> Vec<Update> {
        let mut updates = Vec::new();
        for part in self.turns.last_mut().into_iter().flatten() {
            if let Part::Call(call) = part
                && is_abandoned(call)
            {
                updates.extend(call.end(ToolStatus::NotStarted, String::new()));
            }
        }
        updates
    }
}

impl Status {
    fn of(run: &RunInfo) -> Self {
        let cause = run.error.as_ref().map(|error| error.kind());
        match (run.status, cause) {
            (RunStatus::Completed, _) => Self::Completed,
            (RunStatus::Waiting, _) => Self::Waiting,
            (RunStatus::Cancelled, _) => Self::Cancelled,
            (_, None | Some(ErrorKind::Interrupted)) => Self::Interrupted,
            (_, Some(kind)) => Self::Failed(kind.into()),
        }
    }
}

impl Call {
    /// Returns the approval that the call is waiting for.
    pub fn open_approval(&self) -> Option<&Approval> {
        self.approval.as_ref().filter(|_| self.decision.is_none())
    }

    fn decide(&mut self, approved: bool, reason: Option<String>) -> Update {
        self.decision = Some(Decision { approved, reason });
        Update::ApprovalAnswered(self.id.clone())
    }

    /// Gives the call its result. Why a call failed is not kept, because it may name internals.
    fn end(&mut self, status: ToolStatus, content: String) -> Vec<Update> {
        let mut updates = Vec::new();
        if !std::mem::replace(&mut self.is_whole, true) {
            updates.push(Update::ArgumentsWhole(self.id.clone()));
        }
        // An approval ends without an answer when its run is cancelled.
        if self.open_approval().is_some() {
            let has_run = !matches!(status, ToolStatus::Denied | ToolStatus::NotStarted);
            updates.push(self.decide(has_run, None));
        }
        self.result = Some(match status {
            ToolStatus::Completed => Ok(content),
            ToolStatus::Denied => Err("The call was not allowed."),
            ToolStatus::Invalid => Err("The call was not valid."),
            ToolStatus::NotStarted => Err("The call was not made."),
            ToolStatus::OutcomeUnknown => Err("The call may or may not have taken effect."),
            _ => Err("The call failed."),
        });
        updates.push(Update::CallEnded(self.id.clone()));
        updates
    }
}

/// What an approver is shown of a request, beside the model's call. A hook may have rewritten the
/// arguments, so they can differ from the model's.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct ApprovalDetails {
    action: String,
    arguments: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    preview: Option<String>,
}

impl From<&Approval> for ApprovalDetails {
    fn from(approval: &Approval) -> Self {
        Self {
            action: approval.request.action.clone(),
            arguments: approval.request.arguments.clone(),
            preview: approval.preview.clone(),
        }
    }
}
