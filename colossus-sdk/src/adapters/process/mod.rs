//! Runs commands, under whichever back end the configuration names.
//!
//! The tools in `shell` and `git` each make a `Job` and give it to the `Runner`. For an isolating
//! back end, `layout` then works out which paths the command can reach. Lastly `linux` starts the
//! command within those paths, and watches it until it ends.

mod authorities;
mod background;
mod background_tools;
mod bounds;
#[cfg(target_os = "linux")]
mod capture;
mod command;
mod doctor;
mod extra_grant;
mod git;
mod git_settings;
#[cfg(target_os = "linux")]
mod hints;
pub(crate) mod hooks;
mod job;
#[cfg(target_os = "linux")]
mod layout;
#[cfg(target_os = "linux")]
mod linux;
mod plain_commands;
mod runner;
#[cfg(feature = "mcp")]
pub(crate) mod server;
mod shared_network;
mod shell;
mod toolchains;
mod tools;
mod unread;

pub(crate) use authorities::Authorities;
pub use background::BackgroundCommand;
pub(crate) use bounds::SharedFiles;
pub use command::{Command, CommandOutput, StopReason};
pub(crate) use doctor::examine;
pub(crate) use runner::Runner;
pub(crate) use tools::tools;
