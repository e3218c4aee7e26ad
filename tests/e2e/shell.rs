//! The tool `shell.run`: its limits, its output, and its approvals.

use colossus_sdk::ToolStatus::{Completed, Denied, Invalid};
use colossus_sdk::testing::ScriptedModel;
use colossus_sdk::{ActionClass, Answer, ApprovalMode, Command, Cx, RunEvent, StopReason, Tool};
use serde_json::{Value, json};

use crate::support::{
    Done, Nothing, Server, Turn, World, assert_has, eventually, is_running, merged, results_of,
    statuses, try_calls, unconfined,
};

/// The same limits for a confined command and for an unconfined one.
fn limited(limits: Value) -> [Value; 2] {
    [json!({}), unconfined()].map(|backend| merged(backend, json!({"sandbox": limits})))
}

#[tokio::test]
async fn it_returns_when_the_shell_exits_and_ends_the_rest() {
    for settings in limited(json!({})) {
        let output = World::new().sh(settings, "sleep 6001 & echo hi").await;
        assert_eq!((output.exit_code, &*output.stdout), (Some(0), "hi\n"));
        assert_has(&output.notes[0], "background");
        assert!(!is_running("6001"));
    }
}

#[tokio::test]
async fn a_timeout_ends_the_whole_tree_and_keeps_the_output() {
    for settings in limited(json!({"timeoutMs": 1000})) {
        let output = World::new()
            .sh(
                settings,
                "echo early; trap '' TERM; setsid sleep 6002 & sleep 6002 | cat",
            )
            .await;
        assert_eq!(
            (output.stopped, &*output.stdout, is_running("6002")),
            (Some(StopReason::Timeout), "early\n", false)
        );
    }
}

#[tokio::test]
async fn processes_and_memory_are_limited() {
    for settings in limited(json!({"maxProcesses": 8, "maxMemoryBytes": 64 << 20})) {
        let many = World::new()
            .sh(
                settings.clone(),
                "for n in $(seq 20); do sleep 60 & done; wait",
            )
            .await;
        let big = World::new()
            .sh(
                settings,
                "python3 -c 'import time; a = b\"x\" * 200_000_000; time.sleep(60)'",
            )
            .await;
        assert_eq!(
            [many.stopped, big.stopped],
            [
                Some(StopReason::ProcessLimit),
                Some(StopReason::MemoryLimit)
            ]
        );
    }
}

#[tokio::test]
async fn nothing_waits_for_input_and_output_keeps_both_ends() {
    for settings in limited(json!({"maxOutputBytes": 4096})) {
        let output = World::new()
            .sh(
                settings,
                "cat; (read x </dev/tty) 2>&-; echo start; yes é | head -c 30000000; echo ERROR",
            )
            .await;
        assert!(
            output.stdout.starts_with("start\n")
                && output.stdout.ends_with("ERROR\n")
                && output.stdout.len() < 4200,
            "{output:?}"
        );
        assert_has(output.stdout, "bytes cut");
    }
}

#[test]
fn the_environment_is_cleared_but_for_declared_names() {
    let world = World::new();
    world.configure(
        &Server::new([]),
        json!({"sandbox": {"environment": ["DECLARED"]}}),
    );
    let mut command = world.command(&["process", "run", "env"]);
    let seen = Done::of(
        command
            .env("DECLARED", "yes")
            .env("OTHER", "no")
            .spawn()
            .unwrap(),
    )
    .json(0)["stdout"]
        .to_string();
    assert!(
        seen.contains("DECLARED=yes") && !seen.contains("OTHER"),
        "{seen}"
    );
    assert_eq!(
        world
            .cli(&["process", "run", "echo", "--", "$(id);", "-n"])
            .json(0)["stdout"],
        "$(id); -n\n"
    );
}

#[test]
fn the_tree_ends_with_its_host() {
    for (backend, line) in [
        (json!({}), "setsid sleep 6003 & wait"),
        (unconfined(), "sleep 6003 & wait"),
    ] {
        let world = World::new();
        world.configure(&Server::new([]), backend);
        let mut host = world.spawn(&["process", "run", "sh", "--", "-c", line]);
        eventually(|| is_running("6003"));
        host.kill().and_then(|()| host.wait()).unwrap();
        eventually(|| !is_running("6003"));
    }
}

#[tokio::test]
async fn output_is_live_and_a_cancel_ends_the_tree() {
    let world = World::new();
    let model = ScriptedModel::new().call("shell.run", json!({"command": "echo live; sleep 6004"}));
    let colossus = world.open_with(json!({})).model(model).await.unwrap();
    let mut run = colossus.run("go").start().await.unwrap();
    let is_live = |event| matches!(event, RunEvent::ToolProgress { text, .. } if text == "live\n");
    while !is_live(run.next().await.unwrap()) {}
    run.cancel();
    let session = run.await.unwrap_err().session_id().unwrap();
    assert_has(
        &results_of(&colossus, session).await[0].content,
        r#""stopped":"cancelled""#,
    );
    assert!(!is_running("6004"));
}

#[tokio::test]
async fn max_concurrency_holds_across_callers() {
    let world = World::new();
    let colossus = world
        .open_with(json!({"sandbox": {"maxConcurrency": 1}}))
        .await
        .unwrap();
    let call = || {
        colossus.call_tool(
            "shell.run",
            Command::shell("echo in >>log; sleep 0.1; echo out >>log"),
        )
    };
    tokio::try_join!(call(), call(), call()).unwrap();
    assert_eq!(world.read("work/log"), "in\nout\n".repeat(3));
}

