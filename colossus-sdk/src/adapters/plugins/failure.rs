//! The errors that several parts of plugin handling give.

use std::io;
use std::path::Path;

use colossus_core::contracts::{Error, ErrorKind};

/// Makes the error for a plugin, or a reference to one, that cannot be accepted.
pub(super) fn invalid_input(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, cause)
}

pub(super) fn too_large(limit: &str) -> Error {
    invalid_input(format!("the plugin is over the limit of {limit}"))
        .with_remedy("have it fetch large parts into PLUGIN_DATA")
}

pub(super) fn cannot_read(plugin: &Path, cause: io::Error) -> Error {
    invalid_input(format!("cannot read the plugin {}", plugin.display()))
        .with_source(cause)
        .with_remedy("name its folder, a .tar.gz archive of that, or oci://HOST/REPOSITORY:TAG")
}

pub(super) fn cannot_write(path: &Path, cause: io::Error) -> Error {
    Error::new(ErrorKind::Tool, format!("cannot write {}", path.display())).with_source(cause)
}
