//! Definitions: as they are written, as they are checked, and as they are registered.

mod compile_step;
mod compiler;
mod document;
mod program;
mod registry;
mod step;

pub use document::Workflow;
pub use program::Fault;
pub use step::WorkflowStep;

pub(super) use program::{Action, AgentStep, ForeachStep, Node, Program, ToolStep, WaitStep};
pub(super) use registry::registered;
