//! A run's stream for a page: its deltas, and going on from a cursor.

use std::sync::Arc;

use colossus_sdk::ports::{ModelRequest, Permit, Provider, Reply, async_trait};
use colossus_sdk::testing::ScriptedModel;
use colossus_sdk::{
    Colossus, Error, ErrorKind, Model, ModelSettings, Result, RunEvent, RunId, Tool, Watch,
};
use serde_json::{Value, json};
use tokio::sync::{Mutex, Notify, mpsc};

use crate::support::{World, mirror};

/// One thing that the model does next.
enum Step {
    Text(&'static str),
    Reasoning(&'static str),
    /// A piece of the arguments of the call with this index, which calls `lookup`.
    Arguments(usize, &'static str),
    End,
    Fail,
}

/// A model that does each step when the test sends it.
struct Puppet(Mutex<mpsc::UnboundedReceiver<Step>>);

#[async_trait]
impl Provider for Puppet {
    async fn generate(&self, _: Permit<ModelRequest<'_>>, reply: &mut Reply<'_>) -> Result<()> {
        let mut steps = self.0.lock().await;
        let mut calls = Vec::<String>::new();
        loop {
            match steps.recv().await.unwrap_or(Step::Fail) {
                Step::Text(text) => reply.text(text),
                Step::Reasoning(text) => reply.reasoning(text),
                Step::Arguments(index, piece) => {
                    calls.resize(calls.len().max(index + 1), String::new());
                    calls[index] += piece;
                    // A blank id must be replaced, and by the same one in every event.
                    reply.call_piece(index, "", "lookup", piece);
                }
                Step::End => break,
                Step::Fail => {
                    let busy = Error::new(ErrorKind::Provider, "overloaded");
                    return Err(busy.with_retryable(true));
                }
            }
        }
        for arguments in calls {
            reply.call("", "lookup", arguments);
        }
        Ok(())
    }
}

fn puppet() -> (Model, mpsc::UnboundedSender<Step>) {
    let (steps, receiver) = mpsc::unbounded_channel();
    (Model::custom("puppet", Puppet(receiver.into())), steps)
}

/// What a page shows once it has applied some events.
#[derive(Clone, Debug, Default, PartialEq)]
struct Page {
    turns: Vec<ShownTurn>,
    /// The calls and their results.
    steps: Vec<String>,
    finished: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct ShownTurn {
    reasoning: String,
    text: String,
    calls: Vec<(String, String)>,
    output: Option<Value>,
}

impl Page {
    fn apply(&mut self, event: RunEvent) {
        if let RunEvent::TurnStarted { .. } = event {
            return self.turns.push(ShownTurn::default());
        }
        let turn = self.turns.last_mut().unwrap();
        match event {
            RunEvent::Reasoning(text) => turn.reasoning += &text,
            RunEvent::Text(text) => turn.text += &text,
            RunEvent::ToolCallDelta {
                call_id, arguments, ..
            } => match turn.calls.iter_mut().find(|(id, _)| *id == call_id) {
                Some((_, so_far)) => *so_far += &arguments,
                None => turn.calls.push((call_id, arguments)),
            },
            RunEvent::PartialOutput { value, .. } => turn.output = Some(value),
            RunEvent::Discarded => *turn = ShownTurn::default(),
            RunEvent::ToolCall(call) => {
                assert!(turn.calls.contains(&(call.id.clone(), call.arguments)));
                self.steps.push(format!("call {}", call.id));
            }
            RunEvent::ToolResult(result) => self.steps.push(format!("result {}", result.call_id)),
            RunEvent::Finished(_) => self.finished += 1,
            _ => {}
        }
    }
}

/// A page that notes each cursor, with what it showed by then.
#[derive(Default)]
struct Client {
    page: Page,
    history: Vec<(String, Page)>,
}

impl Client {
    async fn read_until(&mut self, watch: &mut Watch, is_enough: impl Fn(&Page) -> bool) {
        while self.page.turns.is_empty() || !is_enough(&self.page) {
            let (cursor, event) = watch.next().await.unwrap().unwrap();
            self.page.apply(event);
            self.history.push((cursor, self.page.clone()));
        }
    }

    /// Asserts that a reconnection at any of its cursors ends with the same page.
    async fn check_every_cursor(&self, colossus: &Colossus, id: RunId) {
        for (cursor, page) in &self.history {
            let mut page = page.clone();
            let mut watch = colossus.runs().watch(id, Some(cursor)).await.unwrap();
            while let Some(next) = watch.next().await {
                page.apply(next.unwrap().1);
            }
            assert_eq!(page, self.page, "after {cursor}");
        }
    }
}

fn last(page: &Page) -> &ShownTurn {
    page.turns.last().unwrap()
}

#[tokio::test]
async fn a_watch_is_live_and_goes_on_from_any_cursor() {
    let world = World::new();
    let (model, steps) = puppet();
    let may_end = Arc::new(Notify::new());
    let released = may_end.clone();
    let lookup = Tool::read("lookup", "", async move |arguments: Value, _| {
        if arguments["a"] == 1 {
            released.notified().await;
        }
        Ok("found")
    });
    let colossus = world.open().model(model).tool(lookup).await.unwrap();
    let settings = ModelSettings::new().reasoning_summaries();
    let mut run = colossus
        .run("go")
        .model_settings(settings)
        .start()
        .await
        .unwrap();
    let id = run.id();
    let send = |step| steps.send(step).ok().unwrap();

    // Each piece arrives while the model is still writing, also on a new connection.
    let mut client = Client::default();
    let mut watch = colossus.runs().watch(id, None).await.unwrap();
    send(Step::Reasoning("Hm."));
    send(Step::Text("Let mé "));
    client
        .read_until(&mut watch, |page| last(page).text == "Let mé ")
        .await;
    send(Step::Text("look."));
    let cursor = client.history.last().unwrap().0.clone();
    watch = colossus.runs().watch(id, Some(&cursor)).await.unwrap();
    client
        .read_until(&mut watch, |page| last(page).text == "Let mé look.")
        .await;
    send(Step::Arguments(0, r#"{"a""#));
    send(Step::Arguments(1, r#"{"b":"#));
    client
        .read_until(&mut watch, |page| !last(page).calls.is_empty())
        .await;
    send(Step::Arguments(0, ": 1}"));
    send(Step::Arguments(1, "2}"));
    client
        .read_until(&mut watch, |page| last(page).calls.len() == 2)
        .await;

    // A read's call is shown while it runs, although no barrier needs it yet.
    send(Step::End);
    client
        .read_until(&mut watch, |page| page.steps.len() == 2)
        .await;
    may_end.notify_one();

    // A call that fails without text is made again, and what it showed is withdrawn.
    send(Step::Reasoning("Wrong"));
    send(Step::Arguments(0, "{"));
    client
        .read_until(&mut watch, |page| last(page).reasoning == "Wrong")
        .await;
    for step in [Step::Fail, Step::Text("Done."), Step::End] {
        send(step);
    }
    client
        .read_until(&mut watch, |page| page.finished == 1)
        .await;

    let texts: Vec<_> = client.page.turns.iter().map(|turn| &turn.text).collect();
    assert_eq!(texts, ["Let mé look.", "", "Done."]);
    assert_eq!(client.page.turns[0].reasoning, "Hm.");
    assert_eq!(client.page.turns[1], ShownTurn::default());
    client.check_every_cursor(&colossus, id).await;

    let mut own = Page::default();
    while let Some(event) = run.next().await {
        own.apply(event);
    }
    assert_eq!(own.turns, client.page.turns);
}

#[tokio::test]
async fn reasoning_is_neither_shown_nor_stored_unless_a_run_asks() {
    let world = World::new();
    let (model, steps) = puppet();
    for step in [Step::Reasoning("private"), Step::Text("Hi"), Step::End] {
        steps.send(step).ok().unwrap();
    }
    let colossus = world.open().model(model).await.unwrap();
    let id = colossus.run("go").await.unwrap().id;
    let mut client = Client::default();
    let mut watch = colossus.runs().watch(id, None).await.unwrap();
    client
        .read_until(&mut watch, |page| page.finished == 1)
        .await;
    assert_eq!(last(&client.page).reasoning, "");
    assert_eq!(last(&client.page).text, "Hi");
}

#[tokio::test]
async fn a_secret_that_is_split_over_deltas_is_in_none() {
    let world = World::new();
    let (model, steps) = puppet();
    let script = [
        Step::Reasoning("key made-up-sec"),
        Step::Reasoning("ret-0123456789"),
        Step::Arguments(0, r#"{"key": "made-up-sec"#),
        Step::Arguments(0, r#"ret-0123456789"}"#),
        Step::End,
        Step::Text("Done."),
        Step::End,
    ];
    for step in script {
        steps.send(step).ok().unwrap();
    }
    let open = world.open().model(model).tool(mirror("lookup"));
    let colossus = open
        .credential("key", "made-up-secret-0123456789")
        .await
        .unwrap();
    let settings = ModelSettings::new().reasoning_summaries();
    let mut run = colossus
        .run("go")
        .model_settings(settings)
        .start()
        .await
        .unwrap();
    let mut shown = String::new();
    while let Some(event) = run.next().await {
        shown += &json!(event).to_string();
    }
    assert!(shown.contains("tool_call_delta") && shown.contains("\"reasoning\""));
    assert!(
        !shown.contains("made-up") && !shown.contains("ret-0123"),
        "{shown}"
    );
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Triage {
    #[expect(dead_code)]
    summary: String,
    #[expect(dead_code)]
    urgent: bool,
}

#[tokio::test]
async fn a_typed_answer_is_shown_in_part_and_a_misfit_is_discarded() {
    let world = World::new();
    let (model, steps) = puppet();
    let colossus = world.open().model(model).await.unwrap();
    let mut run = colossus
        .run("go")
        .expecting::<Triage>()
        .start()
        .await
        .unwrap();
    let id = run.id();
    let send = |step| steps.send(step).ok().unwrap();

    let mut client = Client::default();
    let mut watch = colossus.runs().watch(id, None).await.unwrap();
    send(Step::Text(r#"{"summary": "Room 4"#));
    client
        .read_until(&mut watch, |page| last(page).output.is_some())
        .await;
    assert_eq!(
        last(&client.page).output,
        Some(json!({"summary": "Room 4"}))
    );
    send(Step::Text(r#"2"}"#));
    send(Step::End);
    send(Step::Text(r#"{"summary": "A leak", "urgent": true}"#));
    send(Step::End);
    client
        .read_until(&mut watch, |page| page.finished == 1)
        .await;

    assert_eq!(client.page.turns[0], ShownTurn::default());
    let whole = json!({"summary": "A leak", "urgent": true});
    assert_eq!(last(&client.page).output, Some(whole));
    client.check_every_cursor(&colossus, id).await;
    let mut own = Page::default();
    while let Some(event) = run.next().await {
        own.apply(event);
    }
    assert_eq!(own, client.page);
}

#[tokio::test]
async fn an_answer_that_is_given_by_a_call_is_output_and_no_call() {
    let world = World::new();
    let model = ScriptedModel::new().call("final_answer", json!({"value": [1, 2]}));
    let colossus = world.open().model(model).await.unwrap();
    let id = colossus.run("go").expecting::<Vec<u8>>().await.unwrap().id;
    let mut client = Client::default();
    let mut watch = colossus.runs().watch(id, None).await.unwrap();
    client
        .read_until(&mut watch, |page| page.finished == 1)
        .await;
    assert_eq!(last(&client.page).output, Some(json!([1, 2])));
    assert!(last(&client.page).calls.is_empty() && client.page.steps.is_empty());
}

#[test]
fn text_that_a_crash_lost_is_withdrawn() {
    let world = World::new();
    let (model, steps) = puppet();
    let mut client = Client::default();
    // Dropping the runtime stops the driver with nothing more recorded.
    let id = crate::support::block_on(async {
        let colossus = world.open().model(model).await.unwrap();
        let id = colossus.run("go").start().await.unwrap().detach();
        let mut watch = colossus.runs().watch(id, None).await.unwrap();
        steps.send(Step::Text("Lost")).ok().unwrap();
        client
            .read_until(&mut watch, |page| last(page).text == "Lost")
            .await;
        id
    });

    crate::support::block_on(async {
        let model = ScriptedModel::new().say("Again.");
        let colossus = world.open().model(model).await.unwrap();
        let run = colossus.runs().resume(id).await.unwrap().await.unwrap();
        let cursor = client.history.last().unwrap().0.clone();
        let mut watch = colossus.runs().watch(id, Some(&cursor)).await.unwrap();
        client
            .read_until(&mut watch, |page| page.finished == 1)
            .await;
        let shown: String = client.page.turns.iter().map(|turn| &*turn.text).collect();
        assert_eq!(shown, run.output);
    });
}
