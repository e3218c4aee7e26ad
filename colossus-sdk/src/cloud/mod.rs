//! Connects a workspace to the cloud control plane, so that a team can start, follow and approve
//! its runs from a browser. [`Cloud`] is the handle.
//!
//! The connector dials out. It acts as a narrower caller of its own, with the grant that the owner
//! gave it at enrollment, and takes only a closed set of operations.

mod commands;
pub(crate) mod connector;
mod driver;
pub(crate) mod enrollment;
pub(crate) mod folder;
mod handle;
mod link;
mod pb;
mod reporter;
pub(crate) mod server;

pub use enrollment::{CloudGrant, CloudRequest, CloudReview};
pub use folder::{CloudState, CloudStatus};
pub use handle::Cloud;
