//! PDFs in prompts and in tools' output.

use colossus_sdk::testing::ScriptedModel;
use colossus_sdk::{Attachment, Colossus, Cx, ErrorKind, Message, Model, Tool, ToolStatus};
use serde_json::{Value, json};

use crate::support::pdf::{pdf, pdf_with};
use crate::support::{Format, Number, Server, Turn, World, assert_has, merged, try_calls};

fn invoice(pages: usize) -> Attachment {
    Attachment::new("invoice.pdf", pdf(pages)).unwrap()
}

fn data_url() -> String {
    format!("data:application/pdf;base64,{}", invoice(1).data())
}

/// A read that attaches a PDF of `n` pages.
fn printer() -> Tool {
    Tool::read("print", "", async |Number { n }, cx: Cx| {
        cx.attach(Attachment::new("invoice.pdf", pdf(n))?)?;
        Ok("printed")
    })
}

async fn open(world: &World, model: impl Into<Model>) -> Colossus {
    let open = world.open().model(model).tool(printer());
    open.credential("key", "a-key-0123")
        .in_memory()
        .await
        .unwrap()
}

fn preset(id: &str, server: &Server) -> Model {
    let model = Model::preset(id, "scripted").credential("host:key");
    model.base_url(format!("{}/v1", server.origin))
}

fn documents_in(messages: &[Message]) -> usize {
    let attachments = messages.iter().flat_map(Message::attachments);
    attachments.filter(|file| file.is_document()).count()
}

#[tokio::test]
async fn each_format_gets_a_prompts_and_a_tools_pdf_in_its_own_form() {
    let data = invoice(1).data().to_owned();
    let source = json!({"type": "base64", "media_type": "application/pdf", "data": data});
    let file = json!({"filename": "invoice.pdf", "file_data": data_url()});
    for (format, part, places) in [
        (
            Format::Chat,
            json!({"type": "file", "file": file}),
            ["/messages/0/content/0", "/messages/3/content/0"],
        ),
        (
            Format::Responses,
            merged(json!({"type": "input_file"}), file.clone()),
            ["/input/0/content/0", "/input/3/output/0"],
        ),
        (
            Format::Messages,
            json!({"type": "document", "source": source, "title": "invoice.pdf"}),
            ["/messages/0/content/0", "/messages/2/content/0/content/0"],
        ),
    ] {
        let world = World::new();
        let call = format.reply("", &[("print", json!({"n": 1}))]);
        let server = Server::new([call, format.reply("paid", &[])]);
        let colossus = open(&world, server.speaking(format)).await;
        colossus.run("go").attach(invoice(1)).await.unwrap();

        let body = server.requests().remove(1).body;
        for place in places {
            assert_eq!(body.pointer(place), Some(&part), "{place} in {body}");
        }
    }
}

#[tokio::test]
async fn a_preset_says_which_part_holds_a_pdf() {
    let url = data_url();
    for (id, part) in [
        (
            "gemini",
            json!({"type": "image_url", "image_url": {"url": url}}),
        ),
        (
            "mistral",
            json!({"type": "document_url", "document_url": url, "document_name": "scan.pdf"}),
        ),
    ] {
        let world = World::new();
        let server = Server::new([Turn::say("paid")]);
        let colossus = open(&world, preset(id, &server)).await;
        let scan = Attachment::new("scan", pdf(1)).unwrap();
        colossus.run("go").attach(scan).await.unwrap();
        assert_eq!(server.messages()[0]["content"][0], part);
    }
}

#[tokio::test]
async fn a_model_without_documents_refuses_a_prompts_pdf_and_gets_a_note_for_a_tools() {
    let models: [fn(&Server) -> Model; 2] = [
        |server| server.model().documents(false),
        |server| preset("llamacpp", server),
    ];
    for model in models {
        let world = World::new();
        let server = Server::new([Turn::call("print", json!({"n": 1})), Turn::say("a pity")]);
        let colossus = open(&world, model(&server)).await;

        let refusal = colossus.run("go").attach(invoice(1)).await.unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::InvalidInput);
        assert_has(refusal, "takes no documents");
        assert!(colossus.sessions().list().await.unwrap().is_empty());

        colossus.run("go").await.unwrap();
        let messages = server.messages();
        assert_eq!(messages.len(), 3);
        assert_has(&messages[2]["content"], "which this model cannot read");
    }
}

#[test]
fn the_command_attaches_a_pdf_and_stores_nothing_for_a_damaged_one() {
    let world = World::new();
    let server = Server::new([Turn::say("paid")]);
    world.configure(&server, json!({}));
    let whole = pdf(1);
    let huge = [whole.clone(), vec![0; 10 << 20]].concat();
    for (bytes, cause) in [
        (
            whole[..whole.len() / 2].to_vec(),
            "is a PDF that is cut off",
        ),
        (b"<html>Please sign in</html>".to_vec(), "is not a PDF"),
        (Vec::new(), "is not a PDF"),
        (pdf_with(1, "/Encrypt 9 0 R"), "is an encrypted PDF"),
        (huge, "over the limit of 10 MiB"),
    ] {
        let refusal = Attachment::new("invoice.PDF", &bytes).unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::InvalidInput);
        world.write("work/invoice.pdf", bytes);
        let done = world.cli(&["run", "go", "--attach", "invoice.pdf"]);
        assert_has(&done.json(2)["error"]["message"], cause);
    }
    assert!(server.requests().is_empty());

    world.write("work/invoice.pdf", whole);
    world.cli(&["run", "go", "--attach", "invoice.pdf"]).json(0);
    let file = &server.messages()[0]["content"][0]["file"];
    assert_eq!(file["file_data"], data_url());
    let sessions = world.cli(&["sessions", "list"]).json(0).to_string();
    assert_eq!(sessions.matches("created_at").count(), 1);
}

