//! The operations `cloud.*`, and the connector that they run. That is itself a client of other operations.

mod commands;
mod connector;
mod driver;
mod enrollment;
mod folder;
mod link;
mod operations;
mod pb;
mod reporter;
mod server;

pub use enrollment::{CloudGrant, CloudRequest, CloudReview};
pub use folder::{CloudState, CloudStatus};
pub(crate) use operations::{ROWS, connect, disconnect, enroll, review, status};
