//! HTTP APIs as typed tools.
//!
//! An import keeps only what calling needs, so opening a workspace never reads the document again.

mod arguments;
pub(crate) mod call;
mod document;
mod info;
pub(crate) mod openapi;
mod request;
mod swagger;
mod upload;
mod yaml_value;

pub(crate) use info::Integration;
pub use info::{IntegrationInfo, OperationInfo};
