//! Images and texts in a tool's output.

mod documents;
mod mcp;

use colossus_sdk::ports::{Policy, async_trait};
use colossus_sdk::testing::ScriptedModel;
use colossus_sdk::{
    Attachment, Cx, EffectRequest, Message, Model, PolicyDecision, Result, Tool, ToolStatus,
};
use serde_json::{Value, json};

use crate::support::{
    Format, Nothing, Number, Server, Turn, World, assert_has, merged, mirror, results_of, try_calls,
};

const PNG: &[u8] = b"\x89PNG and pixels";
const BASE64: &str = "iVBORyBhbmQgcGl4ZWxz";
const CAPTION: &str = "taken\n\n<attachment name=\"0.png\">\n[the image]\n</attachment>";

/// A read that attaches `n` images.
fn camera() -> Tool {
    Tool::read("camera", "", async |Number { n }, cx: Cx| {
        for number in 0..n {
            cx.attach(Attachment::new(&format!("{number}.png"), PNG)?)?;
        }
        Ok("taken")
    })
}

fn data_url() -> String {
    format!("data:image/png;base64,{BASE64}")
}

/// Has a model take one picture and make one more call, and returns the body of its next request.
async fn request_after_picture(format: Format) -> Value {
    let world = World::new();
    let calls = [("camera", json!({"n": 1})), ("look", json!({}))];
    let server = Server::new([format.reply("", &calls), format.reply("nice", &[])]);
    let open = world.open().model(server.speaking(format));
    let colossus = open.tool(camera()).tool(mirror("look")).await.unwrap();
    colossus.run("go").await.unwrap();
    server.requests().remove(1).body
}

#[tokio::test]
async fn chat_completions_gets_a_tools_image_in_a_user_message_after_all_results() {
    let body = request_after_picture(Format::Chat).await;
    let messages = body["messages"].as_array().unwrap();
    let roles: Vec<_> = messages.iter().map(|message| &message["role"]).collect();
    assert_eq!(roles, ["user", "assistant", "tool", "tool", "user"]);
    assert_eq!(messages[2]["content"], CAPTION);
    let parts = json!([
        {"type": "image_url", "image_url": {"url": data_url()}},
        {"type": "text", "text": "[The image \"0.png\" is from the result of camera.]"},
    ]);
    assert_eq!(messages[4]["content"], parts);
}

#[tokio::test]
async fn responses_gets_a_tools_image_in_the_calls_output() {
    let body = request_after_picture(Format::Responses).await;
    let [.., picture, other] = &body["input"].as_array().unwrap()[..] else {
        panic!("{body}");
    };
    let parts = json!([
        {"type": "input_image", "image_url": data_url(), "detail": "auto"},
        {"type": "input_text", "text": CAPTION},
    ]);
    assert_eq!(picture["output"], parts);
    assert_eq!(other["output"], "{}");
}

#[tokio::test]
async fn messages_gets_a_tools_image_in_the_result_block() {
    let body = request_after_picture(Format::Messages).await;
    let results = &body["messages"][2]["content"];
    let source = json!({"type": "base64", "media_type": "image/png", "data": BASE64});
    let blocks = json!([{"type": "image", "source": source}, {"type": "text", "text": CAPTION}]);
    assert_eq!(results[0]["content"], blocks);
    assert_eq!(results[1]["content"], "{}");
}

#[tokio::test]
async fn a_prompt_after_a_picture_shares_its_user_message() {
    let world = World::new();
    let turns = [
        Turn::call("camera", json!({"n": 1})),
        Turn::error(400, "not now"),
        Turn::say("nice"),
    ];
    let server = Server::new(turns);
    let mistral = Model::preset("mistral", "mistral").base_url(format!("{}/v1", server.origin));
    let open = world
        .open()
        .model(mistral.credential("host:key"))
        .credential("key", "a-key-0123");
    let colossus = open.tool(camera()).await.unwrap();
    let session = colossus.run("go").await.unwrap_err().session_id().unwrap();
    colossus.run("and now?").session(session).await.unwrap();

    let messages = server.messages();
    let roles: Vec<_> = messages.iter().map(|message| &message["role"]).collect();
    assert_eq!(roles, ["user", "assistant", "tool", "assistant", "user"]);
    assert_eq!(messages[4]["content"][0]["image_url"]["url"], data_url());
    assert_has(&messages[4]["content"][1]["text"], "and now?");
}

#[tokio::test]
async fn a_model_without_images_gets_a_note() {
    let world = World::new();
    let server = Server::new([Turn::call("camera", json!({"n": 1})), Turn::say("a pity")]);
    let blind = json!({"models": {"profiles": {"m": {"capabilities": {"images": false}}}}});
    let open = world.open_with(merged(server.document(), blind));
    open.tool(camera()).await.unwrap().run("go").await.unwrap();

    let messages = server.messages();
    assert_eq!(messages.len(), 3);
    assert_has(
        &messages[2]["content"],
        "[an image, which this model cannot see]",
    );
    assert!(!server.requests()[1].text.contains(BASE64));
}

