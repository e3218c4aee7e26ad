//! Everything that a caller can ask, each declared once. `call::operations` says how.
//!
//! To add an operation, add a function to the `operations!` block of its family, and a method to
//! its handle. Only a new family also needs a line here and in `table`.

pub(crate) mod agents;
pub(crate) mod approvals;
pub(crate) mod audit;
pub(crate) mod callers;
#[cfg(feature = "cloud")]
pub(crate) mod cloud;
pub(crate) mod context;
pub(crate) mod decisions;
pub(crate) mod effects;
#[cfg(feature = "files")]
pub(crate) mod files;
pub(crate) mod goals;
#[cfg(feature = "integrations")]
pub(crate) mod integrations;
#[cfg(feature = "knowledge")]
pub(crate) mod knowledge;
#[cfg(feature = "mcp")]
pub(crate) mod mcp;
#[cfg(feature = "mcp-oauth")]
pub(crate) mod mcp_auth;
#[cfg(feature = "memory")]
pub(crate) mod memories;
#[cfg(feature = "network")]
pub(crate) mod network;
pub(crate) mod plans;
#[cfg(feature = "plugins")]
pub(crate) mod plugin_source;
#[cfg(feature = "plugins")]
pub(crate) mod plugins;
#[cfg(feature = "shell")]
pub(crate) mod process;
#[cfg(feature = "plugins")]
pub(crate) mod skills;

pub(crate) mod providers;
pub(crate) mod records;
pub(crate) mod replies;
pub(crate) mod research;
pub(crate) mod run_request;
pub(crate) mod runs;
#[cfg(feature = "search")]
pub(crate) mod search;
pub(crate) mod sessions;
pub(crate) mod state;
#[cfg(feature = "operations")]
pub(crate) mod table;
pub(crate) mod tasks;
pub(crate) mod tools;
#[cfg(feature = "files")]
pub(crate) mod undo;
#[cfg(feature = "worker")]
pub(crate) mod worker;
#[cfg(feature = "workflows")]
pub(crate) mod workflow;
pub(crate) mod workspace;
