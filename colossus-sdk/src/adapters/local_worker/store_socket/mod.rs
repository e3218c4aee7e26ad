//! Lets a workspace's other programs use a state file that its worker has to itself.
//!
//! Only one process can open an exclusive state file. While that process is the worker, it serves
//! the store port on a socket, so that the other programs' commands work as usual.
//!
//! A connection opens with the worker's token and a purpose. It is one snapshot, transaction or
//! presence, and ends with it.

mod client;
mod connection;
mod messages;
mod server;

pub(crate) use client::served_store;
pub(crate) use server::serve;
