//! Sessions as a product keeps them: titles, metadata, search, imports and edited turns.

use colossus_sdk::testing::ScriptedModel;
use colossus_sdk::{
    Attachment, Caller, ChatMessage, Colossus, ErrorKind, List, Message, Model, SessionId,
    SessionInfo,
};
use serde_json::{Value, json};

use crate::support::{Format, Server, World, assert_has, document, event_types, utf16};

async fn ids(list: List<SessionInfo, SessionId>) -> Vec<SessionId> {
    list.await
        .unwrap()
        .iter()
        .map(|session| session.id)
        .collect()
}

async fn contents(colossus: &Colossus, session: SessionId) -> Vec<String> {
    let messages = colossus.sessions().messages(session).await.unwrap();
    messages
        .iter()
        .map(|message| message.content().to_owned())
        .collect()
}

#[tokio::test]
async fn sessions_are_found_by_their_words_and_their_metadata() {
    let world = World::new();
    let root = world.open().model(Model::echo()).await.unwrap();
    let ann = root.for_caller(Caller::user("ann"));
    let sessions = ann.sessions();
    let first = sessions
        .create()
        .title("Broken kettle")
        .metadata("ticket", "42")
        .await
        .unwrap()
        .id;
    let second = ann
        .run("My kettles leak. 환불을 원해요")
        .await
        .unwrap()
        .session_id;
    root.for_caller(Caller::user("bob"))
        .run("A kettle")
        .await
        .unwrap();

    assert_eq!(ids(sessions.list().search("KETTLE")).await, [second, first]);
    assert_eq!(
        ids(sessions.list().search("kettle").limit(1)).await,
        [second]
    );
    assert_eq!(
        ids(sessions.list().search("kettle").before(second)).await,
        [first]
    );
    assert_eq!(ids(sessions.list().search("환불")).await, [second]);
    assert_eq!(
        ids(sessions.list().search("kettle").matching("ticket", "42")).await,
        [first]
    );
    assert_eq!(ids(sessions.list().matching("ticket", "4")).await, []);
    assert_eq!(ids(root.sessions().list().search("kettle")).await, []);

    // The index follows each change.
    ann.run("It is a café model").session(first).await.unwrap();
    sessions.rename(first, " Toaster\r\n").await.unwrap();
    sessions.set_metadata(first, "ticket", None).await.unwrap();
    let tagged = sessions
        .set_metadata(second, "ticket", Some("42"))
        .await
        .unwrap();
    assert_eq!(tagged.title.unwrap(), "My kettles leak. 환불을 원해요");
    assert_eq!(sessions.get(first).await.unwrap().title.unwrap(), "Toaster");
    assert_eq!(ids(sessions.list().search("cafe toaster")).await, [first]);
    assert_eq!(ids(sessions.list().search("kettle")).await, [second]);
    assert_eq!(
        ids(sessions.list().matching("ticket", "42")).await,
        [second]
    );
    sessions.erase(second).await.unwrap();
    assert_eq!(ids(sessions.list().search("kettle")).await, []);

    let refusals = [
        (sessions.rename(first, " ").await, ErrorKind::InvalidInput),
        (
            sessions.create().metadata("", "x").await,
            ErrorKind::InvalidInput,
        ),
        (
            root.sessions().rename(first, "Mine").await,
            ErrorKind::NotFound,
        ),
    ];
    for (outcome, kind) in refusals {
        assert_eq!(outcome.unwrap_err().kind(), kind);
    }
}

fn call(id: &str) -> Value {
    json!({"id": id, "type": "function", "function": {"name": "find", "arguments": "{}"}})
}

fn result(id: &str, content: &str) -> Value {
    json!({"role": "tool", "tool_call_id": id, "content": content})
}

fn history() -> Value {
    json!([
        {"role": "system", "content": "Be kind."},
        {"role": "user", "content": [{"type": "text", "text": "Où est 7?"}], "name": "ann"},
        {"role": "assistant", "content": null, "tool_calls": [call("a"), call("b")]},
        result("b", "second"),
        result("a", "first"),
        {"role": "assistant", "tool_calls": [call("a")]},
        result("a", "third"),
        {"role": "assistant", "content": "Shipped.", "refusal": null, "tool_calls": null},
    ])
}

fn parsed(history: Value) -> Vec<ChatMessage> {
    serde_json::from_value(history).unwrap()
}

#[tokio::test]
async fn an_imported_history_costs_nothing_and_every_wire_takes_it() {
    for format in [Format::Chat, Format::Responses, Format::Messages] {
        let world = World::new();
        let server = Server::answering(move |_| format.reply("Welcome back.", &[]));
        let colossus = world.open().model(server.speaking(format)).await.unwrap();
        let session = colossus
            .sessions()
            .create()
            .history(parsed(history()))
            .await
            .unwrap();
        assert_eq!(session.title.as_deref(), Some("Où est 7?"));
        assert_eq!(colossus.spent().await.unwrap().tokens, 0);
        assert!(server.requests().is_empty());
        assert_eq!(
            contents(&colossus, session.id).await,
            [
                "Be kind.",
                "Où est 7?",
                "",
                "first",
                "second",
                "",
                "third",
                "Shipped."
            ]
        );

        colossus.run("Thanks").session(session.id).await.unwrap();
        assert_has(&server.requests()[0].text, "third");
    }
}

