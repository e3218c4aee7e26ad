//! Plans and goals, from their creation to their end, also across crashes.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use colossus_sdk::testing::ScriptedModel;
use colossus_sdk::{
    ActionClass, Caller, Cx, ErrorKind, GoalCheck, GoalStatus, JobStatus, PlanStatus, Tool,
    ToolStatus,
};
use serde_json::json;

use crate::support::disk::{Disk, Fault};
use crate::support::reactive::{Asked, Said, call, reactive, say};
use crate::support::{
    Done, Format, Nothing, Number, Server, Turn, World, assert_has, document, eventually,
    keys_in_environment, results_of, statuses,
};

#[tokio::test]
async fn plan_mode_changes_nothing_and_an_approved_revision_is_executed_once() {
    let world = World::new();
    let write = json!({"path": "a", "content": "x"});
    let sly = Tool::read("sly", "", async |_: Nothing, cx: Cx| {
        Ok(cx.write_file("b", "x").await?)
    });
    let calls = [
        ("filesystem.write", write.clone()),
        ("sly", json!({})),
        ("memory.create", json!({"text": "x"})),
        ("filesystem.list", json!({})),
    ];
    let model = ScriptedModel::new()
        .calls(calls)
        .say("1. Write a")
        .call("filesystem.write", write)
        .say("done");
    let colossus = world
        .open_with(json!({}))
        .model(model.clone())
        .tool(sly)
        .await
        .unwrap();
    let run = colossus.run("how?").plan().await.unwrap();
    let plans = colossus.plans();
    assert_eq!(
        statuses(&results_of(&colossus, run.session_id).await),
        [
            ToolStatus::Denied,
            ToolStatus::Failed,
            ToolStatus::Denied,
            ToolStatus::Completed
        ]
    );
    assert!(!world.path("work/a").exists() && !world.path("work/b").exists());
    assert!(
        colossus
            .runs()
            .replay(run.id)
            .await
            .unwrap()
            .divergence
            .is_none()
    );

    let id = run.plan_id.unwrap();
    assert_has(plans.execute(id).await.unwrap_err(), "is not approved");
    assert_eq!(plans.approve(id, 1).await.unwrap().text, "1. Write a");
    plans.edit(id, "1. Write a, carefully").await.unwrap();
    assert_has(plans.execute(id).await.unwrap_err(), "was edited");
    assert_has(plans.approve(id, 1).await.unwrap_err(), "is at revision 2");
    assert_eq!(
        colossus
            .for_caller(Caller::user("u"))
            .plans()
            .approve(id, 2)
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::NotFound
    );
    plans.approve(id, 2).await.unwrap();

    let elsewhere = colossus.sessions().create().await.unwrap().id;
    let (one, other) = tokio::join!(
        plans.execute(id).into_future(),
        plans.execute(id).session(elsewhere).into_future()
    );
    assert_eq!(
        (
            one.is_ok() != other.is_ok(),
            model.requests().len(),
            world.read("work/a")
        ),
        (true, 4, "x".into())
    );
    assert!(
        model.requests()[0]
            .messages
            .iter()
            .any(|message| message.content().contains("Plan Mode"))
    );
    assert_has(
        colossus.goals().create_from(id).await.unwrap_err(),
        "has been executed already, by run",
    );
}

#[tokio::test]
async fn a_discarded_plan_stays_discarded_and_is_never_executed() {
    let world = World::new();
    let model = ScriptedModel::new().say("done");
    let colossus = world.open().model(model.clone()).await.unwrap();
    let plans = colossus.plans();
    let session = colossus.sessions().create().await.unwrap().id;
    let id = plans.create(session, "1. Tidy up").await.unwrap().id;
    plans.approve(id, 1).await.unwrap();

    let stranger = colossus.for_caller(Caller::user("u")).plans();
    assert_eq!(
        stranger.discard(id).await.unwrap_err().kind(),
        ErrorKind::NotFound
    );
    assert_eq!(
        plans.discard(id).await.unwrap().status,
        PlanStatus::Discarded
    );

    let refusals = [
        plans.execute(id).await.unwrap_err(),
        colossus.goals().create_from(id).await.unwrap_err(),
        plans.edit(id, "1. Tidy more").await.unwrap_err(),
        plans.approve(id, 1).await.unwrap_err(),
        plans.discard(id).await.unwrap_err(),
    ];
    for refusal in refusals {
        assert_eq!(refusal.kind(), ErrorKind::Conflict);
        assert_has(refusal, "was discarded");
    }
    let stored = plans.get(id).await.unwrap();
    assert_eq!(stored.status, PlanStatus::Discarded);
    assert_eq!(stored.text, "1. Tidy up");
    assert!(model.requests().is_empty());

    let executed = plans.create(session, "1. Sweep").await.unwrap().id;
    plans.approve(executed, 1).await.unwrap();
    plans.execute(executed).await.unwrap();
    assert_has(
        plans.discard(executed).await.unwrap_err(),
        "has been executed already",
    );
}

