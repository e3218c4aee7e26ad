//! The agent loop: its events, the order of tool calls, its limits and cancellation.

use std::sync::{Arc, Mutex};

use colossus_sdk::ToolStatus::{Completed, Failed, Invalid, NotStarted, OutcomeUnknown};
use colossus_sdk::testing::ScriptedModel;
use colossus_sdk::{ActionClass, ApprovalMode, Cx, ErrorKind, Message, RunEvent, RunStatus, Tool};
use serde_json::{Value, json};
use tokio::sync::{Barrier, Notify};

use crate::support::{
    Nothing, Number, Server, Turn, World, assert_has, results_of, statuses, try_calls,
};

fn filler() -> Tool {
    Tool::read("fill", "", async |Number { n }, _| {
        Ok(format!("<{}>", "\"".repeat(n.saturating_sub(2))))
    })
}

fn observations(messages: &[Message]) -> Vec<&str> {
    messages
        .iter()
        .filter(|message| matches!(message, Message::Tool(_)))
        .map(Message::content)
        .collect()
}

#[tokio::test]
async fn a_streamed_run_tells_its_story_and_is_stored_as_told() {
    let world = World::new();
    let model = ScriptedModel::new().call("step", json!({})).say("all done");
    let step = Tool::read("step", "", async |_: Nothing, cx: Cx| {
        cx.progress("half");
        Ok(())
    });
    let colossus = world
        .open()
        .model(model.clone())
        .tool(step)
        .instructions("Be brief.")
        .await
        .unwrap();
    let mut run = colossus
        .run("go")
        .instructions("In French.")
        .start()
        .await
        .unwrap();
    let mut story = Vec::new();
    while let Some(event) = run.next().await {
        match event {
            RunEvent::ToolCall(call) => story.push(call.name),
            RunEvent::ToolProgress { text, .. } | RunEvent::Text(text) => story.push(text),
            RunEvent::ToolResult(result) => story.push(result.status.to_string()),
            RunEvent::Finished(info) => story.push(info.status.to_string()),
            _ => {}
        }
    }
    assert_eq!(
        story,
        ["step", "half", "completed", "all ", "done", "completed"]
    );
    let live = run.await.unwrap();
    let stored = colossus.runs().list().await.unwrap().remove(0);
    assert_eq!(
        (live.id, "all done", live.event_count),
        (stored.id, stored.text(), stored.event_count)
    );
    let first = &model.requests()[0];
    assert_eq!(
        (&*first.instructions, &first.tools[..]),
        ("Be brief.\n\nIn French.", &["step".to_owned()][..])
    );
}

#[tokio::test]
async fn a_model_gets_two_corrections_in_a_row() {
    let world = World::new();
    let wrong = |model: ScriptedModel| {
        model
            .call("fill", json!({"n": 2_000_000}))
            .calls([("fill", json!({"m": 1})), ("fill", json!({}))])
    };
    let model = wrong(wrong(ScriptedModel::new()).call("fill", json!({"n": 2})))
        .call("fill", json!({"n": "three"}));
    let colossus = world
        .open()
        .model(model.say("unreached"))
        .tool(filler())
        .await
        .unwrap();
    let error = colossus.run("go").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidToolCall);
    let results = results_of(&colossus, error.session_id().unwrap()).await;
    assert_eq!(
        statuses(&results),
        [
            Invalid, Invalid, Invalid, Completed, Invalid, Invalid, Invalid, Invalid
        ]
    );
    assert_has(&results[0].content, "maximum of 1000000");
}

#[tokio::test]
async fn reads_overlap_changes_do_not_and_results_keep_their_order() {
    let world = World::new();
    let meeting = Arc::new(Barrier::new(2));
    let log = Arc::new(Mutex::new(Vec::new()));
    let tool = |class, name| {
        let meeting = meeting.clone();
        let log = log.clone();
        Tool::new(class, name, "", async move |Number { n }, _| {
            if class == ActionClass::Read {
                meeting.wait().await;
            }
            log.lock().unwrap().push(n);
            Ok(n)
        })
    };
    let open = world
        .open()
        .tool(tool(ActionClass::Read, "r"))
        .tool(tool(ActionClass::Mutation, "w"))
        .allow("w");
    let results = try_calls(
        open,
        [("r", 1), ("r", 2), ("w", 3), ("r", 4), ("r", 5)].map(|(name, n)| (name, json!({"n": n}))),
    )
    .await;
    assert_eq!(
        results.map(|result| result.content),
        ["1", "2", "3", "4", "5"]
    );
    assert_eq!(*log.lock().unwrap(), [2, 1, 3, 5, 4]);
}

#[tokio::test]
async fn an_error_or_a_panic_fails_only_its_call() {
    let world = World::new();
    let risky = Tool::read("risky", "", async |Number { n }, _| {
        Ok([u8::try_from(n)?][n])
    });
    let results = try_calls(
        world.open().tool(risky),
        [999, 1, 0].map(|n| ("risky", json!({"n": n}))),
    )
    .await;
    assert_eq!(statuses(&results), [Failed, Failed, Completed]);
    assert_has(&results[1].content, "panicked");
}

