//! Writes values as JSON text.

use colossus_core::contracts::{Error, ErrorKind, Result};

#[allow(dead_code, reason = "only some features use it")]
pub(crate) fn to_json(value: &impl serde::Serialize) -> Result<String> {
    serde_json::to_string(value)
        .map_err(|cause| Error::new(ErrorKind::Tool, "a value is not JSON").with_source(cause))
}
