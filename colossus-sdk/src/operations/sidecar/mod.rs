//! The sidecar: the table of operations as JSON-RPC 2.0, one message on each line.

mod initialize;

mod server;

pub(super) use initialize::initialize_schema;
pub use server::serve_stdio;
