//! Plugins. An installation is a copy of a plugin's files in the home, under their digest.
//!
//! | File | Job |
//! | --- | --- |
//! | `package`, `folder`, `registry` | A plugin's files, and getting them from where they are |
//! | `manifest`, `server_file`, `skill_file` | Reading what those files declare |
//! | `info`, `install`, `placement` | Installing a plugin, and finding it again |
//! | `claude`, `claude_hooks` | Reading a Claude Code plugin |

mod claude;
mod claude_hooks;
mod failure;
mod folder;
mod info;
mod install;
mod limits;
pub(crate) mod manifest;
mod package;
mod placement;
pub(crate) mod registry;
mod server_file;
mod skill_file;

pub(crate) use claude_hooks::PluginHook;
pub(crate) use folder::Audience;
pub(crate) use info::Installation;
pub use info::{PluginInfo, SkillInfo};
pub(crate) use install::install;
pub(crate) use package::{Package, check_digest};
pub(crate) use placement::Placement;
