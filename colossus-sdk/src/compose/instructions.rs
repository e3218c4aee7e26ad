//! Reads the instructions that a run starts with.

use std::path::PathBuf;
use std::sync::Arc;

use colossus_core::contracts::{InstructionSource, Instructions, Result, Timestamp, sha256_hex};

use crate::base::blocking;
use crate::home::{INSTRUCTIONS_FILE, Links, read_instructions};

/// Where a run's instructions come from, weakest first.
#[derive(Clone)]
pub(crate) struct InstructionFiles {
    /// Colossus's own text, if runs get it.
    pub built_in: Option<String>,
    /// Whether an `AGENTS.md` may be a link.
    pub links: Links,
    /// Each folder that may hold an `AGENTS.md`, with its label.
    pub folders: Vec<(&'static str, PathBuf)>,
    /// The instructions that the host gave when it opened the workspace.
    pub host: String,
}

impl InstructionFiles {
    /// The same sources, but for the user's own `AGENTS.md`.
    #[cfg(feature = "cloud")]
    pub fn without_home(&self) -> Arc<Self> {
        let mut others = self.clone();
        others.folders.retain(|(label, _)| *label != "home");
        Arc::new(others)
    }
    /// Reads the instructions for one run, and ends them with the run's `own`. The run keeps them
    /// whatever happens to the files.
    pub async fn snapshot(self: Arc<Self>, own: Option<String>) -> Result<Instructions> {
        if self.folders.is_empty() {
            self.read(own)
        } else {
            blocking(move || self.read(own)).await
        }
    }

    fn read(&self, own: Option<String>) -> Result<Instructions> {
        let mut parts = Vec::new();
        for (label, folder) in &self.folders {
            let path = folder.join(INSTRUCTIONS_FILE);
            if let Some(text) = read_instructions(&path, self.links)? {
                parts.push((*label, text));
            }
        }
        if !self.host.is_empty() {
            parts.push(("invocation", self.host.clone()));
        }
        if let Some(text) = own
            && !text.is_empty()
        {
            parts.push((colossus_core::agent::OWN_INSTRUCTIONS, text));
        }

        let mut texts = Vec::new();
        if let Some(text) = &self.built_in {
            let now = Timestamp::now().to_string();
            texts.push(format!("{text}\nDate: {now:.10} (UTC)"));
        }
        let mut sources = Vec::new();
        for (label, text) in parts {
            sources.push(InstructionSource {
                source: label.into(),
                sha256: sha256_hex(&text),
            });
            let text = normalize(&text);
            if !text.is_empty() {
                texts.push(text);
            }
        }
        Ok(Instructions {
            text: texts.join("\n\n"),
            sources,
        })
    }
}

/// Removes a byte order mark, Windows line endings and surrounding white space.
fn normalize(text: &str) -> String {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    text.trim().to_owned()
}
