//! Workflows that are registered, run, interrupted and compensated.

mod concurrency;
mod injection;
mod results;
mod secrets;

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use colossus_sdk::testing::MemoryStore;
use colossus_sdk::workflow::{WorkflowRunInfo, WorkflowSource, WorkflowStatus, Workflows};
use colossus_sdk::{
    ActionClass, Answer, ApprovalMode, Caller, Colossus, ErrorKind, Message, Result, Tool,
};
use serde_json::{Value, json};

use crate::support::mortal::Mortal;
use crate::support::reactive::{Asked, call, reactive, say};
use crate::support::{
    Done, Nothing, Number, Server, Turn, World, assert_has, document, eventually, mirror,
};

pub fn yaml(name: &str, rest: &str) -> String {
    format!(
        "apiVersion: colossus.dev/v1alpha1\nkind: Workflow\n\
         metadata: {{name: {name}, version: '1'}}\n{rest}"
    )
}

pub async fn register(workflows: &Workflows, name: &str, rest: &str) {
    workflows
        .register(WorkflowSource::yaml(yaml(name, rest)))
        .await
        .unwrap();
}

async fn run(workflows: &Workflows, rest: &str, inputs: Value) -> WorkflowRunInfo {
    let name = format!("w{}", workflows.list().await.unwrap().len());
    register(workflows, &name, rest).await;
    workflows.run(&name, "1", inputs).await.unwrap()
}

type Paid = Arc<Mutex<Vec<usize>>>;

/// Paying 0 fails.
fn pay(paid: &Paid) -> Tool {
    let paid = paid.clone();
    Tool::new(
        ActionClass::Mutation,
        "pay",
        "",
        async move |Number { n }, _| {
            n.checked_sub(1).ok_or("declined")?;
            paid.lock().unwrap().push(n);
            Ok(json!({"paid": n}))
        },
    )
}

#[test]
fn the_contracts_example_works_as_written() {
    let world = World::new();
    let server = Server::new([Turn::say("Notes ${{ inputs.tag }}")]);
    world.configure(&server, json!({}));
    let example = include_str!("../../examples/release-notes.yaml");
    world.write(
        "work/.colossus/workflows/notes.yaml",
        format!("\u{feff}\n{}", example.replace('\n', "\r\n")),
    );
    assert_eq!(
        world.cli(&["workflow", "list"]).json(0)[0]["registered"],
        false
    );
    let registered = world
        .cli(&["workflow", "register", ".colossus/workflows/notes.yaml"])
        .json(0);
    world.write("work/plain.yaml", example);
    assert_eq!(
        world.cli(&["workflow", "register", "plain.yaml"]).json(0),
        registered
    );
    world.write("work/plain.yaml", example.replace("Publish", "Ship"));
    assert_has(
        world.cli(&["workflow", "register", "plain.yaml"]).json(1),
        "a version never changes",
    );
    assert_eq!(
        world
            .cli(&["workflow", "list"])
            .json(0)
            .as_array()
            .unwrap()
            .len(),
        1
    );

    let run = world
        .cli(&[
            "workflow",
            "run",
            "release-notes",
            "1.0.0",
            "--inputs",
            r#"{"tag": "v2"}"#,
        ])
        .json(3);
    let id = run["run_id"].as_str().unwrap();
    let tree = "├─ draft (agent): completed\n\
                ├─ review (approval): waiting\n\
                └─ save (tool filesystem.write): pending\n";
    assert_has(
        world
            .cli(&["workflow", "status", id, "--output", "human"])
            .stdout,
        tree,
    );
    assert_has(
        world.cli(&["workflow", "input", id, "\"yes\""]).json(2),
        "does not fit its schema",
    );
    assert_eq!(
        world.cli(&["workflow", "input", id, "true"]).json(0)["status"],
        "completed"
    );
    assert_eq!(
        (
            world.read("work/NOTES.md"),
            &server.messages()[0]["content"]
        ),
        ("Notes ${{ inputs.tag }}".into(), &json!("Summarise v2"))
    );
    assert_has(
        world.cli(&["workflow", "input", id, "true"]).json(1),
        "has ended as completed",
    );
    assert_eq!(
        world.cli(&["workflow", "schema"]).json(0),
        serde_json::from_str::<Value>(include_str!("../../docs/workflow.schema.json")).unwrap()
    );
}

