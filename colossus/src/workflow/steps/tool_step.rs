//! A step that calls one tool.

use serde_json::Value;

use super::place::Place;
use super::stop::{Outcome, Stop, timed_out};
use super::walk::Walk;
use crate::agent::outcome_unknown;
use crate::contracts::{Answer, Error, ErrorKind, Result, StepState};
use crate::domain::tail_within;
use crate::gateway::{Asker, Call, CallOutcome, Omission, ProgramResult};
use crate::workflow::definitions::{Node, ToolStep};
use crate::workflow::expressions::Variables;
use crate::workflow::values::{Data, check_value};

/// The tools whose result is a text, whatever that looks like.
const TEXT_TOOLS: [&str; 2] = ["echo", "web.fetch"];
/// The starts of the names of further such tools.
const TEXT_TOOL_GROUPS: [&str; 3] = ["filesystem.", "git.", "patch."];
/// How much of the end of a command's `stderr` its step's error quotes.
const MAX_STDERR_BYTES: usize = 400;

/// Returns the output of a call that took effect, in a process that died before storing its result.
pub(super) fn lost_output() -> Data {
    Data::missing("the call took effect, but its output was lost when the run was interrupted")
}

impl Walk {
    /// Takes a tool step.
    ///
    /// The step's ending is recorded before anything else can reach a barrier. So it is committed
    /// together with the ending of its effect.
    pub(super) async fn tool(
        &self,
        node: &Node,
        path: &str,
        place: &Place<'_>,
        step: &ToolStep,
        variables: &Variables,
    ) -> Outcome {
        let Some(call_id) = self.next_call_id(path, place)? else {
            return Ok(lost_output());
        };
        let _slot = self.take_slot(place).await?;
        let arguments = self.fill(&step.arguments, variables).await?.to_string();
        self.begin(path, StepState::Started, Value::Null);

        let mut retries = 0;
        let result = loop {
            match self.call(node, &call_id, &step.tool, &arguments).await {
                Err(error) if error.kind() == ErrorKind::Waiting => {
                    return Err(self.wait_for_approval(path, error.message()));
                }
                Err(error) if self.pause_for_retry(node, &mut retries, &error).await? => {}
                outcome => break outcome?,
            }
        };

        let output = output_of(&step.tool, &result);
        match result.failure {
            None => Ok(output),
            Some(failure) => Err(Stop::Failed(self.tool_error(failure, &output), output)),
        }
    }

    /// Repeats a read that has been completed, and returns its output if it succeeds.
    pub(super) async fn read_again(
        &self,
        node: &Node,
        path: &str,
        step: &ToolStep,
        variables: &Variables,
    ) -> Option<Value> {
        let arguments = self
            .fill(&step.arguments, variables)
            .await
            .ok()?
            .to_string();
        let result = self.call(node, path, &step.tool, &arguments).await.ok()?;
        Some(output_of(&step.tool, &result).json)
    }

    /// Returns the error for a call that reports a failure, with the end of its `stderr` if any.
    fn tool_error(&self, failure: String, output: &Data) -> Error {
        let stderr = output.json["stderr"].as_str().unwrap_or_default();
        let stderr = self.engine.redactor().redact(stderr);
        let cause = match tail_within(stderr.trim(), MAX_STDERR_BYTES, char::len_utf8) {
            "" => failure,
            last_words => format!("{failure}: {last_words}"),
        };
        Error::new(ErrorKind::Tool, cause)
    }

    /// Returns the id for the step's call, or `None` if an earlier call is known to have happened.
    ///
    /// The first id is the step's path. A `+` is added for each call that did not happen.
    fn next_call_id(&self, path: &str, place: &Place<'_>) -> Result<Option<String>, Stop> {
        let mut call_id = path.to_owned();
        loop {
            self.check_not_deferred(&call_id, path, place)?;
            let is_done = match self.context.ledger().call_outcome(&call_id) {
                CallOutcome::NotStarted => return Ok(Some(call_id)),
                outcome => matches!(outcome, CallOutcome::Done(_)),
            };
            match self.log.unknown_calls.get(&call_id) {
                Some(call) if call.has_happened.is_none() => {
                    return Err(outcome_unknown(&call.action).into());
                }
                _ if is_done => return Ok(None),
                Some(call) if !call.is_nested && call.has_happened == Some(true) => {
                    return Ok(None);
                }
                Some(call) if !call.is_nested => call_id.push('+'),
                _ => {
                    let cause =
                        "the run stopped part-way through the call, after it had changed something";
                    return Err(Error::new(ErrorKind::Tool, cause).into());
                }
            }
        }
    }

    /// Leaves the step waiting if its call awaits an approval. In a stopping branch, denies that.
    fn check_not_deferred(&self, call_id: &str, path: &str, place: &Place<'_>) -> Result<(), Stop> {
        let deferred = self
            .context
            .ledger()
            .deferred()
            .iter()
            .find(|approval| approval.request.call_id.as_deref() == Some(call_id))
            .cloned();
        let Some(approval) = deferred else {
            return Ok(());
        };
        if !place.is_stopping() {
            return Err(self.wait_for_approval(path, approval.waiting().message()));
        }
        let denial = approval.answered(Answer::Deny, "the failure of another branch");
        self.context.record(&denial.into());
        Ok(())
    }

    /// Calls the tool, and cancels the call when the step's time has passed.
    async fn call(
        &self,
        node: &Node,
        call_id: &str,
        tool: &str,
        arguments: &str,
    ) -> Result<ProgramResult> {
        let mut call = Call::new(&self.context, Some((call_id.into(), 0)));
        call.cancel = call.cancel.child_token();
        let mut calling = std::pin::pin!(call.dispatch_for_program(Asker::Step, tool, arguments));
        let Some(limit) = node.timeout else {
            return calling.await;
        };
        if let Ok(outcome) = tokio::time::timeout(limit, &mut calling).await {
            return outcome;
        }

        call.cancel.cancel();
        match calling.await {
            Err(error) if error.kind() == ErrorKind::OutcomeUnknown => Err(error),
            // A change that was made after all is no failure. A command that was killed is.
            Ok(result) if result.failure.is_none() => Ok(result),
            _ => Err(timed_out(limit)),
        }
    }
}

/// Returns the step's output for a tool's result, with a gap for each part that is not whole.
fn output_of(tool: &str, result: &ProgramResult) -> Data {
    let mut output = parse_result(tool, &result.text);
    if let Err(too_large) = check_value(&format!("the result of {tool}"), &output.json) {
        return Data::missing(too_large.message());
    }
    for Omission { field, reason } in &result.omissions {
        let pointer = match field {
            Some(field) if output.json.get(field).is_some() => format!("/{field}"),
            _ => String::new(),
        };
        let reason = format!("the result of {tool} is not whole: {reason}");
        output.gaps.insert(pointer, reason);
    }
    output
}

/// Returns a result that is a JSON object or list as such, and any other as text.
fn parse_result(tool: &str, text: &str) -> Data {
    let gives_text =
        TEXT_TOOLS.contains(&tool) || TEXT_TOOL_GROUPS.iter().any(|group| tool.starts_with(group));
    if !gives_text
        && text.starts_with(['{', '['])
        && let Ok(parsed) = Data::parse(text)
    {
        return parsed;
    }
    Value::from(text).into()
}
