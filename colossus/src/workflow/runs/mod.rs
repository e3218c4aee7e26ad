//! A workflow's run, from its record to its ending.

mod control;
mod drive;
mod queue;
mod tree;

pub(super) use drive::Advance;
