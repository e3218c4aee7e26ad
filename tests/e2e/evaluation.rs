//! Scripted models, and sets of cases that are scored.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use colossus_sdk::testing::{Case, Evaluation, Results, ScriptedModel, ScriptedReply, SeenRequest};
use colossus_sdk::{Colossus, Error, ErrorKind, Message, Model, ModelSettings, Prices, RunEvent};
use serde_json::json;
use tokio::sync::Barrier;

use crate::support::{World, assert_has, mirror};

/// Looks up any prompt about an order, fails on `break`, and otherwise repeats the last message.
/// Each reply takes 110 tokens.
fn clerk() -> ScriptedModel {
    ScriptedModel::new().answer(async |request: SeenRequest| {
        let reply = ScriptedReply::new().usage(100, 10);
        let last = request.messages.last().unwrap();
        match (last, last.content()) {
            (_, "break") => Err(Error::new(ErrorKind::Provider, "it \x1b[31mbroke")),
            (Message::Tool(_), _) => Ok(reply.say("It has Shipped.")),
            (_, "order") => Ok(reply.call("orders.find", json!({"id": 7}))),
            (_, prompt) => Ok(reply.say(prompt)),
        }
    })
}

async fn open(world: &World, model: ScriptedModel) -> Colossus {
    let model = Model::from(model).prices(Prices::per_million(10.0, 100.0));
    let open = world.open().model(model).tool(mirror("orders.find"));
    open.in_memory().await.unwrap()
}

async fn evaluate(cases: impl IntoIterator<Item = Case>) -> Results {
    let world = World::new();
    let colossus = open(&world, clerk()).await;
    let evaluation = Evaluation::new(cases);
    // A task, because the future must be `Send`.
    let running = tokio::spawn(async move { evaluation.run(&colossus).await });
    running.await.unwrap().unwrap()
}

#[tokio::test]
async fn a_closure_answers_once_the_turns_are_played() {
    let world = World::new();
    let model = clerk().say("first");
    let colossus = open(&world, model.clone()).await;
    assert_eq!(colossus.run("one").await.unwrap().text(), "first");

    let run = colossus.run("order").await.unwrap();
    assert_eq!(run.text(), "It has Shipped.");
    assert_eq!((run.usage.input_tokens, run.usage.estimated), (200, false));
    assert_eq!(model.requests().len(), 3);
}

#[tokio::test]
async fn a_slow_reply_can_be_cancelled_between_its_words() {
    let world = World::new();
    let words = ScriptedReply::new().say("word ".repeat(100_000));
    let slow = ScriptedModel::new().reply(words.delay(Duration::from_millis(5)));
    let colossus = open(&world, slow).await;
    let mut run = colossus.run("go").start().await.unwrap();
    while !matches!(run.next().await.unwrap(), RunEvent::Text(_)) {}
    run.cancel();
    assert_eq!(run.await.unwrap_err().kind(), ErrorKind::Cancelled);
}

