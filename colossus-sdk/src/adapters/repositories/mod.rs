//! Git repositories, and the paths that decide which programs Git later runs outside any sandbox.

mod command_line;
mod control;
mod git_config;
mod repository;
mod write_check;

#[cfg(all(feature = "shell", target_os = "linux"))]
pub(crate) use control::{Control, Placeholder};
#[cfg(all(feature = "shell", target_os = "linux"))]
pub(crate) use repository::Repository;
pub(crate) use write_check::is_gits_own;
