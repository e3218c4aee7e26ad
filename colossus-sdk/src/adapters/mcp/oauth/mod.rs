//! OAuth 2.1 for MCP servers. rmcp does discovery, registration, PKCE and refresh.

mod callback;
mod machine;
mod manager;
mod tokens;

pub(super) use callback::CallbackListener;
pub(super) use machine::machine_token;
pub(super) use manager::{Issuer, client_secret, sign_in_error, signed_in_manager, use_issuer};
pub(crate) use tokens::Tokens;
