//! The requests that only a sidecar takes, because they need its client's tools or its pipe.

use colossus_core::contracts::Result;
use futures_util::FutureExt;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::sync::mpsc;

use super::context;
#[cfg(all(feature = "ai-sdk", feature = "ag-ui"))]
use super::pages;
use super::workspace::{CallOptions, OPTIONS, Workspace};
use crate::call::messages::{RunEndTask, to_value};
use crate::call::row::{PreparedCall, parse_request, reply_schema, request_schema};

/// A call of one of these requests.
pub(super) struct SidecarCall {
    pub workspace: Workspace,
    #[cfg_attr(not(all(feature = "ai-sdk", feature = "ag-ui")), expect(dead_code))]
    pub id: Value,
    #[cfg_attr(not(all(feature = "ai-sdk", feature = "ag-ui")), expect(dead_code))]
    pub output: mpsc::Sender<String>,
    /// Stops when the client cancels the call.
    #[cfg_attr(not(all(feature = "ai-sdk", feature = "ag-ui")), expect(dead_code))]
    pub halt: colossus_core::agent::Halt,
}

/// Starts a request. It fails only if the request does not fit.
pub(super) type Start = fn(SidecarCall, Value) -> Result<PreparedCall>;

/// Declares the requests, each with its function, its types and the type of any events.
macro_rules! sidecar_requests {
    ($(
        $(#[doc = $doc:literal])+ $(#[cfg($condition:meta)])?
        $name:literal: $function:path, $request:ty => $reply:ty $(, streams $event:ty)?;
    )+) => {
        /// Looks a request up.
        pub(super) fn find(name: &str) -> Option<Start> {
            match name {
                $($(#[cfg($condition)])? $name => Some(|call, request| {
                    let work = $function(call, parse_request::<$request>(request)?);
                    Ok(work.map(|reply: Result<$reply>| to_value(reply?)).boxed())
                }),)+
                _ => None,
            }
        }

        fn add_schemas(schemas: &mut Map<String, Value>) {
            $($(#[cfg($condition)])? schemas.insert($name.into(), json!({
                "description": concat!($($doc),+).trim(),
                "request": request_schema::<$request>(),
                "reply": reply_schema::<$reply>(),
                $("event": reply_schema::<$event>(),)?
            }));)+
        }
    };
}

sidecar_requests! {
    /// Interrupts all work so that it can be resumed, while the client can still answer. A change
    /// that has begun gets 30 seconds. A worker's runs go on.
    "shutdown": shut_down, NoFields => ();
    /// Shows a whole line or more to whoever follows the run. It is not stored.
    "cx.progress": context::progress, context::Progress => ();
    /// Has `run.end` sent when the run stops, however that is.
    "cx.on-run-end": context::on_run_end, RunEndTask => ();
    /// Reads a whole text file of up to 4 MiB, as the action `filesystem.read`.
    #[cfg(feature = "files")]
    "cx.read-file": context::read_file, context::FileToRead => String;
    /// Writes a file atomically, as the action `filesystem.write`.
    #[cfg(feature = "files")]
    "cx.write-file": context::write_file, context::FileToWrite => ();
    /// Runs a command in the sandbox, as the action `shell.run`. A status other than 0 is no error.
    #[cfg(feature = "shell")]
    "cx.run": context::run, context::Command => context::CommandOutput;
    /// Makes a request to a granted destination, as the action `network.http`.
    #[cfg(feature = "network")]
    "cx.http": context::http, context::HttpRequest => context::HttpResponse;
    /// Does what a chat page has posted, and streams the HTTP response.
    #[cfg(all(feature = "ai-sdk", feature = "ag-ui"))]
    "page.post": pages::post, pages::PagePost => (), streams pages::ResponsePart;
    /// Streams the HTTP response by which a page follows a session's latest run.
    #[cfg(all(feature = "ai-sdk", feature = "ag-ui"))]
    "page.reconnect": pages::reconnect, pages::PageSession => (), streams pages::ResponsePart;
    /// Streams the HTTP response that has a session's messages, for a page that has just loaded.
    #[cfg(all(feature = "ai-sdk", feature = "ag-ui"))]
    "page.messages": pages::messages, pages::PageSession => (), streams pages::ResponsePart;
}

/// A request that has no fields.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Request")]
struct NoFields {}

async fn shut_down(call: SidecarCall, _: NoFields) -> Result<()> {
    if let Ok(local) = call.workspace.target.local("be shut down") {
        local.agent.shut_down().await;
    }
    Ok(())
}

/// Describes these requests, `connect`, and the options that any request can have.
pub(in crate::operations) fn sidecar_request_schemas() -> Map<String, Value> {
    let mut schemas = Map::new();
    add_schemas(&mut schemas);
    #[cfg(feature = "worker")]
    schemas.insert("connect".into(), super::connect::connect_schema());
    let options = json!({
        "description": "No request, but a member that any request can have.",
        "request": request_schema::<CallOptions>(),
    });
    schemas.insert(OPTIONS.into(), options);
    schemas
}
