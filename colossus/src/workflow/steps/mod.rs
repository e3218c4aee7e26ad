//! Takes the steps of one run, and records each in the run's log.

mod agent_step;
mod branches;
mod log;
mod place;
mod recording;
mod sequence;
mod stop;
mod tool_step;
mod wait_step;
mod walk;

pub(super) use log::{Log, StepRecord};
pub(super) use stop::{Outcome, Stop};
pub(super) use walk::Walk;
