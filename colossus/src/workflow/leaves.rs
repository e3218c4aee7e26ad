//! The steps that do something: a tool's, an agent's and a person's.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::check_value;
use super::log::Doubt;
use super::program::Node;
use super::walk::{Outcome, Place, Stop, Walk};
use crate::agent::{NewRun, TypeCheck, outcome_unknown};
use crate::contracts::{
    Answer, Error, ErrorKind, Probe, Remit, Result, RunId, RunStatus, SessionId, StepState, Timestamp, Wait, WaitKind,
};
use crate::domain::{clip, lock, tail_within};
use crate::gateway::{Asker, Call, Fate};
use crate::journal::damaged;

/// The tools whose result is a text, whatever that looks like.
const TEXT_TOOLS: [&str; 5] = ["echo", "filesystem.", "git.", "patch.", "web.fetch"];
const FIRST_RETRY: Duration = Duration::from_millis(250);

impl Walk {
    /// The step's ending is recorded before anything else can reach a barrier, so it is committed with its effect's.
    pub(super) async fn tool(
        &self,
        node: &Node,
        path: &str,
        place: &Place<'_>,
        tool: &str,
        arguments: Value,
    ) -> Outcome {
        let Some(id) = self.next_call(path, place)? else { return Ok(Value::Null) };
        let _slot = self.slot(place).await?;
        self.begin(path, StepState::Started, || Ok(Value::Null))?;
        let (arguments, mut attempt) = (arguments.to_string(), 0);
        let text = loop {
            match self.call(node, &id, tool, &arguments).await {
                Err(error) if error.kind() == ErrorKind::Waiting => {
                    return Err(self.park(path, WaitKind::Effect, error.message().into(), None, None));
                }
                Err(error) if self.may_retry(node, &mut attempt, &error).await? => {}
                outcome => break outcome?,
            }
        };
        let is_json = text.starts_with(['{', '['])
            && !TEXT_TOOLS.iter().any(|name| tool == *name || (name.ends_with('.') && tool.starts_with(name)));
        let output = is_json
            .then(|| serde_json::from_str(&text).ok())
            .flatten()
            .filter(|value| check_value("", value).is_ok())
            .unwrap_or(Value::String(text));
        if tool != "shell.run" || output["exit_code"] == 0 {
            return Ok(output);
        }
        let how = output["exit_code"].as_i64().map_or("was stopped".into(), |code| format!("exited with {code}"));
        let said = tail_within(output["stderr"].as_str().unwrap_or_default().trim(), 400, char::len_utf8);
        Err(Stop::Failed(
            Error::new(ErrorKind::Tool, format!("the command {how}{}{said}", if said.is_empty() { "" } else { ": " })),
            output,
        ))
    }

    /// The id for the step's call, or `None` if an earlier one is known to have taken effect.
    fn next_call(&self, path: &str, place: &Place<'_>) -> Result<Option<String>, Stop> {
        let mut id = path.to_owned();
        loop {
            let deferred = self
                .frame
                .ledger()
                .deferred()
                .iter()
                .find(|approval| approval.request.call_id.as_ref() == Some(&id))
                .cloned();
            if let Some(approval) = deferred {
                if !place.is_stopping() {
                    return Err(self.park(path, WaitKind::Effect, approval.waiting().message().into(), None, None));
                }
                self.frame.record(&approval.answered(Answer::Deny, "the failure of another branch"));
            }
            match (self.frame.ledger().fate(&id), self.log.doubts.get(&id)) {
                (Fate::NotStarted, _) => return Ok(Some(id)),
                (_, Some(Doubt { happened: None, action, .. })) => return Err(outcome_unknown(action).into()),
                (Fate::Done(_), _) | (_, Some(Doubt { happened: Some(true), is_nested: false, .. })) => {
                    return Ok(None);
                }
                (_, Some(Doubt { is_nested: false, .. })) => id += "+",
                _ => {
                    return Err(Error::new(
                        ErrorKind::Tool,
                        "the run stopped part-way through the call, after it had changed something",
                    )
                    .into());
                }
            }
        }
    }

    async fn call(&self, node: &Node, id: &str, tool: &str, arguments: &str) -> Result<String> {
        let mut call = Call::new(&self.frame, Some((id.into(), 0)));
        call.cancel = call.cancel.child_token();
        let mut calling = std::pin::pin!(call.dispatch(Asker::Step, tool, arguments));
        let Some(limit) = node.timeout else { return calling.await };
        if let Ok(outcome) = tokio::time::timeout(limit, &mut calling).await {
            return outcome;
        }
        call.cancel.cancel();
        match calling.await {
            Err(error) if error.kind() == ErrorKind::OutcomeUnknown => Err(error),
            // A change that was made after all is no failure. A command that was killed is.
            Ok(output)
                if tool != "shell.run"
                    || serde_json::from_str::<Value>(&output).is_ok_and(|ended| ended["exit_code"] == 0) =>
            {
                Ok(output)
            }
            _ => Err(timed_out(limit)),
        }
    }

