//! The handles that an app uses.

mod adopt;
pub(crate) mod approvals;
pub(crate) mod audit;
mod audit_copies;
pub(crate) mod colossus;
pub(crate) mod effects;
pub(crate) mod goals;
#[cfg(feature = "integrations")]
pub(crate) mod integrations;
#[cfg(feature = "knowledge")]
pub(crate) mod knowledge;
pub(crate) mod list;
#[cfg(feature = "mcp")]
pub(crate) mod mcp;
#[cfg(feature = "memory")]
pub(crate) mod memories;
#[cfg(any(feature = "files", feature = "network"))]
mod nested_effects;
pub(crate) mod open;
#[cfg(feature = "plugins")]
pub(crate) mod plugins;
#[cfg(feature = "shell")]
pub(crate) mod processes;
pub(crate) mod providers;
pub(crate) mod research;
pub(crate) mod run;
pub(crate) mod runs;
pub(crate) mod sessions;
#[cfg(feature = "plugins")]
pub(crate) mod skills;
pub(crate) mod take_up;
pub(crate) mod terms;
pub(crate) mod underway;
pub(crate) mod usage;
pub(crate) mod watch;
pub(crate) mod work_records;
