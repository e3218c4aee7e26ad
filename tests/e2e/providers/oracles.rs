//! Has the providers' own SDKs judge what Colossus sends, and what the tests script.

use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use colossus_sdk::{Attachment, Cx, HostedTool, Model, ModelSettings, Tool, ToolChoice};
use serde_json::{Value, json};

use super::clouds::{AWS_KEYS, cli, set_up};
use super::hosted_tools::searching;
use super::quirks::preset;
use crate::support::{Format, Nothing, Request, Server, Turn, World, converse, mirror, pdf};

/// Runs `tests/oracles/judge.py` on these cases. It prints what it refuses, and why.
fn judge(cases: &[Value]) -> Result<(), String> {
    let world = World::new();
    world.write("cases.json", json!(cases).to_string());
    let python = format!(
        "{}/bin/python",
        std::env::var("COLOSSUS_TEST_ORACLES").expect("source .ci/services first")
    );
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/oracles/judge.py");
    let output = Command::new(python)
        .args(["-B", script])
        .arg(world.path("cases.json"))
        .envs(AWS_KEYS)
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if output.status.success() {
        Ok(())
    } else {
        Err(said)
    }
}

fn request_case(wire: &str, request: &Request) -> Value {
    json!({"check": "request", "wire": wire, "head": request.exact_head, "body": request.text})
}

fn stream_case(wire: &str, turn: &Turn, text: &str, calls: usize) -> Value {
    json!({"check": "stream", "wire": wire, "stream": BASE64_STANDARD.encode(&turn.body), "text": text, "calls": calls})
}

fn image() -> Attachment {
    Attachment::new("a.png", b"\x89PNG\r\n\x1a\n").unwrap()
}

/// Has a session with all that a request can hold: instructions, settings, media in a prompt and in
/// a result, parallel calls, reasoning, and a typed answer.
async fn hold_session(model: Model) {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Answer {
        #[expect(dead_code, reason = "only its schema matters")]
        n: Option<u8>,
    }
    let world = World::new();
    let screenshot = Tool::read("shot", "Takes one.", async |_: Nothing, cx: Cx| {
        cx.attach(image())?;
        Ok("taken")
    });
    let open = world.open().model(model).instructions("Be brief.");
    let colossus = open.tool(mirror("f")).tool(screenshot).await.unwrap();
    let settings = ModelSettings::new()
        .temperature(0.5)
        .stop("END")
        .seed(1)
        .reasoning_summaries()
        .tool_choice(ToolChoice::First("f".into()));
    let document = Attachment::new("a_b.pdf", pdf::pdf(1)).unwrap();
    let first = colossus
        .run("go")
        .attach(image())
        .attach(document)
        .model_settings(settings)
        .await
        .unwrap();
    let _: Answer = colossus
        .run("more")
        .session(first.session_id)
        .output()
        .await
        .unwrap();
}

#[tokio::test]
#[ignore = "needs the official SDKs: openai, anthropic and botocore"]
async fn the_official_sdks_accept_our_requests_and_read_our_scripted_streams() {
    let calls = [("f", json!({"a": 1})), ("shot", json!({}))];
    let mut cases = Vec::new();
    for (wire, format, id, name) in [
        ("chat", Some(Format::Chat), "groq", "scripted"),
        (
            "responses",
            Some(Format::Responses),
            "openai",
            "gpt-6-astra",
        ),
        (
            "messages",
            Some(Format::Messages),
            "anthropic",
            "claude-opus-4-8",
        ),
        (
            "messages",
            Some(Format::Messages),
            "anthropic",
            "claude-fable-5-1",
        ),
        ("converse", None, "bedrock", "amazon.nova-pro-v1:0"),
    ] {
        let reply = |text, calls| {
            format.map_or_else(
                || converse::reply(text, calls),
                |format| format.reply(text, calls),
            )
        };
        cases.push(stream_case(wire, &reply("I look.", &calls), "I look.", 2));
        let mut turns = vec![reply("I look.", &calls), reply("done", &[])];
        if let Some(format) = format {
            let search = searching(format);
            cases.push(stream_case(wire, search.last().unwrap(), "At six.", 0));
            turns.splice(1..2, search);
        }
        turns.push(reply(r#"{"n": 1}"#, &[]));
        let server = Server::new(turns);
        let model = preset(&server, id, name)
            .documents(true)
            .reasoning_effort("low");
        hold_session(match format {
            Some(_) => model
                .hosted_tool(HostedTool::WebSearch)
                .structured_output(true),
            None => model,
        })
        .await;
        cases.extend(
            server
                .requests()
                .iter()
                .map(|request| request_case(wire, request)),
        );
    }
    judge(&cases).unwrap_or_else(|refusals| panic!("{refusals}"));

    for case in cases
        .iter()
        .filter(|case| case["check"] == "request")
        .step_by(3)
    {
        let mut spoiled = case.clone();
        spoiled["body"] = case["body"]
            .as_str()
            .unwrap()
            .replacen(r#""role":"user""#, r#""rol":"user""#, 1)
            .into();
        assert!(
            judge(&[spoiled]).is_err(),
            "the judge accepts anything on {}",
            case["wire"]
        );
    }
}

#[test]
#[ignore = "needs botocore"]
fn botocore_makes_the_same_signatures() {
    let server = Server::answering(|request| match request.format() {
        Some(format) => format.reply("done", &[]),
        None => converse::reply("done", &[]),
    });
    let world = World::new();
    let profile = "arn:aws:bedrock:eu-west-3:1:inference-profile/eu.amazon.nova-pro-v1:0";
    for model in [profile, "eu.anthropic.claude-opus-5"] {
        set_up(&world, &AWS_KEYS, &server.origin, "bedrock", model, &[]);
        cli(&world, &AWS_KEYS, &["run", "Größe?"]).json(0);
    }
    let signature_case = |request: &Request| json!({"check": "signature", "head": request.exact_head, "body": request.text});
    let mut cases: Vec<_> = server.requests().iter().map(signature_case).collect();
    assert_eq!(cases.len(), 2);
    judge(&cases).unwrap_or_else(|refusals| panic!("{refusals}"));

    cases[0]["body"] = "{}".into();
    assert!(judge(&cases).is_err());
}
