//! The sidecar: the table of operations as JSON-RPC 2.0, one message on each line.

#[cfg(feature = "worker")]
mod connect;
mod context;
mod initialize;
#[cfg(all(feature = "ai-sdk", feature = "ag-ui"))]
mod pages;
mod requests;
mod scripted;
mod server;
mod workspace;

pub(super) use initialize::initialize_schema;
pub(super) use requests::sidecar_request_schemas;
pub use server::serve_stdio;
