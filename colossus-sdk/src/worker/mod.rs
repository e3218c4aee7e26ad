//! Outgrowing one process: a worker that drains the queue and serves other programs, and the way to connect to one.
//! `docs/scaling.md` is the guide.

mod client;
mod connect;
mod desk;
mod enrollment;
mod identity;
mod listen;
mod platform;
mod private;
mod serve;
mod service;
mod store_socket;
pub(crate) mod wire;

use std::path::{Path, PathBuf};

use zeroize::Zeroizing;

use crate::{Colossus, Error, ErrorKind, Result};

pub(crate) use client::Remote;
pub(crate) use connect::Reach;
pub use connect::{Connect, WorkerPin};
#[cfg(feature = "keyring")]
pub use enrollment::KeyringEntry;
pub use enrollment::{BearerStore, Enrolled, Enrollment};
pub use serve::{Drained, Worker, WorkerStatus};
pub(crate) use store_socket::served_store;

#[allow(clippy::all, reason = "generated")]
mod pb {
    tonic::include_proto!("colossus.api.v1alpha1");
}

/// Enough for the largest prompt with its attachments.
const MAX_MESSAGE_BYTES: usize = 32 << 20;

impl Colossus {
    /// Starts to connect to the worker that publishes itself in `directory`, as an enrolled application. The handle has
    /// that application's runs, sessions and approvals.
    pub fn connect(directory: impl Into<PathBuf>, pin: WorkerPin, bearer: impl Into<String>) -> Connect {
        Connect::new(directory.into(), pin, bearer.into())
    }

    /// Whether this handle is on a worker.
    pub fn is_connected(&self) -> bool {
        self.remote.is_some()
    }

    /// Prepares a worker with this handle's models, tools and rules.
    pub fn worker(&self) -> Worker {
        Worker::new(self.clone())
    }
}

fn unusable(what: &str, path: &Path) -> impl Fn(std::io::Error) -> Error + use<> {
    let cause = format!("{what} {} cannot be used", path.display());
    move |source| Error::new(ErrorKind::Config, cause.clone()).with_source(source)
}

fn random_hex() -> Result<String> {
    colossus_core::journal::random::<32>().map(|bytes| hex::encode(&Zeroizing::new(bytes)[..]))
}
