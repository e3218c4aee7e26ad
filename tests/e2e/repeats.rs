//! While an effect's outcome is unknown, the same call is not made again.

use std::sync::{Arc, Mutex};

use colossus_sdk::testing::ScriptedModel;
use colossus_sdk::{ActionClass, Caller, Colossus, Cx, Error, ErrorKind, Tool, ToolStatus};
use serde_json::{Value, json};

use crate::support::*;

/// The idempotency key of each payment that was attempted.
type Payments = Arc<Mutex<Vec<String>>>;

/// The first payment gets no answer.
fn pay(payments: &Payments) -> Tool {
    let payments = payments.clone();
    Tool::new(
        ActionClass::Mutation,
        "pay",
        "",
        async move |_: Value, cx: Cx| {
            let mut payments = payments.lock().unwrap();
            payments.push(cx.idempotency_key().into());
            if payments.len() == 1 {
                Err(Error::new(ErrorKind::OutcomeUnknown, "no answer").into())
            } else {
                Ok("paid")
            }
        },
    )
}

async fn open(world: &World, tool: Tool, model: ScriptedModel) -> Colossus {
    world
        .open()
        .tool(tool)
        .allow("pay")
        .model(model)
        .await
        .unwrap()
}

#[tokio::test]
async fn the_same_call_is_refused_in_every_session_until_it_is_settled() {
    let world = World::new();
    let payments = Payments::default();
    let same = json!({"to": "ann", "cents": 500.0, "memo": null});
    let model = ScriptedModel::new()
        .call("pay", json!({"cents": 500, "to": "ann"}))
        .calls([
            ("pay", same.clone()),
            ("pay", json!({"cents": 501, "to": "ann"})),
        ])
        .say("done")
        .call("pay", same.clone())
        .say("done");
    let colossus = open(&world, pay(&payments), model.clone()).await;
    let unknown = colossus.run("go").await.unwrap_err();
    colossus
        .runs()
        .resume(unknown.run_id().unwrap())
        .await
        .unwrap()
        .await
        .unwrap();
    let results = results_of(&colossus, unknown.session_id().unwrap()).await;
    assert_eq!(
        statuses(&results),
        [
            ToolStatus::OutcomeUnknown,
            ToolStatus::Denied,
            ToolStatus::Completed
        ]
    );
    drop(colossus);

    let colossus = open(&world, pay(&payments), model).await;
    let effect = colossus.effects().list().await.unwrap().remove(0);
    let other_session = colossus.run("again").await.unwrap().session_id;
    assert_has(
        &results_of(&colossus, other_session).await[0].content,
        &effect.id.to_string(),
    );
    assert_eq!(
        colossus.call_tool("pay", &same).await.unwrap_err().kind(),
        ErrorKind::Denied
    );
    assert_eq!(payments.lock().unwrap().len(), 2);

    colossus
        .for_caller(Caller::user("bob"))
        .call_tool("pay", &same)
        .await
        .unwrap();
    colossus
        .effects()
        .settle(effect.id, false, "")
        .await
        .unwrap();
    colossus.call_tool("pay", &same).await.unwrap();
}

#[tokio::test]
async fn an_idempotent_tool_is_called_again_with_the_same_key_which_settles_it() {
    let world = World::new();
    let payments = Payments::default();
    let colossus = open(&world, pay(&payments).idempotent(), ScriptedModel::new()).await;
    let call = || colossus.call_tool("pay", json!({"cents": 500}));
    assert_eq!(call().await.unwrap_err().kind(), ErrorKind::OutcomeUnknown);
    call().await.unwrap();
    assert!(colossus.effects().list().await.unwrap().is_empty());
    call().await.unwrap();

    let keys = payments.lock().unwrap().clone();
    assert!(keys[0] == keys[1] && keys[1] != keys[2], "{keys:?}");
    assert!(colossus.audit().verify().await.unwrap().ok);
}

#[test]
fn a_live_run_does_not_repeat_the_command_of_a_process_that_has_just_died() {
    let world = World::new();
    let paying = "echo paid >>ledger; sleep 60";
    let server = Server::answering(move |request| {
        let messages = request.body["messages"].as_array().unwrap();
        let results = messages
            .iter()
            .filter(|message| message["role"] == "tool")
            .count();
        Turn::call(
            "shell_run",
            match (request.text.contains("survivor"), results) {
                (false, _) => json!({"command": paying}),
                (true, 0) => {
                    json!({"command": "touch waiting; until [ -e died ]; do sleep 0.05; done"})
                }
                (true, 1) => json!({"command": paying, "cwd": ".", "timeout_ms": 1000}),
                (true, _) => return Turn::say("done"),
            },
        )
    });
    world.configure(&server, json!({}));
    let survivor = world.spawn(&["run", "survivor"]);
    let mut victim = world.spawn(&["run", "victim"]);
    eventually(|| world.path("work/waiting").exists() && world.path("work/ledger").exists());
    victim.kill().unwrap();
    victim.wait().unwrap();
    world.write("work/died", "");

    Done::of(survivor).json(0);
    assert_has(
        server.messages().last().unwrap(),
        "the same call was made before",
    );
    assert_eq!(world.read("work/ledger"), "paid\n");
}
