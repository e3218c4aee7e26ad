//! The error that the file tools give for a call that cannot be carried out.

use colossus_core::contracts::{Error, ErrorKind};

/// Makes an error that goes back to the model as the tool's result.
pub(super) fn tool_error(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::Tool, cause)
}
