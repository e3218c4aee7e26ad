//! Secrets stay where they are: out of requests, out of the journal, and with the model that their
//! tenant chose.

use colossus_sdk::ports::{Policy, async_trait};
use colossus_sdk::testing::{MemoryStore, ScriptedModel};
use colossus_sdk::{Attachment, Caller, EffectRequest, ErrorKind, Model, PolicyDecision, Result};
use serde_json::json;

use crate::support::reactive::{call, reactive, say};
use crate::support::*;

#[tokio::test]
async fn no_value_of_an_env_file_reaches_the_model_or_the_journal() {
    let world = World::new();
    let store = MemoryStore::new();
    let secrets = [
        "top-7f3a91c2",
        "nested-5d8e01b4",
        "linked-9c4f72aa",
        "pulled-31be77d0",
        "attached-6a0c93f1",
        "hunter2",
    ];
    world.write(
        "work/.env",
        "\u{feff}API_KEY=top-7f3a91c2\r\nDEBUG=true\r\nPORT=3000\r\nDB_PASSWORD='hunter2'\r\n",
    );
    world.write(
        "work/services/api/.env.local",
        "export STRIPE=nested-5d8e01b4\n",
    );
    world.write("work/vault/values", "TOKEN=linked-9c4f72aa\n");
    world.link("work/services/.env", "../vault/values");
    world.write(
        "work/copied.py",
        "stripe = 'nested-5d8e01b4'  # on port 3000\n",
    );
    let model = ScriptedModel::new()
        .call("filesystem.read", json!({"path": "copied.py"}))
        .call("filesystem.read", json!({"path": ".env"}))
        .call("filesystem.search", json!({"pattern": "="}))
        .call(
            "shell.run",
            json!({
                "command": "cat services/.env; . services/api/.env.local; echo ${#STRIPE} $STRIPE",
            }),
        )
        .call(
            "shell.run",
            json!({
                "command": "printf 'KEY=pulled-%s\\n' 31be77d0 >.env.pulled; cat .env.pulled",
            }),
        )
        .call(
            "filesystem.replace",
            json!({
                "path": ".env",
                "old": "DEBUG=true",
                "new": "DEBUG=false",
            }),
        )
        .say("done");
    let colossus = world
        .open_with(json!({}))
        .store(store.clone())
        .model(model.clone())
        .await
        .unwrap();
    let attached = Attachment::new("prod.env", "SECRET=attached-6a0c93f1").unwrap();
    colossus
        .run("Why does top-7f3a91c2 fail?")
        .attach(attached)
        .await
        .unwrap();

    let messages = model.requests().pop().unwrap().messages;
    let mut sent: String = messages.iter().map(|message| message.content()).collect();
    let colossus_sdk::Message::User { attachments, .. } = &messages[0] else {
        panic!()
    };
    sent += attachments[0].data();
    for secret in secrets {
        assert!(!sent.contains(secret), "{secret} in {sent}");
        assert!(
            !entries(&store)
                .iter()
                .any(|(_, value)| holds(value, secret)),
            "{secret} is stored"
        );
    }
    for kept in [
        "API_KEY=[REDACTED]",
        "DEBUG=true",
        "PORT=3000",
        "on port 3000",
        "15 [REDACTED]",
        "KEY=[REDACTED]",
    ] {
        assert_has(&sent, kept);
    }
    assert_has(world.read("work/.env"), "top-7f3a91c2\r\nDEBUG=false");
}

#[tokio::test]
async fn a_short_key_is_redacted_and_a_placeholder_is_not() {
    let world = World::new();
    let open = world
        .open()
        .model(Model::echo())
        .credential("real", "sk-9fA3xQ7z")
        .credential("local", "ollama");
    let run = open
        .in_memory()
        .await
        .unwrap()
        .run("sk-9fA3xQ7z is for ollama")
        .await
        .unwrap();
    assert_eq!(run.text(), "[REDACTED] is for ollama");
}

