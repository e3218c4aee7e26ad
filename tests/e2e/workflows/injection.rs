//! A value stays a value in a command and in a request.

use colossus_sdk::Tool;
use colossus_sdk::testing::MemoryStore;
use colossus_sdk::workflow::{Schedule, WorkflowStatus};
use serde_json::{Value, json};

use super::results::saving;
use super::{Paid, pay, register, run};
use crate::support::{Server, Turn, World, assert_has};

#[tokio::test]
async fn a_value_that_turns_out_to_be_code_fails_its_step() {
    let world = World::new();
    let workflows = world.open_with(json!({})).await.unwrap().workflows();
    let command = async |arguments, inputs| {
        run(
            &workflows,
            &saving("shell.run", arguments, "${{ steps.a.output.stdout }}"),
            inputs,
        )
        .await
        .error
    };
    for (arguments, inputs) in [
        (
            json!({"argv": "${{ [inputs[0], '-c', 'echo ' + inputs[1]] }}"}),
            json!(["sh", "x; touch ran"]),
        ),
        (
            json!({"argv": "${{ inputs }}"}),
            json!(["env", "sh", "-ec", "touch ran"]),
        ),
        (
            json!({"argv": ["${{ inputs[0] }}", "-c", "echo ${{ inputs[1] }}"]}),
            json!(["sh", "x; touch ran"]),
        ),
        (
            json!({"argv": ["sh", "${{ inputs[0] }}", "${{ inputs[1] }}"]}),
            json!(["-c", "touch ran"]),
        ),
        (
            json!({"argv": ["bash", "-c", "true"], "env": "${{ inputs }}"}),
            json!({"BASH_ENV": "$(touch ran)"}),
        ),
    ] {
        assert_has(
            command(arguments, inputs).await.unwrap(),
            "an expression cannot",
        );
    }
    assert!(!world.path("work/ran").exists());

    let as_arguments = json!({"argv": r#"${{ ['sh', '-c', 'printf %s/ "$@"', 'sh'] + inputs }}"#});
    assert!(
        command(as_arguments, json!(["-c", "; touch ran"]))
            .await
            .is_none()
    );
    assert_eq!(world.read("work/out"), "-c/; touch ran/");
}

#[tokio::test]
async fn a_value_stays_one_parameter_one_segment_or_one_header() {
    let world = World::new();
    let server = Server::answering(|_| Turn::raw("{}"));
    let settings = json!({"sandbox": {"networkDestinations": [server.origin]}});
    let workflows = world.open_with(settings).await.unwrap().workflows();
    let request = async |arguments: Value, value: &str| {
        let inputs = json!({"origin": server.origin, "v": value});
        run(&workflows, &saving("network.http", arguments, ""), inputs)
            .await
            .error
    };
    let url = |rest: &str| json!({"url": format!("${{{{ inputs.origin }}}}{rest}")});
    for (arguments, value, target) in [
        (
            url("/find?q=${{ inputs.v }}&dry_run=1"),
            "R&D #1+é",
            "/find?q=r%26d%20%231%2b%c3%a9&dry_run=1",
        ),
        (
            url("/users/${{ inputs.v }}/posts"),
            "../admin?x=%2e",
            "/users/..%2fadmin%3fx%3d%252e/posts",
        ),
        (
            url("/repos/${{ inputs.v.split('/') }}"),
            "owner/my repo",
            "/repos/owner/my%20repo",
        ),
        (
            json!({"url": "${{ inputs.origin + '/find?q=' + inputs.v }}"}),
            "a&b=c",
            "/find?q=a%26b%3dc",
        ),
        (
            json!({"url": "${{ inputs.v }}"}),
            &format!("{}/next?a=1&b=2", server.origin),
            "/next?a=1&b=2",
        ),
    ] {
        assert!(request(arguments, value).await.is_none());
        assert_has(
            server.requests().pop().unwrap().head,
            &format!("get {target} http"),
        );
    }
    let form = json!({"url": server.origin, "method": "POST", "body": "q=${{ inputs.v }}&dry_run=1",
        "headers": {"Content-Type": "application/x-www-form-urlencoded"}});
    assert!(request(form, "a&dry_run=0").await.is_none());
    assert_eq!(
        server.requests().pop().unwrap().text,
        "q=a%26dry_run%3D0&dry_run=1"
    );

    let text = json!({"url": server.origin, "method": "POST",
        "body": r#"{"title": "${{ inputs.v }}", "draft": true}"#});
    let title = r#"a", "admin": "yes"#;
    assert!(request(text, title).await.is_none());
    let body: Value = serde_json::from_str(&server.requests().pop().unwrap().text).unwrap();
    assert_eq!(body, json!({"title": title, "draft": true}));

    let sent = server.requests().len();
    for (arguments, value, cause) in [
        (
            url("/users/${{ inputs.v }}/posts"),
            "..",
            "a segment of the URL's path",
        ),
        (
            url("/users/${{ inputs.v }}"),
            "",
            "a segment of the URL's path",
        ),
        (
            url("/files/${{ inputs.v.split('/') }}"),
            "a/../../admin",
            "a segment of the URL's path",
        ),
        (
            url("${{ inputs.v }}/posts"),
            "/admin?",
            "a part of its host or its port",
        ),
        (
            json!({"url": server.origin, "headers": {"x-title": "${{ inputs.v }}"}}),
            "a\r\nx-admin: 1",
            "line break",
        ),
    ] {
        assert_has(request(arguments, value).await.unwrap(), cause);
    }
    assert_eq!(server.requests().len(), sent);
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Address {
    url: String,
}

/// Registering against a host's own `web.fetch`, which has no rules for URLs, stores what an
/// earlier release could have stored.
#[tokio::test]
async fn a_registered_definition_that_breaks_a_rule_takes_no_step() {
    let world = World::new();
    let store = MemoryStore::new();
    let paid = Paid::default();
    let own_fetch = Tool::read("web.fetch", "", async |Address { url }, _| Ok(url));
    let earlier = world.open().store(store.clone()).tool(pay(&paid));
    let earlier = earlier.tool(own_fetch).await.unwrap().workflows();
    let old = r#"
capabilities: [pay, web.fetch]
steps:
  - {id: charge, type: tool, tool: pay, arguments: {n: 7}}
  - {id: tell, type: tool, tool: web.fetch, arguments: {url: "${{ (inputs + '/a').trim() }}"}}"#;
    register(&earlier, "old", old).await;
    let calling = "capabilities: [pay, web.fetch]\n\
                   steps: [{id: call, type: workflow, workflow: old, version: '1'}]";
    register(&earlier, "calling", calling).await;
    let server = Server::answering(|_| Turn::raw("{}"));
    let origin = json!(server.origin);
    let queued = earlier.queue("old", "1", origin.clone()).await.unwrap();

    let settings = json!({"sandbox": {"networkDestinations": [server.origin]}});
    let later = world.open_with(settings).store(store).tool(pay(&paid));
    let workflows = later.await.unwrap().workflows();
    let failed = workflows.runs().resume(queued.id).await.unwrap();
    assert_eq!(failed.status, WorkflowStatus::Failed);
    let hourly = Schedule::cron("0 * * * *", "UTC");
    let schedules = workflows.schedules();
    for refusal in [
        failed.error.unwrap(),
        workflows.run("old", "1", origin.clone()).await.unwrap_err(),
        workflows.run("calling", "1", origin).await.unwrap_err(),
        schedules
            .create("old", "1", hourly, None)
            .await
            .unwrap_err(),
    ] {
        assert_has(&refusal, "cannot be started");
        assert_has(&refusal, "in step `tell`");
        assert_has(&refusal, "register it as a new version");
    }
    assert!(paid.lock().unwrap().is_empty());
    assert_eq!(workflows.list().await.unwrap().len(), 2);
    assert_eq!(workflows.outline("old", "1").await.unwrap().len(), 2);
    workflows.get("old", "1").await.unwrap();
}
