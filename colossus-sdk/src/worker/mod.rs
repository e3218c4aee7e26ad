//! A worker, which drains the queue and serves other programs, and the way to connect to one.
//! `docs/scaling.md` is the guide.

mod agent_service;
mod bearer;
mod connect;
mod enrollment;
mod identity;
mod listen;
mod operation_service;
mod questions;
mod serve;
mod service;

pub use connect::{Connect, WorkerPin};
#[cfg(feature = "keyring")]
pub use enrollment::KeyringEntry;
pub use enrollment::{BearerStore, Enrolled, Enrollment};
pub use serve::{Drained, Worker};

pub use crate::ops::worker::WorkerStatus;
