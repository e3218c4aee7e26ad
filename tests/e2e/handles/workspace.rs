//! The journal, the doctors, providers and extensions.

use colossus_sdk::{ApprovalMode, ErrorKind, McpServer, OpenApiImport, PluginSource};
use serde_json::json;

use super::{Kind, Subject};
use crate::plugins::write_plugin;
use crate::support::{Server, Turn, World, assert_has};

for_both!(
    the_journal_is_audited,
    the_workspace_is_described_and_examined,
    providers_are_listed_and_tried,
    an_mcp_server_is_listed_and_called,
    plugins_are_administered,
    integrations_are_administered,
);

/// A workspace whose owner consents to administrative changes.
async fn consenting(kind: Kind) -> Subject {
    let open = |world: &World| world.open().approval_mode(ApprovalMode::FullAccess);
    Subject::with(kind, open).await
}

async fn the_journal_is_audited(kind: Kind) {
    let subject = Subject::new(kind).await;
    subject.handle.run("go").await.unwrap();
    let verified = read!(subject.audit().verify());
    assert!(verified.ok);
    let records = read!(subject.audit().records(1, usize::MAX));
    assert_eq!(records.len() as u64, verified.event_count);

    read!(subject.audit().anchor_status());
    read!(subject.audit().exporter_status());
    read!(subject.audit().drain());
    let audit = subject.handle.audit();
    assert!(audit.verify_with(|_, _| {}).await.unwrap().ok);
    assert!(audit.rebuild_indexes().await.unwrap().ok);
    let tomorrow = (std::time::SystemTime::now() + std::time::Duration::from_hours(24)).into();
    assert_eq!(audit.preview_prune(tomorrow).await.unwrap().erased, 1);
    assert_eq!(audit.prune(tomorrow).await.unwrap().erased, 1);
    assert!(audit.compact().await.unwrap().bytes_after > 0);
}

async fn the_workspace_is_described_and_examined(kind: Kind) {
    let subject = Subject::new(kind).await;
    let effective = subject.handle.effective();
    assert_eq!(json!(effective), json!(subject.host.effective()));
    assert!(effective.tools.iter().any(|tool| tool.id == "shell.run"));

    assert!(read!(subject.check_state()).ready);
    let policy = subject.handle.check_policy().await;
    assert!(policy.ready);
    assert_eq!(json!(policy), json!(subject.host.check_policy().await));
    let sandbox = subject.handle.check_sandbox().await.unwrap();
    assert!(!sandbox.checks.is_empty());
    assert!(subject.handle.damage().is_none());
}

async fn providers_are_listed_and_tried(kind: Kind) {
    let server = Server::answering(|request| {
        if request.head.starts_with("get") {
            Turn::json(200, json!({"data": [{"id": "scripted"}]}))
        } else {
            Turn::error(400, "not now")
        }
    });
    let subject = Subject::with(kind, |world| world.open_with(server.document())).await;
    let providers = subject.handle.providers();
    assert_eq!(json!(providers.profiles())[0]["id"], "p");
    assert_eq!(json!(providers.models())[0]["id"], "m");
    let routes = subject.host.providers().routes();
    assert_eq!(json!(providers.routes()), json!(routes));

    assert_eq!(read!(subject.providers().discover("p"))[0].id, "scripted");
    assert!(read!(subject.providers().check_provider(None)).checks[0].ok);
    let explaining = providers.include_responses();
    let mut report = explaining.check_model(Some("m")).await.unwrap();
    let exchange = report.checks.remove(0).provider_response.unwrap();
    assert_has(exchange.body, "not now");
}

async fn an_mcp_server_is_listed_and_called(kind: Kind) {
    let subject = Subject::with(kind, |world| {
        world.write("work/unruly.sh", include_str!("../../mcp/unruly.sh"));
        let folder = world.path("work");
        let server = McpServer::stdio("sh", ["unruly.sh", folder.to_str().unwrap(), ""]);
        let open = world.open().mcp_server("s", server.allowed_tools(["ok"]));
        open.allow("mcp.call")
    })
    .await;
    let mcp = subject.handle.mcp();
    assert_eq!(json!(mcp.servers())[0]["id"], "s");
    assert_eq!(read!(subject.mcp().tools("s")).tools[0].id, "ok");
    assert!(read!(subject.mcp().check("s")).checks[0].ok);
    assert_has(mcp.call("s", "ok", json!({})).await.unwrap(), "ok");
    let unlisted = mcp.call("s", "die", json!({})).await.unwrap_err();
    assert_eq!(unlisted.kind(), ErrorKind::Denied);
}

async fn plugins_are_administered(kind: Kind) {
    let subject = consenting(kind).await;
    write_plugin(&subject.world, json!({}));
    let source = PluginSource::new(subject.world.path("demo").to_str().unwrap());
    let plugins = subject.handle.plugins();
    let digest = read!(subject.plugins().validate(source.clone())).digest;
    assert!(
        !plugins
            .install(source.digest(digest))
            .await
            .unwrap()
            .enabled
    );

    plugins.enable("demo").await.unwrap();
    assert!(read!(subject.plugins().get("demo")).enabled);
    plugins.disable("demo").await.unwrap();
    assert!(!read!(subject.plugins().list())[0].enabled);
    plugins.uninstall("demo").await.unwrap();
    assert!(read!(subject.plugins().list()).is_empty());
}

async fn integrations_are_administered(kind: Kind) {
    let subject = consenting(kind).await;
    let document = json!({
        "openapi": "3.0.3",
        "info": {"title": "Pets"},
        "servers": [{"url": "https://pets.example.com"}],
        "paths": {"/pets": {"get": {"operationId": "list"}}},
    });
    subject.world.write("pets.json", document.to_string());
    let integrations = subject.handle.integrations();
    let import = OpenApiImport::new("zoo", subject.world.path("pets.json"));
    assert_eq!(
        integrations.import(import).await.unwrap().operations.len(),
        1
    );

    integrations.connect("zoo", None).await.unwrap();
    assert!(read!(subject.integrations().get("zoo")).connected);
    integrations.disconnect("zoo").await.unwrap();
    assert!(!read!(subject.integrations().list())[0].connected);
    integrations.remove("zoo").await.unwrap();
    assert!(read!(subject.integrations().list()).is_empty());
}
