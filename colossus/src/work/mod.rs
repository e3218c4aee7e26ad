//! Work that outlasts one prompt: tasks, decisions, memories, documents, plans, goals and research.

mod documents;
mod embedding;
mod goal_check;
mod goals;
mod notes;
mod plans;
mod pursuit;
mod report;
mod research;

pub use documents::{ChunkAddress, Documents, NewDocument};
pub use embedding::{Embedding, Vectors};
pub use goal_check::HostCheck;
pub use goals::{Goals, NewGoal};
pub use notes::Notes;
pub use plans::Plans;
pub use research::{Finding, Gatherer, NewResearch, Research};
