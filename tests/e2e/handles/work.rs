//! Tasks, decisions, memories, plans, goals, jobs, research and workflows.

use std::time::Duration;

use colossus_sdk::workflow::{
    Schedule, Subscription, Webhook, WebhookFormat, Workflow, WorkflowSource, WorkflowStatus,
    WorkflowStep,
};
use colossus_sdk::{
    ErrorKind, GoalCheck, GoalId, GoalStatus, JobStatus, NoteStatus, PlanStatus, ResearchDepth,
    RunId, RunStatus, TaskStatus, WorkflowRunId,
};
use serde_json::json;

use super::{Kind, Subject, pause};
use crate::support::assert_has;
use crate::support::reactive::{Asked, reactive, say};
use crate::workflows::yaml;

for_both!(
    tasks_and_decisions_are_kept,
    memories_are_kept_and_found,
    a_plan_is_edited_approved_and_executed,
    a_goal_is_checked_by_the_host,
    stopping_or_dropping_a_pursuit_stops_its_run,
    a_job_is_run_or_cancelled_and_queued_again,
    research_reports_with_its_sources,
    a_workflow_is_registered_run_and_answered,
    triggers_are_kept_and_fire,
);

async fn tasks_and_decisions_are_kept(kind: Kind) {
    let subject = Subject::new(kind).await;
    let session = subject.handle.sessions().create().await.unwrap().id;
    let tasks = subject.handle.tasks();
    let task = tasks.create(session, "sweep").await.unwrap().id;
    let done = Some(TaskStatus::Completed);
    tasks.update(task, done, Some("mop")).await.unwrap();
    assert_eq!(read!(subject.tasks().get(task)).text, "mop");
    let listed = read!(subject.tasks().in_session(session));
    assert_eq!(listed[0].status, TaskStatus::Completed);

    let decisions = subject.handle.decisions();
    let old = decisions.create(session, "tabs").await.unwrap().id;
    let new = decisions.supersede(old, "spaces").await.unwrap().id;
    let archived = decisions.archive(new).await.unwrap();
    assert_eq!(archived.status, NoteStatus::Archived);
    assert_eq!(read!(subject.decisions().get(old)).superseded_by, Some(new));
    assert_eq!(read!(subject.decisions().list()).len(), 2);
}

async fn memories_are_kept_and_found(kind: Kind) {
    let subject = Subject::new(kind).await;
    let session = subject.handle.sessions().create().await.unwrap().id;
    let memories = subject.handle.memories();
    let old = memories.create("the port is 80").await.unwrap().id;
    let new = memories.supersede(old, "the port is 443").await.unwrap().id;
    let private = memories.create_in_session(session, "likes tea").await;
    let global = memories.create_global("lives in Oslo").await.unwrap().id;

    assert_eq!(read!(subject.memories().search("port", None, 5))[0].id, new);
    let about_tea = read!(subject.memories().search("tea", Some(session), 5));
    assert_eq!(about_tea[0].id, private.unwrap().id);
    memories.archive(global).await.unwrap();
    let archived = read!(subject.memories().get(global));
    assert_eq!(archived.status, NoteStatus::Archived);
    assert_eq!(read!(subject.memories().list()).len(), 4);
    assert_eq!(memories.rebuild_index().await.unwrap()[0].memories, 2);
    assert_eq!(read!(subject.memories().index_status())[0].memories, 2);
}

async fn a_plan_is_edited_approved_and_executed(kind: Kind) {
    let subject = Subject::new(kind).await;
    let plans = subject.handle.plans();
    let drafting = subject.handle.run("1. Sweep").plan().await.unwrap();
    let id = drafting.plan_id.unwrap();
    let revision = plans.edit(id, "1. Mop").await.unwrap().revision;
    let stale = plans.approve(id, revision - 1).await.unwrap_err();
    assert_eq!(stale.kind(), ErrorKind::Conflict);
    plans.approve(id, revision).await.unwrap();

    let run = plans.execute(id).await.unwrap();
    assert_has(run.text(), "1. Mop");
    assert_eq!(read!(subject.plans().get(id)).run_id, Some(run.id));

    let other = plans.create(run.session_id, "1. Rest").await.unwrap().id;
    plans.discard(other).await.unwrap();
    assert_eq!(
        read!(subject.plans().list())[0].status,
        PlanStatus::Discarded
    );
}

