//! Deliveries as real senders make them, and the secret that signs them.

use std::net::SocketAddr;
use std::time::SystemTime;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use colossus_sdk::workflow::{TriggerId, Webhook, WebhookFormat, WorkflowStatus, Workflows};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{LOGGING, with_workflow};
use crate::support::{Done, Server, Turn, World};
use crate::workflows::register;

const SECRET: &str = "made-up-hook-7f3a91c2";

/// HMAC-SHA256 with `SECRET`, as RFC 2104 defines it for a short key.
fn sign(message: &str) -> Vec<u8> {
    let keyed = |pad: u8| {
        let key = SECRET.bytes().chain(std::iter::repeat(0)).take(64);
        Sha256::new().chain_update(key.map(|byte| byte ^ pad).collect::<Vec<_>>())
    };
    keyed(0x5c)
        .chain_update(keyed(0x36).chain_update(message).finalize())
        .finalize()
        .to_vec()
}

/// One webhook, served on a port of its own.
struct Hook {
    workflows: Workflows,
    id: TriggerId,
    address: SocketAddr,
    _serving: colossus_sdk::Underway<()>,
}

impl Hook {
    async fn new(world: &World, format: WebhookFormat, inputs: Value) -> Self {
        let workflows = world
            .open_with(json!({}))
            .credential("hook", SECRET)
            .await
            .unwrap()
            .workflows();
        register(&workflows, "w", LOGGING).await;
        let id = workflows
            .webhooks()
            .create("w", "1", Webhook::new(format, "host:hook"), Some(inputs))
            .await
            .unwrap()
            .id;
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        Self {
            _serving: workflows.webhooks().serve(listener),
            workflows,
            id,
            address,
        }
    }

    /// Returns the answer's status and body.
    async fn post(&self, headers: &str, body: &str) -> (u16, Value) {
        let head = format!(
            "POST /{} HTTP/1.1\r\nhost: x\r\nconnection: close\r\ncontent-length: {}",
            self.id,
            body.len()
        );
        let mut socket = tokio::net::TcpStream::connect(self.address).await.unwrap();
        socket
            .write_all(format!("{head}\r\n{headers}\r\n\r\n{body}").as_bytes())
            .await
            .unwrap();
        let mut answer = String::new();
        socket.read_to_string(&mut answer).await.unwrap();
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        (
            head.split(' ').nth(1).unwrap().parse().unwrap(),
            serde_json::from_str(body).unwrap(),
        )
    }
}

#[tokio::test]
async fn a_standard_delivery_is_taken_under_either_name_and_a_repeat_gets_the_first_run() {
    let world = World::new();
    let hook = Hook::new(&world, WebhookFormat::Standard, json!("${{ event.n }}")).await;
    let send = async |prefix: &str, id: &str, body: &str| {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
        let signature = BASE64_STANDARD.encode(sign(&format!("{id}.{now}.{body}")));
        let headers = format!(
            "{prefix}-id: {id}\r\n{prefix}-timestamp: {now}\r\n{prefix}-signature: v1,{signature}"
        );
        hook.post(&headers, body).await
    };
    let (status, first) = send("svix", "a", r#"{"n": 1}"#).await;
    assert_eq!(status, 202);
    assert_eq!(send("webhook", "a", r#"{"n": 1}"#).await, (200, first));
    assert_eq!(send("webhook", "b", r#"{"other": 2}"#).await.0, 400);

    let [unfit, taken] = &hook.workflows.runs().list().await.unwrap()[..] else {
        panic!()
    };
    assert_eq!(
        (taken.status, &taken.inputs),
        (WorkflowStatus::Queued, &json!(1))
    );
    assert_eq!(
        (unfit.status, &unfit.inputs),
        (WorkflowStatus::Failed, &json!({"other": 2}))
    );
}

#[tokio::test]
async fn github_may_send_a_large_form_and_names_its_event() {
    let world = World::new();
    let hook = Hook::new(
        &world,
        WebhookFormat::Github,
        json!("${{ delivery.event }} ${{ event.title }}"),
    )
    .await;
    let body = format!(
        "payload=%7B%22title%22%3A%22R%26D+news%22%2C%22diff%22%3A%22{}%22%7D",
        "x".repeat(9 << 20)
    );
    let headers = format!(
        "X-GitHub-Event: issues\r\nX-Hub-Signature-256: sha256={}",
        hex::encode(sign(&body))
    );
    let ping = headers.replace("issues", "ping");
    assert_eq!(hook.post(&ping, &body).await.0, 200);
    assert!(hook.workflows.runs().list().await.unwrap().is_empty());

    assert_eq!(hook.post(&headers, &body).await.0, 202);
    assert_eq!(
        hook.workflows.runs().list().await.unwrap()[0].inputs,
        "issues R&D news"
    );
}

#[test]
fn a_webhooks_secret_is_redacted_by_every_later_process() {
    let world = with_workflow();
    world.write("work/notes", format!("signed with {SECRET}"));
    let hook = world
        .cli(&[
            "workflow", "webhook", "create", "w", "1", "--secret", "env:HOOK",
        ])
        .json(0);
    for verb in ["show", "disable"] {
        world
            .cli(&["workflow", "webhook", verb, hook["id"].as_str().unwrap()])
            .json(0);
        let server = Server::new([
            Turn::call("filesystem_read", json!({"path": "notes"})),
            Turn::say("done"),
        ]);
        world.configure(&server, json!({}));
        Done::of(
            world
                .command(&["run", "go"])
                .env("HOOK", SECRET)
                .spawn()
                .unwrap(),
        )
        .json(0);
        assert_eq!(
            server.messages().pop().unwrap()["content"],
            "signed with [REDACTED]"
        );
    }
}
