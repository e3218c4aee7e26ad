//! Knows who drives each stream, reaches that driver, and cleans up after one that is gone.

mod activity;
mod halt;
mod recovery;
mod signals;
mod steering;
mod table;

pub(crate) use activity::Claim;
pub use halt::Halt;
pub(crate) use signals::Signal;
pub use steering::Steering;
pub(crate) use steering::not_running;
pub use table::Leases;