async fn a_goal_is_checked_by_the_host(kind: Kind) {
    let subject = Subject::new(kind).await;
    let goals = subject.handle.goals();
    let goal = goals
        .create("tidy")
        .check(GoalCheck::Host)
        .max_iterations(3);
    let id = goal.await.unwrap().id;
    let pursuit = goals.pursue_with(id, async |goal| match goal.iterations {
        1 => Err("still messy".into()),
        _ => Ok(()),
    });
    assert_eq!(pursuit.await.unwrap().status, GoalStatus::Complete);

    let goal = read!(subject.goals().get(id));
    assert_eq!(goal.iterations, 2);
    let messages = read!(subject.sessions().messages(goal.session_id));
    assert_has(json!(messages), "still messy");
}

/// Waits for a goal's first run.
async fn run_of(subject: &Subject, goal: GoalId) -> RunId {
    loop {
        let runs = subject.handle.runs().list().await.unwrap();
        if let Some(run) = runs.iter().find(|run| run.goal_id == Some(goal)) {
            return run.id;
        }
        pause().await;
    }
}

async fn stopping_or_dropping_a_pursuit_stops_its_run(kind: Kind) {
    let subject = Subject::with(kind, |world| {
        let silent = reactive(async |_: Asked| std::future::pending().await);
        world.open().model(silent)
    })
    .await;
    let goals = subject.handle.goals();
    let stopped = goals.create("tidy").await.unwrap().id;
    let pursuit = goals.pursue(stopped);
    run_of(&subject, stopped).await;
    pursuit.stop();
    assert_eq!(pursuit.await.unwrap_err().kind(), ErrorKind::Interrupted);
    assert_eq!(read!(subject.goals().list())[0].status, GoalStatus::Active);
    let cancelled = goals.cancel(stopped).await.unwrap();
    assert_eq!(cancelled.status, GoalStatus::Cancelled);

    let dropped = goals.create("tidy").await.unwrap().id;
    let pursuit = goals.pursue(dropped);
    let run = run_of(&subject, dropped).await;
    drop(pursuit);
    subject.until_run_is(run, RunStatus::Failed).await;
    let error = read!(subject.runs().get(run)).error.unwrap();
    assert_eq!(error.kind(), ErrorKind::Interrupted);
}

async fn a_job_is_run_or_cancelled_and_queued_again(kind: Kind) {
    let subject = Subject::new(kind).await;
    let agents = subject.handle.agents();
    let id = agents.queue("count", None).await.unwrap().id;
    // A worker may have taken the job before the drain looks.
    agents.drain().await.unwrap();
    while agents.get(id).await.unwrap().status != JobStatus::Completed {
        pause().await;
    }
    // The worker may still be closing the job's record, so two reads could differ.
    assert_has(&agents.list().await.unwrap()[0].output, "count");

    let id = agents.queue("stay silent", None).await.unwrap().id;
    assert_eq!(
        agents.cancel(id).await.unwrap().status,
        JobStatus::Cancelled
    );
    assert_eq!(agents.requeue(id).await.unwrap().status, JobStatus::Queued);
}

