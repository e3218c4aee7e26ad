//! Compaction keeps each request valid and within the model's context window.

use std::sync::Arc;

use colossus_sdk::testing::ScriptedModel;
use colossus_sdk::{ErrorKind, Model, SnapshotMethod, Tool};
use proptest::prelude::{Just, Strategy, prop_oneof, proptest};
use serde_json::json;

use crate::support::{Format, Nothing, Server, Turn, World, assert_has, block_on, filler, seeded};

const WINDOW: u32 = 4000;

fn small(model: Model) -> Model {
    model.context_window(WINDOW).max_output_tokens(400)
}

#[tokio::test]
async fn a_session_ten_times_its_window_finishes_and_no_request_exceeds_it() {
    for (format, summarizes) in Format::ALL.into_iter().zip([true, false, true]) {
        let world = World::new();
        let mut turns = 0;
        let server = Server::answering(move |request| {
            match request.text.contains("Summarise this record") {
                true if summarizes => format.reply("all is well", &[]),
                true => Turn::error(400, "no"),
                false => {
                    turns += 1;
                    format.reply(
                        "next",
                        &[("fill", json!({"n": 2000}))][..usize::from(turns <= 80)],
                    )
                }
            }
        });
        let colossus = world
            .open()
            .model(small(server.speaking(format)))
            .tool(filler())
            .in_memory()
            .await
            .unwrap();
        let session = colossus.run("the one task").await.unwrap().session_id;

        assert!(
            server
                .requests()
                .iter()
                .all(|request| request.text.len() / 4 + 400 <= WINDOW as usize)
        );
        assert_has(server.requests().pop().unwrap().text, "the one task");
        let messages = colossus.sessions().messages(session).await.unwrap();
        assert!(
            messages
                .iter()
                .map(|message| message.content().len())
                .sum::<usize>()
                / 4
                >= 10 * WINDOW as usize
        );
        let method = if summarizes {
            SnapshotMethod::Model
        } else {
            SnapshotMethod::Deterministic
        };
        assert_eq!(
            colossus.sessions().snapshots(session).await.unwrap()[0].method,
            method
        );
    }
}

#[tokio::test]
async fn an_overflow_that_the_estimate_missed_is_compacted_once() {
    let overflow = || {
        let said = std::fs::read(format!(
            "{}/captures/chat-context-overflow.response.json",
            env!("CARGO_MANIFEST_DIR")
        ));
        Turn {
            status: 400,
            ..Turn::raw(said.unwrap())
        }
    };
    for (last, ending) in [
        (Turn::say("done"), None),
        (overflow(), Some(ErrorKind::ContextOverflow)),
    ] {
        let world = World::new();
        let server = Server::new([
            Turn::say(&"long ".repeat(4000)),
            overflow(),
            Turn::say("summary"),
            last,
        ]);
        let colossus = world
            .open()
            .model(server.model())
            .in_memory()
            .await
            .unwrap();
        let session = colossus.run("go").await.unwrap().session_id;
        assert_eq!(
            colossus
                .run("more")
                .session(session)
                .await
                .err()
                .map(|error| error.kind()),
            ending
        );
        assert!(server.requests().len() == 4 && server.requests()[3].text.len() < 2000);
    }
}

#[tokio::test]
async fn a_prompt_that_cannot_fit_is_refused_and_the_session_goes_on() {
    let world = World::new();
    let script = ScriptedModel::new().say("summary").say("done");
    let colossus = world
        .open()
        .model(small(script.clone().into()))
        .in_memory()
        .await
        .unwrap();
    let error = colossus.run("word ".repeat(9000)).await.unwrap_err();
    assert_eq!(
        (error.kind(), script.requests().len()),
        (ErrorKind::ContextOverflow, 0)
    );
    assert_eq!(
        colossus
            .run("less")
            .session(error.session_id().unwrap())
            .await
            .unwrap()
            .text(),
        "done"
    );
}

#[test]
fn the_commands_compact_and_restore_while_the_journal_keeps_everything() {
    let replies = [
        "first answer",
        "second answer",
        "the summary",
        "third",
        "fourth",
    ];
    let world = World::new();
    let server = Server::new(replies.map(Turn::say));
    world.configure(&server, json!({}));
    let session = world.cli(&["run", "first prompt"]).json(0)["session_id"]
        .as_str()
        .unwrap()
        .to_owned();
    world.cli(&["run", "--resume", "second prompt"]).json(0);
    let snapshot = world.cli(&["context", "compact"]).json(0);
    assert_eq!(
        world.cli(&["context", "status", &session]).json(0)["snapshot_id"],
        snapshot["id"]
    );
    let next_sends = |part: &str| {
        world.cli(&["run", "--resume", "again"]).json(0);
        server.requests().pop().unwrap().text.contains(part)
    };
    assert!(next_sends("the summary") && !server.requests()[3].text.contains("first answer"));
    world
        .cli(&["context", "restore", &session, "--full"])
        .json(0);
    assert!(next_sends("first answer"));
    world
        .cli(&[
            "context",
            "restore",
            &session,
            snapshot["id"].as_str().unwrap(),
        ])
        .json(0);
    assert_eq!(
        world
            .cli(&["context", "list"])
            .json(0)
            .as_array()
            .unwrap()
            .len(),
        3
    );
    assert_eq!(
        world
            .cli(&["sessions", "messages", &session])
            .json(0)
            .as_array()
            .unwrap()
            .len(),
        8
    );
}

