//! Redaction changes what is stored and shown, and never what a step computes with.

use colossus_sdk::testing::{MemoryStore, ScriptedModel};
use colossus_sdk::workflow::{WorkflowSource, WorkflowStatus, Workflows};
use colossus_sdk::{ActionClass, Cx, Open, Tool};
use serde_json::json;

use super::results::{OUTPUT, saving};
use super::{register, run, yaml};
use crate::support::{Nothing, Server, Turn, World, assert_has, entries, holds};

const SECRET: &str = "made-up+7f3a91c2e5d8";
const SETTINGS: &str = "key = made-up+7f3a91c2e5d8\nlog = [REDACTED]\n";

/// A workspace with a file that holds a credential. Each `open` stands for another process.
struct Fixture {
    world: World,
    store: MemoryStore,
}

impl Fixture {
    fn new() -> Self {
        let world = World::new();
        world.write("work/settings", SETTINGS);
        Self {
            world,
            store: MemoryStore::new(),
        }
    }

    fn open(&self) -> Open {
        self.world
            .open_with(json!({}))
            .store(self.store.clone())
            .credential("key", SECRET)
    }

    async fn workflows(&self) -> Workflows {
        self.open().await.unwrap().workflows()
    }

    #[track_caller]
    fn assert_journal_lacks(&self, text: &str) {
        assert!(
            !entries(&self.store)
                .iter()
                .any(|(_, value)| holds(value, text))
        );
    }
}

/// Takes `first`, waits for an approval, and then writes `content`.
fn pausing(first: &str, content: &str) -> String {
    let save = json!({"id": "save", "type": "tool", "tool": "filesystem.write",
        "arguments": {"path": "out", "content": content}});
    format!(
        "capabilities: [filesystem.read, filesystem.write, shell.run]\n\
         steps: [{first}, {{id: ok, type: approval, prompt: '?'}}, {save}]"
    )
}

const READ: &str = "{id: a, type: tool, tool: filesystem.read, arguments: {path: settings}}";
const CAT: &str = "{id: a, type: tool, tool: shell.run, arguments: {command: 'cat settings'}}";

#[tokio::test]
async fn a_file_with_a_credential_is_copied_right_and_stored_redacted() {
    let fixture = Fixture::new();
    let copy = Tool::new(
        ActionClass::Mutation,
        "copy",
        "",
        async |_: Nothing, cx: Cx| Ok(cx.read_file("settings").await?),
    );
    let workflows = fixture.open().tool(copy).await.unwrap().workflows();
    for definition in [
        saving("filesystem.read", json!({"path": "settings"}), OUTPUT),
        saving(
            "shell.run",
            json!({"command": "cat settings"}),
            "${{ steps.a.output.stdout }}",
        ),
        saving("copy", json!({}), OUTPUT),
    ] {
        fixture.world.write("work/out", "");
        assert_eq!(
            run(&workflows, &definition, json!({})).await.status,
            WorkflowStatus::Completed
        );
        assert_eq!(fixture.world.read("work/out"), SETTINGS);
    }
    let emitting = "steps: [{id: a, type: emit, value: '${{ inputs.list }}'}]";
    let shown = run(&workflows, emitting, json!({"list": [SECRET], SECRET: 1})).await;
    assert_eq!(
        shown.inputs,
        json!({"list": ["[REDACTED]"], "[REDACTED]": 1})
    );
    assert_eq!(shown.outputs, Some(json!({"a": ["[REDACTED]"]})));
    fixture.assert_journal_lacks(SECRET);
}

#[tokio::test]
async fn after_a_restart_a_secret_is_read_again_or_the_step_that_needs_it_fails() {
    let emitted = format!("{READ}, {{id: b, type: emit, value: '${{{{ steps.a.output }}}}'}}");
    let inner = format!(
        "capabilities: [shell.run]\n\
         steps: [{CAT}, {{id: b, type: emit, value: '${{{{ steps.a.output }}}}'}}]"
    );
    let calling = "{id: a, type: workflow, workflow: inner, version: '1'}";
    let inputs = json!({"key": SECRET, "plain": "text"});
    for (first, content, is_restarted, expected) in [
        (READ, OUTPUT, true, Some(SETTINGS)),
        (&emitted, "${{ steps.b.output }}", true, Some(SETTINGS)),
        (CAT, "${{ steps.a.output.stdout }}", false, Some(SETTINGS)),
        (CAT, "${{ steps.a.output.stdout }}", true, None),
        (
            CAT,
            "${{ steps.a.output.exit_code }} ${{ inputs.plain }}",
            true,
            Some("0 text"),
        ),
        (
            calling,
            "${{ steps.a.output.b.stdout }}",
            false,
            Some(SETTINGS),
        ),
        (calling, "${{ steps.a.output.b.stdout }}", true, None),
        (READ, "${{ inputs.key }}", false, Some(SECRET)),
        (READ, "${{ inputs.key }}", true, None),
    ] {
        let fixture = Fixture::new();
        let workflows = fixture.workflows().await;
        register(&workflows, "inner", &inner).await;
        let id = run(&workflows, &pausing(first, content), inputs.clone())
            .await
            .id;
        let runs = if is_restarted {
            fixture.workflows().await.runs()
        } else {
            workflows.runs()
        };
        runs.input(id, None, json!(true)).await.unwrap();
        let ended = runs.resume(id).await.unwrap();
        match expected {
            Some(expected) => assert_eq!(
                fixture.world.read("work/out"),
                expected,
                "{:?}",
                ended.error
            ),
            None => assert_has(
                ended.error.unwrap(),
                "it held a secret, which is never stored",
            ),
        }
        fixture.assert_journal_lacks(SECRET);
    }
}

