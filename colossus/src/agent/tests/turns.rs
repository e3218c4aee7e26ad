//! One run at a time: turns, tools, approvals, cancellation, steering and child agents.

use super::support::{
    MAX_TURNS, World, answer_newest, assert_at_rest, finish, new_run, park_and_answer, run, start,
    transcript,
};
use crate::agent::records::Page;
use crate::contracts::{
    Answer, Caller, ErrorKind, JobInfo, JobStatus, Message, RunStatus, ToolStatus,
};

#[tokio::test]
async fn a_tools_result_goes_to_the_model_and_the_journal_agrees_with_the_driver() {
    let world = World::default();
    let agent = world.open().await;
    let live = run(&agent, "call change").await;

    assert_eq!(live.status, RunStatus::Completed);
    assert_eq!(world.changes(), 1);
    assert_eq!(
        transcript(&agent, live.session_id).await,
        ["call change", "", "changed", "echo: changed"]
    );
    let stored = agent.records().run(live.id).await.unwrap();
    assert_eq!(stored.output, live.output);
    assert_eq!(stored.usage, live.usage);
    let timeline = agent.records().timeline(live.id).await.unwrap();
    let actions: Vec<_> = timeline.iter().map(|entry| &*entry.action).collect();
    assert_eq!(
        actions,
        ["provider.generate", "change", "provider.generate"]
    );
    assert_at_rest(&agent).await;
}

#[tokio::test]
async fn a_run_ends_at_its_last_turn_and_gets_as_many_again_when_resumed() {
    let world = World::default();
    let agent = world.open().await;
    let first = run(&agent, "loop").await;
    assert_eq!(first.error.unwrap().kind(), ErrorKind::MaxTurns);
    assert_eq!(world.changes(), MAX_TURNS as usize);

    finish(agent.runner().resume(first.id, None).await.unwrap()).await;
    assert_eq!(world.changes(), 2 * MAX_TURNS as usize);
}

#[tokio::test]
async fn a_cancelled_run_frees_its_session_and_cannot_be_resumed() {
    let world = World::default();
    let agent = world.open().await;
    let started = start(&agent, "wait").await;
    world.gate.reached().await;

    let cancelled = agent.control().cancel(started.id).await.unwrap();
    assert_eq!(cancelled.status, RunStatus::Cancelled);
    assert_eq!(finish(started).await.status, RunStatus::Cancelled);
    let refusal = agent.runner().resume(cancelled.id, None).await.err();
    assert_eq!(refusal.unwrap().kind(), ErrorKind::InvalidInput);

    let next = new_run("again", Some(cancelled.session_id));
    let next = finish(agent.runner().start(next, None).await.unwrap()).await;
    assert_eq!(next.output, "echo: again");
}

#[tokio::test]
async fn a_parked_run_lets_its_session_talk_and_goes_on_in_another_process_once_approved() {
    let world = World::default();
    let first = world.open().await;
    let parked = run(&first, "call guarded").await;
    assert_eq!(parked.status, RunStatus::Waiting);
    assert_at_rest(&first).await;

    let second = world.open().await;
    let runner = second.runner();
    let too_early = runner.resume(parked.id, None).await.err();
    assert_eq!(too_early.unwrap().kind(), ErrorKind::Waiting);
    let other = runner
        .start(new_run("hello", Some(parked.session_id)), None)
        .await;
    assert_eq!(finish(other.unwrap()).await.status, RunStatus::Completed);
    assert_eq!(world.changes(), 0);

    answer_newest(&second, Answer::Approve).await;
    let resumed = finish(runner.resume(parked.id, None).await.unwrap()).await;
    assert_eq!(resumed.output, "echo: changed");
    assert_eq!(world.changes(), 1);
}

#[tokio::test]
async fn a_denied_call_is_not_made_and_the_run_goes_on() {
    let world = World::default();
    let agent = world.open().await;
    let parked = park_and_answer(&agent, Answer::Deny).await;
    let resumed = finish(agent.runner().resume(parked.id, None).await.unwrap()).await;

    assert_eq!(resumed.status, RunStatus::Completed);
    assert_eq!(world.changes(), 0);
    let messages = agent.records().messages(parked.session_id).await.unwrap();
    assert!(matches!(&messages[2], Message::Tool(result) if result.status == ToolStatus::Denied));
}

#[tokio::test]
async fn cancelling_a_parked_run_withdraws_its_approval() {
    let agent = World::default().open().await;
    let parked = run(&agent, "call guarded").await;
    let cancelled = agent.control().cancel(parked.id).await.unwrap();

    assert_eq!(cancelled.status, RunStatus::Cancelled);
    assert!(
        agent
            .records()
            .approvals(Page::newest(1))
            .await
            .unwrap()
            .is_empty()
    );
}

#[tokio::test]
async fn a_message_that_comes_during_the_last_turn_gets_another_turn() {
    let world = World::default();
    let agent = world.open().await;
    let started = start(&agent, "wait").await;
    world.gate.reached().await;
    agent
        .control()
        .steer(started.id, "one more".into())
        .await
        .unwrap();
    world.gate.open();

    let ended = finish(started).await;
    assert_eq!(
        transcript(&agent, ended.session_id).await,
        ["wait", "echo: wait", "one more", "echo: one more"]
    );
    let too_late = agent.control().steer(ended.id, "late".into()).await;
    assert_eq!(too_late.unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[tokio::test]
async fn a_parent_does_not_end_before_it_is_told_its_childs_result() {
    let world = World::default();
    let agent = world.open().await;
    let parent = start(&agent, "call delegate").await;
    world.gate.reached().await;
    assert!(!parent.task.is_finished());
    world.gate.open();

    let parent = finish(parent).await;
    assert!(parent.output.contains("echo: wait"), "{}", parent.output);
    assert_at_rest(&agent).await;
}

#[tokio::test]
async fn cancelling_a_parent_cancels_its_child() {
    let world = World::default();
    let agent = world.open().await;
    let parent = start(&agent, "call delegate").await;
    world.gate.reached().await;
    agent.control().cancel(parent.id).await.unwrap();

    let jobs = agent
        .records()
        .list::<JobInfo>(None, Page::newest(9))
        .await
        .unwrap();
    let statuses: Vec<_> = jobs.iter().map(|job| job.status).collect();
    assert_eq!(statuses, [JobStatus::Cancelled]);
    assert_at_rest(&agent).await;
}

#[tokio::test]
async fn another_caller_can_neither_read_nor_cancel_a_run() {
    let agent = World::default().open().await;
    let parked = run(&agent.for_caller(&Caller::user("alice")), "call guarded").await;
    let bob = agent.for_caller(&Caller::user("bob"));

    let read = bob.records().run(parked.id).await;
    assert_eq!(read.unwrap_err().kind(), ErrorKind::NotFound);
    let cancelled = bob.control().cancel(parked.id).await;
    assert_eq!(cancelled.unwrap_err().kind(), ErrorKind::NotFound);
}