#[tokio::test]
async fn a_damaged_pdf_fails_only_the_tools_call() {
    let world = World::new();
    let broken = Tool::read("broken", "", async |_: Value, cx: Cx| {
        cx.attach(Attachment::new("report.pdf", &pdf(1)[..100])?)?;
        Ok("made")
    });
    let [result] = try_calls(world.open().tool(broken), [("broken", json!({}))]).await;
    assert_eq!(result.status, ToolStatus::Failed);
    assert_has(&result.content, "report.pdf is a PDF that is cut off");
}

#[tokio::test]
async fn a_pdf_that_the_provider_rejects_is_left_out_from_then_on() {
    for (status, message) in [
        (
            400,
            "messages.0.content.0.pdf.source.base64.data: A maximum of 100 PDF pages",
        ),
        (
            400,
            "The file you uploaded is badly formatted or corrupted.",
        ),
        (400, "The document has no pages."),
        (400, "unsupported content[].type"),
        (501, "Unknown part type: file"),
    ] {
        let world = World::new();
        let server = Server::new([Turn::error(status, message), Turn::say("a pity")]);
        let colossus = open(&world, server.model()).await;
        let error = colossus.run("go").attach(invoice(1)).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::RejectedImage, "{error}");
        assert_has(&error, message);

        let resumed = colossus.runs().resume(error.run_id().unwrap());
        resumed.await.unwrap().await.unwrap();
        let content = server.messages().remove(0)["content"].take();
        assert_eq!(content, "go\n[The document \"invoice.pdf\" was left out.]");
    }
}

#[tokio::test]
async fn a_pdf_is_not_blamed_for_other_errors() {
    let world = World::new();
    let server = Server::new([
        Turn::error(400, "no such file"),
        Turn::error(400, "this profile takes no temperature"),
        Turn::say("paid"),
    ]);
    let colossus = open(&world, server.model()).await;
    let without_pdf = colossus.run("go").await.unwrap_err();
    assert_eq!(without_pdf.kind(), ErrorKind::Provider);

    let error = colossus.run("go").attach(invoice(1)).await.unwrap_err();
    let resumed = colossus.runs().resume(error.run_id().unwrap());
    resumed.await.unwrap().await.unwrap();
    assert_eq!(server.messages()[0]["content"][0]["type"], "file");
}

#[tokio::test]
async fn pages_count_toward_the_window_and_old_pdfs_are_compacted() {
    let world = World::new();
    let script = ScriptedModel::new().say("one").say("a summary").say("two");
    let colossus = open(&world, Model::from(script.clone()).context_window(32_768)).await;

    let too_long = colossus.run("go").attach(invoice(50)).await.unwrap_err();
    assert_eq!(too_long.kind(), ErrorKind::ContextOverflow);
    assert!(script.requests().is_empty());

    let first = colossus.run("go").attach(invoice(7)).await.unwrap();
    assert!((14_000..15_000).contains(&first.usage.input_tokens));
    let next = colossus.run("and this?").session(first.session_id);
    next.attach(invoice(7)).await.unwrap();
    let requests = script.requests();
    assert_has(
        requests[1].messages[0].content(),
        "[attached invoice.pdf: a PDF]",
    );
    assert_eq!(documents_in(&requests[2].messages), 1);
}

#[tokio::test]
async fn a_tools_long_pdf_is_sent_if_the_window_has_room_and_gives_way_to_the_next() {
    let script = |pages: &[usize]| {
        let print = |script: ScriptedModel, pages| script.call("print", json!({"n": pages}));
        pages.iter().fold(ScriptedModel::new(), print).say("done")
    };
    let world = World::new();
    let roomy = script(&[80, 80]);
    open(&world, roomy.clone()).await.run("go").await.unwrap();
    let requests = roomy.requests();
    assert_eq!(documents_in(&requests[1].messages), 1);
    assert_has(requests[2].messages[2].content(), "was left out");
    assert_eq!(documents_in(&requests[2].messages[4..]), 1);

    let small = script(&[80]).say("done");
    let model = Model::from(small.clone()).context_window(128_000);
    open(&world, model).await.run("go").await.unwrap();
    let last = small.requests().pop().unwrap().messages;
    assert_eq!(documents_in(&last), 0);
    assert_has(
        last.last().unwrap().content(),
        "\"invoice.pdf\" was left out",
    );
}

#[tokio::test]
async fn a_pdf_and_its_size_outlast_a_restart() {
    let world = World::new();
    let script = ScriptedModel::new()
        .call("print", json!({"n": 3}))
        .say("one")
        .say("two");
    let open = || world.open().model(script.clone()).tool(printer());
    let first = open().await.unwrap();
    let run = first.run("go").attach(invoice(5)).await.unwrap();
    first.shutdown().await;

    let second = open().await.unwrap();
    let later = second.run("again").session(run.session_id).await.unwrap();
    let messages = script.requests().remove(2).messages;
    assert_eq!(messages[0].attachments(), [invoice(5)]);
    assert_eq!(messages[2].attachments(), [invoice(3)]);
    assert!(later.usage.input_tokens > 16_000);
    let replay = second.runs().replay(run.id).await.unwrap();
    assert!(replay.divergence.is_none());
}
