//! A provider's own tools, and the sources that it cites.

use colossus_sdk::{Caller, ErrorKind, HostedTool, Message, RunEvent};
use serde_json::{Value, json};

use super::quirks::{agreeable, open};
use crate::support::{Format, Server, Turn, World, assert_has, message_item, text_block};

const URL: &str = "https://example.com/tides";

fn search_block() -> (Value, Value) {
    let block =
        json!({"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}});
    (
        block,
        json!({"type": "input_json_delta", "partial_json": r#"{"query": "tides"}"#}),
    )
}

/// The responses of a turn that searches, and answers `At six.` with a citation.
pub fn searching(format: Format) -> Vec<Turn> {
    let cited = json!({"url": URL, "title": "Tides", "start_index": 0, "end_index": 7});
    match format {
        Format::Chat => vec![Turn::deltas([
            json!({"role": "assistant", "content": "At six."}),
            json!({"annotations": [{"type": "url_citation", "url_citation": cited}]}),
        ])],
        Format::Responses => {
            let action = json!({"type": "search", "query": "tides"});
            let search = json!({"type": "web_search_call", "id": "ws_1", "status": "completed", "action": action});
            let mut message = message_item("At six.");
            message["content"][0]["annotations"] = json!([cited]);
            message["content"][0]["annotations"][0]["type"] = "url_citation".into();
            vec![Turn::items(&[search, message], json!({}))]
        }
        Format::Messages => {
            let result = json!({"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []});
            let citation = json!({
                "type": "web_search_result_location", "url": URL, "title": "Tides",
                "cited_text": "six", "encrypted_index": "x",
            });
            let citing = (
                json!({"type": "text", "text": "six."}),
                json!({"type": "citations_delta", "citation": citation}),
            );
            vec![
                Turn::blocks(&[search_block()], json!({"stop_reason": "pause_turn"})),
                Turn::blocks(
                    &[(result, Value::Null), text_block("At "), citing],
                    json!({"stop_reason": "end_turn"}),
                ),
            ]
        }
    }
}

#[tokio::test]
async fn a_search_is_recorded_and_its_sources_reach_the_host() {
    for format in Format::ALL {
        let server = Server::new(searching(format));
        let world = World::new();
        let colossus = open(
            &world,
            server.speaking(format).hosted_tool(HostedTool::WebSearch),
        )
        .await;

        let mut running = colossus.run("When is high tide?").start().await.unwrap();
        let mut shown = Vec::new();
        while let Some(event) = running.next().await {
            match event {
                RunEvent::HostedCall(call) => shown.push(call.name),
                RunEvent::Citation(citation) => shown.extend(citation.url),
                _ => {}
            }
        }
        let run = running.await.unwrap();

        assert_eq!(shown, ["web_search", URL], "{format:?}");
        assert_eq!(run.output, "At six.");
        assert_eq!(run.citations[0].title.as_deref(), Some("Tides"));
        assert_eq!(
            colossus.runs().get(run.id).await.unwrap().citations,
            run.citations
        );
        let messages = colossus.sessions().messages(run.session_id).await.unwrap();
        assert!(
            matches!(&messages[1], Message::Assistant { citations, .. } if *citations == run.citations)
        );
        assert_has(
            json!(colossus.audit().records(1, 100).await.unwrap()),
            r#""hosted_calls":"1""#,
        );
        assert_has(&server.requests()[0].text, "web_search");
    }
}

#[tokio::test]
async fn a_search_is_recorded_even_if_its_reply_fails() {
    let server = Server::new([Turn::blocks(
        &[search_block()],
        json!({"stop_reason": "refusal"}),
    )]);
    let world = World::new();
    let colossus = open(
        &world,
        server
            .speaking(Format::Messages)
            .hosted_tool(HostedTool::WebSearch),
    )
    .await;
    assert_eq!(
        colossus.run("go").await.unwrap_err().kind(),
        ErrorKind::Refusal
    );
    assert_has(
        json!(colossus.audit().records(1, 100).await.unwrap()),
        r#""hosted_calls":"1""#,
    );
}

#[tokio::test]
async fn a_hosted_tool_needs_the_models_grant_the_callers_and_no_rule_against_it() {
    let server = agreeable();
    let world = World::new();
    let plain = || server.speaking(Format::Responses);
    let granted = || plain().hosted_tool(HostedTool::WebSearch);
    let is_offered = async |colossus: colossus_sdk::Colossus| {
        colossus.run("go").await.unwrap();
        server.requests().pop().unwrap().text.contains("web_search")
    };
    let with_tools = async |names: &[&str]| {
        open(&world, granted())
            .await
            .for_caller(Caller::user("u").tools(names.iter().copied()))
    };

    assert!(!is_offered(open(&world, plain()).await).await);
    assert!(!is_offered(with_tools(&["f"]).await).await);
    assert!(is_offered(with_tools(&["hosted.web_search"]).await).await);
    for list in ["deny", "requireApproval"] {
        let rules = json!({"access": {"actions": {list: ["hosted.web_search"]}}});
        let colossus = world.open_with(rules).model(granted()).await.unwrap();
        colossus.run("go").await.unwrap();
        assert!(
            !server
                .requests()
                .pop()
                .unwrap()
                .text
                .contains("\"web_search\"")
        );
    }
    let impossible = world
        .open()
        .model(server.model().hosted_tool(HostedTool::CodeExecution));
    assert_has(
        impossible.await.unwrap_err(),
        "has no hosted.code_execution",
    );
}
