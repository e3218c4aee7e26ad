//! The finished program of `docs/tutorial.md`: an agent that finds an order, and asks before it
//! refunds it.
//!
//! `cargo run --example tutorial` uses a scripted model, and needs no key.
//! `cargo run --example tutorial PRESET MODEL` uses a real one.

use colossus_sdk::testing::ScriptedModel;
use colossus_sdk::{ActionClass, Answer, Approval, Caller, Colossus, Model, RunEvent, RunId, Tool};
use serde_json::json;

#[tokio::main]
async fn main() -> colossus_sdk::Result<()> {
    let colossus = Colossus::open_workspace(".", Caller::app("com.example.shop"))
        .model(choose_model())
        .tool(find_tool())
        .tool(refund_tool())
        .on_approval(ask)
        .await?;

    let mut run = colossus.run("Refund order 7 if it is lost").start().await?;
    while let Some(event) = run.next().await {
        match event {
            RunEvent::ToolCall(call) => println!("call: {} {}", call.name, call.arguments),
            RunEvent::ToolResult(result) => println!("{}: {}", result.status, result.content),
            _ => {}
        }
    }
    let finished = run.await?;
    println!("answer: {}", finished.text());
    show_journal(&colossus, finished.id).await?;

    colossus.shutdown().await;
    Ok(())
}

/// Returns the model that the command line names, or else the scripted one.
fn choose_model() -> Model {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.as_slice() {
        [preset, name] => Model::preset(preset, name),
        _ => script().into(),
    }
}

/// Returns a model that gives the same replies, whatever it is sent.
fn script() -> ScriptedModel {
    ScriptedModel::new()
        .call("orders.find", json!({"id": 7}))
        .call("orders.refund", json!({"id": 7, "cents": 1999}))
        .say("I have looked into order 7.")
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct FindOrder {
    /// The order's number.
    id: u32,
}

/// Returns a tool that looks an order up, and changes nothing.
fn find_tool() -> Tool {
    let find = async |order: FindOrder, _cx| match order.id {
        7 => Ok("lost in the post, 1999 cents paid"),
        other => Err(format!("there is no order {other}").into()),
    };
    Tool::read("orders.find", "Find an order", find)
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Refund {
    /// The order's number.
    id: u32,
    /// The amount to pay back.
    cents: u32,
}

/// Returns a tool that changes something, and so needs an approval.
fn refund_tool() -> Tool {
    let pay = async |refund: Refund, _cx| {
        // A real shop would call its payment service here.
        let Refund { id, cents } = refund;
        Ok(format!("paid back {cents} cents for order {id}"))
    };
    let class = ActionClass::Mutation;
    Tool::new(class, "orders.refund", "Refund an order", pay)
}

/// Asks the person at the terminal. Any answer but `y` denies the request.
async fn ask(approval: Approval) -> Answer {
    let request = approval.request;
    println!("Allow {} {}? [y/N]", request.action, request.arguments);

    // Reading a line blocks, so it must not happen on one of the async runtime's threads.
    let line = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()).await;
    match line {
        Ok(Some(Ok(line))) if line.trim() == "y" => Answer::Approve,
        _ => Answer::Deny,
    }
}

/// Prints each effect of a run, and checks the whole journal.
async fn show_journal(colossus: &Colossus, run: RunId) -> colossus_sdk::Result<()> {
    for effect in colossus.runs().timeline(run).await? {
        println!("effect: {} {}", effect.action, effect.outcome);
    }
    let verification = colossus.audit().verify().await?;
    println!("journal verified: {}", verification.ok);
    Ok(())
}