#[tokio::test]
async fn an_image_is_stored_whole_and_listed_by_name() {
    let world = World::new();
    let model = ScriptedModel::new()
        .call("camera", json!({"n": 1}))
        .say("nice")
        .say("still");
    let open = || world.open().model(model.clone()).tool(camera());
    let first = open().await.unwrap();
    let run = first.run("go").await.unwrap();
    first.shutdown().await;

    let second = open().await.unwrap();
    second.run("again").session(run.session_id).await.unwrap();
    assert_eq!(
        model.requests()[2].messages[2].attachments()[0].data(),
        BASE64
    );
    let listed = json!(second.sessions().messages(run.session_id).await.unwrap());
    let named = json!([{"name": "0.png", "media_type": "image/png"}]);
    assert_eq!(listed[2]["attachments"], named);
    assert!(
        second
            .runs()
            .replay(run.id)
            .await
            .unwrap()
            .divergence
            .is_none()
    );
}

#[tokio::test]
async fn an_attached_text_is_redacted_and_cut_like_any_output() {
    let world = World::new();
    let report = Tool::read("report", "", async |Nothing {}, cx: Cx| {
        let text = format!("postgres://app:hunter2@db/app {}", "word ".repeat(100_000));
        cx.attach(Attachment::new("report.txt", text)?)?;
        Ok("made")
    });
    let model = ScriptedModel::new().call("report", json!({})).say("done");
    let colossus = world
        .open()
        .model(model.clone())
        .tool(report)
        .await
        .unwrap();
    let run = colossus.run("go").await.unwrap();

    let stored = results_of(&colossus, run.session_id).await.remove(0);
    assert_has(stored.attachments[0].data(), "app:[REDACTED]@db");
    let seen = model.requests()[1].messages[2].clone();
    assert_has(seen.content(), "report.txt");
    assert_has(seen.content(), "app:[REDACTED]@db");
    assert!(seen.content().len() <= 64 << 10 && seen.attachments().is_empty());
}

#[tokio::test]
async fn a_call_may_attach_only_so_much() {
    let world = World::new();
    let [result] = try_calls(world.open().tool(camera()), [("camera", json!({"n": 17}))]).await;
    assert_eq!(result.status, ToolStatus::Failed);
    assert_has(&result.content, "over the limit of 16");
    assert!(result.attachments.is_empty());
}

#[tokio::test]
async fn old_images_give_way_to_new_ones() {
    let world = World::new();
    let mut model = ScriptedModel::new();
    for _ in 0..40 {
        model = model.call("camera", json!({"n": 1}));
    }
    let model = model.say("done");
    let colossus = world
        .open()
        .model(model.clone())
        .tool(camera())
        .in_memory()
        .await
        .unwrap();
    colossus.run("go").await.unwrap();

    let count = |message: &Message| message.attachments().len();
    for request in &model.requests()[1..] {
        assert!(request.messages.iter().map(count).sum::<usize>() <= 16);
        assert_eq!(request.messages.last().map(count), Some(1));
    }
    assert_has(
        model.requests()[40].messages[2].content(),
        "\"0.png\" was left out",
    );
}

/// Withholds any output that mentions a salary, and allows only 100 bytes of the rest.
struct Discreet;

#[async_trait]
impl Policy for Discreet {
    async fn decide(&self, _: &EffectRequest) -> Result<PolicyDecision> {
        Ok(PolicyDecision::allow())
    }

    fn reviews_output(&self) -> bool {
        true
    }

    async fn review(&self, request: &EffectRequest, output: &str) -> Result<PolicyDecision> {
        Ok(match request.tool {
            None => PolicyDecision::allow(),
            Some(_) if output.contains("salary") => PolicyDecision::deny("that is private"),
            Some(_) => PolicyDecision::allow().redact("Ann").max_output_bytes(100),
        })
    }
}

#[tokio::test]
async fn a_policy_reviews_redacts_and_limits_attached_texts() {
    let world = World::new();
    let note = Tool::read("note", "", async |arguments: Value, cx: Cx| {
        let text = arguments["text"].as_str().unwrap_or_default();
        cx.attach(Attachment::new("note.txt", text)?)?;
        Ok("noted")
    });
    let texts = [
        "the salary is 7".into(),
        "Ann is here".into(),
        "long ".repeat(30),
    ];
    let calls = texts.map(|text: String| ("note", json!({"text": text})));

    let [private, named, long] = try_calls(world.open().tool(note).policy(Discreet), calls).await;
    assert_has(&private.content, "policy withheld its output");
    assert!(private.attachments.is_empty());
    assert_eq!(named.attachments[0].data(), "[REDACTED] is here");
    assert_eq!(long.content, "noted");
    assert!(long.attachments.is_empty());
}
