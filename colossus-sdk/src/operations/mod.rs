//! Every operation by its name, with JSON for its request and its reply. This is what other
//! languages and programs use. `docs/operations.md` is the guide.
//!
//! ```
//! # async fn example(colossus: colossus_sdk::Colossus) -> colossus_sdk::Result<()> {
//! let request = serde_json::json!({"limit": 5});
//! let sessions = colossus.call_operation("sessions.list", request)?.await?;
//! println!("{sessions:#}");
//! # Ok(()) }
//! ```

#[cfg(feature = "acp")]
mod acp;
mod call;
mod lines;
mod rpc;
mod schema;
mod sidecar;

#[cfg(feature = "acp")]
pub use acp::serve_acp;
pub use call::{OperationCall, OperationEvent};
pub use schema::{effect_of, schema};
pub use sidecar::serve_stdio;

pub use crate::call::row::Effect;

/// The replies that the command prints too. Their JSON is stable, and these Rust types are not.
#[doc(hidden)]
pub mod replies {
    pub use crate::base::run_reply::{ErrorReply, RunReply};
    pub use crate::ops::replies::*;
    #[cfg(feature = "worker")]
    pub use crate::ops::worker::WorkerReply;
    #[cfg(feature = "workflows")]
    pub use crate::ops::workflow::replies::{
        ListedWorkflow, RegisteredWorkflow, ValidWorkflow, WorkflowRunReply,
    };
}
