//! A sidecar that is running.

use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::call::Call;
use crate::connection::Process;
use crate::error::{Error, Result};

/// A `colossus` process that has a workspace open for this program.
///
/// Many tasks can call it at once. Dropping it ends the process, as [`close`](Self::close) does,
/// but does not wait for that.
pub struct Sidecar {
    process: Process,
    opened: Opened,
}

/// What the sidecar said when it had opened the workspace.
#[derive(Clone, Debug, Default, Deserialize)]
#[non_exhaustive]
pub struct Opened {
    /// Its release of Colossus.
    pub version: String,
    /// The workspace's folder.
    pub workspace: PathBuf,
    /// The caller on whose behalf everything is done.
    pub caller: String,
    /// What a person should know, such as that the sandbox is off.
    pub warnings: Vec<String>,
}

impl Sidecar {
    /// Has a new process open its workspace. If that fails, the process ends.
    pub(crate) async fn initialize(process: Process, request: impl Serialize) -> Result<Self> {
        let mut sidecar = Self {
            process,
            opened: Opened::default(),
        };
        sidecar.opened = sidecar.call("initialize", request).await?;
        Ok(sidecar)
    }

    /// Calls an operation, such as `sessions.list`, and returns its reply.
    ///
    /// `()` is a request with no fields. Dropping the future cancels the call.
    pub async fn call<Reply: DeserializeOwned>(
        &self,
        operation: &str,
        request: impl Serialize,
    ) -> Result<Reply> {
        self.stream(operation, request)?.reply().await
    }

    /// Calls an operation, such as `runs.start`, and returns at once with the means to follow it.
    ///
    /// It fails only if the request cannot be sent. A refusal comes from [`Call::reply`].
    pub fn stream(&self, operation: &str, request: impl Serialize) -> Result<Call> {
        Call::start(&self.process.connection, operation, request)
    }

    /// What the sidecar said when it had opened the workspace.
    pub fn opened(&self) -> &Opened {
        &self.opened
    }

    /// Why no call can be made any more, as after the process has ended.
    pub fn failure(&self) -> Option<Error> {
        self.process.connection.failure()
    }

    /// The id of the sidecar's process.
    pub fn process_id(&self) -> u32 {
        self.process.id
    }

    /// Ends the sidecar, and waits until its process has gone. It fails if that did not exit well.
    ///
    /// Calls that are under way get two seconds. Then their runs are interrupted, so that another
    /// sidecar can resume them.
    pub async fn close(mut self) -> Result<()> {
        self.process.connection.close();
        match (&mut self.process.exit).await.ok().flatten() {
            Some(status) if status.success() => Ok(()),
            status => Err(Error::Ended { status }),
        }
    }
}

impl Drop for Sidecar {
    fn drop(&mut self) {
        self.process.connection.close();
    }
}

impl std::fmt::Debug for Sidecar {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Sidecar")
            .field("process_id", &self.process.id)
            .field("opened", &self.opened)
            .finish()
    }
}
