//! `colossus api`: any operation by its name, and the servers for programs and editors.

use colossus_sdk::operations::{self, Effect, OperationCall};
use colossus_sdk::{ApprovalMode, Colossus, Error, ErrorKind, Result, Trust};
use serde_json::{Value, json};
use std::path::Path;

use super::common::follow::{StopRequest, follow_work};
use crate::args::{Global, json_object};
use crate::output::{Exit, Format, Output, json, print_result};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print every operation, with the JSON Schemas of its request, reply and events
    Schema,
    /// Call an operation, and print its reply as JSON
    Call {
        /// Such as sessions.list
        name: String,
        /// Its request, an object [default: {}]
        #[arg(value_name = "JSON", value_parser = json_object)]
        request: Option<Value>,
        /// Print each event on a line of its own, and the reply on the last
        #[arg(long)]
        events: bool,
    },
}

pub async fn execute(command: Command, global: &Global) -> Result<Exit> {
    let output = Output::new(Format::Json);
    let Command::Call {
        name,
        request,
        events,
    } = command
    else {
        return output.show(&operations::schema(), |_| String::new());
    };
    let effect = operations::effect_of(&name)?;
    let colossus = open_for(effect, global).await?;
    let call = colossus.call_operation(&name, request.unwrap_or_else(|| json!({})))?;
    let reply = follow(call, events).await?;

    let shown = if events {
        print_line(&reply)
    } else {
        output.show(&reply, |_| String::new())?
    };
    Ok(shown.or_worst([exit_for(effect, &reply)]))
}

/// Serves the operations on stdin and stdout until stdin ends.
pub async fn serve_stdio(global: &Global) -> Result<Exit> {
    let global = global.clone();
    let open = move |app: Option<&str>| {
        let mut options = global.clone();
        options.app = app.map(Into::into).or(options.app);
        // Nobody can be asked at a terminal, since stdin carries the protocol.
        options.builder().on_repository_config(|_| Trust::Refuse)
    };
    let serve = || operations::serve_stdio(open, std::io::stdin(), std::io::stdout());
    follow_work(serve, false, Output::new(Format::Json)).await?;
    Ok(Exit::Done)
}

/// Serves an editor on stdin and stdout until stdin ends.
pub async fn serve_acp(global: &Global) -> Result<Exit> {
    let folder = global
        .workspace
        .canonicalize()
        .unwrap_or_else(|_| global.workspace.clone());
    let global = global.clone();
    let open = move |folder: &Path| {
        let options = Global {
            workspace: folder.into(),
            ..global.clone()
        };
        options.builder().on_repository_config(|_| Trust::Refuse)
    };
    let serve = || operations::serve_acp(open, folder, std::io::stdin(), std::io::stdout());
    follow_work(serve, false, Output::new(Format::Json)).await?;
    Ok(Exit::Done)
}

/// Opens the workspace as the commands with this effect do, or connects to its worker.
async fn open_for(effect: Effect, global: &Global) -> Result<Colossus> {
    match effect {
        Effect::Read => global.builder().read_only().prefer_worker().await,
        Effect::Administer => global.open_for_admin().await,
        _ => global.open_for_run(ApprovalMode::Deny).await,
    }
}

/// Waits for a call's reply. Ctrl-C cancels it, and a second one leaves the rest to recovery.
async fn follow(mut call: OperationCall, prints_events: bool) -> Result<Value> {
    let mut stop = StopRequest::listen();
    loop {
        tokio::select! {
            event = call.next() => match event {
                Some(event) if prints_events && print_line(&event) != Exit::Done => call.cancel(),
                Some(_) => {}
                None => return call.await,
            },
            () = stop.wait() => call.cancel(),
        }
    }
}

fn print_line(value: &impl serde::Serialize) -> Exit {
    let line = json(serde_json::to_string(value)) + "\n";
    print_result(&line)
}

/// Returns the exit code for a reply, as the operation's own command would.
///
/// To read or cancel a failed run is no failure, so its ending counts only if the call drove it.
fn exit_for(effect: Effect, reply: &Value) -> Exit {
    if effect == Effect::Act {
        return exit_for_work(reply);
    }
    let is_damaged = reply["ok"] == false;
    let has_diverged = reply["divergence"].is_object();
    Exit::Done.or_failed_unless(!is_damaged && !has_diverged)
}

/// Returns the exit code for the way in which a run, a goal or a workflow has stopped.
fn exit_for_work(reply: &Value) -> Exit {
    if let Some(kind) = reply["error"]["kind"].as_str() {
        let kind = kind.parse().unwrap_or(ErrorKind::UnexpectedResponse);
        return Exit::from(&Error::new(kind, ""));
    }
    match reply["status"].as_str() {
        Some("waiting") => Exit::Waiting,
        Some("cancelled") => Exit::Cancelled,
        Some("failed" | "blocked" | "out_of_budget") => Exit::Failed,
        _ => Exit::Done,
    }
}
