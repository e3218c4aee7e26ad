//! The client of MCP servers.
//!
//! A server starts at its first use and is kept. If it dies in a call, the next call starts it
//! again.
//!
//! | File | Job |
//! | --- | --- |
//! | `server` | A configured server, and the set of them |
//! | `connect`, `connection` | The handshake, and the requests that follow it |
//! | `lines`, `legacy_sse` | The transports that rmcp does not have whole |
//! | `handler`, `elicitation` | What a server sends unasked, and its questions to the user |
//! | `resources`, `prompts` | What a server offers besides tools |
//! | `discovery`, `listing` | Asking a server for its tools, and checking what it says |
//! | `tools`, `call`, `result` | The tools by which a model lists and calls them |
//! | `oauth`, `sign_in` | Tokens for servers that need them, and how a person gets those |

mod call;
mod connect;
mod connection;
mod discovery;
mod elicitation;
mod failure;
mod handler;
mod legacy_sse;
mod lines;
mod listing;
#[cfg(feature = "mcp-oauth")]
mod oauth;
mod prompts;
mod resources;
mod result;
mod server;
#[cfg(feature = "mcp-oauth")]
mod sign_in;
mod tools;

pub use listing::{McpTool, McpTools};
#[cfg(feature = "mcp-oauth")]
pub(crate) use oauth::Tokens;
pub use prompts::{McpPrompt, McpPromptArgument};
pub use resources::McpResource;
pub(crate) use server::{Server, Servers};
#[cfg(feature = "mcp-oauth")]
pub(crate) use sign_in::{sign_in, sign_out};
pub(crate) use tools::offers;