async fn research_reports_with_its_sources(kind: Kind) {
    let subject = Subject::with(kind, |world| {
        let researcher = reactive(async |asked: Asked| match &asked.instructions[..8] {
            "You plan" => say(r#"["kettle"]"#),
            "You read" => say(r#"[{"claim": "It is blue.", "quote": "The kettle is blue"}]"#),
            _ => say("It is blue [1]."),
        });
        world.open().model(researcher).file_tools()
    })
    .await;
    subject.world.write("work/notes", "The kettle is blue.\n");
    let builder = subject.handle.research().run("Which colour is the kettle?");
    let mut research = builder.depth(ResearchDepth::Quick).start();
    assert!(research.next().await.is_some());
    let research = research.await.unwrap();

    assert_has(&research.report, "It is blue [1].");
    let stored = read!(subject.research().get(research.id));
    assert!(stored.claims[0].supported);
    let sources = read!(subject.research().sources(research.id));
    assert_has(&sources[0].content, "The kettle is blue");
}

/// Has a queued run taken up, by a drain or else by the worker, and waits until it has `status`.
async fn drain_until(subject: &Subject, id: WorkflowRunId, status: WorkflowStatus) {
    let workflows = subject.handle.workflows();
    workflows.drain().await.unwrap();
    while workflows.runs().get(id).await.unwrap().status != status {
        pause().await;
    }
}

async fn a_workflow_is_registered_run_and_answered(kind: Kind) {
    let subject = Subject::new(kind).await;
    let workflows = subject.handle.workflows();
    let steps = "steps: [{id: ask, type: approval, prompt: Sure}, {id: out, type: emit, value: 7}]";
    subject.world.write("w.yaml", yaml("w", steps));
    let source = || WorkflowSource::file(subject.world.path("w.yaml"));
    let valid = workflows.validate(source()).await.unwrap();
    let registered = workflows.register(source()).await.unwrap();
    assert_eq!(valid.sha256(), registered.sha256);
    assert_eq!(
        read!(subject.workflows().get("w", "1")).1.sha256(),
        valid.sha256()
    );
    assert_eq!(read!(subject.workflows().outline("w", "1")).len(), 2);
    assert_eq!(read!(subject.workflows().list()).len(), 1);
    assert!(read!(subject.workflows().files()).is_empty());

    let runs = workflows.runs();
    let waiting = workflows.run("w", "1", json!({})).await.unwrap();
    assert_eq!(waiting.waiting[0].prompt, "Sure");
    runs.input(waiting.id, None, json!(true)).await.unwrap();
    drain_until(&subject, waiting.id, WorkflowStatus::Completed).await;
    assert_eq!(read!(subject.workflows().runs().steps(waiting.id)).len(), 2);
    let ended = read!(subject.workflows().runs().get(waiting.id));
    assert_has(json!(ended.outputs), "7");

    let unwanted = workflows.queue("w", "1", json!({})).await.unwrap().id;
    drain_until(&subject, unwanted, WorkflowStatus::Waiting).await;
    runs.cancel(unwanted).await.unwrap();
    let listed = read!(subject.workflows().runs().list());
    assert_eq!(listed[0].status, WorkflowStatus::Cancelled);
}

async fn triggers_are_kept_and_fire(kind: Kind) {
    let subject = Subject::with(kind, |world| {
        world.open().credential("hook", "made-up-hook-7f3a91c2")
    })
    .await;
    let workflows = subject.handle.workflows();
    let workflow = Workflow::new("w", "1").step(WorkflowStep::emit("out", 7));
    workflows.register(workflow).await.unwrap();

    let schedules = workflows.schedules();
    let daily = Schedule::every(Duration::from_secs(86_400));
    let daily = daily.starting_at("2020-01-01T00:00:00Z".parse().unwrap());
    let id = schedules.create("w", "1", daily, None).await.unwrap().id;
    // A worker may have fired it before the tick looks.
    schedules.tick().await.unwrap();
    assert_eq!(workflows.runs().list().await.unwrap().len(), 1);
    assert!(!schedules.disable(id).await.unwrap().enabled);
    schedules.enable(id).await.unwrap();
    assert!(read!(subject.workflows().schedules().get(id)).enabled);

    let subscriptions = workflows.subscriptions();
    let rule = Subscription::to("memory.created");
    let id = subscriptions.create("w", "1", rule, None).await.unwrap().id;
    assert!(subscriptions.tick().await.unwrap().is_empty());
    subscriptions.disable(id).await.unwrap();
    assert!(!read!(subject.workflows().subscriptions().list())[0].enabled);

    let webhooks = workflows.webhooks();
    let rule = Webhook::new(WebhookFormat::Github, "host:hook");
    let id = webhooks.create("w", "1", rule, None).await.unwrap().id;
    assert_eq!(read!(subject.workflows().webhooks().list())[0].id, id);
    let headers = [
        ("X-GitHub-Delivery", "1"),
        ("X-Hub-Signature-256", SIGNATURE),
    ];
    let run = webhooks.ingest(id, &headers, br#"{"n": 1}"#).await.unwrap();
    assert_eq!(run.inputs["n"], 1);
    let altered = webhooks.ingest(id, &headers, br#"{"n": 2}"#).await;
    assert_eq!(altered.unwrap_err().kind(), ErrorKind::Denied);
}

/// The HMAC of the body `{"n": 1}` under the webhook's secret.
const SIGNATURE: &str = "sha256=46fa3fcf996203984ecf663c4c79502c9178d0377f935ebde6ddcbbee70dc865";
