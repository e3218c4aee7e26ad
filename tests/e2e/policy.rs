use colossus_sdk::ToolStatus::*;
use colossus_sdk::ports::{Policy, async_trait};
use colossus_sdk::{EffectRequest, ErrorKind, Model, PolicyDecision, Result};
use serde_json::{Value, json};

use crate::support::services::{SAMPLE_POLICY, Service};
use crate::support::*;

fn opa_at(origin: &str, more: Value) -> Value {
    json!({"policy": merged(json!({"kind": "opa", "base_url": origin, "require_post_effect": true}), more)})
}

#[tokio::test]
#[ignore = "needs opa"]
async fn the_sample_policy_decides_before_and_after_with_obligations() {
    let world = World::new();
    let opa = Service::opa(&world, SAMPLE_POLICY);
    let open = |more| world.open_with(opa_at(&format!("http://{}", opa.address), more));
    world.write("work/people", "Ann 123-45-6789");
    world.write("work/plans", "CONFIDENTIAL");
    let (read, sh) =
        (|path| ("filesystem.read", json!({"path": path})), |line| ("shell.run", json!({"command": line})));
    let results = try_calls(open(json!({})), [read("people"), read("plans"), sh("git push"), sh("seq 99999")]).await;
    assert_eq!(
        (statuses(&results), &*results[0].content),
        (vec![Completed, Failed, Denied, Completed], "Ann [REDACTED]")
    );
    assert!(
        results[1].content.contains("marked confidential")
            && results[2].content.contains("every push")
            && results[3].content.len() <= 20_000
    );

    assert!(open(json!({})).await.unwrap().check_policy().await.ready);
    assert_has(
        &open(json!({"decision_path": "no/such"})).await.unwrap().check_policy().await.checks[2].detail,
        "is undefined",
    );
    let colossus = open(json!({})).model(Model::echo()).await.unwrap();
    drop(opa);
    assert_eq!(colossus.run("go").await.unwrap_err().kind(), ErrorKind::Denied);
}

#[tokio::test]
async fn whatever_is_no_clear_decision_is_a_denial() {
    let (world, ruling) = (World::new(), |result| Turn::json(200, json!({"result": result})));
    for (answer, says) in [
        (Turn::json(200, json!({})), "undefined"),
        (Turn::json(500, json!({"message": "conflict", "result": true})), "conflict"),
        (ruling(json!("allow")), "no decision"),
        (ruling(json!({"decision": "allow", "obligations": {"notify": "ann"}})), "notify"),
        (ruling(json!(false)), "OPA denies"),
        (Turn { hangs: true, ..Turn::raw("{") }, "broke off"),
        (Turn::raw(" ".repeat(2 << 20)), "over the limit"),
    ] {
        let opa = Server::new([answer]);
        let colossus = world
            .open_with(opa_at(&opa.origin, json!({"timeout_ms": if says == "broke off" { 1000 } else { 60_000 }})))
            .await
            .unwrap();
        let error = colossus.call_tool("echo", json!({"message": "x"})).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Denied);
        assert_has(error, says);
    }
}

struct Hasty;

#[async_trait]
impl Policy for Hasty {
    async fn decide(&self, request: &EffectRequest) -> Result<PolicyDecision> {
        Ok(if request.tool.is_some() {
            PolicyDecision::allow().timeout(std::time::Duration::from_millis(50))
        } else {
            PolicyDecision::allow().redact("x")
        })
    }
}

#[tokio::test]
async fn a_hosts_obligations_hold_beside_opas_and_one_that_cannot_be_met_denies() {
    let (world, opa) = (World::new(), Server::answering(|_| Turn::json(200, json!({"result": true}))));
    let stuck = colossus_sdk::Tool::read("stuck", "", async |_: Nothing, _| Ok(std::future::pending::<u8>().await));
    let colossus =
        world.open_with(opa_at(&opa.origin, json!({}))).policy(Hasty).tool(stuck).model(Model::echo()).await.unwrap();
    assert_has(colossus.call_tool("stuck", json!({})).await.unwrap_err(), "only 50 ms");
    assert_has(
        colossus
            .call_tool("shell.run", json!({"command": "sleep 600"}))
            .await
            .unwrap_or_else(|error| error.to_string()),
        "cancelled",
    );
    assert_eq!(colossus.run("go").await.unwrap_err().kind(), ErrorKind::Denied);
}