#[tokio::test]
async fn a_history_that_no_model_would_take_is_refused_and_nothing_is_stored() {
    let world = World::new();
    let colossus = world.open().await.unwrap();
    let asking = json!({"role": "assistant", "tool_calls": [call("a")]});
    let image = json!({"type": "image_url", "image_url": {"url": "https://example.com/a.png"}});
    let faults = [
        (json!([asking]), r#"the call "a" of find has no result"#),
        (
            json!([asking, {"role": "user", "content": "Hi"}]),
            "at message 2",
        ),
        (json!([result("a", "")]), "follows no call"),
        (
            json!([asking, result("a", ""), result("a", "")]),
            "at message 3",
        ),
        (
            json!([{"role": "user", "content": [image]}]),
            "not in the history itself",
        ),
    ];
    for (history, cause) in faults {
        let refusal = colossus
            .sessions()
            .create()
            .history(parsed(history))
            .await
            .unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::InvalidInput);
        assert_has(refusal, cause);
    }
    assert!(event_types(&colossus).await.is_empty());
}

#[test]
fn the_command_imports_a_file_as_people_save_it_and_finds_it_again() {
    let world = World::new();
    world.write("home/config.yaml", document(json!({})));
    let pretty = serde_json::to_string_pretty(&history()).unwrap();
    let with_mark = format!("\u{feff}{}\r\n", pretty.replace('\n', "\r\n"));
    for bytes in [
        pretty.into_bytes(),
        utf16(&with_mark),
        with_mark.into_bytes(),
    ] {
        world.write("work/history.json", bytes);
        let session = world.cli(&["sessions", "import", "history.json"]).json(0);
        assert_eq!(session["title"], "Où est 7?");
    }
    let found = world
        .cli(&["sessions", "list", "--search", "shipped"])
        .json(0);
    assert_eq!(found.as_array().unwrap().len(), 3);
    world
        .cli(&[
            "sessions",
            "rename",
            found[1]["id"].as_str().unwrap(),
            "Parcel",
        ])
        .json(0);
    let renamed = world
        .cli(&["sessions", "list", "--search", "parcel"])
        .json(0);
    assert_eq!(renamed[0]["id"], found[1]["id"]);
}

#[tokio::test]
async fn a_turn_is_edited_or_regenerated_in_a_fork() {
    let world = World::new();
    let model = ScriptedModel::new()
        .say("one")
        .say("two")
        .say("edited")
        .say("again")
        .say("anew");
    let colossus = world.open().model(model.clone()).await.unwrap();
    let session = colossus
        .sessions()
        .create()
        .title("Chat")
        .metadata("ticket", "42")
        .await
        .unwrap()
        .id;
    let first = colossus.run("first").session(session).await.unwrap();
    let note = Attachment::new("note.txt", "a note").unwrap();
    let second = colossus
        .run("second")
        .session(session)
        .attach(note)
        .await
        .unwrap();

    let edited = colossus.run("better").replacing(second.id).await.unwrap();
    assert_eq!(
        contents(&colossus, edited.session_id).await,
        ["first", "one", "better", "edited"]
    );
    assert_eq!(model.requests()[2].messages.len(), 3);
    let fork = colossus.sessions().get(edited.session_id).await.unwrap();
    assert_eq!(
        (fork.title.as_deref(), fork.forked_from),
        (Some("Chat"), Some(session))
    );
    assert_eq!(fork.metadata["ticket"], "42");

    let again = colossus.runs().regenerate(second.id).await.unwrap();
    let messages = colossus
        .sessions()
        .messages(again.session_id)
        .await
        .unwrap();
    assert_eq!(
        (messages[2].content(), messages[2].attachments().len()),
        ("second", 1)
    );
    assert!(matches!(messages[0], Message::User { run_id, .. } if run_id == Some(first.id)));
    let anew = colossus
        .runs()
        .regenerate(first.id)
        .session(again.session_id)
        .await
        .unwrap();
    assert_eq!(
        contents(&colossus, anew.session_id).await,
        ["first", "anew"]
    );
    assert_eq!(
        contents(&colossus, session).await,
        ["first", "one", "second", "two"]
    );

    let stranger = colossus.for_caller(Caller::user("bob"));
    assert_eq!(
        stranger
            .runs()
            .regenerate(first.id)
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::NotFound
    );
    assert!(colossus.audit().verify().await.unwrap().ok);
}

#[tokio::test]
async fn a_turn_is_not_regenerated_without_the_model_that_it_had() {
    let world = World::new();
    let colossus = world.open().model(ScriptedModel::new()).await.unwrap();
    let own = ScriptedModel::new().say("one").say("two");
    let turn = colossus.run("go").model(own.clone()).await.unwrap().id;
    assert_has(
        colossus.runs().regenerate(turn).await.unwrap_err(),
        "its own model",
    );
    assert_eq!(
        colossus
            .runs()
            .regenerate(turn)
            .model(own)
            .await
            .unwrap()
            .output,
        "two"
    );
}
