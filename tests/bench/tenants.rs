//! Measures how a tenant's everyday reads scale with its number of sessions.
//!
//! `SESSIONS=3000` makes the large store smaller, for a quick try.

use std::time::Instant;

use colossus_sdk::testing::{ScriptedModel, ScriptedReply, SeenRequest};
use colossus_sdk::{ActionClass, ApprovalMode, Caller, Colossus, Timestamp, Tool};

use serde_json::json;
use tokio::task::JoinSet;

use crate::compare;
use crate::support::{Nothing, World};

const FEW: usize = 1000;
const USERS: usize = 10;
const RUNS_AT_ONCE: usize = 200;
const PAGE: usize = 20;
const ROUNDS: usize = 301;

/// Compares each read at 100,000 sessions with the same at 1,000.
pub async fn run() {
    let count = std::env::var("SESSIONS").map_or(100_000, |count| count.parse().unwrap());
    let worlds = [World::new(), World::new()];
    let small = tenant_with(&worlds[0], FEW).await;
    let large = tenant_with(&worlds[1], count).await;

    let start = Instant::now();
    search(&large, "parcel").await;
    let seconds = start.elapsed().as_secs_f64();
    println!("the first search, which indexes {count} sessions: {seconds:.2} s");

    let tenants = [&small, &large];
    println!("with {count} sessions over {FEW}:");
    compare_tenants("a page of approvals", tenants, list_approvals).await;
    compare_tenants(
        "a search for a word of all sessions",
        tenants,
        async |tenant| search(tenant, "parcel").await,
    )
    .await;
    compare_tenants(
        "a search for a word of 25 sessions",
        tenants,
        async |tenant| search(tenant, "early parcel").await,
    )
    .await;
    compare_tenants("a month's usage by caller", tenants, report_usage).await;
}

async fn compare_tenants(
    title: &str,
    [small, large]: [&Colossus; 2],
    read: impl AsyncFn(&Colossus),
) {
    compare(
        title,
        ROUNDS,
        async || read(small).await,
        async || read(large).await,
    )
    .await;
}

/// Makes a tenant whose users have one run in each session. One run in seven waits for a refund.
async fn tenant_with(world: &World, sessions: usize) -> Colossus {
    let model = ScriptedModel::new().answer(async |request: SeenRequest| {
        let reply = ScriptedReply::new();
        if request.messages[0].content().starts_with("Refund") {
            return Ok(reply.call("refund", json!({})));
        }
        Ok(reply.say("It is on its way."))
    });
    let refund = Tool::new(
        ActionClass::Mutation,
        "refund",
        "",
        async |_: Nothing, _| Ok(()),
    );
    let open = world.open().model(model).tool(refund);
    let root = open.approval_mode(ApprovalMode::Defer).await.unwrap();
    let tenant = root.for_caller(Caller::user("acme"));

    let talk = |number: usize| {
        let verb = if number.is_multiple_of(7) {
            "Refund"
        } else {
            "Find"
        };
        let age = if number < 25 * USERS { "early" } else { "late" };
        let run = user(&tenant, number % USERS).run(format!("{verb} my {age} parcel {number}"));
        async move { assert_eq!(run.await.is_err(), verb == "Refund") }
    };
    for first in (0..sessions).step_by(RUNS_AT_ONCE) {
        let runs: JoinSet<_> = (first..sessions.min(first + RUNS_AT_ONCE))
            .map(talk)
            .collect();
        runs.join_all().await;
    }
    tenant
}

fn user(tenant: &Colossus, number: usize) -> Colossus {
    tenant.for_caller(Caller::user(&format!("user{number}")))
}

async fn list_approvals(tenant: &Colossus) {
    let page = tenant.approvals().list().within().limit(PAGE);
    assert_eq!(page.await.unwrap().len(), PAGE);
}

async fn search(tenant: &Colossus, words: &str) {
    let page = user(tenant, 0).sessions().list().search(words).limit(PAGE);
    assert_eq!(page.await.unwrap().len(), PAGE);
}

async fn report_usage(tenant: &Colossus) {
    let month = Timestamp::now().start_of_month();
    let rows = tenant.usage().since(month).by_caller().await.unwrap();
    assert_eq!(rows.len(), USERS);
}
