//! Hooks on prompts and on answers.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use colossus_sdk::testing::{MemoryStore, ScriptedModel};
use colossus_sdk::{Attachment, ErrorKind, Hook, HookDecision, RunEvent, Tool};
use serde_json::json;
use tokio::sync::Notify;

use crate::support::{Nothing, World, assert_has, entries, holds, mirror};

const CARD: &str = "4111 1111";

fn masked(text: String) -> HookDecision<String> {
    if text.contains("forbidden") {
        return HookDecision::Refuse("it is off topic".into());
    }
    HookDecision::Rewrite(text.replace(CARD, "[card]"))
}

fn prompt_guard() -> Hook {
    Hook::before_prompt("cards", async |text, _| Ok(masked(text)))
}

fn answer_guard() -> Hook {
    Hook::on_answer("cards-out", async |text, _| Ok(masked(text)))
}

fn is_stored(store: &MemoryStore, text: &str) -> bool {
    entries(store).iter().any(|(_, value)| holds(value, text))
}

#[tokio::test]
async fn a_prompt_is_rewritten_or_refused_before_anything_is_stored() {
    let world = World::new();
    let store = MemoryStore::new();
    let model = ScriptedModel::new().say("one").say("two");
    let open = world.open().model(model.clone()).store(store.clone());
    let colossus = open.hook(prompt_guard()).await.unwrap();

    let note = Attachment::new("note.txt", format!("also {CARD}")).unwrap();
    let first = colossus
        .run(format!("Pay with {CARD}"))
        .attach(note)
        .await
        .unwrap();
    let prompt = &model.requests()[0].messages[0];
    assert_eq!(prompt.content(), "Pay with [card]");
    assert_eq!(prompt.attachments()[0].data(), "also [card]");

    let refused = colossus
        .run("a forbidden word")
        .session(first.session_id)
        .await;
    let refusal = refused.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Denied);
    assert_has(
        refusal,
        "the hook cards refused the prompt: it is off topic",
    );
    colossus
        .run("Thanks")
        .session(first.session_id)
        .await
        .unwrap();

    assert_eq!(model.requests()[1].messages.len(), 3);
    assert_eq!(colossus.runs().list().await.unwrap().len(), 2);
    assert!(is_stored(&store, "[card]"));
    assert!(!is_stored(&store, CARD) && !is_stored(&store, "forbidden"));
}

#[tokio::test]
async fn a_steering_message_passes_the_same_hooks() {
    let world = World::new();
    let store = MemoryStore::new();
    let may_end = Arc::new(Notify::new());
    let released = may_end.clone();
    let wait = Tool::read("wait", "", async move |_: Nothing, _| {
        released.notified().await;
        Ok("waited")
    });
    let model = ScriptedModel::new().call("wait", json!({})).say("done");
    let open = world
        .open()
        .model(model.clone())
        .store(store.clone())
        .tool(wait);
    let colossus = open.await.unwrap();

    let run = colossus
        .run("go")
        .hook(prompt_guard())
        .start()
        .await
        .unwrap();
    let runs = colossus.runs();
    let refusal = runs.steer(run.id(), "forbidden").await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Denied);
    runs.steer(run.id(), format!("Use {CARD}")).await.unwrap();
    may_end.notify_one();
    run.await.unwrap();

    assert_eq!(model.requests()[1].messages[3].content(), "Use [card]");
    assert!(!is_stored(&store, CARD) && !is_stored(&store, "forbidden"));
}

#[tokio::test]
async fn an_answer_is_checked_before_it_is_shown_or_stored() {
    let world = World::new();
    let store = MemoryStore::new();
    let model = ScriptedModel::new()
        .say(format!("Your card is {CARD}."))
        .say("a forbidden answer")
        .call("final_answer", json!({"value": CARD}));
    let colossus = world
        .open()
        .model(model)
        .store(store.clone())
        .hook(answer_guard());
    let colossus = colossus.await.unwrap();

    let mut run = colossus.run("go").start().await.unwrap();
    let mut shown = String::new();
    while let Some(event) = run.next().await {
        if let RunEvent::Text(text) = event {
            shown += &text;
        }
    }
    assert_eq!(shown, "Your card is [card].");
    assert_eq!(run.await.unwrap().output, shown);

    let refusal = colossus.run("go").await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Denied);
    let refused = colossus.runs().list().await.unwrap().remove(0);
    assert!(refused.output.is_empty() && refused.usage.output_tokens > 0);
    let replay = colossus.runs().replay(refused.id).await.unwrap();
    assert!(replay.divergence.is_none(), "{replay:?}");

    assert_eq!(
        colossus.run("go").output::<String>().await.unwrap(),
        "[card]"
    );
    assert!(!is_stored(&store, CARD) && !is_stored(&store, "forbidden"));
}

#[tokio::test]
async fn a_replay_runs_no_hook_and_a_hook_that_panics_refuses() {
    let world = World::new();
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    let count = async move |text: String, _| {
        counted.fetch_add(1, Ordering::SeqCst);
        assert_ne!(text, "panic");
        Ok(HookDecision::Rewrite(format!("{text}!")))
    };
    let model = ScriptedModel::new().call("look", json!({})).say("done");
    let open = world.open().model(model).tool(mirror("look"));
    let open = open.hook(Hook::before_prompt("in", count.clone()));
    let colossus = open.hook(Hook::on_answer("out", count)).await.unwrap();

    let run = colossus.run("go").await.unwrap();
    assert_eq!(run.output, "done!");
    let replay = colossus.runs().replay(run.id).await.unwrap();
    assert!(replay.divergence.is_none(), "{replay:?}");
    assert_eq!(calls.load(Ordering::SeqCst), 2);
    assert_eq!(
        colossus.run("panic").await.unwrap_err().kind(),
        ErrorKind::Denied
    );
}
