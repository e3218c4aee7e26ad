//! Skills and commands: those of the project, the user, the host and the plugins.
//!
//! | File | Job |
//! | --- | --- |
//! | `skill` | One skill, and reading its files |
//! | `folders`, `project` | Finding skills, and what the user has trusted of a project's |
//! | `tool` | The tool by which a model loads a skill |
//! | `prompt` | Filling in a skill that a person starts |

mod folders;
mod project;
pub(crate) mod prompt;
mod skill;
mod tool;

pub(crate) use folders::{SKILL_FOLDERS, find_in};
pub(crate) use project::Project;
pub(crate) use skill::{Skill, Skills};
pub use skill::{SkillEntry, SkillOrigin};
pub(crate) use tool::{ACTION, offer};
