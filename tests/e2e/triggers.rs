//! Schedules, webhooks and subscriptions start each run once.

mod kept;
mod webhooks;

use std::io::BufRead;

use colossus_sdk::Caller;
use colossus_sdk::workflow::{Missed, Schedule, Subscription, Webhook, WebhookFormat};
use serde_json::json;

use crate::support::{Done, World, assert_has, document, eventually};
use crate::workflows::{register, yaml};

const LOGGING: &str = "
capabilities: [filesystem.write]
steps:
  - id: a
    type: tool
    tool: filesystem.write
    arguments: {path: log, content: '${{ inputs }}.', mode: append}";

fn with_workflow() -> World {
    let world = World::new();
    world.write("home/config.yaml", document(json!({})));
    world.write("work/w.yaml", yaml("w", LOGGING));
    world.cli(&["workflow", "register", "w.yaml"]).json(0);
    world
}

#[test]
fn competing_processes_fire_a_schedule_once() {
    let world = with_workflow();
    let create = |every| {
        world.cli(&[
            "workflow",
            "schedule",
            "create",
            "w",
            "1",
            "--every",
            every,
            "--starts-at",
            "2020-01-01T00:00:00Z",
        ])
    };
    ["59s", "32d"]
        .into_iter()
        .for_each(|every| assert_has(create(every).json(2), "60 seconds to 31 days"));
    let id = create("31d").json(0)["id"].as_str().unwrap().to_owned();
    let ticks = [(); 4].map(|()| world.spawn(&["workflow", "schedule", "tick"]));
    assert_eq!(
        ticks
            .map(|tick| Done::of(tick).json(0).as_array().unwrap().len())
            .iter()
            .sum::<usize>(),
        1
    );
    assert_eq!(
        (
            world.read("work/log"),
            world.cli(&["workflow", "schedule", "tick"]).json(0)
        ),
        ("{}.".into(), json!([]))
    );
    let next =
        world.cli(&["workflow", "schedule", "disable", &id]).json(0)["rule"]["next_at"].clone();
    assert_eq!(
        world.cli(&["workflow", "schedule", "enable", &id]).json(0)["rule"]["next_at"],
        next
    );
}

#[tokio::test]
async fn missed_times_fire_once_for_the_latest_or_are_skipped() {
    let world = World::new();
    let workflows = world.open_with(json!({})).await.unwrap().workflows();
    register(&workflows, "w", LOGGING).await;
    let schedules = workflows.schedules();
    let start = "2020-01-01T00:00:00Z".parse().unwrap();
    let create = async |rule: Schedule| {
        schedules
            .create(
                "w",
                "1",
                rule.starting_at(start),
                Some(json!("${{ event.time }}")),
            )
            .await
    };
    let leap = || Schedule::cron("0 9 29 2 *", "Asia/Tokyo");
    assert_eq!(
        create(leap())
            .await
            .unwrap()
            .rule
            .next_at
            .unwrap()
            .to_string(),
        "2020-02-29T00:00:00.000Z"
    );
    create(leap().missed(Missed::Skip)).await.unwrap();
    schedules
        .disable(create(leap()).await.unwrap().id)
        .await
        .unwrap();
    let [run] = &schedules.tick().await.unwrap()[..] else {
        panic!()
    };
    assert!(
        run.inputs
            .as_str()
            .is_some_and(|time| time > "2024" && time.ends_with("-02-29T00:00:00.000Z"))
            && schedules.tick().await.unwrap().is_empty()
    );
    for (cron, zone, fault) in [
        ("* * * * * *", "UTC", "not a cron"),
        ("0 0 30 2 *", "UTC", "matches no time"),
        ("0 0 * * *", "Mars", "no time zone"),
    ] {
        assert_has(create(Schedule::cron(cron, zone)).await.unwrap_err(), fault);
    }
}

