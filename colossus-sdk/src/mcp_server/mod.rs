//! Offers a workspace's tools, and its agent, to any MCP client.
//!
//! Every call goes through the gateway, as a model's does. An approval or a question goes to the
//! client's user, as an elicitation. If the client cannot ask its user, the answer is no.

mod client_user;
mod service;

pub use service::serve_stdio;