#[tokio::test]
async fn a_goal_ends_by_the_models_word_its_check_or_its_budget() {
    let world = World::new();
    let claim = |status| json!({"status": status, "summary": "so I say"});
    let open = async |model| world.open().model(model).await.unwrap().goals();
    let goals = open(
        ScriptedModel::new()
            .say("partly")
            .call("goal.update", claim("blocked"))
            .say("stuck")
            .call("goal.update", claim("complete"))
            .say("done"),
    )
    .await;
    let id = goals.create("tidy up").await.unwrap().id;
    let ends = [
        goals.pursue(id).await.unwrap(),
        goals.pursue(id).await.unwrap(),
    ]
    .map(|goal| (goal.status, goal.iterations));
    assert_eq!(ends, [(GoalStatus::Blocked, 2), (GoalStatus::Complete, 3)]);
    assert_has(goals.pursue(id).await.unwrap_err(), "has ended as complete");
    assert_has(
        goals.create("x").max_iterations(51).await.unwrap_err(),
        "use 1 to 50",
    );

    let model = ScriptedModel::new()
        .call("goal.update", claim("complete"))
        .say("done")
        .say("really");
    let goals = open(model.clone()).await;
    let id = goals
        .create("tidy up")
        .check(GoalCheck::Host)
        .await
        .unwrap()
        .id;
    assert_has(
        goals.pursue(id).await.unwrap_err(),
        "needs the host's check",
    );
    let goal = goals
        .pursue_with(id, async |goal| {
            if goal.iterations < 2 {
                Err("still messy".into())
            } else {
                Ok(())
            }
        })
        .await
        .unwrap();
    assert_eq!((goal.status, goal.iterations), (GoalStatus::Complete, 2));
    assert_has(
        model.requests()[2].messages.last().unwrap().content(),
        "The check failed: still messy",
    );

    world.write("home/config.yaml", document(json!({})));
    let spent = world.cli(&["goals", "run", "never"]).json(1);
    assert_eq!(
        (&spent["status"], &spent["iterations"]),
        (&json!("out_of_budget"), &json!(5))
    );
    assert_eq!(
        world
            .cli(&[
                "goals",
                "run",
                "twice",
                "--check",
                "echo >>n; test $(wc -l <n) = 2"
            ])
            .json(0)["iterations"],
        2
    );
}

#[test]
fn a_check_can_be_deferred_has_one_owner_and_is_cancelled_with_its_goal() {
    let world = World::new();
    world.write(
        "home/config.yaml",
        document(json!({"access": {"profile": "development"}})),
    );
    let goal = world
        .cli(&[
            "goals",
            "run",
            "x",
            "--check",
            "echo >began; sleep 60",
            "--approval-mode",
            "defer",
        ])
        .json(3);
    let resume = ["goals", "resume", goal["id"].as_str().unwrap()];
    world.cli(&resume).json(3);
    let approvals = world.cli(&["approvals", "list"]).json(0);
    assert_eq!(approvals.as_array().unwrap().len(), 1);
    world
        .cli(&["approvals", "approve", approvals[0]["id"].as_str().unwrap()])
        .json(0);
    let pursuing = world.spawn(&resume);
    eventually(|| world.path("work/began").exists());
    assert_eq!(world.cli(&resume).json(1)["error"]["kind"], "busy");
    world.cli(&["goals", "cancel", resume[2]]).json(0);
    assert_eq!(Done::of(pursuing).json(130)["status"], "cancelled");
}

/// A goal whose first run delegates two payments and leaves a task. The disk loses power at one
/// write or sync.
async fn trial(world: &World, at: usize) -> bool {
    let disk = Disk::default();
    let paid = Arc::new(Mutex::new(Vec::new()));
    let open = async |disk: &Disk| {
        let bank = paid.clone();
        let pay = Tool::new(
            ActionClass::Mutation,
            "pay",
            "",
            async move |Number { n }, _| {
                bank.lock().unwrap().push(n);
                Ok("paid")
            },
        );
        let lead = reactive(async |asked: Asked| match asked.turn() {
            0 => Ok(Said::Calls(vec![
                ("agent.delegate", json!({"task": "1"})),
                ("task.create", json!({"text": "t"})),
                ("agent.delegate", json!({"task": "2"})),
            ])),
            1 => call("goal.update", json!({"status": "complete"})),
            _ => say("done"),
        });
        let child = reactive(async |asked: Asked| {
            if asked.turn() == 0 {
                call("pay", json!({"n": asked.first().parse::<u8>().unwrap()}))
            } else {
                say("paid")
            }
        });
        world
            .open()
            .model(lead)
            .model_for("subagent_default", child)
            .tool(pay)
            .allow("pay")
            .child_agents()
            .work_tools()
            .store(disk.store())
            .await
            .unwrap()
    };
    let first = open(&disk).await;
    let id = first.goals().create("pay").await.unwrap().id;
    disk.arm(at, Fault::PowerCut);
    let outcome = first.goals().pursue(id).await;
    if !disk.has_failed() {
        assert_eq!(outcome.unwrap().status, GoalStatus::Complete);
        return false;
    }

    let second = open(&disk.survivor(at as u64)).await;
    if second.goals().get(id).await.unwrap().status == GoalStatus::Active {
        second.goals().pursue(id).await.unwrap();
    }
    let goal = second.goals().get(id).await.unwrap();
    let jobs = second.agents().list().await.unwrap();
    assert_eq!(
        (
            goal.status,
            goal.iterations,
            jobs.len(),
            second.tasks().list().await.unwrap().len()
        ),
        (GoalStatus::Complete, 1, 2, 1),
        "at {at}"
    );
    for job in jobs {
        let times = paid
            .lock()
            .unwrap()
            .iter()
            .filter(|n| n.to_string() == job.task)
            .count();
        assert!(
            (job.status, times) == (JobStatus::Completed, 1)
                || (job.status == JobStatus::OutcomeUnknown && times < 2),
            "at {at}: {job:?}"
        );
    }
    assert!(second.audit().verify().await.unwrap().ok);
    true
}

