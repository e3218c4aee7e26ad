//! Typed output, steering and attachments.

use std::sync::Arc;

use colossus_sdk::testing::ScriptedModel;
use colossus_sdk::{Attachment, ErrorKind, Message, RunEvent, Tool};
use serde_json::json;

use crate::support::{Format, Nothing, Server, Turn, World, assert_has, mirror};

#[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
struct Triage {
    urgency: u8,
    owner: Option<String>,
}

#[tokio::test]
async fn typed_output_uses_the_providers_own_schema_support_and_is_corrected() {
    let schemas = [
        "/response_format/json_schema/schema",
        "/text/format/schema",
        "/output_config/format/schema",
    ];
    for (format, schema) in Format::ALL.into_iter().zip(schemas) {
        let replies = [
            "soon",
            r#"{"urgency": 300}"#,
            "```json\n{\"urgency\": 2}\n```",
        ];
        let world = World::new();
        let server = Server::new(replies.map(|text| format.reply(text, &[])));
        let colossus = world
            .open()
            .model(server.speaking(format).structured_output(true))
            .in_memory()
            .await
            .unwrap();
        assert_eq!(
            colossus.run("go").output::<Triage>().await.unwrap(),
            Triage {
                urgency: 2,
                owner: None
            }
        );
        let last = server.requests().pop().unwrap();
        assert_eq!(
            last.body.pointer(schema).unwrap()["additionalProperties"],
            false
        );
        assert_has(last.text, "300 is greater than the maximum");
    }
}

#[tokio::test]
async fn without_that_support_it_is_a_tool_with_two_corrections() {
    let world = World::new();
    let answer =
        |script: ScriptedModel, value| script.call("final_answer", json!({"value": value}));
    let script = [json!(["x"]), json!([1, 2]), json!(0), json!(0), json!(0)]
        .into_iter()
        .fold(ScriptedModel::new(), answer);
    let colossus = world
        .open()
        .model(script.clone())
        .tool(mirror("f"))
        .in_memory()
        .await
        .unwrap();
    assert_eq!(
        colossus.run("go").output::<Vec<u8>>().await.unwrap(),
        [1, 2]
    );
    assert_eq!(
        colossus
            .run("go")
            .output::<Vec<u8>>()
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::InvalidOutput
    );
    assert_eq!(
        (script.requests().len(), &script.requests()[0].tools),
        (5, &vec!["f".into(), "final_answer".into()])
    );
}

#[tokio::test]
async fn steering_is_taken_at_the_next_turn_and_refused_after_the_end() {
    let world = World::new();
    let gate = Arc::new(tokio::sync::Notify::new());
    let script = ScriptedModel::new().call("wait", json!({})).say("done");
    let opened = gate.clone();
    let wait = Tool::read("wait", "", async move |_: Nothing, _| {
        opened.notified().await;
        Ok("waited")
    });
    let colossus = world
        .open()
        .model(script.clone())
        .tool(wait)
        .in_memory()
        .await
        .unwrap();
    let mut run = colossus.run("go").start().await.unwrap();
    while let Some(event) = run.next().await {
        if let RunEvent::ToolCall(_) = event {
            colossus.runs().steer(run.id(), "in French").await.unwrap();
            gate.notify_one();
        }
    }
    let sent = script.requests().remove(1).messages;
    assert_eq!(
        sent.iter().map(Message::content).collect::<Vec<_>>(),
        ["go", "", "waited", "in French"]
    );
    assert_eq!(
        run.steer("late").unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
}

#[tokio::test]
async fn an_image_goes_in_each_formats_own_form_and_is_stored_once() {
    let world = World::new();
    let image = [b"\x89PNG".as_slice(), &[7; 300_000]].concat();
    let attachment = Attachment::new("cat.png", image).unwrap();
    let store = colossus_sdk::testing::MemoryStore::new();
    let server = Server::answering(|request| request.format().unwrap().reply("a cat", &[]));
    let open = |format| {
        world
            .open()
            .model(server.speaking(format))
            .store(store.clone())
    };
    let session = open(Format::Chat)
        .await
        .unwrap()
        .run("what?")
        .attach(attachment.clone())
        .await
        .unwrap()
        .session_id;
    let places = [
        "/messages/0/content/0/image_url/url",
        "/input/0/content/0/image_url",
        "/messages/0/content/0/source/data",
    ];
    for (format, place) in Format::ALL.into_iter().zip(places) {
        open(format)
            .await
            .unwrap()
            .run("again")
            .session(session)
            .await
            .unwrap();
        assert!(
            server
                .requests()
                .pop()
                .unwrap()
                .body
                .pointer(place)
                .unwrap()
                .as_str()
                .unwrap()
                .ends_with(attachment.data())
        );
    }
    assert!(
        crate::support::entries(&store)
            .iter()
            .map(|(_, value)| value.len())
            .sum::<usize>()
            < 450_000
    );
}

#[test]
fn attached_files_are_read_as_people_save_them_or_refused_by_name() {
    let world = World::new();
    let server = Server::new([Turn::say("ok")]);
    world.configure(&server, json!({}));
    world.write("work/notes.txt", "\u{feff}один\r\nдва");
    world.write("work/wide.txt", b"\xff\xfea\0");
    world.write("work/big.txt", "x".repeat(2 << 20));
    world.cli(&["run", "go", "--attach", "notes.txt"]).json(0);
    assert_has(
        server.messages()[0]["content"].as_str().unwrap(),
        "\"notes.txt\">\nодин\nдва\n",
    );
    for (name, cause) in [
        ("wide.txt", "is not UTF-8"),
        ("big.txt", "1 MiB"),
        ("absent", "cannot read"),
    ] {
        assert_has(
            &world.cli(&["run", "go", "--attach", name]).json(2)["error"]["message"],
            cause,
        );
    }
}
