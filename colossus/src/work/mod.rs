//! Work that outlasts one prompt: tasks, decisions, memories, plans, goals and research.

mod goals;
mod notes;
mod plans;
mod report;
mod research;

pub use goals::{HostCheck, NewGoal};
pub use research::{Finding, Gatherer, NewResearch};
