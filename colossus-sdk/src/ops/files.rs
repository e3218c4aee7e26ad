//! The operation that finds a caller's files.

use std::path::PathBuf;

use colossus_core::contracts::{Result, Scope};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::call::{Local, operations};

/// The folder in which a caller's tools work.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Folder {
    pub path: PathBuf,
}

operations!(
    /// Names the folder in which the caller's tools work, and creates it if it is absent.
    #[operation("files.folder", Owner, Write)]
    async fn folder(local: &Local) -> Result<Folder> {
        let caller = &local.agent.caller;
        caller.require(Scope::RunsExecute)?;
        let (boundary, _) = local.setup.files_of(caller.id()).await?;
        Ok(Folder {
            path: boundary.workspace.clone(),
        })
    }
);
