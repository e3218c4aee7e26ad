//! Small values and functions that every other folder may use.

mod blocking;
pub(crate) mod cx;
mod errors;
mod group;
pub(crate) mod hook;
mod json;
#[allow(dead_code, reason = "who waits depends on the features")]
pub(crate) mod lock_wait;
mod model_card;
mod provider_response;
mod reference;
mod report;
pub(crate) mod run_reply;
mod token;
pub(crate) mod tool;
mod tool_text;

pub(crate) use blocking::{blocking, task_stopped};
pub use cx::Cx;
#[allow(unused_imports, reason = "a build with every feature lacks nothing")]
pub(crate) use errors::not_built;
pub(crate) use errors::{invalid, nearest, within};
pub(crate) use group::Group;
pub use hook::Hook;
#[allow(unused_imports, reason = "only some features use it")]
pub(crate) use json::to_json;
pub use model_card::ModelCard;
pub use provider_response::ProviderResponse;
pub(crate) use reference::{Cloud, Reference};
#[allow(unused_imports, reason = "only some features use them")]
pub(crate) use reference::{is_credential_id, is_variable_name};
pub use report::{Check, Report};
pub use token::Token;
pub(crate) use token::TokenSource;
pub use tool::{Tool, ToolError};
