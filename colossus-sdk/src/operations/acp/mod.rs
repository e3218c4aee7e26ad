//! The Agent Client Protocol, version 1, by which an editor drives the agent.
//!
//! The `server` reads the editor's `requests`, and keeps a `session` for each conversation. A
//! session turns its runs into `updates`, which the `editor` sends.

mod editor;
mod requests;
mod server;
mod session;
mod updates;

pub use server::serve_acp;