#[test]
#[ignore = "needs curl and openssl"]
fn a_signed_curl_delivery_sent_twice_starts_one_run() {
    let world = with_workflow();
    let hook = world
        .cli(&[
            "workflow", "webhook", "create", "w", "1", "--secret", "env:HOOK",
        ])
        .json(0);
    let mut server = world
        .command(&["workflow", "webhook", "serve", "--port", "0"])
        .env("HOOK", "the-signing-secret")
        .spawn()
        .unwrap();
    let line = std::io::BufReader::new(server.stderr.as_mut().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();
    let url = line
        .rsplit(' ')
        .next()
        .unwrap()
        .replace("ID", hook["id"].as_str().unwrap());
    let send = |id: &str, age: u32, key: &str, body: &str| {
        world.write("work/body", body);
        world.bare(&format!(
            r#"t=$(($(date +%s) - {age}))
            s=$( (printf {id}.$t.; cat body) | openssl dgst -sha256 -hmac {key} -binary | base64)
            curl -s --noproxy '*' -o /dev/null -w '%{{http_code}}' -H 'webhook-id: {id}' \
                -H "webhook-timestamp: $t" -H "webhook-signature: v1,AAAA v1,$s" \
                --data-binary @body {url}"#
        ))
    };
    let key = "the-signing-secret";
    let large = " ".repeat((1 << 20) + 1);
    let statuses = [
        send("a", 0, key, "1"),
        send("a", 0, key, "1"),
        send("b", 0, "other", "2"),
        send("c", 400, key, "3"),
        send("d", 0, key, "{"),
        send("e", 0, key, &large),
    ];
    assert_eq!(statuses, ["202", "200", "401", "401", "400", "413"]);
    eventually(|| world.cli(&["workflow", "runs"]).json(0)[0]["status"] == "completed");
    world.bare(&format!("kill {}", server.id()));
    assert_eq!(
        (Done::of(server).code, world.read("work/log")),
        (0, "1.".into())
    );
}

#[tokio::test]
async fn a_github_delivery_is_known_by_its_body() {
    let world = World::new();
    let workflows = world
        .open_with(json!({}))
        .credential("hook", "It's a Secret to Everybody")
        .await
        .unwrap()
        .workflows();
    register(&workflows, "w", LOGGING).await;
    let webhooks = workflows.webhooks();
    let rule = |secret| Webhook::new(WebhookFormat::Github, secret);
    assert!(
        !webhooks
            .create("w", "1", rule("whsec_abc"), None)
            .await
            .unwrap_err()
            .to_string()
            .contains("abc")
    );
    let id = webhooks
        .create(
            "w",
            "1",
            rule("host:hook"),
            Some(json!({"tag": "${{ event.ref }}"})),
        )
        .await
        .unwrap()
        .id;
    let signature = (
        "X-Hub-Signature-256",
        "sha256=bb74e492e71d3929e77ae2bed6ab064229415f86290af45ea5f410396db39ec7",
    );
    let send = async |delivery, body: &str| {
        webhooks
            .ingest(
                id,
                &[signature, ("X-GitHub-Delivery", delivery)],
                body.as_bytes(),
            )
            .await
    };
    assert_eq!(
        send("1", r#"{"ref":"v1"}"#).await.unwrap().inputs,
        json!({"tag": "v1"})
    );
    assert_has(
        send("2", r#"{"ref":"v1"}"#).await.unwrap_err(),
        "is a replay",
    );
    assert_has(
        send("3", r#"{"ref":"v2"}"#).await.unwrap_err(),
        "signature is wrong",
    );
    webhooks.disable(id).await.unwrap();
    assert_has(send("4", "{}").await.unwrap_err(), "no enabled webhook");
    assert_eq!(workflows.runs().list().await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_subscription_fires_once_for_each_event_and_never_for_its_own_doing() {
    let world = World::new();
    let open = async || world.open_with(json!({})).await.unwrap();
    let colossus = open().await;
    let other = open().await.workflows();
    let workflows = colossus.workflows();
    let definition = "
capabilities: [memory.create]
steps:
  - {id: a, type: agent, prompt: hi}
  - {id: b, type: tool, tool: memory.create, arguments: {text: x}}";
    register(&workflows, "w", definition).await;
    colossus.memories().create("before").await.unwrap();
    for event in ["memory.*", "run.completed"] {
        workflows
            .subscriptions()
            .create("w", "1", Subscription::to(event), None)
            .await
            .unwrap();
    }
    let tenant = colossus.for_caller(Caller::user("u")).workflows();
    tenant
        .subscriptions()
        .create("w", "1", Subscription::to("memory.created"), None)
        .await
        .unwrap();
    for (event, remedy) in [
        ("subscription.*", "session run"),
        ("run.faild", "completed failed"),
        ("run", "`run.`"),
    ] {
        let refusal = workflows
            .subscriptions()
            .create("w", "1", Subscription::to(event), None)
            .await
            .unwrap_err();
        assert_has(&refusal, "no event type");
        assert_has(&refusal, remedy);
    }

    let memory = colossus.memories().create("after").await.unwrap();
    for _ in 0..4 {
        let ours = workflows.subscriptions();
        let theirs = other.subscriptions();
        tokio::try_join!(ours.tick(), theirs.tick()).unwrap();
        tokio::try_join!(workflows.drain().into_future(), other.drain().into_future()).unwrap();
    }
    let [second, first] = &workflows.runs().list().await.unwrap()[..] else {
        panic!()
    };
    assert_eq!(
        (
            &first.inputs["context"]["record_id"],
            &second.inputs["event_type"]
        ),
        (&json!(memory.id), &json!("run.completed"))
    );
    assert!(
        tenant.runs().list().await.unwrap().is_empty()
            && colossus.audit().rebuild_indexes().await.unwrap().ok
    );
}