const EVERY_TYPE: &str = r#"
inputs: {type: object, properties: {amounts: {default: [1, 2]}}}
outputs: {type: object, required: [total]}
capabilities: [pay, echo, filesystem.write]
maxConcurrency: 2
steps:
  - {id: think, type: agent, prompt: go, schema: {type: object, required: [n]}}
  - id: ask
    type: wait_for_input
    prompt: "More than ${{ steps.think.output.n }}?"
    schema: {type: integer}
  - id: both
    type: parallel
    branches:
      - - {id: ok, type: approval, prompt: Sure?}
        - id: save
          type: tool
          tool: filesystem.write
          arguments: {path: log, content: x, mode: append}
      - - id: each
          type: foreach
          items: inputs.amounts
          steps:
            - {id: one, type: workflow, workflow: inner, version: "1", inputs: {n: "${{ item }}"}}
  - id: if
    type: condition
    expression: steps.ask.output > steps.think.output.n
    then: [{id: a-b, type: tool, tool: echo, arguments: {message: "${{ steps.each.output }}!"}}]
    otherwise: [{id: never, type: tool, tool: pay, arguments: {n: 99}}]
  - id: out
    type: emit
    value: {total: "${{ steps['a-b'].output }}", other: "${{ has(steps.never) }}"}
"#;
const INNER: &str = r#"
capabilities: [pay]
steps:
  - {id: pay, type: tool, tool: pay, arguments: {n: "${{ inputs.n }}"}}
  - {id: n, type: emit, value: "${{ inputs.n * 10 }}"}"#;

/// Takes the one run to its end, and settles its unknown outcomes truthfully.
///
/// Returns the run's outputs, and how many outcomes it settled.
async fn see_through(colossus: &Colossus, paid: &Paid) -> Result<(Value, usize)> {
    let workflows = colossus.workflows();
    let mut settled = 0;
    workflows
        .register(WorkflowSource::yaml(yaml("inner", INNER)))
        .await?;
    workflows
        .register(WorkflowSource::yaml(yaml("all", EVERY_TYPE)))
        .await?;
    for _ in 0..20 {
        match workflows.runs().list().await?.pop() {
            None => drop(workflows.queue("all", "1", json!({})).await?),
            Some(run) => match run.status {
                WorkflowStatus::Completed => return Ok((run.outputs.unwrap(), settled)),
                WorkflowStatus::Waiting => drop(
                    workflows
                        .runs()
                        .input(
                            run.id,
                            None,
                            if run.waiting[0].step == "ask" {
                                json!(9)
                            } else {
                                json!(true)
                            },
                        )
                        .await?,
                ),
                WorkflowStatus::OutcomeUnknown => {
                    for effect in colossus.effects().list().await? {
                        let happened = paid.lock().unwrap().contains(
                            &serde_json::from_str::<Number>(&effect.arguments).unwrap().n,
                        );
                        settled += colossus
                            .effects()
                            .settle(effect.id, happened, "")
                            .await
                            .map(|_| 1)?;
                    }
                }
                _ => drop(workflows.runs().resume(run.id).await?),
            },
        }
    }
    panic!("the run does not end")
}

