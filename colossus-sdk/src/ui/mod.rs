//! Sends a run to a web page, in the protocols that chat interfaces speak.
//!
//! The module `ai_sdk` speaks the Vercel AI SDK's UI message stream, and `ag_ui` speaks AG-UI. Each
//! is behind the feature of its name, needs no web framework, and has the same three things:
//!
//! - A `Request`, which your handler deserializes. Its [`Input`] is a prompt, or answers to
//!   approvals. The rest of the history that a browser sends is ignored.
//! - A run's [`Frames`], which are the body of the response.
//! - A session's `messages`, for a page that has just loaded.
//!
//! A [`PageError`] is as much of an error as a browser may see. The manual's page `web.md` has a
//! whole handler.

#[cfg(feature = "ag-ui")]
pub mod ag_ui;
#[cfg(feature = "ai-sdk")]
pub mod ai_sdk;
mod common;

pub use common::error::PageError;
pub use common::frames::Frames;
pub use common::input::{Answers, Input, Prompt};
