//! The inside of Colossus. Apps link `colossus-sdk`; this crate's API may change in any release.
//!
//! Modules are listed from the inside out, and each may use only those above it. Nothing here
//! touches a file, a socket, a database or a process: adapters do, behind [`ports`].

pub mod domain;

pub mod contracts;

pub mod ports;

pub mod journal;

pub mod gateway;

pub mod context;

pub mod agent;

pub mod work;

#[cfg(feature = "workflow")]
pub mod workflow;
