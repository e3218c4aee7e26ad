//! Tests of the agent as a whole, on a store in memory and with a scripted model.

mod contention;
mod folds;
mod recovery;
mod support;
mod turns;
