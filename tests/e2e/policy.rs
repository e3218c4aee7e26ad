//! OPA and the host's own policy: decisions, obligations and failures.

use colossus_sdk::ToolStatus::*;
use colossus_sdk::ports::{Policy, async_trait};
use colossus_sdk::{EffectRequest, ErrorKind, Model, PolicyDecision, Result};
use serde_json::{Value, json};

use crate::support::services::{SAMPLE_POLICY, Service};
use crate::support::*;

fn opa_at(origin: &str, more: Value) -> Value {
    let policy = json!({"kind": "opa", "base_url": origin, "require_post_effect": true});
    json!({"policy": merged(policy, more)})
}

#[tokio::test]
#[ignore = "needs opa"]
async fn the_sample_policy_decides_before_and_after_with_obligations() {
    let world = World::new();
    let opa = Service::opa(&world, SAMPLE_POLICY);
    let open = |more| world.open_with(opa_at(&format!("http://{}", opa.address), more));
    world.write("work/people", "Ann 123-45-6789");
    world.write("work/plans", "CONFIDENTIAL");
    let read = |path| ("filesystem.read", json!({"path": path}));
    let sh = |line| ("shell.run", json!({"command": line}));
    let results = try_calls(
        open(json!({})),
        [
            read("people"),
            read("plans"),
            sh("git push"),
            sh("seq 99999"),
        ],
    )
    .await;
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
        &open(json!({"decision_path": "no/such"}))
            .await
            .unwrap()
            .check_policy()
            .await
            .checks[1]
            .detail,
        "is undefined",
    );
    let colossus = open(json!({})).model(Model::echo()).await.unwrap();
    drop(opa);
    assert_eq!(
        colossus.run("go").await.unwrap_err().kind(),
        ErrorKind::Denied
    );
}

#[tokio::test]
async fn whatever_is_no_clear_decision_is_a_denial() {
    let world = World::new();
    let ruling = |result| Turn::json(200, json!({"result": result}));
    for (answer, says) in [
        (Turn::json(200, json!({})), "undefined"),
        (
            Turn::json(500, json!({"message": "conflict", "result": true})),
            "conflict",
        ),
        (ruling(json!("allow")), "no decision"),
        (
            ruling(json!({"decision": "allow", "obligations": {"notify": "ann"}})),
            "notify",
        ),
        (ruling(json!(false)), "OPA denies"),
        (
            Turn {
                hangs: true,
                ..Turn::raw("{")
            },
            "broke off",
        ),
        (Turn::raw(" ".repeat(2 << 20)), "over the limit"),
    ] {
        let opa = Server::new([answer]);
        let colossus = world
            .open_with(opa_at(
                &opa.origin,
                json!({"timeout_ms": if says == "broke off" { 1000 } else { 60_000 }}),
            ))
            .await
            .unwrap();
        let error = colossus
            .call_tool("echo", json!({"message": "x"}))
            .await
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Denied);
        assert_has(error, says);
    }
}

#[tokio::test]
async fn opa_is_sent_its_credential() {
    let world = World::new();
    let opa = Server::answering(|_| Turn::json(200, json!({"result": true})));
    let settings = opa_at(&opa.origin, json!({"credential_reference": "host:opa"}));
    let colossus = world
        .open_with(settings)
        .credential("opa", "made-up-opa-token")
        .await
        .unwrap();

    colossus
        .call_tool("echo", json!({"message": "x"}))
        .await
        .unwrap();

    assert_eq!(
        opa.requests()[0].header("authorization").unwrap(),
        "Bearer made-up-opa-token"
    );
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
    let world = World::new();
    let opa = Server::answering(|_| Turn::json(200, json!({"result": true})));
    let stuck = colossus_sdk::Tool::read("stuck", "", async |_: Nothing, _| {
        Ok(std::future::pending::<u8>().await)
    });
    let colossus = world
        .open_with(opa_at(&opa.origin, json!({})))
        .policy(Hasty)
        .tool(stuck)
        .model(Model::echo())
        .await
        .unwrap();
    assert_has(
        colossus.call_tool("stuck", json!({})).await.unwrap_err(),
        "only 50 ms",
    );
    assert_has(
        colossus
            .call_tool("shell.run", json!({"command": "sleep 600"}))
            .await
            .unwrap_or_else(|error| error.to_string()),
        "cancelled",
    );
    assert_eq!(
        colossus.run("go").await.unwrap_err().kind(),
        ErrorKind::Denied
    );
}

#[tokio::test]
#[ignore = "needs opa"]
async fn a_built_in_function_that_fails_does_not_skip_a_deny_rule() {
    let world = World::new();
    let policy = "package colossus\ndefault decision := true\n\
                  decision := false if to_number(input.request.arguments.message) > 100\n";
    let opa = Service::opa(&world, policy);
    let colossus = world
        .open_with(opa_at(&format!("http://{}", opa.address), json!({})))
        .await
        .unwrap();
    let pay = async |amount: &str| colossus.call_tool("echo", json!({"message": amount})).await;
    pay("10").await.unwrap();
    assert_has(pay("1000").await.unwrap_err(), "OPA denies");
    let error = pay("1,000").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Denied);
    assert_has(error, "to_number");
}

/// Errs or panics, before an effect or after it, as the echoed message says.
struct Faulty;

impl Faulty {
    fn fail_at(phase: &str, request: &EffectRequest) -> Result<PolicyDecision> {
        match request.arguments["message"]
            .as_str()
            .and_then(|message| message.strip_prefix(phase))
        {
            Some(" err") => Err(colossus_sdk::Error::new(
                ErrorKind::Storage,
                "the rules cannot be read",
            )),
            Some(" panic") => panic!("the rules cannot be read"),
            _ => Ok(PolicyDecision::allow()),
        }
    }
}

#[async_trait]
impl Policy for Faulty {
    async fn decide(&self, request: &EffectRequest) -> Result<PolicyDecision> {
        Self::fail_at("before", request)
    }

    fn reviews_output(&self) -> bool {
        true
    }

    async fn review(&self, request: &EffectRequest, _: &str) -> Result<PolicyDecision> {
        Self::fail_at("after", request)
    }
}

#[tokio::test]
async fn a_hosts_policy_that_errs_or_panics_lets_nothing_through() {
    let world = World::new();
    let opa = Server::answering(|_| Turn::json(200, json!({"result": true})));
    for settings in [json!({}), opa_at(&opa.origin, json!({}))] {
        let messages = [
            "before err",
            "before panic",
            "after err",
            "after panic",
            "fine",
        ];
        let calls = messages.map(|message| ("echo", json!({"message": message})));
        let results = try_calls(world.open_with(settings).policy(Faulty), calls).await;
        assert_eq!(
            statuses(&results),
            [Denied, Denied, Failed, Failed, Completed]
        );
        results[..4]
            .iter()
            .for_each(|result| assert_has(&result.content, "the policy could not decide"));
    }
}
