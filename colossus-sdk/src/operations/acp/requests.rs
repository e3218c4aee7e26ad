//! What an editor sends. The protocol grows by new fields, so unknown ones are ignored.

use std::collections::BTreeMap;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use colossus_core::contracts::{Attachment, Error, ErrorKind, Result, SessionId};
use serde::Deserialize;
use serde_json::{Value, json};

/// The request `session/new`, and the most of `session/load`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct OpenSession {
    pub cwd: PathBuf,
    #[serde(default)]
    mcp_servers: Vec<McpServer>,
}

#[derive(Deserialize)]
struct McpServer {
    name: String,
    command: Option<String>,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    env: Vec<Variable>,
}

#[derive(Deserialize)]
struct Variable {
    name: String,
    value: String,
}

/// Any request about one session.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct InSession {
    pub session_id: SessionId,
}

#[derive(Deserialize)]
pub(super) struct ListSessions {
    pub cwd: Option<PathBuf>,
    pub cursor: Option<SessionId>,
}

#[derive(Deserialize)]
pub(super) struct Prompt {
    prompt: Vec<Block>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block {
    Text { text: String },
    Image { data: String },
    ResourceLink { uri: String },
    Resource { resource: Resource },
}

#[derive(Deserialize)]
struct Resource {
    uri: String,
    text: Option<String>,
    blob: Option<String>,
}

/// The answer to `session/request_permission`.
#[derive(Deserialize)]
pub(super) struct Permission {
    pub outcome: Outcome,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Outcome {
    /// It is absent if the prompt was cancelled.
    pub option_id: Option<String>,
}

impl OpenSession {
    /// Returns the editor's servers in the form of an `.mcp.json`.
    pub fn servers_file(&self) -> Value {
        let is_foreign = |letter: char| !letter.is_ascii_alphanumeric() && letter != '_';
        let entries = self.mcp_servers.iter().map(|server| {
            let env: BTreeMap<_, _> = server
                .env
                .iter()
                .map(|variable| (&variable.name, &variable.value))
                .collect();
            let entry = json!({"command": server.command, "args": server.args, "env": env});
            (server.name.replace(is_foreign, "-"), entry)
        });
        json!({"mcpServers": entries.collect::<BTreeMap<_, _>>()})
    }
}

impl Prompt {
    /// Returns the text, in which each file is named where the person mentioned it, and the
    /// attachments.
    pub fn into_parts(self) -> Result<(String, Vec<Attachment>)> {
        let mut prompt = String::new();
        let mut attachments = Vec::new();
        for block in self.prompt {
            match block {
                Block::Text { text } => prompt += &text,
                Block::Image { data } => {
                    attachments.push(Attachment::new("image", decode(&data)?)?)
                }
                Block::ResourceLink { uri } => prompt += &format!(" @{} ", path_or_uri(uri)),
                Block::Resource { resource } => {
                    let name = path_or_uri(resource.uri);
                    let bytes = match resource.text {
                        Some(text) => text.into_bytes(),
                        None => decode(&resource.blob.unwrap_or_default())?,
                    };
                    if !bytes.is_empty() {
                        attachments.push(Attachment::new(
                            name.rsplit('/').next().unwrap_or_default(),
                            bytes,
                        )?);
                    }
                    prompt += &format!(" @{name} ");
                }
            }
        }
        Ok((prompt.trim().into(), attachments))
    }
}

fn decode(text: &str) -> Result<Vec<u8>> {
    BASE64_STANDARD.decode(text).map_err(|cause| {
        Error::new(ErrorKind::InvalidInput, "a block's data is not Base64").with_source(cause)
    })
}

/// Turns a `file:` URI into a path that tools take. The lines that it selects follow a `#`.
fn path_or_uri(uri: String) -> String {
    let url = url::Url::parse(&uri)
        .ok()
        .filter(|url| url.scheme() == "file");
    let Some((path, url)) = url.and_then(|url| Some((url.to_file_path().ok()?, url))) else {
        return uri;
    };
    match url.fragment() {
        Some(lines) => format!("{}#{lines}", path.display()),
        None => path.display().to_string(),
    }
}
