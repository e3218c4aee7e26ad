//! Starts a command on Linux, confines it, and watches it until it ends.
//!
//! `launcher` goes through the steps. The `native` back end confines with namespaces where `kernel`
//! finds that it can, and otherwise with the `broker`. The `oci` back end is in `container`.

mod broker;
mod company_proxy;
mod confine;
mod container;
mod filter;
mod host_sockets;
mod kernel;
mod launch;
mod launcher;
mod mounts;
mod pipes;
mod proxy;

mod supervise;
mod system;
mod tree;
mod variables;

pub(super) use launcher::Launcher;
