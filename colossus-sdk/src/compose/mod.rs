//! The one composition root: from a host's choices and a document to a running gateway and journal.

mod access_names;
mod assemble;
mod built_in_prompt;
mod effective;
pub(crate) mod extensions;
#[cfg(feature = "plugins")]
pub(crate) mod installed;
mod instructions;
#[cfg(feature = "knowledge")]
mod knowledge;
mod locations;
mod model;
mod model_choice;
mod options;
mod profiles;
mod routes;
mod rules;
mod setup;
mod start;
mod tools;

#[cfg(feature = "worker")]
pub(crate) use assemble::Composed;
pub(crate) use assemble::compose;
pub use effective::{Effective, ToolAccess};
#[cfg(feature = "knowledge")]
pub use knowledge::EmbeddingModel;
pub use model::Model;
pub(crate) use model_choice::ModelChoice;
pub(crate) use options::{Options, State};
#[cfg(feature = "mcp")]
pub use profiles::McpServerInfo;
pub(crate) use profiles::Profiles;
pub use profiles::{ModelInfo, ProviderInfo, RouteInfo};
pub use setup::Resolution;
pub(crate) use setup::Setup;
pub(crate) use start::start;