    /// The step is one run. Trying it again resumes that run, so none of its effects is repeated.
    pub(super) async fn agent(
        &self,
        node: &Node,
        path: &str,
        place: &Place<'_>,
        prompt: String,
        role: &Option<String>,
        schema: &Option<Value>,
    ) -> Outcome {
        let began =
            self.begin(path, StepState::Started, || Ok(json!({"run": (RunId::generate(), SessionId::generate())})))?;
        let ids: (RunId, SessionId) =
            Deserialize::deserialize(&began["run"]).map_err(|_| damaged("a step has lost its run"))?;
        let (agent, mut attempt) = (&self.engine.agent, 0);
        let mut run = agent.probing(move |probe| probe.run(ids.0)).await?;
        let mut is_fresh = false;
        loop {
            match run.as_ref().map(|run| (run, run.error.clone())) {
                Some((run, None)) if run.status == RunStatus::Completed => {
                    let output = schema
                        .as_ref()
                        .and_then(|_| serde_json::from_str(&run.output).ok())
                        .unwrap_or_else(|| run.output.clone().into());
                    return Ok(check_value("the answer", &output).map(|()| output)?);
                }
                Some((run, Some(error))) => match error.kind() {
                    ErrorKind::OutcomeUnknown if is_fresh || !run.unknown_effects.is_empty() => {
                        return Err(error.into());
                    }
                    ErrorKind::Waiting if is_fresh => return Err(self.park_run(path, ids.0, &error)),
                    ErrorKind::Interrupted if is_fresh => return Err(error.into()),
                    ErrorKind::OutcomeUnknown | ErrorKind::Waiting | ErrorKind::Interrupted => {}
                    ErrorKind::Cancelled => {
                        return Err(self.halt.check().map_or_else(Stop::Halted, |()| Stop::Failed(error, Value::Null)));
                    }
                    _ if self.may_retry(node, &mut attempt, &error).await? => {}
                    _ => return Err(error.into()),
                },
                _ => {}
            }
            let slot = self.slot(place).await;
            if matches!(slot, Err(Stop::Skipped)) && run.is_some() {
                agent.stop_family(ids.0).await?;
            }
            let _slot = slot?;
            let (watcher, events) = tokio::sync::mpsc::unbounded_channel();
            let started = if run.is_some() {
                agent.resume(ids.0, Some(watcher)).await
            } else {
                self.frame.barrier().await?;
                let new = NewRun {
                    prompt: prompt.clone(),
                    role: role.clone(),
                    instructions: (self.engine.brief)().await?,
                    budget: node.timeout.map(|limit| agent.runtime.limits.budget.deadline(limit)),
                    output: schema.as_ref().map(|schema| (schema.to_string(), (|_| Ok(())) as TypeCheck)),
                    remit: Remit { tools: Some(place.program.tools.clone()), ..(*agent.caller.remit).clone() },
                    ids: Some(ids),
                    ..NewRun::default()
                };
                agent.start(new, Some(watcher)).await
            };
            let started = started.map_err(|error| match error.kind() {
                ErrorKind::Waiting => self.park_run(path, ids.0, &error),
                // This process lacks something that another may have.
                ErrorKind::Config | ErrorKind::Credential => Stop::Halted(error),
                _ => error.into(),
            })?;
            (run, is_fresh) = (Some(self.halt.relaying(started, events, self.frame.watcher.as_ref()).await?), true);
        }
    }

    pub(super) fn wait(
        &self,
        node: &Node,
        path: &str,
        place: &Place<'_>,
        kind: WaitKind,
        prompt: String,
        schema: &Option<Value>,
    ) -> Outcome {
        let now = Timestamp::now();
        let began = self.begin(path, StepState::Waiting, || {
            Ok(node.timeout.map(|limit| now.millis() + limit.as_millis() as i64).into())
        })?;
        match began.as_i64().map(Timestamp::from_millis) {
            Some(expiry) if expiry <= now => Err(timed_out(node.timeout.unwrap_or_default()).into()),
            _ if place.is_stopping() => Err(Stop::Skipped),
            expiry => Err(self.park(path, kind, prompt, schema.clone(), expiry)),
        }
    }

    fn park(
        &self,
        path: &str,
        kind: WaitKind,
        prompt: String,
        schema: Option<Value>,
        expires_at: Option<Timestamp>,
    ) -> Stop {
        lock(&self.waits).push(Wait {
            step: path.into(),
            kind,
            prompt: clip(&prompt, 64 << 10).into(),
            schema,
            expires_at,
        });
        Stop::Parked
    }

    fn park_run(&self, path: &str, run: RunId, waiting: &Error) -> Stop {
        lock(&self.parked_runs).push(run);
        self.park(path, WaitKind::Effect, waiting.message().into(), None, None)
    }

    async fn slot(&self, place: &Place<'_>) -> Result<Option<tokio::sync::SemaphorePermit<'_>>, Stop> {
        let slot = self.slots.acquire().await.ok();
        // Lets the other branches come to what has failed or expired in them meanwhile.
        if place.has_siblings() {
            tokio::task::yield_now().await;
        }
        self.halt.check()?;
        if place.is_stopping() { Err(Stop::Skipped) } else { Ok(slot) }
    }

    /// Waits, longer each time, if the step has a try left and the failure could pass.
    async fn may_retry(&self, node: &Node, attempt: &mut u32, error: &Error) -> Result<bool> {
        let is_final = matches!(error.kind(), ErrorKind::Denied | ErrorKind::InvalidToolCall)
            || !matches!(Stop::from(error.clone()), Stop::Failed(..));
        if is_final || *attempt >= node.retries {
            return Ok(false);
        }
        *attempt += 1;
        let pause = (FIRST_RETRY * 2_u32.pow(*attempt - 1)).min(Duration::from_secs(30));
        self.halt.token.run_until_cancelled(tokio::time::sleep(pause)).await;
        self.halt.check().map(|()| true)
    }
}

fn timed_out(limit: Duration) -> Error {
    Error::new(ErrorKind::Timeout, format!("its {} ms have passed", limit.as_millis()))
}
