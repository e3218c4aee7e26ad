//! Fails the disk at every write and sync of a run, and checks the promises against what really
//! happened.

use std::sync::{Arc, Mutex};

use colossus_sdk::ports::{ModelRequest, Permit, Provider, Reply, async_trait};
use colossus_sdk::{
    ActionClass, Answer, ApprovalMode, Colossus, ErrorKind, Message, Model, Result, RunStatus,
    Tool, ToolStatus,
};

use crate::support::disk::{Disk, Fault};
use crate::support::*;

const STEPS: usize = 6;

/// Reads and pays by turns. It repeats a step only if it is told that the step did not start.
struct Clerk;

#[async_trait]
impl Provider for Clerk {
    async fn generate(
        &self,
        permit: Permit<ModelRequest<'_>>,
        reply: &mut Reply<'_>,
    ) -> Result<()> {
        let request = permit.into_request();
        let next = steps(request.messages()).last().map_or(1, |&(n, status)| {
            n + usize::from(status != Some(ToolStatus::NotStarted))
        });
        match next {
            _ if request.tools().is_empty() || next > STEPS => reply.text("done"),
            n => reply.call("", ["pay", "look"][n % 2], format!(r#"{{"n": {n}}}"#)),
        }
        Ok(())
    }
}

/// Each call, with the status of its one result.
fn steps(messages: &[Message]) -> Vec<(usize, Option<ToolStatus>)> {
    let mut steps = Vec::new();
    for message in messages {
        match message {
            Message::Assistant { tool_calls, .. } => steps.extend(tool_calls.iter().map(|call| {
                (
                    serde_json::from_str::<Number>(&call.arguments).unwrap().n,
                    None,
                )
            })),
            Message::Tool(result) => {
                assert!(steps.last_mut().unwrap().1.replace(result.status).is_none())
            }
            _ => {}
        }
    }
    steps
}

/// What happened outside the journal.
#[derive(Default)]
struct Truth {
    approved: Vec<usize>,
    paid: Vec<usize>,
    broken: Vec<&'static str>,
}

async fn open(
    world: &World,
    disk: &Disk,
    truth: &Arc<Mutex<Truth>>,
    mode: ApprovalMode,
) -> Colossus {
    let bank = truth.clone();
    let approver = truth.clone();
    let watched = disk.clone();
    let pay = Tool::new(
        ActionClass::Mutation,
        "pay",
        "",
        async move |Number { n }, _| {
            let mut truth = bank.lock().unwrap();
            let faults = [
                (watched.has_failed(), "paid after the store failed"),
                (truth.paid.contains(&n), "paid twice"),
                (!truth.approved.contains(&n), "paid unapproved"),
            ];
            truth.broken.extend(
                faults
                    .into_iter()
                    .filter_map(|(holds, fault)| holds.then_some(fault)),
            );
            truth.paid.push(n);
            Ok("paid")
        },
    );
    let look = Tool::read("look", "", async |_: Number, _| Ok("word ".repeat(900)));
    let open = world
        .open()
        .model(
            Model::custom("clerk", Clerk)
                .context_window(4096)
                .max_output_tokens(512),
        )
        .tool(pay)
        .tool(look)
        .store(disk.store());
    let open = if mode == ApprovalMode::Defer {
        open.keys(keys())
    } else {
        open
    };
    open.approval_mode(mode)
        .on_approval(async move |approval| approve(&approver, &approval))
        .await
        .unwrap()
}

fn approve(truth: &Mutex<Truth>, approval: &colossus_sdk::Approval) -> Answer {
    truth
        .lock()
        .unwrap()
        .approved
        .push(approval.request.arguments["n"].as_u64().unwrap() as usize);
    Answer::Approve
}

/// Takes the one run from wherever it is to its end.
async fn drive(colossus: &Colossus, truth: &Mutex<Truth>) -> Result<()> {
    for _ in 0..2 * STEPS {
        for approval in colossus.approvals().list().await? {
            colossus
                .approvals()
                .answer(approval.id, approve(truth, &approval))
                .await?;
        }
        let outcome = match colossus.runs().list().await?.pop() {
            Some(run) if run.status == RunStatus::Completed => return Ok(()),
            Some(run) => colossus.runs().resume(run.id).await?.await,
            None => colossus.run("go").await,
        };
        match outcome {
            Err(error) if error.kind() == ErrorKind::Waiting => {}
            ended => return ended.map(drop),
        }
    }
    panic!("the run does not end")
}

/// The promises that were broken, or `None` if the run needs fewer than `at` operations.
async fn trial(
    world: &World,
    at: usize,
    fault: Fault,
    mode: ApprovalMode,
) -> Option<Vec<&'static str>> {
    let disk = Disk::default();
    let truth = Arc::default();
    let first = open(world, &disk, &truth, mode).await;
    disk.arm(at, fault);
    let acknowledged = drive(&first, &truth).await.is_ok();
    if !disk.has_failed() {
        assert!(
            acknowledged
                && event_types(&first)
                    .await
                    .iter()
                    .any(|kind| kind == "context.compacted")
        );
        return None;
    }
    let second = open(world, &disk.survivor(at as u64), &truth, mode).await;
    let recovered = second.runs().list().await.unwrap().pop();
    drive(&second, &truth).await.unwrap();

    let session = second.sessions().latest().await.unwrap().unwrap().id;
    let told = steps(&second.sessions().messages(session).await.unwrap());
    let unknown = second.effects().list().await.unwrap();
    let verifies = second.audit().verify().await.unwrap().ok;
    let Truth {
        paid, mut broken, ..
    } = std::mem::take(&mut *truth.lock().unwrap());
    let is = |n, status| told.contains(&(n, Some(status)));
    let promises = [
        (verifies, "the journal does not verify"),
        (
            !acknowledged || recovered.is_some_and(|run| run.status == RunStatus::Completed),
            "an acknowledged run was lost",
        ),
        (
            told.iter().all(|(_, status)| status.is_some()),
            "a call has no result",
        ),
        (
            (2..=STEPS).step_by(2).all(|n| {
                is(n, ToolStatus::OutcomeUnknown)
                    || (paid.contains(&n) && is(n, ToolStatus::Completed))
            }),
            "the history is not what happened",
        ),
        (
            unknown.len()
                == (1..=STEPS)
                    .filter(|&n| is(n, ToolStatus::OutcomeUnknown))
                    .count(),
            "the host was not told of an unknown outcome",
        ),
    ];
    broken.extend(
        promises
            .into_iter()
            .filter_map(|(kept, fault)| (!kept).then_some(fault)),
    );
    Some(broken)
}

async fn at_every_operation(fault: Fault, mode: ApprovalMode) {
    let world = World::new();
    let mut at = 1;
    while let Some(broken) = trial(&world, at, fault, mode).await {
        assert!(broken.is_empty(), "{fault:?} at operation {at}: {broken:?}");
        at += 1;
    }
    assert!(at > 50, "only {at} operations");
}

#[tokio::test]
async fn a_power_cut_breaks_no_promise() {
    at_every_operation(Fault::PowerCut, ApprovalMode::Ask).await;
}

#[tokio::test]
async fn a_power_cut_breaks_no_promise_with_keys_and_parked_runs() {
    at_every_operation(Fault::PowerCut, ApprovalMode::Defer).await;
}

#[tokio::test]
async fn a_failed_write_or_sync_breaks_no_promise() {
    at_every_operation(Fault::Hiccup, ApprovalMode::Ask).await;
}

#[tokio::test]
async fn the_simulation_notices_barriers_that_do_nothing() {
    let mut at = 1;
    while !trial(&World::new(), at, Fault::Liar, ApprovalMode::Ask)
        .await
        .unwrap()
        .contains(&"paid twice")
    {
        at += 10;
    }
}
