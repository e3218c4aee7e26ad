//! The rules by which records change, whether a browser, a connector or time is the cause.
//!
//! Whatever changes an agent's threads, tasks or commands first takes [the agent's lock](agents::lock).
//! A change, its audit record and its outbox row are written in one transaction.

pub mod agents;
mod audit;
pub mod commands;
pub mod members;
mod operations;
mod sweep;
pub mod tasks;

pub use audit::{Actor, record};
pub use operations::{Operation, Permission, Role};
pub use sweep::sweep;
