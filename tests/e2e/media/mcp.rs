//! Images and files in the results of MCP servers. `mcp_real.rs` has a real server's.

use base64::prelude::{BASE64_STANDARD, Engine};
use colossus_sdk::{McpServer, ToolResult, ToolStatus};
use serde_json::{Value, json};

use super::BASE64;
use crate::support::pdf::pdf;
use crate::support::{World, assert_has, try_calls};

/// Answers any call with the file `result.json`.
const SERVER: &str = r#"while read -r line; do
    id=${line#*\"id\":}
    case $line in
    *'"initialize"'*)
        result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},'
        result=$result'"serverInfo":{"name":"files","version":"1"}}' ;;
    *'"tools/list"'*) result='{"tools":[{"name":"get","inputSchema":{"type":"object"}}]}' ;;
    *'"tools/call"'*) result=$(cat result.json) ;;
    *'"ping"'*) result='{}' ;;
    *) continue ;;
    esac
    printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "${id%%[,\}]*}" "$result"
done"#;

/// Returns what a model gets of a server's result.
async fn received(result: Value) -> ToolResult {
    let world = World::new();
    world.write("work/result.json", result.to_string());
    world.write("work/server.sh", SERVER);
    let server = McpServer::stdio("sh", ["server.sh"]);
    let open = world.open().mcp_server("files", server).allow("mcp.call");
    let call = ("mcp.call", json!({"server": "files", "tool": "get"}));
    let [result] = try_calls(open, [call]).await;
    result
}

fn image(data: &str) -> Value {
    json!({"type": "image", "mimeType": "image/png", "data": data})
}

fn blob(uri: &str, bytes: &[u8]) -> Value {
    json!({"type": "resource", "resource": {"uri": uri, "blob": BASE64_STANDARD.encode(bytes)}})
}

#[tokio::test]
async fn images_and_blobs_are_attached_and_structured_content_stays() {
    let content = [
        image(BASE64),
        blob("file:///bills/invoice.pdf?version=2", &pdf(2)),
        blob("notes://today/", b"postgres://app:hunter2@db/app"),
    ];
    let result = received(json!({"content": content, "structuredContent": {"total": 7}})).await;

    let files = &result.attachments;
    let names: Vec<_> = files.iter().map(|file| file.name()).collect();
    assert_eq!(names, ["image-1", "invoice.pdf", "resource-3"]);
    assert_eq!(files[0].data(), BASE64);
    assert_eq!(files[1].data(), BASE64_STANDARD.encode(pdf(2)));
    assert_eq!(files[2].data(), "postgres://app:[REDACTED]@db/app");
    assert_has(&result.content, "15 bytes, attached as \"image-1\"]");
    assert_has(&result.content, r#"{"total":7}"#);
}

#[tokio::test]
async fn what_cannot_be_attached_is_explained_and_does_not_fail_the_call() {
    let mut content = vec![
        image("not base64!"),
        blob("file:///cut.pdf", &pdf(1)[..100]),
        json!({"type": "audio", "mimeType": "audio/wav", "data": "UklGRg=="}),
    ];
    content.resize(3 + 17, image(BASE64));
    let result = received(json!({"content": content})).await;

    assert_eq!(result.status, ToolStatus::Completed);
    assert_eq!(result.attachments.len(), 16);
    for note in [
        "not shown: it is not base64",
        "cut.pdf is a PDF that is cut off",
        "[audio: audio/wav, 4 bytes, not shown]",
        "over the limit of 16",
    ] {
        assert_has(&result.content, note);
    }
}

#[tokio::test]
async fn an_error_has_no_attachments() {
    let result = received(json!({"content": [image(BASE64)], "isError": true})).await;
    assert_eq!(result.status, ToolStatus::Failed);
    assert!(result.attachments.is_empty());
    assert_has(&result.content, "15 bytes, not shown");
}
