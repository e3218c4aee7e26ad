//! The three provider formats: recorded streams, cut streams and mixed sessions.

use colossus_sdk::{ErrorKind, Message, RunStatus};
use proptest::prelude::proptest;
use serde_json::{Value, json};

use crate::support::{Format, Server, Turn, World, block_on, mirror, seeded};

/// What a recorded stream holds.
#[derive(Clone, Copy)]
enum Recorded {
    Answer(&'static str),
    /// A text that ends at the output limit.
    CutText(&'static str),
    /// A call of `read_file`, with [`ARGUMENTS`].
    Call,
    /// A call that ends at the output limit.
    CutCall,
}

const ARGUMENTS: &str = r#"{"path": "/home/user/Documents/notes.txt"}"#;
const MEETING: &str = "<tool_response>\nThe meeting is on Tuesday.\n</tool_response>";
const PARIS_BRIEFLY: &str = "The capital of France is Paris. Paris is a city located";
const PARIS: &str = "The capital of France is Paris. Paris is a city located in the northern part \
    of the country, and it is known for its historical landmarks, cultural institutions, and \
    cultural events. Paris is famous for its iconic landmarks such as the Eiffel Tower, the Louvre \
    Museum, Notre-Dame Cathedral, and the Arc de Triomphe.\n\n\
    Paris is also known for its fashion, art";

const CAPTURES: [(Format, &str, Recorded); 10] = [
    (Format::Chat, "chat-text", Recorded::CutText(PARIS)),
    (Format::Chat, "chat-tool-auto", Recorded::Call),
    (Format::Chat, "chat-tool-required", Recorded::Call),
    (Format::Chat, "chat-tool-result", Recorded::Answer(MEETING)),
    (Format::Chat, "chat-tool-truncated", Recorded::CutCall),
    (Format::Messages, "messages-tool", Recorded::Call),
    (
        Format::Messages,
        "messages-tool-result",
        Recorded::Answer(MEETING),
    ),
    (
        Format::Responses,
        "responses-text",
        Recorded::Answer(PARIS_BRIEFLY),
    ),
    (Format::Responses, "responses-tool", Recorded::Call),
    (
        Format::Responses,
        "responses-tool-result",
        Recorded::Answer(MEETING),
    ),
];

fn capture(name: &str) -> Vec<u8> {
    std::fs::read(format!(
        "{}/captures/{name}.sse",
        env!("CARGO_MANIFEST_DIR")
    ))
    .unwrap()
}

/// Returns how a run ends, whether its usage is estimated, and its messages with their calls.
async fn outcome(format: Format, turn: Turn) -> (Option<ErrorKind>, bool, Vec<String>) {
    let world = World::new();
    let server = Server::answering(move |_| turn.clone());
    let open = world
        .open()
        .model(server.speaking(format).max_retries(0))
        .tool(mirror("read_file"))
        .max_turns(1);
    let colossus = open.in_memory().await.unwrap();
    let ending = colossus.run("go").await.err().map(|error| error.kind());
    let run = colossus.runs().list().await.unwrap().remove(0);
    let messages = colossus.sessions().messages(run.session_id).await.unwrap();
    (
        ending,
        run.usage.estimated,
        messages.iter().map(with_calls).collect(),
    )
}

/// Returns a message's text, followed by the name and the arguments of each of its calls.
fn with_calls(message: &Message) -> String {
    let mut text = message.content().to_owned();
    if let Message::Assistant { tool_calls, .. } = message {
        for call in tool_calls {
            text.extend([&call.name, " ", &call.arguments]);
        }
    }
    text
}

#[tokio::test]
async fn streams_recorded_from_llama_cpp_parse() {
    let call = format!("read_file {ARGUMENTS}");
    let result = r#"{"path":"/home/user/Documents/notes.txt"}"#;
    for (format, name, recorded) in CAPTURES {
        let (expected_ending, expected_messages) = match recorded {
            Recorded::Answer(text) => (None, vec!["go", text]),
            Recorded::CutText(text) => (Some(ErrorKind::OutputLimit), vec!["go", text]),
            Recorded::Call => (Some(ErrorKind::MaxTurns), vec!["go", &call, result]),
            Recorded::CutCall => (Some(ErrorKind::OutputLimit), vec!["go"]),
        };
        let (ending, is_estimated, messages) = outcome(format, Turn::raw(capture(name))).await;
        assert_eq!(ending, expected_ending, "{name}");
        // The runtime's own notes are in brackets.
        let messages: Vec<_> = messages
            .iter()
            .filter(|text| !text.starts_with('['))
            .collect();
        assert_eq!(messages, expected_messages, "{name}");
        assert!(
            !is_estimated || !matches!(recorded, Recorded::Call),
            "{name}"
        );
    }
}

proptest! {
    #![proptest_config(seeded(100))]
    #[test]
    fn any_cut_of_a_recorded_stream_gives_the_same_result(
        which in 0..CAPTURES.len(),
        split in 1..400_usize,
    ) {
        let (format, name, _) = CAPTURES[which];
        let whole = block_on(outcome(format, Turn::raw(capture(name))));
        assert_eq!(block_on(outcome(format, Turn { split, ..Turn::raw(capture(name)) })), whole);
    }

    #[test]
    fn a_stream_that_stops_anywhere_is_whole_or_runs_nothing(
        which in 0..CAPTURES.len(),
        part in 0.0..1.0,
    ) {
        let (format, name, _) = CAPTURES[which];
        let bytes = capture(name);
        let (whole_ending, _, whole) = block_on(outcome(format, Turn::raw(capture(name))));
        let length = (bytes.len() as f64 * part) as usize;
        let (ending, _, said) = block_on(outcome(format, Turn::raw(&bytes[..length])));
        let is_cut = ending == Some(ErrorKind::IncompleteReply) && said.len() <= 2;
        assert!(is_cut || (ending, &said) == (whole_ending, &whole), "{ending:?} {said:?}");
    }
}

#[tokio::test]
async fn one_session_crosses_every_format_and_each_gets_only_its_own_reasoning() {
    let world = World::new();
    let mut turn = 0;
    let server = Server::answering(move |request| {
        turn += 1;
        let calls = [
            ("orders_find", json!({"n": 1})),
            ("orders_find", json!({"n": 2})),
        ];
        request
            .format()
            .unwrap()
            .reply("said", &calls[..2 * (turn % 2)])
    });
    let mut session = None;
    for (round, format) in Format::ALL.into_iter().cycle().take(6).enumerate() {
        let colossus = world
            .open()
            .model(server.speaking(format))
            .tool(mirror("orders.find"))
            .await
            .unwrap();
        let run = session
            .into_iter()
            .fold(colossus.run("go"), |run, id| run.session(id))
            .await
            .unwrap();
        let sent = server.requests().pop().unwrap().text;
        assert_eq!(
            sent.matches("hidden-").count(),
            1 + 2 * (round / 3),
            "{sent}"
        );
        let messages = colossus
            .sessions()
            .messages(*session.insert(run.session_id))
            .await
            .unwrap();
        assert_eq!(
            messages
                .iter()
                .filter(|message| matches!(message, Message::Tool(_)))
                .count(),
            2 * (round + 1)
        );
        assert!(run.status == RunStatus::Completed && !format!("{messages:?}").contains("hidden"));
    }
}

#[tokio::test]
async fn a_request_only_appends_to_the_one_before_also_after_a_restart() {
    for format in Format::ALL {
        let replies = [
            format.reply("a", &[("f", json!({"b": 1.5, "a": "é"}))]),
            format.reply("b", &[]),
            format.reply("c", &[]),
        ];
        let world = World::new();
        let server = Server::new(replies);
        let open = || {
            world
                .open()
                .model(server.speaking(format))
                .instructions("Be brief.")
                .tool(mirror("f"))
        };
        let session = open().await.unwrap().run("go").await.unwrap().session_id;
        open()
            .await
            .unwrap()
            .run("more")
            .session(session)
            .await
            .unwrap();
        let marker = r#","cache_control":{"type":"ephemeral"}"#;
        let sent: Vec<_> = server
            .requests()
            .iter()
            .map(|request| request.text.replace(marker, ""))
            .collect();
        assert!(
            sent.windows(2)
                .all(|pair| pair[1].starts_with(pair[0].trim_end_matches([']', '}']))),
            "{sent:#?}"
        );
        assert_eq!(
            server.requests()[2].text.matches("cache_control").count(),
            if format == Format::Messages { 3 } else { 0 }
        );
    }
}

#[tokio::test]
async fn a_cut_a_refusal_and_an_error_in_the_stream_are_told_apart() {
    let stop = |reason: &str| {
        Turn::events([json!({"type": "message_delta", "delta": {"stop_reason": reason}})])
    };
    let incomplete = |reason: &str| {
        Turn::events([json!({
            "type": "response.incomplete",
            "response": {"incomplete_details": {"reason": reason}},
        })])
    };
    let failed = json!({
        "type": "response.failed",
        "response": {"error": {"code": "insufficient_quota", "message": "m"}},
    });
    for (format, turn, kind) in [
        (
            Format::Chat,
            Turn::raw(Turn::event(json!({"content": "x"}), "length".into())),
            ErrorKind::OutputLimit,
        ),
        (
            Format::Chat,
            Turn::deltas([json!({"refusal": "no"})]),
            ErrorKind::Refusal,
        ),
        (Format::Messages, stop("max_tokens"), ErrorKind::OutputLimit),
        (Format::Messages, stop("refusal"), ErrorKind::Refusal),
        (
            Format::Messages,
            Turn::events([json!({"type": "error", "error": {"message": "odd"}})]),
            ErrorKind::Provider,
        ),
        (
            Format::Responses,
            incomplete("max_output_tokens"),
            ErrorKind::OutputLimit,
        ),
        (
            Format::Responses,
            incomplete("content_filter"),
            ErrorKind::Refusal,
        ),
        (
            Format::Responses,
            Turn::events([failed]),
            ErrorKind::NoCredit,
        ),
    ] {
        assert_eq!(outcome(format, turn).await.0, Some(kind), "{format:?}");
    }
}

#[tokio::test]
async fn a_response_that_is_not_streamed_is_read_too() {
    let call = json!({
        "type": "function_call",
        "call_id": "a",
        "name": "read_file",
        "arguments": "{\"n\":1}",
    });
    let block = json!({"type": "tool_use", "id": "a", "name": "read_file", "input": {"n": 1}});
    let bodies: [(_, Value); 2] = [
        (
            Format::Responses,
            json!({"status": "completed", "output": [call]}),
        ),
        (
            Format::Messages,
            json!({"content": [block], "stop_reason": "tool_use"}),
        ),
    ];
    for (format, body) in bodies {
        assert_eq!(
            outcome(format, Turn::json(200, body)).await.2[2],
            r#"{"n":1}"#
        );
    }
}