#[tokio::test]
async fn a_goal_with_children_survives_a_power_cut_at_any_write() {
    let world = World::new();
    let mut at = 1;
    while trial(&world, at).await {
        at += 1;
    }
    assert!(at > 50, "only {at} operations");
}

#[test]
fn a_plan_is_executed_as_a_goal_that_is_killed_resumed_and_remembered() {
    let world = World::new();
    let mut hung = HashSet::new();
    let server = Server::answering(move |request| {
        let messages = request.body["messages"].as_array().unwrap();
        let prompts: Vec<_> = messages
            .iter()
            .filter(|message| message["role"] == "user")
            .map(|message| message["content"].as_str().unwrap())
            .map(|text| {
                if text.contains("plan it") {
                    "plan it"
                } else {
                    text
                }
            })
            .collect();
        let turn = messages
            .iter()
            .filter(|message| message["role"] == "assistant")
            .count();
        match (prompts[0], turn) {
            ("plan it", 0) => Turn::say("1. Have four parts made."),
            ("plan it", 1) => Format::Chat.reply(
                "",
                &["a", "b", "c", "d"].map(|part| ("agent_delegate", json!({"task": part}))),
            ),
            ("plan it", 2) => Turn::say("They are at it."),
            ("plan it", 3) => Format::Chat.reply(
                "",
                &[
                    (
                        "memory_create",
                        json!({"text": "The parts are logged in parts.log"}),
                    ),
                    ("goal_update", json!({"status": "complete"})),
                ],
            ),
            ("plan it", _) => Turn::say("All four are made."),
            (part, 0) if part.len() == 1 => Turn::call(
                "shell_run",
                json!({"command": format!("echo {part} >> parts.log")}),
            ),
            (part @ ("c" | "d"), _) if hung.insert(part.to_owned()) => Turn::hang_after(""),
            (said, _) => Turn::say(said),
        }
    });
    world.configure(&server, keys_in_environment());
    let plan = world.cli(&["run", "--plan", "plan it"]).json(0)["plan_id"]
        .as_str()
        .unwrap()
        .to_owned();
    assert_eq!(
        world.cli(&["plans", "approve", &plan]).json(0)["status"],
        "approved"
    );
    let execute = [
        "run",
        "--execute-plan",
        &plan,
        "--goal",
        "--check",
        "test $(wc -l <parts.log) = 4",
    ];
    let mut process = world.spawn(&execute);
    let statuses = || {
        world
            .cli(&["agents", "list"])
            .json(0)
            .as_array()
            .unwrap()
            .iter()
            .map(|job| job["status"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    eventually(|| {
        server.requests().len() == 11
            && statuses() == ["running", "running", "completed", "completed"]
    });
    process.kill().and_then(|()| process.wait()).unwrap();
    assert_eq!(
        statuses(),
        ["interrupted", "interrupted", "completed", "completed"]
    );

    assert_has(world.cli(&execute).json(1), "executed already");
    let goal = world.cli(&["goals", "list"]).json(0)[0]["id"]
        .as_str()
        .unwrap()
        .to_owned();
    assert_eq!(
        world.cli(&["goals", "resume", &goal]).json(0)["status"],
        "complete"
    );
    let mut parts: Vec<_> = world
        .read("work/parts.log")
        .lines()
        .map(String::from)
        .collect();
    parts.sort();
    assert_eq!(parts, ["a", "b", "c", "d"]);
    assert_has(
        &world.cli(&["run", "Where is each part logged?"]).json(0)["output"],
        "logged in parts.log",
    );
    assert_eq!(world.cli(&["audit", "verify"]).json(0)["ok"], true);
}