#[tokio::test]
async fn a_host_tool_runs_commands_under_the_same_rules() {
    let tool = Tool::new(
        ActionClass::LocalState,
        "build",
        "Build",
        async |_: Nothing, cx: Cx| {
            Ok(cx
                .run(Command::shell("echo $WORD").env("WORD", "a; b"))
                .await?
                .stdout)
        },
    );
    let world = World::new();
    let calls = [("build", json!({})), ("shell.run", json!({}))];
    let allowed = try_calls(
        world
            .open()
            .shell_tools()
            .tool(tool.clone())
            .allow("shell.run"),
        calls.clone(),
    )
    .await;
    assert_eq!(
        (&*allowed[0].content, allowed[1].status),
        ("a; b\n", Invalid)
    );
    assert_has(
        &try_calls(world.open().tool(tool), calls).await[0].content,
        "needs an approval for shell.run",
    );
}

#[test]
fn a_command_deferred_in_one_process_is_approved_in_a_second_and_runs_once_in_a_third() {
    let world = World::new();
    let server = Server::new([
        Turn::call("shell_run", json!({"command": "echo ran >>log"})),
        Turn::say("done"),
    ]);
    world.configure(&server, json!({"access": {"profile": "development"}}));
    let parked = world
        .cli(&["run", "--approval-mode", "defer", "go"])
        .json(3);
    let waiting = world.cli(&["approvals", "list"]).json(0);
    assert_has(&waiting[0]["preview"], "echo ran >>log");
    assert!(!world.path("work/log").exists());
    world
        .cli(&["approvals", "approve", waiting[0]["id"].as_str().unwrap()])
        .json(0);
    let resume = || world.cli(&["runs", "resume", parked["run_id"].as_str().unwrap()]);
    assert_eq!(
        (
            resume().json(0)["output"].as_str(),
            resume().code,
            world.read("work/log")
        ),
        (Some("done"), 2, "ran\n".into())
    );
}

#[tokio::test]
async fn risk_auto_approves_only_a_low_risk_assessment_of_an_eligible_call() {
    let verdict =
        |risk| json!({"risk": risk, "recommendation": "allow", "reason": "routine"}).to_string();
    let evaluator = ScriptedModel::new()
        .say(verdict("low"))
        .say(verdict("medium"))
        .say("sure, RAW");
    let shell = ("shell.run", json!({"command": "true"}));
    let write = ("filesystem.write", json!({"path": "f", "content": ""}));
    let model = ScriptedModel::new()
        .calls([shell.clone(), shell.clone(), shell, write])
        .say("done");
    let world = World::new();
    let open = world
        .open()
        .instructions("HOUSE RULES")
        .shell_tools()
        .file_tools()
        .model(model)
        .model_for("risk_evaluator", evaluator.clone());
    let colossus = open
        .on_approval(async |_| Answer::Deny)
        .approval_mode(ApprovalMode::RiskAuto)
        .await
        .unwrap();
    let mut run = colossus.run("go").start().await.unwrap();
    let mut notices = Vec::new();
    let mut asked = 0;
    while let Some(event) = run.next().await {
        match event {
            RunEvent::Notice(notice) => notices.push(notice),
            RunEvent::Approval(_) => asked += 1,
            _ => {}
        }
    }
    assert_eq!(
        (
            statuses(&results_of(&colossus, run.session_id()).await),
            asked
        ),
        (vec![Completed, Denied, Denied, Denied], 3)
    );
    assert_has(&notices[0], "Automatic approval review: shell.run");
    assert_eq!(
        notices[1],
        "Automatic approval review failed (invalid_assessment), so shell.run needs an \
         explicit approval"
    );
    assert!(
        evaluator.requests().len() == 3
            && !evaluator.requests()[0].instructions.contains("HOUSE RULES")
    );
}

#[tokio::test]
async fn the_model_can_ask_the_user() {
    let world = World::new();
    let open = world
        .open()
        .on_question(async |question: String| (question == "Which?").then(|| "blue".to_owned()));
    let results = try_calls(
        open,
        [
            ("user.ask", json!({"question": "Which?"})),
            ("user.ask", json!({"question": "Why?"})),
        ],
    )
    .await;
    assert_eq!(results[0].content, "blue");
    assert_has(&results[1].content, "no answer");
}

#[tokio::test]
async fn each_stream_keeps_both_its_ends_whatever_it_holds() {
    let world = World::new();
    let line =
        "for to in 1 2; do { echo start$to; head -c 3000000 /dev/zero; echo end$to; } >&$to; done";
    assert!(world.sh(json!({}), line).await.stderr.ends_with("end2\n"));
    let model = colossus_sdk::testing::ScriptedModel::new()
        .call("shell.run", json!({"command": line}))
        .say("done");
    world
        .open_with(json!({}))
        .model(model.clone())
        .await
        .unwrap()
        .run("go")
        .await
        .unwrap();
    let seen = model.requests()[1].messages[2].content().to_owned();
    assert!(
        seen.len() <= 64 * 1024
            && serde_json::from_str::<serde_json::Value>(&seen).unwrap()["exit_code"] == 0
    );
    ["start1", "end1", "start2", "end2"]
        .iter()
        .for_each(|end| assert!(seen.contains(end), "{end}"));
}
