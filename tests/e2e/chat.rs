//! The Chat Completions format, with the variations that real servers have.

use colossus_sdk::ToolStatus::{Completed, Invalid};
use colossus_sdk::{ErrorKind, Message, Result, RunInfo};
use serde_json::{Value, json};

use crate::support::{Server, Turn, World, mirror, results_of, statuses};

async fn play(turns: impl IntoIterator<Item = Turn>) -> (Result<RunInfo>, Vec<Message>, Server) {
    let world = World::new();
    let server = Server::new(turns);
    let colossus = world
        .open()
        .model(server.model())
        .tool(mirror("f"))
        .in_memory()
        .await
        .unwrap();
    let outcome = colossus.run("go").await;
    let session = colossus.sessions().latest().await.unwrap().unwrap().id;
    (
        outcome,
        colossus.sessions().messages(session).await.unwrap(),
        server,
    )
}

fn ran(messages: &[Message]) -> Vec<&str> {
    messages
        .iter()
        .filter(|message| matches!(message, Message::Tool(result) if result.status == Completed))
        .map(Message::content)
        .collect()
}

#[tokio::test]
async fn framing_and_cuts_do_not_change_the_text() {
    let body = format!(
        ": ping\n\ndata: {{\"choices\":[]}}\n\ndata:{{\"choices\":[{{}}]}}\n\n{}",
        Turn::event(json!({"content": "héllo 語🙂"}), Value::Null)
    );
    let finish = Turn::event(json!({}), "stop".into());
    let ended = format!("{body}data: [DONE]\n\n");
    for body in [
        format!("\u{feff}{ended}"),
        ended.replace('\n', "\r\n"),
        ended.replace('\n', "\r"),
        body + finish.trim_end(),
    ] {
        for split in [1, 2, 3, 7, 4096] {
            assert_eq!(
                play([Turn {
                    split,
                    ..Turn::raw(body.clone())
                }])
                .await
                .0
                .unwrap()
                .text(),
                "héllo 語🙂"
            );
        }
    }
    assert_eq!(
        play([Turn {
            hangs: true,
            ..Turn::raw(ended)
        }])
        .await
        .0
        .unwrap()
        .text(),
        "héllo 語🙂"
    );
}

#[tokio::test]
async fn a_stream_that_ends_early_keeps_its_text_and_runs_no_tool() {
    let start = Turn::event(
        json!({
            "content": "half.",
            "tool_calls": [{"id": "a", "function": {"name": "f", "arguments": "{}"}}],
        }),
        Value::Null,
    );
    let error = "data: {\"error\": {\"message\": \"overloaded\"}}\n\ndata: [DONE]\n\n";
    for (rest, kind) in [
        ("", ErrorKind::IncompleteReply),
        ("data: {\"choi", ErrorKind::IncompleteReply),
        (error, ErrorKind::Provider),
    ] {
        let (run, messages, _) = play([Turn::raw(start.clone() + rest)]).await;
        assert_eq!(
            (
                run.unwrap_err().kind(),
                messages.iter().map(Message::content).collect()
            ),
            (kind, vec!["go", "half."])
        );
    }
}

