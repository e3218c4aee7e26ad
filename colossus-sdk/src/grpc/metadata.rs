//! What a client sends with each call, to say who it is and whom it expects.

use std::path::Path;

use colossus_core::contracts::{Caller, Error, ErrorKind, Result};
use tonic::metadata::{MetadataMap, MetadataValue};

/// Has the id of the worker that an application expects.
pub(crate) const INSTANCE_KEY: &str = "colossus-instance";
/// Has the [`workspace_mark`] of one of the workspace's own programs.
pub(crate) const WORKSPACE_KEY: &str = "colossus-workspace-bin";

/// Names a workspace and its caller, so that a worker can refuse a client of another.
pub(crate) fn workspace_mark(workspace: &Path, caller: &Caller) -> Vec<u8> {
    let path = workspace.as_os_str().as_encoded_bytes();
    [caller.id().as_bytes(), b"\n", path].concat()
}

/// The metadata that carries a bearer.
pub(crate) fn authorization(bearer: &str) -> Result<MetadataMap> {
    let mut value = MetadataValue::try_from(format!("Bearer {}", bearer.trim())).map_err(|_| {
        Error::new(ErrorKind::Authentication, "that is no bearer")
            .with_remedy("pass the one that enrollment stored")
    })?;
    value.set_sensitive(true);
    let mut metadata = MetadataMap::new();
    metadata.insert("authorization", value);
    Ok(metadata)
}