#[tokio::test]
async fn a_run_stops_at_its_turn_limit_and_its_session_goes_on() {
    let world = World::new();
    let call = Turn::call("fill", json!({"n": 2}));
    let server = Server::new([call.clone(), call, Turn::say("done")]);
    let colossus = world
        .open()
        .model(server.model())
        .tool(filler())
        .max_turns(2)
        .await
        .unwrap();
    let error = colossus.run("go").await.unwrap_err();
    assert_eq!(
        (error.kind(), server.requests().len()),
        (ErrorKind::MaxTurns, 2)
    );
    assert_eq!(
        colossus
            .run("more")
            .session(error.session_id().unwrap())
            .await
            .unwrap()
            .text(),
        "done"
    );
    assert_eq!(
        colossus.run(" \n").await.unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
}

#[tokio::test]
async fn observations_stay_within_their_budgets_and_replay_the_same() {
    let world = World::new();
    let mut model = ScriptedModel::new().calls(vec![("fill", json!({"n": 500_000})); 8]);
    for _ in 0..6 {
        model = model.call("fill", json!({"n": 60_000}));
    }
    let model = model.say("done").say("again");
    let colossus = world
        .open()
        .model(model.clone())
        .tool(filler())
        .await
        .unwrap();
    let session = colossus.run("go").await.unwrap().session_id;
    colossus.run("more").session(session).await.unwrap();
    let requests = model.requests();
    for shared in observations(&requests[1].messages) {
        let cut: Value = serde_json::from_str(shared).unwrap();
        assert!((32_000..=32 * 1024).contains(&shared.len()));
        assert!(
            cut["head"].as_str().unwrap().starts_with('<')
                && cut["tail"].as_str().unwrap().ends_with('>')
        );
    }
    let counted = |turn: usize| {
        observations(&requests[turn].messages)
            .iter()
            .map(|text| text.len())
            .filter(|&len| len > 128)
            .sum::<usize>()
    };
    assert!((1..8).all(|turn| counted(turn) <= 256 * 1024));
    assert!(counted(2) <= 128 * 1024 && counted(3) == counted(2) + 60_000);
    assert_eq!(
        requests[8].messages[..requests[7].messages.len()],
        requests[7].messages[..]
    );
    assert_eq!(
        results_of(&colossus, session).await[0].content.len(),
        500_000
    );
}

#[tokio::test]
async fn dropping_a_run_in_its_second_call_leaves_one_result_for_each() {
    for (class, second, status) in [
        (ActionClass::Read, NotStarted, RunStatus::Cancelled),
        (
            ActionClass::Mutation,
            OutcomeUnknown,
            RunStatus::OutcomeUnknown,
        ),
    ] {
        let world = World::new();
        let entered = Arc::new(Notify::new());
        let ran = Arc::new(Mutex::new(0));
        let calls = ["act", "hang", "act"]
            .map(|name| json!({"tool_calls": [{"function": {"name": name, "arguments": "{}"}}]}));
        let server = Server::new([Turn::deltas(calls), Turn::say("carried on")]);
        let signal = entered.clone();
        let count = ran.clone();
        let hang = Tool::new(class, "hang", "", async move |_: Nothing, _| {
            signal.notify_one();
            Ok(std::future::pending::<u8>().await)
        });
        let act = Tool::new(
            ActionClass::Mutation,
            "act",
            "",
            async move |_: Nothing, _| {
                *count.lock().unwrap() += 1;
                Ok(())
            },
        );
        let colossus = world
            .open()
            .model(server.model())
            .tool(hang)
            .tool(act)
            .approval_mode(ApprovalMode::FullAccess)
            .await
            .unwrap();
        let run = colossus.run("go").start().await.unwrap();
        let id = run.id();
        let session = run.session_id();
        entered.notified().await;
        assert_eq!(
            colossus
                .run("meanwhile")
                .session(session)
                .await
                .unwrap_err()
                .kind(),
            ErrorKind::Busy
        );
        drop(run);
        assert_eq!(
            colossus.run("next").session(session).await.unwrap().text(),
            "carried on"
        );
        assert_eq!(
            statuses(&results_of(&colossus, session).await),
            [Completed, second, NotStarted]
        );
        assert_eq!(
            (
                colossus.runs().get(id).await.unwrap().status,
                *ran.lock().unwrap()
            ),
            (status, 1)
        );
    }
}

#[tokio::test]
async fn a_detached_run_goes_on_until_it_is_cancelled_by_id() {
    let world = World::new();
    let server = Server::new([Turn::hang_after("so far.")]);
    let colossus = world.open().model(server.model()).await.unwrap();
    let mut run = colossus.run("go").start().await.unwrap();
    run.next().await;
    let id = run.detach();
    assert_eq!(
        colossus.runs().get(id).await.unwrap().status,
        RunStatus::Running
    );
    let cancelled = colossus.runs().cancel(id).await.unwrap();
    assert_eq!(
        (cancelled.status, cancelled.text()),
        (RunStatus::Cancelled, "so far.")
    );
}
