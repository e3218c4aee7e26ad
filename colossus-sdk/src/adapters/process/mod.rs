//! Runs commands, under whichever back end the configuration names.
//!
//! The tools in `shell` and `git` each make a `Job` and give it to the `Runner`. For an isolating
//! back end, `layout` then works out which paths the command can reach. Lastly `linux` starts the
//! command within those paths, and watches it until it ends.

mod authorities;
mod bounds;
#[cfg(target_os = "linux")]
mod capture;
mod command;
mod doctor;
mod git;
#[cfg(target_os = "linux")]
mod hints;
mod job;
#[cfg(target_os = "linux")]
mod layout;
#[cfg(target_os = "linux")]
mod linux;
mod runner;
#[cfg(feature = "mcp")]
pub(crate) mod server;
mod shell;
mod toolchains;
mod tools;

pub(crate) use authorities::Authorities;
pub(crate) use bounds::SharedFiles;
pub use command::{Command, CommandOutput, StopReason};
pub(crate) use doctor::examine;
pub(crate) use runner::Runner;
pub(crate) use tools::tools;
