//! What a client's tool or hook can do under its run's rules, as one in this process does by `Cx`.

use std::future::ready;

use colossus_core::contracts::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::requests::SidecarCall;
#[cfg(feature = "network")]
pub(super) use crate::adapters::network::{HttpRequest, HttpResponse};
#[cfg(feature = "shell")]
pub(super) use crate::adapters::process::{Command, CommandOutput};
use crate::call::messages::{ClientRequest, RunEndTask};

/// What a tool has to show.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Progress {
    text: String,
}

/// A file that a tool reads.
#[cfg(feature = "files")]
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct FileToRead {
    path: String,
}

/// A file that a tool writes.
#[cfg(feature = "files")]
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct FileToWrite {
    path: String,
    content: String,
}

/// It is done at once, so that it comes before an answer which the client sends next.
pub(super) fn progress(call: SidecarCall, shown: Progress) -> impl Future<Output = Result<()>> {
    ready(call.workspace.cx().map(|cx| cx.progress(&shown.text)))
}

/// It is done at once, as [`progress`] is.
pub(super) fn on_run_end(call: SidecarCall, task: RunEndTask) -> impl Future<Output = Result<()>> {
    let link = call.workspace.link.clone();
    // The client reports its own task's failure.
    let ask = async move { drop(link.ask::<IgnoredAny>(ClientRequest::RunEnd(task)).await) };
    ready(call.workspace.cx().map(|cx| cx.on_run_end(ask)))
}

#[cfg(feature = "files")]
pub(super) async fn read_file(call: SidecarCall, file: FileToRead) -> Result<String> {
    call.workspace.cx()?.read_file(&file.path).await
}

#[cfg(feature = "files")]
pub(super) async fn write_file(call: SidecarCall, file: FileToWrite) -> Result<()> {
    call.workspace
        .cx()?
        .write_file(&file.path, &file.content)
        .await
}

#[cfg(feature = "shell")]
pub(super) async fn run(call: SidecarCall, command: Command) -> Result<CommandOutput> {
    call.workspace.cx()?.run(command).await
}

#[cfg(feature = "network")]
pub(super) async fn http(call: SidecarCall, request: HttpRequest) -> Result<HttpResponse> {
    call.workspace.cx()?.http(request).await
}
