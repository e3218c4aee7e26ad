//! Keeps a model from asking for a second approval of a call that waits in a branch of its session.

use super::EffectContext;
use super::unknown::have_same_meaning;
use crate::contracts::{EffectRequest, ErrorKind, Event, PolicyDecision, Result, RunId};
use crate::journal::{Kind, View};

impl EffectContext {
    /// Denies a request if the same one was left waiting, and the model has not been told what came
    /// of it. Otherwise staff could approve both.
    pub(super) async fn check_not_waiting(&self, request: &EffectRequest) -> Result<()> {
        let branches = self.ledger().branches.clone();
        if branches.is_empty() {
            return Ok(());
        }
        let actor = self.caller.id().to_owned();
        let reading = self.stream.journal().read(move |view| {
            let mut waiting = Vec::new();
            for (branch, told_until) in branches {
                waiting.extend(untold_requests(view, &actor, branch, told_until)?);
            }
            Ok(waiting)
        });
        let is_same = |waiting: &EffectRequest| {
            waiting.tool == request.tool
                && waiting.action == request.action
                && have_same_meaning(&waiting.arguments, &request.arguments)
        };
        if !reading.await?.iter().any(is_same) {
            return Ok(());
        }
        let reason = "the same call was made earlier in this conversation, and was left waiting \
            for an approval; you will be told what comes of it";
        Err(self.deny(request, PolicyDecision::deny(reason), None))
    }
}

/// Returns the requests for approval in a branch whose calls had no result by `told_until`.
fn untold_requests(
    view: &View<'_>,
    actor: &str,
    branch: RunId,
    told_until: u64,
) -> Result<Vec<EffectRequest>> {
    let located = match view.find(Kind::Run, actor, &branch.to_string()) {
        Err(erased) if erased.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        found => found?.0,
    };
    let last = view.position(&located.stream)?.version;
    let mut requests = Vec::new();
    view.each(
        &located.stream,
        located.first..=last,
        |record| match record.event {
            Event::ApprovalDeferred(approval) => requests.push(approval.request),
            Event::ToolResult(result) if record.version <= told_until => {
                requests.retain(|request| request.call_id.as_ref() != Some(&result.call_id));
            }
            _ => {}
        },
    )?;
    Ok(requests)
}