#[tokio::test]
async fn a_tenants_text_goes_only_to_the_tenants_model() {
    for configured_helpers in [&[][..], &["context_summarizer", "subagent_default"]] {
        let world = World::new();
        let platform = ScriptedModel::new();
        let acme = reactive(async |asked| match asked.last() {
            "delegate" => call("agent.delegate", json!({"task": "a child's task"})),
            _ => say("word ".repeat(400)),
        });
        let open = world
            .open()
            .model(platform.clone())
            .child_agents()
            .in_memory();
        let open = open.model_for("acme", acme.context_window(6000).max_output_tokens(1000));
        let open = configured_helpers
            .iter()
            .fold(open, |open, role| open.model_for(*role, platform.clone()));
        let tenant = open
            .await
            .unwrap()
            .for_caller(Caller::user("acme").roles(["acme"]));

        let session = tenant
            .run("delegate")
            .role("acme")
            .await
            .unwrap()
            .session_id;
        for _ in 0..8 {
            tenant
                .run("more")
                .role("acme")
                .session(session)
                .await
                .unwrap();
        }
        tenant.sessions().compact(session).await.unwrap();

        let snapshots = tenant.sessions().snapshots(session).await.unwrap();
        assert!(
            snapshots.len() > 1
                && snapshots
                    .iter()
                    .all(|one| one.method == colossus_sdk::SnapshotMethod::Model)
        );
        assert_eq!(
            tenant.agents().list().await.unwrap()[0].status,
            colossus_sdk::JobStatus::Completed
        );
        assert!(platform.requests().is_empty());
    }
}

struct NoCards;

#[async_trait]
impl Policy for NoCards {
    async fn decide(&self, request: &EffectRequest) -> Result<PolicyDecision> {
        let has_card = request.arguments.to_string().contains("4111 1111");
        Ok(if has_card {
            PolicyDecision::deny("it holds a card number")
        } else {
            PolicyDecision::allow()
        })
    }
}

#[tokio::test]
async fn what_a_policy_refuses_to_send_is_no_part_of_the_session() {
    let world = World::new();
    let store = MemoryStore::new();
    let model = reactive(async |asked| {
        if asked.last() == "wait" {
            std::future::pending().await
        } else {
            say("ok")
        }
    });
    let colossus = world
        .open()
        .model(model)
        .policy(NoCards)
        .store(store.clone())
        .await
        .unwrap();
    let session = colossus.run("hello").await.unwrap().session_id;

    let refusal = colossus
        .run("Charge 4111 1111 1111 1111")
        .session(session)
        .await
        .unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Denied);
    assert_eq!(
        colossus
            .run("4111 1111")
            .queue(None)
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::Denied
    );
    let waiting = colossus.run("wait").session(session).start().await.unwrap();
    assert_eq!(
        colossus
            .runs()
            .steer(waiting.id(), "It is 4111 1111")
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::Denied
    );
    colossus.runs().cancel(waiting.id()).await.unwrap();

    assert_eq!(
        colossus
            .run("Never mind")
            .session(session)
            .await
            .unwrap()
            .text(),
        "ok"
    );
    assert!(
        !entries(&store)
            .iter()
            .any(|(_, value)| holds(value, "4111 1111"))
    );
    assert_eq!(
        event_types(&colossus)
            .await
            .iter()
            .filter(|kind| *kind == "effect.denied")
            .count(),
        3
    );
}

#[tokio::test]
async fn a_line_that_was_shown_redacted_is_not_copied_into_another_file() {
    let world = World::new();
    world.write("work/a.py", "KEY = 'sk-9fA3xQ7z'\nMASK = '[REDACTED]'\n");
    let write = |content: &str| {
        (
            "filesystem.write",
            json!({"path": "b.py", "content": content}),
        )
    };
    let calls = [
        ("filesystem.read", json!({"path": "a.py"})),
        write("  KEY = '[REDACTED]'\n"),
        write("MASK = '[REDACTED]'\n"),
    ];
    let [_, copied, _] = try_calls(
        world.open_with(json!({})).credential("key", "sk-9fA3xQ7z"),
        calls,
    )
    .await;
    assert_has(copied.content, "in place of a secret");
    assert_eq!(world.read("work/b.py"), "MASK = '[REDACTED]'\n");
}

#[tokio::test]
async fn a_secret_that_was_stored_before_it_was_known_is_not_sent_again() {
    let world = World::new();
    let model = ScriptedModel::new().say("Noted: 7f3a91c2e5d8").say("done");
    let colossus = world
        .open_with(json!({}))
        .model(model.clone())
        .await
        .unwrap();
    let session = colossus.run("Use 7f3a91c2e5d8").await.unwrap().session_id;
    world.write("work/.env", "TOKEN=7f3a91c2e5d8\n");
    colossus.run("Go on").session(session).await.unwrap();
    let sent: Vec<_> = model.requests()[1]
        .messages
        .iter()
        .map(|message| message.content().to_owned())
        .collect();
    assert_eq!(sent, ["Use [REDACTED]", "Noted: [REDACTED]", "Go on"]);
}
