//! What the person writes: editing it, completing it, parsing it and queueing it.

pub mod completion;
pub mod composer;
pub mod queue;
pub mod slash;
