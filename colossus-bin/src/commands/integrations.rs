//! `colossus integrations`: web APIs that OpenAPI documents turn into tools.

use std::path::PathBuf;

use colossus_sdk::operations::replies::Removed;
use colossus_sdk::{Error, ErrorKind, IntegrationInfo, OpenApiImport, Result};
use serde_json::Value;

use super::common::tool_call::{call_tool, parse_result};
use crate::args::{Global, json_object};
use crate::output::{Exit, Output, fields, or_blank, shorten, table};
use crate::terminal::note;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add or replace an integration, from an OpenAPI 3.0 or 3.1 document in JSON or YAML
    ImportOpenapi {
        name: String,
        path: PathBuf,
        /// The API's address [default: the document's first server]
        #[arg(long, value_name = "URL")]
        base_url: Option<String>,
        /// Only this operationId, those that start so with a *, or tag:NAME; may be repeated
        #[arg(long, value_name = "FILTER")]
        only: Vec<String>,
    },
    /// Offer its tools to models, and let them reach its address
    Connect {
        name: String,
        /// Where its credential is, such as env:TOKEN or vault:ID
        #[arg(long, value_name = "REFERENCE")]
        credential: Option<String>,
    },
    /// List the integrations
    List,
    /// Show one's tools
    Show { name: String },
    /// Call a tool as the agent would; exits 1 for a status of 400 or more
    Call {
        name: String,
        /// As `show` names it
        operation: String,
        /// Its arguments
        #[arg(value_name = "JSON", default_value = "{}", value_parser = json_object)]
        arguments: Value,
    },
    /// Stop offering its tools, and forget where its credential is
    Disconnect { name: String },
    /// Remove one
    Remove { name: String },
}

pub async fn execute(command: Command, global: &Global, output: Output) -> Result<Exit> {
    let colossus = match command {
        Command::List | Command::Show { .. } | Command::Call { .. } => {
            global.open_settings().await?
        }
        _ => global.open_for_admin().await?,
    };
    let integrations = colossus.integrations();
    match command {
        Command::ImportOpenapi {
            name,
            path,
            base_url,
            only,
        } => {
            let mut import = OpenApiImport::new(&name, path);
            if let Some(url) = base_url {
                import = import.base_url(url);
            }
            for filter in only {
                import = import.only(filter);
            }
            let imported = integrations.import(import).await?;
            note(&format!(
                "note: its tools are not offered until `colossus integrations connect {name}`"
            ));
            output.show(&imported, summarise)
        }
        Command::Connect { name, credential } => {
            let connected = integrations.connect(&name, credential.as_deref()).await?;
            output.show(&connected, summarise)
        }
        Command::List => {
            let headings = ["integration", "connected", "tools", "address"];
            output.table(&integrations.list().await?, headings, integration_row)
        }
        Command::Show { name } => output.show(&integrations.get(&name).await?, describe_with_tools),
        Command::Call {
            name,
            operation,
            arguments,
        } => {
            let tool = tool_name(&integrations.get(&name).await?, &operation)?;
            let result = call_tool(global, &tool, arguments).await?;
            show_response(&parse_result(&result)?, output)
        }
        Command::Disconnect { name } => {
            output.show(&integrations.disconnect(&name).await?, summarise)
        }
        Command::Remove { name } => {
            integrations.remove(&name).await?;
            output.show(&Removed::new(&name), |_| format!("removed {name}"))
        }
    }
}

/// Returns the tool for an operation, which may be named with or without its integration. Fails if
/// there is no such operation, or if the integration is not connected.
fn tool_name(integration: &IntegrationInfo, operation: &str) -> Result<String> {
    let name = &integration.id;
    let bare_operation = operation
        .strip_prefix(&format!("{name}."))
        .unwrap_or(operation);
    let tool = format!("{name}.{}", bare_operation.replace(['/', '.', ' '], "_"));
    if !integration.operations.iter().any(|known| known.id == tool) {
        let message = format!("{name} has no operation {operation}");
        return Err(Error::new(ErrorKind::NotFound, message)
            .with_remedy(format!("see `colossus integrations show {name}`")));
    }
    if !integration.connected {
        let message = format!("{name} is not connected");
        return Err(Error::new(ErrorKind::Config, message)
            .with_remedy(format!("run `colossus integrations connect {name}`")));
    }
    Ok(tool)
}

/// Prints an API's response, and returns `Failed` if it has an error status.
fn show_response(response: &Value, output: Output) -> Result<Exit> {
    let status = response["status"].as_u64().unwrap_or_default();
    let has_succeeded = status < 400;
    if !has_succeeded {
        note(&format!("HTTP {status}"));
    }
    let exit = output.show(response, |response| match &response["body"] {
        Value::String(text) => text.clone(),
        body => format!("{body:#}"),
    })?;
    Ok(exit.or_failed_unless(has_succeeded))
}

fn integration_row(integration: &IntegrationInfo) -> [String; 4] {
    [
        integration.id.clone(),
        integration.connected.to_string(),
        integration.operations.len().to_string(),
        integration.base_url.clone(),
    ]
}

fn describe_with_tools(integration: &IntegrationInfo) -> String {
    let rows = integration.operations.iter().map(|tool| {
        [
            tool.id.clone(),
            tool.method.clone(),
            shorten(&tool.path, 70),
            shorten(&tool.description, 50),
        ]
    });
    summarise(integration) + "\n" + &table(["tool", "method", "path", "description"], rows)
}

fn summarise(integration: &IntegrationInfo) -> String {
    let title = shorten(&integration.title, 80);
    let reference = integration.credential_reference.as_ref();
    let credential =
        reference.map(|reference| format!("{reference}, as {}", integration.authentication));
    let mut text = fields([
        ("integration", format!("{} ({title})", integration.id)),
        ("address", integration.base_url.clone()),
        ("tools", integration.operations.len().to_string()),
        ("connected", integration.connected.to_string()),
        ("credential", or_blank(credential)),
    ]);
    for warning in &integration.warnings {
        text += &format!("warning: {}\n", shorten(warning, 300));
    }
    text
}
