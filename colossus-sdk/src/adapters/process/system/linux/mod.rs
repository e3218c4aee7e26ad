//! Starts a command on Linux, and confines it.
//!
//! The `native` back end confines with namespaces where `kernel` finds that it can, and otherwise
//! with the `broker`. The `oci` back end is in `container`.

mod broker;
mod confine;
mod container;
mod filter;
mod host_sockets;
mod kernel;
mod launch;
mod machine;
mod mounts;
mod probes;
mod start;
mod tree;

pub(in crate::adapters::process) use machine::SYSTEM_FOLDERS;
pub(in crate::adapters::process) use probes::{
    CONTROL, HAS_OCI, NEEDS_PROOF, PROBES, probe_variables,
};
pub(in crate::adapters::process) use start::System;
