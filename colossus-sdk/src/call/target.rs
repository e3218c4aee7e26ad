//! Where a handle's calls go.

use colossus_core::contracts::{Caller, Result};

use super::follower::Follower;
use super::local::Local;
#[cfg(feature = "worker")]
use super::remote::Remote;
use crate::compose::{Effective, Profiles};

/// A workspace that is open in this process, or a worker that has it open.
#[derive(Clone)]
pub(crate) enum Target {
    Local(Local),
    #[cfg(feature = "worker")]
    Remote(Remote),
}

impl Target {
    pub fn caller(&self) -> &Caller {
        match self {
            Self::Local(local) => &local.agent.caller,
            #[cfg(feature = "worker")]
            Self::Remote(remote) => &remote.caller,
        }
    }

    /// The same target for a narrower caller.
    pub fn for_caller(&self, caller: &Caller) -> Self {
        match self {
            Self::Local(local) => Self::Local(local.for_caller(caller)),
            #[cfg(feature = "worker")]
            Self::Remote(remote) => Self::Remote(remote.for_caller(caller)),
        }
    }

    /// The same target, for one call that `follower` follows.
    pub fn followed_by(&self, follower: Follower) -> Self {
        let mut target = self.clone();
        match &mut target {
            Self::Local(local) => local.follower = follower,
            #[cfg(feature = "worker")]
            Self::Remote(remote) => remote.connection.follower = follower,
        }
        target
    }

    /// The open workspace, for what takes a path, a socket or a builder of this process.
    /// `task` names that in the error of a connected handle.
    #[cfg_attr(not(feature = "worker"), expect(unused_variables))]
    pub fn local(&self, task: &str) -> Result<&Local> {
        match self {
            Self::Local(local) => Ok(local),
            #[cfg(feature = "worker")]
            Self::Remote(_) => {
                use colossus_core::contracts::{Error, ErrorKind};
                let cause = format!("a handle that is connected to a worker cannot {task}");
                Err(Error::new(ErrorKind::Denied, cause)
                    .with_remedy("open the workspace in this process"))
            }
        }
    }

    /// The authority that is in force for the caller.
    pub fn effective(&self) -> Effective {
        match self {
            Self::Local(local) => local.effective(),
            #[cfg(feature = "worker")]
            Self::Remote(remote) => remote.effective(),
        }
    }

    /// The workspace's providers, models, roles and MCP servers.
    pub fn profiles(&self) -> Profiles {
        match self {
            Self::Local(local) => local.profiles(),
            #[cfg(feature = "worker")]
            Self::Remote(remote) => remote.greeting.profiles.clone(),
        }
    }

    /// Whether calls go to a worker.
    pub fn is_remote(&self) -> bool {
        !matches!(self, Self::Local(_))
    }
}

impl std::fmt::Debug for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Target")
            .field("caller", self.caller())
            .field("is_remote", &self.is_remote())
            .finish()
    }
}