#[tokio::test]
async fn calls_are_told_apart_by_whatever_identifies_them() {
    let piece = |index: Value, id: &str, name: &str, arguments: &str| {
        json!({
            "tool_calls": [
                {"index": index, "id": id, "function": {"name": name, "arguments": arguments}},
            ],
        })
    };
    let none = || Value::Null;
    let zero = || json!(0);
    let one = || json!(1);
    for deltas in [
        vec![
            piece(zero(), "a", "f", "{\"n\""),
            piece(one(), "b", "f", "{\"n\":2}"),
            piece(zero(), "", "", ":1}"),
        ],
        vec![
            piece(none(), "a", "f", "{\"n\""),
            piece(none(), "", "", ":1}"),
            piece(none(), "b", "f", "{\"n\":2}"),
        ],
        vec![
            piece(none(), "", "f", "{\"n\":1}"),
            piece(none(), "", "f", ""),
            piece(none(), "", "", "{\"n\":2}"),
        ],
        vec![
            piece(zero(), "a", "f", "{\"n\":1}"),
            piece(zero(), "b", "f", "{\"n\":2}"),
        ],
        vec![
            piece(zero(), "a", "f", "{\"n\":1}"),
            piece(zero(), "a", "f", "{\"n\":1}"),
            piece(one(), "b", "f", "{\"n\":2}"),
        ],
        vec![
            piece(zero(), "a", "f", ""),
            piece(zero(), "x", "", "{\"n\":1}"),
            piece(one(), "b", "f", "{}"),
            piece(one(), "", "", "{\"n\":2}"),
        ],
        vec![
            piece(zero(), "a", "f", "{\"n\""),
            piece(zero(), "a", "f", ":1}"),
            piece(one(), "a", "f", "{\"n\":2}"),
        ],
        vec![json!({
            "tool_calls": [
                {"function": {"name": "f", "arguments": {"n": 1}}},
                {"function": {"name": "f", "arguments": {"n": 2}}},
            ],
        })],
    ] {
        let (run, messages, _) = play([Turn::deltas(deltas.clone()), Turn::say("done")]).await;
        assert_eq!(
            (ran(&messages), run.unwrap().text()),
            (vec![r#"{"n":1}"#, r#"{"n":2}"#], "done"),
            "{deltas:?}"
        );
    }
}

#[tokio::test]
async fn absent_arguments_are_empty_and_broken_ones_do_not_run() {
    let calls = [
        json!({"name": "filesystem_list"}),
        json!({"name": "filesystem_list", "arguments": "{\"path\": "}),
    ];
    let calls = calls
        .iter()
        .enumerate()
        .map(|(index, function)| json!({"tool_calls": [{"index": index, "function": function}]}));
    let world = World::new();
    let server = Server::new([Turn::deltas(calls), Turn::say(""), Turn::say("done")]);
    let colossus = world
        .open()
        .model(server.model())
        .file_tools()
        .await
        .unwrap();
    let session = colossus.run("go").await.unwrap().session_id;
    assert_eq!(
        statuses(&results_of(&colossus, session).await),
        [Completed, Invalid]
    );
    assert_eq!(
        colossus
            .run("after a blank reply")
            .session(session)
            .await
            .unwrap()
            .text(),
        "done"
    );
}

#[tokio::test]
async fn reasoning_is_hidden_and_goes_back_only_to_its_provider() {
    let thinking = Turn::deltas([
        json!({"reasoning_content": "let me "}),
        json!({"reasoning_content": "think", "content": "yes"}),
    ]);
    let world = World::new();
    let own = Server::new([thinking, Turn::say("ok")]);
    let other = Server::new([Turn::say("ok")]);
    let open = || {
        world
            .open()
            .model(own.model())
            .model_for("other", other.model())
    };
    let first = open().await.unwrap().run("go").await.unwrap();
    let colossus = open().await.unwrap();
    for role in ["primary", "other"] {
        colossus
            .run("more")
            .session(first.session_id)
            .role(role)
            .await
            .unwrap();
    }
    assert_eq!(
        own.messages()[1],
        json!({"role": "assistant", "content": "yes", "reasoning_content": "let me think"})
    );
    assert_eq!(
        other.messages()[1],
        json!({"role": "assistant", "content": "yes"})
    );
    assert!(
        !format!("{:?}", colossus.sessions().messages(first.session_id).await).contains("think")
    );
}

#[tokio::test]
async fn a_whole_reply_works_with_the_profiles_settings() {
    let whole = |message| {
        Turn::json(
            200,
            json!({
                "choices": [{"message": message}],
                "usage": {"prompt_tokens": 7, "completion_tokens": 2},
            }),
        )
    };
    let call = json!({
        "content": null,
        "tool_calls": [
            {"id": "a", "function": {"name": "echo", "arguments": "{\"message\":\"hi\"}"}},
        ],
    });
    let world = World::new();
    let server = Server::new([whole(call), whole(json!({"content": "done"}))]);
    world.configure(
        &server,
        json!({
            "providers": {
                "profiles": {"p": {"chatCompletionsOutputTokenParameter": "max_completion_tokens"}},
            },
            "models": {
                "profiles": {"m": {"maxOutputTokens": 9, "capabilities": {"streaming": false}}},
            },
        }),
    );
    let run = world
        .open()
        .discover()
        .await
        .unwrap()
        .run("go")
        .await
        .unwrap();
    assert_eq!(
        (
            run.text(),
            run.usage.input_tokens,
            &server.messages()[2]["content"]
        ),
        ("done", 14, &json!("hi"))
    );
    let body = &server.requests()[0].body;
    assert_eq!(
        [
            &body["stream"],
            &body["max_completion_tokens"],
            &body["max_tokens"]
        ],
        [&json!(false), &json!(9), &Value::Null]
    );
}

#[tokio::test]
async fn each_preset_gets_what_its_server_insists_on() {
    let world = World::new();
    let sent = async |preset: &str, name: &str| {
        let server = Server::new([
            Turn::call("f", json!({})),
            Turn::error(400, "stop"),
            Turn::say("done"),
        ]);
        let model =
            colossus_sdk::Model::preset(preset, name).base_url(format!("{}/v1", server.origin));
        let open = world
            .open()
            .model(model.credential("host:key"))
            .credential("key", "0123456789abcdef");
        let colossus = open.tool(mirror("f")).in_memory().await.unwrap();
        let session = colossus.run("go").await.unwrap_err().session_id().unwrap();
        colossus
            .run("after a result")
            .session(session)
            .await
            .unwrap();
        server.requests().pop().unwrap()
    };
    assert!(sent("mistral", "mistral").await.body["stream_options"].is_null());
    assert!(sent("deepseek", "d").await.body["messages"][1]["reasoning_content"].is_string());
    assert!(sent("gemini", "g").await.text.contains("thought_signature"));
    let groq = sent("groq", "g").await;
    assert!(groq.body["max_completion_tokens"].is_u64() && groq.body["max_tokens"].is_null());
}

#[tokio::test]
async fn prompts_that_follow_each_other_are_sent_as_one_and_a_rejected_image_is_left_out() {
    let world = World::new();
    let server = Server::new([
        Turn::error(500, "image input is not supported"),
        Turn::say("done"),
    ]);
    let colossus = world.open().model(server.model()).await.unwrap();
    let image = colossus_sdk::Attachment::new("a.png", *b"\x89PNG\r\n\x1a\n....").unwrap();
    let error = colossus.run("look").attach(image).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::RejectedImage);
    colossus
        .run("never mind")
        .session(error.session_id().unwrap())
        .await
        .unwrap();
    assert_eq!(
        server.messages(),
        [json!({
            "role": "user",
            "content": "look\n[The image \"a.png\" was left out.]\n\nnever mind",
        })]
    );
}

#[tokio::test]
async fn an_answer_with_nothing_in_it_is_asked_for_again() {
    for nothing in [
        "",
        ": ping\n\n",
        "data: ping\n\ndata: [DONE]\n\n",
        "data: {\"error\": {\"code\": \"503\"}}\n\n",
    ] {
        assert_eq!(
            play([Turn::raw(nothing), Turn::say("done")])
                .await
                .0
                .unwrap()
                .text(),
            "done",
            "{nothing:?}"
        );
    }
}