#[tokio::test]
async fn a_scripted_reply_streams_its_reasoning_and_its_arguments() {
    let world = World::new();
    let reply = ScriptedReply::new().reasoning("Look it up.");
    let reply = reply.call("orders.find", json!({"id": 7, "note": "by air"}));
    let colossus = open(&world, ScriptedModel::new().reply(reply).say("done")).await;
    let settings = ModelSettings::new().reasoning_summaries();
    let mut run = colossus
        .run("go")
        .model_settings(settings)
        .start()
        .await
        .unwrap();
    let mut pieces = Vec::new();
    while let Some(event) = run.next().await {
        match event {
            RunEvent::Reasoning(piece) => pieces.push(piece),
            RunEvent::ToolCallDelta { arguments, .. } => pieces.push(arguments),
            _ => {}
        }
    }
    assert_eq!(pieces.concat(), r#"Look it up.{"id":7,"note":"by air"}"#);
    assert!(pieces.len() > 6, "{pieces:?}");
}

#[tokio::test]
async fn cases_are_scored_and_a_failed_run_fails_only_its_own() {
    let no_judge = Error::new(ErrorKind::Unreachable, "no judge");
    let results = evaluate([
        Case::new("good", "order")
            .contains("shipped")
            .lacks("refund")
            .calls("orders.find")
            .never_calls("orders.refund")
            .check("one call", |run| run.tool_calls().count() == 1)
            .score("tone", 0.5, async |_| Ok(0.5)),
        Case::new("bad", "order")
            .contains("lost")
            .lacks("SHIPPED")
            .calls("orders.refund")
            .never_calls("orders.find")
            .score("tone", 0.5, async |_| Ok(0.25))
            .score("no number", 0.0, async |_| Ok(f64::NAN))
            .score("judged", 0.0, async move |_| Err(no_judge)),
        Case::new("broken", "break"),
        Case::new("unstarted", "hello").prepare(|run| run.role("absent")),
    ])
    .await;

    let [good, bad, broken, unstarted] = &results.cases[..] else {
        panic!("{results}");
    };
    assert!(good.passed() && !results.passed(), "{results}");
    assert_eq!(bad.checks.iter().filter(|check| !check.passed).count(), 7);
    assert!(!broken.passed() && broken.run_id.is_some());
    assert!(!unstarted.passed() && unstarted.run_id.is_none());

    let report = results.to_string();
    assert_has(&report, "\"tone\" scored 0.25");
    assert_has(&report, "\"judged\" gave no score: \"no judge");
    assert_has(&report, "1 of 4 passed, for 440 tokens ($0.0080)");
    assert!(!report.contains('\x1b'));
}

#[tokio::test]
async fn cases_run_in_new_sessions_and_only_so_many_at_once() {
    let running = Arc::new(AtomicUsize::new(0));
    let three = Arc::new(Barrier::new(3));
    let model = ScriptedModel::new().answer(async move |request: SeenRequest| {
        assert!(running.fetch_add(1, Ordering::SeqCst) < 3);
        three.wait().await;
        tokio::time::sleep(Duration::from_millis(20)).await;
        running.fetch_sub(1, Ordering::SeqCst);
        assert_eq!(request.messages.len(), 1);
        Ok(ScriptedReply::new().say(request.messages[0].content()))
    });
    let world = World::new();
    let colossus = open(&world, model).await;
    let cases = (0..9).map(|number| Case::new(number.to_string(), number.to_string()));
    let evaluation = Evaluation::new(cases).concurrency(3);

    let results = evaluation.run(&colossus).await.unwrap();
    let outputs: String = results.cases.into_iter().map(|case| case.output).collect();
    assert_eq!(outputs, "012345678");
}

#[tokio::test]
async fn an_evaluation_that_makes_no_sense_runs_nothing() {
    let world = World::new();
    let model = clerk();
    let colossus = open(&world, model.clone()).await;
    let case = Case::new("same", "hello");
    for (evaluation, cause) in [
        (Evaluation::new([]), "has no case"),
        (Evaluation::new([case.clone()]).concurrency(0), "is 0"),
        (Evaluation::new([case.clone(), case]), "two cases are named"),
    ] {
        let error = evaluation.run(&colossus).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert_has(error, cause);
    }
    assert!(model.requests().is_empty());
}

#[tokio::test]
async fn a_comparison_names_what_changed_since_the_last_time() {
    let case = |name, prompt| Case::new(name, prompt).contains("a").contains("b");
    let world = World::new();
    let path = world.path("new/results.json");
    let before = evaluate([
        case("same", "a b"),
        case("regressed", "a b"),
        case("worse", "a"),
        case("still bad", "a"),
        case("breaks", "a"),
        case("mended", "a"),
        case("gone", "a b"),
    ])
    .await;
    let first = before.compare_with(&path).await.unwrap();
    assert!(first.is_first_time && first.regressions.is_empty());
    before.save(&path).await.unwrap();
    let as_on_windows = world.read("new/results.json").replace('\n', "\r\n");
    world.write("new/results.json", format!("\u{feff}{as_on_windows}"));

    let now = evaluate([
        case("same", "a b"),
        case("regressed", "a"),
        case("worse", "c"),
        case("still bad", "a"),
        case("breaks", "break"),
        case("mended", "a b"),
        case("новый", "c"),
        Case::new("also new", "order"),
    ])
    .await;
    let comparison = now.compare_with(&path).await.unwrap();
    let regressions: Vec<_> = comparison
        .regressions
        .iter()
        .map(|case| &case.name)
        .collect();
    assert_eq!(regressions, ["regressed", "worse", "breaks"]);
    assert_eq!(comparison.fixed, ["mended"]);
    assert_eq!(comparison.added, ["новый", "also new"]);
    assert_eq!(comparison.removed, ["gone"]);
    assert_has(&comparison, "FAIL \"regressed\"\n  \"contains b\" scored 0");
    assert_has(
        &comparison,
        "took 550 tokens ($0.0100), and last time 660 tokens ($0.0120)",
    );
}

#[tokio::test]
async fn a_damaged_file_is_an_error_and_is_left_as_it_is() {
    let world = World::new();
    let path = world.path("results.json");
    let results = evaluate([Case::new("case", "hello")]).await;
    results.save(&path).await.unwrap();
    let whole = world.read("results.json");

    for damaged in [
        &whole.as_bytes()[..40],
        b"",
        b"{}",
        b"<<<<<<< HEAD",
        b"\xff\x00\x80",
    ] {
        world.write("results.json", damaged);
        let error = results.compare_with(&path).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert_has(error, "results.json holds no results");
        assert_eq!(std::fs::read(&path).unwrap(), damaged);
    }
    let under_a_file = results.save(path.join("more.json")).await.unwrap_err();
    assert_has(under_a_file, "cannot save the results");
}
