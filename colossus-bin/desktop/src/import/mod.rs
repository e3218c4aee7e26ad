//! Reads the settings that others have written: a repository's configuration, and setup packages.
//!
//! Neither is trusted. No sidecar reads their files, and nothing in them is started or contacted.

mod archive;
mod document;
mod models;
mod offer;
mod package;

pub use archive::MAX_PACKED_BYTES;
pub use models::OfferedModel;
pub use offer::{Offer, Resolution};
pub use package::Package;

/// The path of a repository's configuration in its Workspace.
pub const FILE: &str = ".colossus/config.yaml";
