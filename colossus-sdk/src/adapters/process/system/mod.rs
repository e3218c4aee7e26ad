//! Starts a command on this operating system, and confines it.
//!
//! Each system's folder gives all that is exported here, and `linux` documents it. The rules that
//! macOS and Windows are given are made by plain functions, which are tested on every system.

#[cfg(any(windows, test))]
mod access_rules;
#[cfg(any(windows, test))]
mod command_line;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(any(target_os = "macos", test))]
mod seatbelt;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(target_os = "linux")]
pub(super) use linux::{
    CONTROL, HAS_OCI, NEEDS_PROOF, PROBES, SYSTEM_FOLDERS, System, probe_variables,
};
#[cfg(target_os = "macos")]
pub(super) use macos::{
    CONTROL, HAS_OCI, NEEDS_PROOF, PROBES, SYSTEM_FOLDERS, System, probe_variables,
};
#[cfg(unix)]
pub(super) use unix::shell::{SHELL, probe_argv, reads_as_bash_does, shell_argv};
#[cfg(windows)]
pub(super) use {
    command_line::reads_as_bash_does,
    windows::{
        CONTROL, HAS_OCI, NEEDS_PROOF, PROBES, SHELL, SYSTEM_FOLDERS, System, probe_argv,
        probe_variables, shell_argv,
    },
};
