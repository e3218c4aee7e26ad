//! Measures what the sidecar adds to a turn that calls a tool.

use colossus_client::{Class, Sidecar};
use colossus_sdk::{Caller, Colossus, Open};
use serde_json::{Value, json};

use crate::compare;
use crate::support::{Server, Turn, World, mirror};

/// The turns of one run that call the tool. One more ends the run.
const TOOL_TURNS: usize = 20;
/// Tells the benchmark's own sidecar which folder has its workspace and its home.
const FOLDER_VARIABLE: &str = "COLOSSUS_BENCH_FOLDER";

pub async fn run() {
    assert!(
        std::env::var_os("COLOSSUS_BIN").is_none(),
        "unset COLOSSUS_BIN, which would be measured instead of this build"
    );
    let server = Server::answering(|request| {
        let messages = request.body["messages"].as_array().unwrap();
        let results = messages.iter().filter(|message| message["role"] == "tool");
        if results.count() < TOOL_TURNS {
            Turn::call("mirror", json!({"text": "x".repeat(1000)}))
        } else {
            Turn::say("done")
        }
    });

    let host_world = World::new();
    let open = open_in(&host_world.path("")).model(server.model());
    let embedded = open.tool(mirror("mirror")).await.unwrap();

    let client_world = World::new();
    let sidecar = start_sidecar(&client_world, &server).await;

    compare(
        "21 turns through a sidecar, with a client's tool, over embedded",
        51,
        async || assert_eq!(embedded.run("go").await.unwrap().output, "done"),
        async || {
            let run: Value = sidecar
                .call("runs.start", json!({"prompt": "go"}))
                .await
                .unwrap();
            assert_eq!(run["output"], "done");
        },
    )
    .await;
    sidecar.close().await.unwrap();
}

/// Is the sidecar, as `colossus worker --stdio` would be. So the command needs no release build.
pub async fn serve() {
    let folder = std::path::PathBuf::from(std::env::var_os(FOLDER_VARIABLE).unwrap());
    let open = move |_: Option<&str>| open_in(&folder);
    let serving = colossus_sdk::operations::serve_stdio(open, std::io::stdin(), std::io::stdout());
    serving.await.unwrap();
}

/// Prepares to open a [`World`]'s workspace, with the durable store in its home.
fn open_in(folder: &std::path::Path) -> Open {
    Colossus::open_workspace(folder.join("work"), Caller::app("bench")).home(folder.join("home"))
}

async fn start_sidecar(world: &World, server: &Server) -> Sidecar {
    let url = format!("{}/v1", server.origin);
    let schema = json!({"type": "object"});
    let mirror = async |arguments: Value, _| Ok(arguments);
    Sidecar::builder()
        .program(std::env::current_exe().unwrap())
        .env(FOLDER_VARIABLE, world.path(""))
        .model(colossus_client::Model::openai_compatible(url, "scripted"))
        .tool(colossus_client::Tool::new(
            "mirror",
            "",
            Class::Read,
            schema,
            mirror,
        ))
        .start()
        .await
        .unwrap()
}
