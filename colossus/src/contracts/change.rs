//! What a run did to files, as recovery and undo need to know it.

use std::ops::RangeInclusive;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use super::Timestamp;

/// What an effect does to one file: enough to tell whether it did, and to undo it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileChange {
    pub path: String,
    /// The SHA-256 of the file before the change, unless it did not exist.
    pub before: Option<String>,
    /// The SHA-256 of the file after the change, unless that removes it.
    pub after: Option<String>,
    /// The file's earlier permission bits, where the system has them.
    pub mode: Option<u32>,
    /// The file's earlier content.
    pub earlier: Earlier,
}

/// A file, with the hash that it had at some moment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileVersion {
    pub path: String,
    pub sha256: String,
    /// True if only some of its lines were shown.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_partial: bool,
}

/// A file's earlier content, or why it was not kept.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Earlier {
    /// Content that is UTF-8.
    Text(String),
    /// Any other content.
    Base64(String),
    /// There was no file, or the run's first change to it has the copy.
    Unneeded,
    /// The undo store has it, under its hash.
    Stored,
    /// It held a secret, and the undo store did not take it.
    Secret,
    /// It was too large for the journal, and the undo store did not take it.
    TooLarge,
}

impl Earlier {
    /// Keeps this content in the journal.
    pub(crate) fn copy(bytes: Vec<u8>) -> Self {
        match String::from_utf8(bytes) {
            Ok(text) => Self::Text(text),
            Err(binary) => Self::Base64(BASE64_STANDARD.encode(binary.as_bytes())),
        }
    }

    /// The content, if the journal has it.
    pub fn bytes(&self) -> Option<Vec<u8>> {
        match self {
            Self::Text(text) => Some(text.clone().into()),
            Self::Base64(text) => BASE64_STANDARD.decode(text).ok(),
            _ => None,
        }
    }
}

/// One thing that a run did, as its undo sees it.
#[derive(Clone, Debug)]
pub enum RunChange {
    /// A file tool's changes.
    Edited(Vec<FileChange>),
    /// Commands that followed each other, with no edit and no question to a person between them.
    RanCommands(Commands),
    /// An effect of which no earlier state was saved, with its action and its arguments.
    Unsaved { what: String, is_command: bool },
}

/// The checkpoints around some commands, and when those ran.
#[derive(Clone, Debug)]
pub struct Commands {
    /// The checkpoint of the workspace from before the commands.
    pub before: String,
    /// The checkpoint from after them. It is `None` if the process died first, and no later
    /// checkpoint of the run stands in.
    pub after: Option<String>,
    /// When `before` had been saved.
    pub began_at: Timestamp,
    /// When the commands ran. A file that last changed at any other time is not their work.
    pub times: Vec<RangeInclusive<Timestamp>>,
}
