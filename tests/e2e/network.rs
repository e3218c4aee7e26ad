//! Web requests: granted destinations, redirects, size limits and encodings.

use std::io::Write;

use colossus_sdk::ToolStatus::{Completed, Denied, Failed, Invalid};
use colossus_sdk::{Cx, HttpRequest, HttpResponse, Tool};
use serde_json::{Value, json};

use crate::support::{Nothing, Server, Turn, World, assert_has, statuses, try_calls};

fn granting(servers: &[&Server]) -> Value {
    json!({
        "sandbox": {
            "networkDestinations": servers.iter().map(|server| &server.origin).collect::<Vec<_>>(),
        },
    })
}

fn redirect(to: &str) -> Turn {
    Turn {
        status: 302,
        headers: format!("location: {to}\r\n"),
        ..Turn::raw("")
    }
}

#[tokio::test]
async fn each_redirect_is_checked_and_credentials_stay_with_their_origin() {
    let world = World::new();
    let second = Server::new([Turn::raw("arrived")]);
    let ungranted = Server::new([]);
    let first = Server::new([
        redirect("/next"),
        redirect(&second.origin),
        redirect(&ungranted.origin),
    ]);
    let get = |url: &str| {
        (
            "network.http",
            json!({"url": url, "headers": {"Authorization": "Bearer abc-DEF-123", "x-key": "k"}}),
        )
    };
    let host = (
        "network.http",
        json!({"url": first.origin, "headers": {"Host": "other"}}),
    );
    let calls = [
        get(&first.origin),
        get(&first.origin),
        get(&ungranted.origin),
        get("file:///etc/passwd"),
        host,
    ];
    let results = try_calls(world.open_with(granting(&[&first, &second])), calls).await;
    assert_eq!(
        statuses(&results),
        [Completed, Failed, Denied, Invalid, Invalid]
    );
    assert_has(&results[0].content, "arrived");
    assert_has(&first.requests()[1].head, "bearer abc-def-123");
    assert!(
        !second.requests()[0].head.contains("abc")
            && !second.requests()[0].head.contains("x-key")
            && ungranted.requests().is_empty()
    );
}

#[tokio::test]
async fn a_star_does_not_grant_loopback() {
    let world = World::new();
    let server = Server::new([]);
    let [result] = try_calls(
        world.open().network_tools(["*"]).allow("network.http"),
        [("web.fetch", json!({"url": server.origin}))],
    )
    .await;
    assert_has(result.content, "not a public address");
    assert!(server.requests().is_empty());
}

#[tokio::test]
async fn a_body_is_bounded_after_decompression() {
    let mut bomb = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    bomb.write_all(&[b'x'; 6 << 20]).unwrap();
    let world = World::new();
    let server = Server::new([Turn {
        headers: "content-encoding: gzip\r\n".into(),
        ..Turn::raw(bomb.finish().unwrap())
    }]);
    let url = server.origin.clone();
    let tool = Tool::read("fetch", "Fetch", async move |_: Nothing, cx: Cx| {
        let HttpResponse {
            truncated, body, ..
        } = cx.http(HttpRequest::new("GET", url)).await?;
        Ok((truncated, body.len()))
    });
    assert_eq!(
        try_calls(
            world.open_with(granting(&[&server])).tool(tool),
            [("fetch", json!({}))]
        )
        .await[0]
            .content,
        "[true,4194304]"
    );
}

#[tokio::test]
async fn a_page_is_read_as_text_in_its_own_encoding() {
    let html = |body: Vec<u8>| Turn {
        headers: "content-type: text/html; charset=ISO-8859-1\r\n".into(),
        ..Turn::raw(body)
    };
    let server = Server::new([
        html(b"<script>hidden()</script><h1>Caf\xe9</h1><p>a &amp; b".into()),
        html("<div>".repeat(100_000).into()),
    ]);
    let world = World::new();
    let fetch = ("web.fetch", json!({"url": server.origin}));
    let [page, deep] = try_calls(
        world.open_with(granting(&[&server])),
        [fetch.clone(), fetch],
    )
    .await;
    assert!(
        page.content.contains("Café")
            && page.content.contains("a & b")
            && !page.content.contains("hidden"),
        "{page:?}"
    );
    assert_has(deep.content, "was cut");
}

#[test]
fn network_get_needs_a_destination() {
    let world = World::new();
    let server = Server::new([Turn::raw("hello"), Turn::json(404, json!({}))]);
    world.configure(&server, json!({}));
    assert_has(
        &world.cli(&["network", "get", &server.origin]).json(1)["error"],
        "networkDestinations is empty",
    );
    world.configure(&server, granting(&[&server]));
    assert_eq!(
        world.cli(&["network", "get", &server.origin]).json(0)["body"],
        "hello"
    );
    assert_eq!(
        world.cli(&["network", "get", &server.origin]).json(1)["status"],
        404
    );
}