#[derive(Clone, Debug)]
enum Step {
    /// A run in a format, whose replies are these.
    Run(usize, Vec<Reply>),
    Compact,
    RestoreAll,
}

#[derive(Clone, Debug)]
enum Reply {
    Calls(Vec<usize>),
    /// The second of three calls cancels the run, or steers it.
    Interrupted {
        cancels: bool,
    },
    Blank,
    BreaksOff,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let reply = prop_oneof![
        4 => proptest::collection::vec(0..9000_usize, 1..4).prop_map(Reply::Calls),
        2 => proptest::bool::ANY.prop_map(|cancels| Reply::Interrupted { cancels }),
        1 => Just(Reply::Blank),
        1 => Just(Reply::BreaksOff),
    ];
    let run = (0..3_usize, proptest::collection::vec(reply, 0..4))
        .prop_map(|(format, replies)| Step::Run(format, replies));
    proptest::collection::vec(
        prop_oneof![5 => run, 2 => Just(Step::Compact), 1 => Just(Step::RestoreAll)],
        1..8,
    )
}

fn server_for(format: Format, replies: Vec<Reply>) -> Server {
    let mut replies = replies.into_iter();
    Server::answering(move |request| {
        assert!(request.text.len() / 4 <= WINDOW as usize);
        let fill = |n: usize| ("fill", json!({"n": n}));
        match (!request.text.contains("Summarise this record"))
            .then(|| replies.next())
            .flatten()
        {
            Some(Reply::Calls(sizes)) => {
                format.reply(" ", &sizes.into_iter().map(fill).collect::<Vec<_>>())
            }
            Some(Reply::Interrupted { cancels }) => format.reply(
                "",
                &[
                    fill(10),
                    (if cancels { "cancel" } else { "steer" }, json!({})),
                    fill(10),
                ],
            ),
            Some(Reply::Blank) => format.reply("", &[]),
            Some(Reply::BreaksOff) => {
                let whole = format.reply("half.", &[fill(1)]).body;
                Turn::raw(&whole[..whole.len() * 2 / 3])
            }
            None => format.reply("done", &[]),
        }
    })
}

proptest! {
    #![proptest_config(seeded(120))]
    #[test]
    fn any_history_after_any_cancel_or_compaction_is_accepted(steps in steps()) {
        block_on(async {
            let world = World::new();
            let store = colossus_sdk::testing::MemoryStore::new();
            let open = || world.open().store(store.clone());
            let session = open().await.unwrap().sessions().create().await.unwrap().id;
            let last_runs = (0..3).map(|format| Step::Run(format, Vec::new()));
            for step in steps.into_iter().chain(last_runs) {
                let Step::Run(format, replies) = step else {
                    let sessions = open().model(small(Model::echo())).await.unwrap().sessions();
                    let changed = match step {
                        Step::Compact => sessions.compact(session).await,
                        _ => sessions.restore(session, None).await,
                    };
                    let error = changed.err();
                    assert!(error.is_none_or(|error| error.kind() == ErrorKind::InvalidInput));
                    continue;
                };
                let format = Format::ALL[format];
                let current = Arc::new(std::sync::OnceLock::<colossus_sdk::Run>::new());
                let meddler = |name, meddle: fn(&colossus_sdk::Run)| {
                    let current = Arc::downgrade(&current);
                    let class = colossus_sdk::ActionClass::LocalState;
                    Tool::new(class, name, "", async move |_: Nothing, _| {
                        meddle(current.upgrade().unwrap().get().unwrap());
                        Ok("ok")
                    })
                };
                let colossus = open()
                    .model(small(server_for(format, replies).speaking(format)))
                    .tool(filler())
                    .tool(meddler("cancel", |run| run.cancel()))
                    .tool(meddler("steer", |run| run.steer("also").unwrap()))
                    .await
                    .unwrap();
                let run = colossus.run("go").session(session).start().await.unwrap();
                let id = current.get_or_init(|| run).id();
                let running = colossus_sdk::RunStatus::Running;
                while colossus.runs().get(id).await.unwrap().status == running {}
                let error = colossus.runs().get(id).await.unwrap().error;
                let is_scripted = |kind| {
                    matches!(kind, ErrorKind::Cancelled | ErrorKind::IncompleteReply)
                };
                assert!(error.as_ref().is_none_or(|error| is_scripted(error.kind())), "{error:?}");
            }
        });
    }
}
