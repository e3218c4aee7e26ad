//! How an operation is declared, and how a call reaches it: in this process, or in a worker.

mod attachment;
#[cfg(feature = "worker")]
pub(crate) mod connection;
mod declare;
mod follower;
mod local;
#[cfg(feature = "operations")]
pub(crate) mod messages;
#[cfg(feature = "worker")]
mod own_code;
#[cfg(feature = "worker")]
pub(crate) mod remote;
#[cfg(feature = "operations")]
pub(crate) mod row;
mod target;

pub(crate) use attachment::SentAttachment;
pub(crate) use declare::operations;
pub(crate) use follower::{Follower, RunControl, RunGuard, RunIds};
#[cfg(feature = "worker")]
pub(crate) use local::ServingWorker;
pub(crate) use local::{Local, MAX_PAGE};
pub(crate) use target::Target;
