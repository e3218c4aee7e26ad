//! Undo: a store of the workspace's earlier files, and the way to put a run's changes back.
//!
//! | File | Job |
//! | --- | --- |
//! | `tree`, `compare` | A saved state of the workspace, and the differences between two |
//! | `unchanged`, `scan`, `ignore_rules` | Finding what has changed since the last one |
//! | `save`, `contents` | Copying that, to make the next one |
//! | `objects` | Keeping contents and folders on disk, by their hashes |
//! | `store` | Checkpoints, and how long each is kept |
//! | `net` | What all of a run's changes come to |
//! | `plan`, `restore` | Deciding which of them to put back, and doing so |

mod compare;
mod contents;
mod ignore_rules;
mod net;
mod objects;
mod plan;
mod restore;
mod save;
mod scan;
mod store;
mod tree;
mod unchanged;

pub(crate) use ignore_rules::outer_rules;
pub(crate) use plan::plan_undo;
pub(crate) use store::WorkspaceCopies;
