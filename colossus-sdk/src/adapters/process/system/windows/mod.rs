//! Starts a command on Windows: always in a job object and, to confine it, in an AppContainer with a
//! restricted token.

mod confine;
mod shell;
mod start;
mod tree;

pub(in crate::adapters::process) use shell::{
    CONTROL, HAS_OCI, NEEDS_PROOF, PROBES, SHELL, probe_argv, probe_variables, shell_argv,
};
pub(in crate::adapters::process) use start::{SYSTEM_FOLDERS, System};
