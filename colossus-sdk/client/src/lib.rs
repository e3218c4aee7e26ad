//! Starts Colossus as a sidecar and calls it.
//!
//! A sidecar is the program `colossus worker --stdio`, running as a child of your own. This crate
//! speaks its JSON-RPC protocol and links none of the runtime, so it builds in seconds. To have
//! the runtime in your own process instead, use `colossus-sdk`.
//!
//! ```no_run
//! use colossus_client::{Answer, Class, Model, Sidecar, Tool};
//! use serde_json::{Value, json};
//!
//! #[derive(serde::Deserialize)]
//! struct Order {
//!     id: u64,
//! }
//!
//! # async fn example() -> colossus_client::Result<()> {
//! let schema = json!({"type": "object", "properties": {"id": {"type": "integer"}}});
//! let find = async |order: Order, _| Ok(format!("Order {} has shipped.", order.id));
//! let sidecar = Sidecar::builder()
//!     .app("com.example.support")
//!     .model(Model::preset("ollama", "qwen3"))
//!     .tool(Tool::new("orders.find", "Finds an order.", Class::Read, schema, find))
//!     .on_approval(async |_| Answer::Deny)
//!     .start()
//!     .await?;
//!
//! let mut run = sidecar.stream("runs.start", json!({"prompt": "Where is order 7?"}))?;
//! while let Some(event) = run.next().await {
//!     print!("{}", event.text().unwrap_or_default());
//! }
//! let run: Value = run.reply().await?;
//! println!("\n{}", run["status"]);
//!
//! let sessions: Vec<Value> = sidecar.call("sessions.list", json!({"limit": 5})).await?;
//! println!("{} sessions", sessions.len());
//! sidecar.close().await
//! # }
//! ```
//!
//! - [`Builder`] says which program to start, how to open the workspace, and how to answer the
//!   sidecar's requests: calls of your [`Tool`]s, [`Approval`]s and questions.
//! - [`Sidecar::call`] calls an operation and returns its reply. [`Sidecar::stream`] returns a
//!   [`Call`], which also has the [`Event`]s and can be cancelled.
//! - A request is any value that serialises to an object, and a reply is any type that can be read
//!   from its JSON. `colossus api schema` describes both for every operation.
//! - An [`Error`] says whether the operation failed, or the sidecar did.

#![warn(missing_docs)]

mod builder;
mod call;
mod connection;
mod error;
mod handlers;
mod rpc;
mod settings;
mod sidecar;
mod tool;

pub use builder::Builder;
pub use call::Call;
pub use error::{Error, Failure, Result};
pub use handlers::{Answer, Approval, EffectRequest};
pub use rpc::Event;
pub use settings::{ApprovalMode, BuiltinTools, Model};
pub use sidecar::{Opened, Sidecar};
pub use tool::{Class, Tool, ToolCall, ToolError};
