//! The tools by which a model reaches records of work. Most stay out of the prompt until it looks
//! for them.

mod agents;
mod common;
pub(crate) mod handoff;
#[cfg(feature = "memory")]
mod memories;
mod notes;
mod offers;
mod plans;

#[cfg(feature = "memory")]
pub(crate) use memories::offers as memory_offers;
pub(crate) use offers::offers;
