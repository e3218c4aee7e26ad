//! A server's prompts, which a person chooses and fills in.

use std::collections::BTreeMap;

use colossus_core::contracts::{ErrorKind, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::server::Server;

/// A prompt that a server offers. None of its description is trusted.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct McpPrompt {
    /// The server's name for it.
    pub name: String,
    /// What it is said to be for.
    pub description: Option<String>,
    /// What it is filled in with.
    #[serde(default)]
    pub arguments: Vec<McpPromptArgument>,
}

/// A value that a prompt takes.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct McpPromptArgument {
    /// Its name.
    pub name: String,
    /// What it is said to mean.
    pub description: Option<String>,
    /// Whether it must be given.
    #[serde(default)]
    pub required: bool,
}

impl Server {
    /// Asks the server for its prompts.
    pub async fn prompts(&self) -> Result<Vec<McpPrompt>> {
        let connection = self.connection().await?;
        if !connection.offers("prompts") {
            return Ok(Vec::new());
        }
        let listed = self
            .fetch_all(&connection, "prompts/list", "prompts", |_| true)
            .await?;
        Ok(listed
            .entries
            .into_iter()
            .filter_map(|entry| serde_json::from_value(entry).ok())
            .collect())
    }

    /// Has the server fill a prompt in, and returns its messages as one text.
    pub async fn prompt(&self, name: &str, arguments: BTreeMap<String, String>) -> Result<String> {
        let parameters = json!({"name": name, "arguments": arguments});
        let result = self
            .connection()
            .await?
            .read("prompts/get", parameters, self.timeout(), None)
            .await?;
        let mut paragraphs = Vec::new();
        for message in result["messages"].as_array().into_iter().flatten() {
            let content = &message["content"];
            let Some(text) = content.get("resource").unwrap_or(content)["text"]
                .as_str()
                .or(content["uri"].as_str())
            else {
                return Err(self.error(
                    ErrorKind::Tool,
                    format!("has a part in the prompt {name} that is not text"),
                ));
            };
            let speaker = if message["role"] == "assistant" {
                "[The assistant says:] "
            } else {
                ""
            };
            paragraphs.push(format!("{speaker}{text}"));
        }
        Ok(paragraphs.join("\n\n"))
    }

    /// Asks for the values of a prompt's argument that go with `start`.
    pub async fn complete(&self, prompt: &str, argument: &str, start: &str) -> Result<Vec<String>> {
        let connection = self.connection().await?;
        if !connection.offers("completions") {
            return Ok(Vec::new());
        }
        let parameters = json!({
            "ref": {"type": "ref/prompt", "name": prompt},
            "argument": {"name": argument, "value": start},
        });
        let result = connection
            .read("completion/complete", parameters, self.timeout(), None)
            .await?;
        Ok(Vec::deserialize(&result["completion"]["values"]).unwrap_or_default())
    }
}