#[tokio::test]
async fn a_workflow_of_every_step_type_is_killed_at_each_barrier() {
    let mut at = 0;
    let mut parked = 0;
    loop {
        let world = World::new();
        let paid = Paid::default();
        let store = Mortal::new(MemoryStore::new(), at);
        let model = || {
            reactive(async |asked: Asked| {
                match asked
                    .messages
                    .iter()
                    .rfind(|message| matches!(message, Message::Tool(_)))
                {
                    None => call("pay", json!({"n": 7})),
                    Some(_) if asked.last().contains("did not take effect") => {
                        call("pay", json!({"n": 7}))
                    }
                    Some(_) => say(r#"{"n": 7}"#),
                }
            })
        };
        let open = || world.open_with(json!({})).model(model()).tool(pay(&paid));
        assert_eq!(
            see_through(&open().store(store.clone()).await.unwrap(), &paid)
                .await
                .is_err(),
            store.has_died(),
            "at {at}"
        );
        let again = open().store(store.store.clone()).await.unwrap();
        let (outputs, settled) = see_through(&again, &paid).await.unwrap();
        paid.lock().unwrap().sort();
        assert_eq!(
            outputs,
            json!({"total": r#"[{"n":10},{"n":20}]!"#, "other": false}),
            "at {at}"
        );
        assert_eq!(
            (paid.lock().unwrap().clone(), world.read("work/log")),
            (vec![1, 2, 7], "x".into()),
            "at {at}"
        );
        assert!(again.audit().verify().await.unwrap().ok);
        (at, parked) = (at + 1, parked + settled);
        if !store.has_died() {
            break assert!(at > 30 && parked >= 4, "{at} barriers, {parked} parked");
        }
    }
}

#[tokio::test]
async fn a_failure_stops_the_other_branches_and_is_compensated_in_reverse() {
    let world = World::new();
    let paid = Paid::default();
    let workflows = world
        .open()
        .tool(pay(&paid))
        .allow("pay")
        .await
        .unwrap()
        .workflows();
    let definition = r#"
capabilities: [pay]
steps:
  - {id: a, type: tool, tool: pay, arguments: {n: 1}}
  - id: both
    type: parallel
    branches:
      - - id: each
          type: foreach
          items: [2, 0, 3]
          steps: [{id: b, type: tool, tool: pay, arguments: {n: "${{ item }}"}}]
      - [{id: wait, type: approval, prompt: "?"}, {id: c, type: tool, tool: pay, arguments: {n: 4}}]
compensation:
  - {id: undo-a, compensates: a, type: tool, tool: pay, arguments: {n: 101}}
  - {id: broken, type: tool, tool: pay, arguments: {n: 0}}
  - id: undo-each
    compensates: each
    type: foreach
    items: steps.each.output
    steps: [{id: undo-b, type: tool, tool: pay, arguments: {n: "${{ item.paid + 100 }}"}}]
  - {id: undo-c, compensates: c, type: tool, tool: pay, arguments: {n: 104}}
  - {id: tell, type: approval, prompt: "${{ error }}"}"#;
    let run = run(&workflows, definition, json!({})).await;
    let asked: Vec<_> = run.waiting.iter().map(|wait| &*wait.prompt).collect();
    assert_eq!(asked, ["step each[1].b: declined"]);
    workflows
        .runs()
        .input(run.id, None, json!(true))
        .await
        .unwrap();
    let run = workflows.drain().await.unwrap().pop().unwrap();
    assert_eq!(
        (run.status, paid.lock().unwrap().clone()),
        (WorkflowStatus::Failed, vec![1, 2, 102, 101])
    );
    assert_has(
        run.error.unwrap(),
        "declined; then in compensation, step broken: declined",
    );
}

#[tokio::test]
async fn steps_time_out_retry_keep_to_their_limits_and_pass_values_as_data() {
    let world = World::new();
    let calls = Arc::new(AtomicUsize::new(0));
    let active = Arc::new(tokio::sync::Barrier::new(3));
    let flaky = Tool::read("flaky", "", async move |_: Nothing, _| {
        match calls.fetch_add(1, SeqCst) {
            0 => std::future::pending().await,
            1 => Err("no".into()),
            _ => Ok("yes"),
        }
    });
    let meet = Tool::read("meet", "", async move |_: Nothing, _| {
        Ok(active.wait().await.is_leader())
    });
    let workflows = world
        .open_with(json!({}))
        .tool(flaky)
        .tool(meet)
        .await
        .unwrap()
        .workflows();
    let definition = r#"
capabilities: [flaky, meet, shell.run]
maxConcurrency: 3
steps:
  - {id: a, type: tool, tool: flaky, retries: 2, timeout_ms: 50}
  - {id: b, type: foreach, items: [1, 2, 3, 4, 5, 6], steps: [{id: meet, type: tool, tool: meet}]}
  - id: c
    type: tool
    tool: shell.run
    continue_on_error: true
    arguments: {command: 'printf %s "$V"; exit 3', env: {V: "${{ inputs.v }}"}}
  - {id: d, type: approval, prompt: "?", timeout_ms: 200, continue_on_error: true}
  - id: out
    type: emit
    value: "${{ [steps.a.output, steps.c.output.stdout, steps.c.error, steps.d.error] }}"
"#;
    let text = "$(touch x) ${{ 1 + 1 }} '\"";
    let first = run(&workflows, definition, json!({"v": text})).await;
    assert_eq!(first.status, WorkflowStatus::Waiting);
    let driving = workflows.drive();
    while !workflows
        .runs()
        .get(first.id)
        .await
        .unwrap()
        .status
        .has_ended()
    {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    drop(driving);
    let exited = "step c: the command exited with 3";
    let out = json!({"out": ["yes", text, exited, "step d: its 200 ms have passed"]});
    assert_eq!(
        workflows.runs().get(first.id).await.unwrap().outputs,
        Some(out)
    );

    let each = "steps: [{id: each, type: foreach, items: inputs.all, max_items: 5, \
        steps: [{id: e, type: emit, value: 1}]}]";
    for (definition, count, fault) in [
        (each.to_owned(), 6, "6 items, and max_items is 5"),
        (format!("stepBudget: 4\n{each}"), 4, "stepBudget of 4"),
        (
            format!("outputs: {{required: [x]}}\n{each}"),
            1,
            "does not fit",
        ),
    ] {
        assert_has(
            run(&workflows, &definition, json!({"all": vec![0; count]}))
                .await
                .error
                .unwrap(),
            fault,
        );
    }
}

#[tokio::test]
async fn deferred_effects_park_a_run_and_risk_auto_never_applies() {
    let world = World::new();
    let paid = Paid::default();
    let model = || {
        reactive(async |asked: Asked| match asked.turn() {
            _ if asked.instructions.starts_with("You assess") => {
                say(r#"{"risk": "low", "recommendation": "allow"}"#)
            }
            0 => call("shell.run", json!({"command": "echo >ran"})),
            _ => say(format!("{:?} {}", asked.tools, asked.last())),
        })
    };
    let open = async |mode| {
        world
            .open()
            .model(model())
            .shell_tools()
            .tool(pay(&paid))
            .tool(mirror("m"))
            .approval_mode(mode)
            .await
            .unwrap()
    };
    let definition = "capabilities: [pay, shell.run]\nsteps: [{id: a, type: agent, prompt: go}, \
        {id: out, type: emit, value: '${{ steps.a.output }}'}, \
        {id: b, type: tool, tool: pay, arguments: {n: 1}}]";
    let risky = run(
        &open(ApprovalMode::RiskAuto).await.workflows(),
        definition,
        json!({}),
    )
    .await;
    assert!(risky.status == WorkflowStatus::Failed && !world.path("work/ran").exists());

    let colossus = open(ApprovalMode::Defer).await;
    let workflows = colossus.workflows();
    let mut run = run(&colossus.workflows(), definition, json!({})).await;
    for step in ["a", "b"] {
        assert_eq!(
            workflows.runs().resume(run.id).await.unwrap().waiting[0].step,
            step
        );
        let [approval] = &colossus.approvals().list().await.unwrap()[..] else {
            panic!()
        };
        colossus
            .approvals()
            .answer(approval.id, Answer::Approve)
            .await
            .unwrap();
        run = workflows.drain().await.unwrap().pop().unwrap();
    }
    assert_has(
        run.outputs.unwrap()["out"].as_str().unwrap(),
        r#"["pay", "shell.run"] {"exit_code":0"#,
    );

    let cancelled = workflows.run("w0", "1", json!({})).await.unwrap().id;
    assert_eq!(
        workflows.runs().cancel(cancelled).await.unwrap().status,
        WorkflowStatus::Cancelled
    );
    assert!(colossus.approvals().list().await.unwrap().is_empty() && *paid.lock().unwrap() == [1]);
    let tenant = colossus
        .for_caller(Caller::user("u").tools(["pay"]))
        .workflows();
    assert_eq!(
        tenant.runs().get(cancelled).await.unwrap_err().kind(),
        ErrorKind::NotFound
    );
    assert_eq!(
        tenant.run("w0", "1", json!({})).await.unwrap().waiting[0].step,
        "b"
    );
}

#[tokio::test]
async fn a_pure_step_costs_no_commit_and_a_change_one() {
    let world = World::new();
    let store = Mortal::new(MemoryStore::new(), usize::MAX);
    let workflows = world
        .open()
        .tool(pay(&Paid::default()))
        .allow("pay")
        .store(store.clone())
        .await
        .unwrap()
        .workflows();
    for (step, each) in [
        ("type: emit, value: '${{ item }}'", 0),
        ("type: tool, tool: pay, arguments: {n: 1}", 1),
    ] {
        let before = store.commits();
        run(
            &workflows,
            &format!(
                "capabilities: [pay]\n\
                 steps: [{{id: a, type: foreach, items: inputs, steps: [{{id: b, {step}}}]}}]"
            ),
            json!(vec![0; 200]),
        )
        .await;
        assert_eq!(
            store.commits() - before,
            4 + 200 * each,
            "registering, queueing, starting and ending are four"
        );
    }
}

#[test]
fn a_run_is_cancelled_from_another_process_and_outlasts_ctrl_c() {
    let world = World::new();
    world.write("home/config.yaml", document(json!({})));
    let step = |id| {
        format!(
            "{{id: {id}, type: tool, tool: shell.run, arguments: \
             {{command: 'echo {id} >>log; until [ -e {id} ]; do sleep 0.02; done'}}}}"
        )
    };
    world.write(
        "work/w.yaml",
        yaml(
            "w",
            &format!(
                "capabilities: [shell.run]\nsteps: [{}, {}]",
                step("a"),
                step("b")
            ),
        ),
    );
    world.cli(&["workflow", "register", "w.yaml"]).json(0);
    let first = world.spawn(&["workflow", "run", "w", "1"]);
    eventually(|| world.path("work/log").exists());
    world.bare(&format!("kill -INT {}; sleep 0.5; touch a", first.id()));
    let run = Done::of(first).json(130);
    assert_eq!(
        (&run["status"], world.read("work/log")),
        (&json!("interrupted"), "a\n".into())
    );

    let second = world.spawn(&["workflow", "drain"]);
    eventually(|| world.read("work/log") == "a\nb\n");
    assert_eq!(
        world
            .cli(&["workflow", "cancel", run["id"].as_str().unwrap()])
            .json(0)["status"],
        "cancelled"
    );
    Done::of(second).json(130);
}

#[tokio::test]
async fn a_failure_reaches_outer_branches_winds_up_what_waits_and_holds_after_a_restart() {
    let definition = r#"
capabilities: [pay]
steps:
  - id: all
    type: parallel
    continue_on_error: true
    branches:
      - - {id: go, type: approval, prompt: "?"}
        - {id: deploy, type: tool, tool: pay, arguments: {n: 9}}
      - [{id: child, type: workflow, workflow: child, version: "1"}]
      - - id: inner
          type: parallel
          branches:
            - [{id: late, type: approval, prompt: "?"}]
            - [{id: idle, type: approval, prompt: "?"}]
  - {id: last, type: approval, prompt: "?"}"#;
    let child = r#"
capabilities: [pay]
steps: [{id: a, type: tool, tool: pay, arguments: {n: 1}}, {id: b, type: approval, prompt: "?"}]
compensation: [{id: c, type: tool, tool: pay, arguments: {n: 101}}]"#;
    let world = World::new();
    let paid = Paid::default();
    let workflows = world
        .open()
        .tool(pay(&paid))
        .allow("pay")
        .await
        .unwrap()
        .workflows();
    register(&workflows, "child", child).await;
    let id = run(&workflows, definition, json!({})).await.id;
    let runs = workflows.runs();
    for (step, answer) in [("go", true), ("late", false)] {
        runs.input(id, Some(step), json!(answer)).await.unwrap();
    }
    for _ in 0..2 {
        let waiting: Vec<_> = runs
            .resume(id)
            .await
            .unwrap()
            .waiting
            .into_iter()
            .map(|wait| wait.step)
            .collect();
        assert_eq!(
            (waiting, paid.lock().unwrap().clone()),
            (vec!["last".into()], vec![1, 101])
        );
    }
}
