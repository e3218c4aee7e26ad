//! Exports of evidence to the clouds' storage.

use serde_json::json;

use super::clouds::cli;
use crate::support::services::Service;
use crate::support::*;

#[test]
#[ignore = "needs SeaweedFS and curl"]
fn evidence_reaches_a_real_s3_server_that_checks_signatures() {
    let world = World::new();
    let identity = json!({"name": "app", "credentials": [{"accessKey": "AKIDMADEUP", "secretKey": "made-up-secret"}], "actions": ["Admin", "Read", "Write", "List"]});
    world.write("s3.json", json!({"identities": [identity]}).to_string());
    let weed = format!("{}/bin/weed", std::env::var("COLOSSUS_TEST_S3").unwrap());
    let listeners = [(); 7].map(|()| std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let names = [
        "master.port",
        "master.port.grpc",
        "volume.port",
        "volume.port.grpc",
        "filer.port",
        "filer.port.grpc",
        "s3.port.grpc",
    ];
    let ports: Vec<_> = names
        .iter()
        .zip(listeners)
        .map(|(name, listener)| format!("-{name}={}", listener.local_addr().unwrap().port()))
        .collect();
    let server = Service::start(
        &world,
        &format!(
            "mkdir data; exec {weed} server -dir=data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false \
        -master.volumeSizeLimitMB=8 -s3 -s3.config=s3.json -s3.port=$PORT -s3.port.iceberg=0 {}",
            ports.join(" ")
        ),
    );
    let bucket = format!("http://{}/evidence", server.address);
    let curl = "curl -sSf --noproxy '*' --retry 20 --retry-delay 1 --retry-all-errors --aws-sigv4 aws:amz:us-east-1:s3 -u AKIDMADEUP:made-up-secret";
    world.bare(&format!("{curl} -X PUT {bucket}"));

    let exporter = json!({"kind": "s3", "endpoint": format!("{bucket}/"), "region": "us-east-1"});
    world.write(
        "home/config.yaml",
        document(json!({"audit": {"exporter": exporter}})),
    );
    let with_secret = |secret, arguments: &[&str]| {
        cli(
            &world,
            &[
                ("AWS_ACCESS_KEY_ID", "AKIDMADEUP"),
                ("AWS_SECRET_ACCESS_KEY", secret),
            ],
            arguments,
        )
    };
    assert_has(
        with_secret("a-wrong-secret", &["run", "the prompt"]).stderr,
        "SignatureDoesNotMatch",
    );
    with_secret("made-up-secret", &["audit", "exporter-drain"]).json(0);

    let listing = world.bare(&format!("{curl} '{bucket}?list-type=2'"));
    let (key, _) = listing
        .split_once("<Key>")
        .unwrap()
        .1
        .split_once("</Key>")
        .unwrap();
    world.bare(&format!("{curl} -o batch.jsonl {bucket}/{key}"));
    assert_has(world.read("work/batch.jsonl"), "run.completed");
}

#[tokio::test]
async fn azure_and_google_are_each_told_in_their_own_way_not_to_replace_a_batch() {
    let refusal = |code| Turn {
        status: 409,
        ..Turn::raw(format!("<Error><Code>{code}</Code></Error>"))
    };
    for (kind, guard, exists) in [
        (
            "azure_blob",
            "x-ms-blob-type: blockblob",
            refusal("BlobAlreadyExists"),
        ),
        (
            "google_storage",
            "x-goog-if-generation-match: 0",
            Turn::error(412, ""),
        ),
    ] {
        let world = World::new();
        let server = Server::new([refusal("ContainerBeingDeleted"), exists]);
        let exporter = json!({"kind": kind, "endpoint": format!("{}/bucket/", server.origin), "credentialReference": "host:token"});
        let open = world
            .open_with(json!({"audit": {"exporter": exporter}}))
            .credential("token", "the-token");
        let colossus = open.model(colossus_sdk::Model::echo()).await.unwrap();
        colossus.run("one").await.unwrap();
        assert_has(
            colossus.audit().drain().await.unwrap_err(),
            "ContainerBeingDeleted",
        );
        assert!(colossus.audit().drain().await.unwrap().exported > 0);
        assert_has(&server.requests()[1].head, guard);
    }
}
