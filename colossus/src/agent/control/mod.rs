//! Does what a person asks outside a run.

mod anchor;
mod approvals;
mod caller_erasure;
mod direct;
mod effects;
mod erasure;
mod fork_index;
mod forks;
mod handle;
mod jobs;
mod playback;
mod pruning;
mod replay;
mod runs;
mod simulation;
mod snapshots;
mod stand_in;
mod steps;
mod undo;

pub use handle::Control;
pub use undo::UndoPlan;