#[tokio::test]
async fn a_file_that_has_changed_since_is_not_taken_for_the_one_that_was_read() {
    let fixture = Fixture::new();
    let id = run(
        &fixture.workflows().await,
        &pausing(READ, OUTPUT),
        json!({}),
    )
    .await
    .id;
    fixture
        .world
        .write("work/settings", format!("{SETTINGS}more\n"));
    let runs = fixture.workflows().await.runs();
    runs.input(id, None, json!(true)).await.unwrap();
    assert_has(
        runs.resume(id).await.unwrap().error.unwrap(),
        "it held a secret",
    );
}

#[tokio::test]
async fn ordinary_data_survives_a_restart_whatever_it_looks_like() {
    let fixture = Fixture::new();
    let inputs = json!({"prior_authorization": "granted", "log": "name: [REDACTED]"});
    let content = "${{ inputs.prior_authorization }}, ${{ inputs.log }}";
    let waiting = run(
        &fixture.workflows().await,
        &pausing(READ, content),
        inputs.clone(),
    )
    .await;
    let runs = fixture.workflows().await.runs();
    runs.input(waiting.id, None, json!(true)).await.unwrap();
    assert_eq!(runs.resume(waiting.id).await.unwrap().inputs, inputs);
    assert_eq!(fixture.world.read("work/out"), "granted, name: [REDACTED]");
}

#[tokio::test]
async fn an_expression_cannot_make_a_secret_unrecognisable() {
    let fixture = Fixture::new();
    let workflows = fixture.workflows().await;
    let save = async |content| {
        run(
            &workflows,
            &saving("filesystem.read", json!({"path": "settings"}), content),
            json!({}),
        )
        .await
        .error
    };
    for content in [
        "${{ steps.a.output.upperAscii() }}",
        "${{ steps.a.output.split('+')[1] }}",
    ] {
        assert_has(
            save(content).await.unwrap(),
            "would split or change a secret",
        );
    }
    assert_has(
        save("${{ {'a': 1}[steps.a.output.split('+')[0]] }}")
            .await
            .unwrap(),
        "has no value",
    );
    assert!(
        save("${{ size(steps.a.output) }}: ${{ steps.a.output.split('\\n')[0].split(' ')[2] }}")
            .await
            .is_none()
    );
    assert_eq!(
        fixture.world.read("work/out"),
        format!("{}: {SECRET}", SETTINGS.len())
    );
    for part in ["made-up", "MADE-UP", "7f3a91c2e5d8"] {
        fixture.assert_journal_lacks(part);
    }
}

#[tokio::test]
async fn an_agents_marker_is_not_saved_in_place_of_a_secret() {
    let fixture = Fixture::new();
    let model = ScriptedModel::new()
        .say("key = [REDACTED]")
        .say("Dear [REDACTED]");
    let workflows = fixture.open().model(model).await.unwrap().workflows();
    let definition = r#"
capabilities: [filesystem.write]
steps:
  - {id: a, type: agent, prompt: "${{ inputs }}"}
  - id: save
    type: tool
    tool: filesystem.write
    arguments: {path: out, content: "${{ steps.a.output }}"}"#;
    let tidied = run(
        &workflows,
        definition,
        json!(format!("Tidy this: key={SECRET}")),
    )
    .await;
    assert_has(
        tidied.error.unwrap(),
        "a redaction marker in place of a secret",
    );
    run(
        &workflows,
        definition,
        json!("Write [REDACTED] for each name: Dear Ann"),
    )
    .await;
    assert_eq!(fixture.world.read("work/out"), "Dear [REDACTED]");
}

#[tokio::test]
async fn a_request_carries_the_real_credential_and_a_definition_may_not_hold_one() {
    let fixture = Fixture::new();
    let server = Server::answering(|_| Turn::raw("{}"));
    let open = fixture
        .world
        .open_with(json!({"sandbox": {"networkDestinations": [server.origin]}}));
    let workflows = open
        .store(fixture.store.clone())
        .credential("key", SECRET)
        .await
        .unwrap()
        .workflows();
    let request = |token: &str| {
        let url = format!("{}/?key=${{{{ inputs }}}}", server.origin);
        saving(
            "network.http",
            json!({"url": url, "headers": {"Authorization": format!("Bearer {token}")}}),
            "",
        )
    };
    assert_eq!(
        run(&workflows, &request("${{ inputs }}"), json!(SECRET))
            .await
            .status,
        WorkflowStatus::Completed
    );
    assert_has(&server.requests()[0].head, "/?key=made-up%2b7f3a91c2e5d8 ");
    assert_has(
        &server.requests()[0].head,
        &format!("authorization: bearer {SECRET}"),
    );
    fixture.assert_journal_lacks("7f3a91c2e5d8");

    let refusal = workflows
        .register(WorkflowSource::yaml(yaml("w", &request("abc-DEF-123456"))))
        .await
        .unwrap_err();
    assert_has(refusal, "holds a credential");
}
