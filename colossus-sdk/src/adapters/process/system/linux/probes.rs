//! How the doctor tries the sandbox on Linux.

use std::collections::BTreeMap;

use crate::adapters::process::probe::{Probe, Protection};
use crate::adapters::process::system::unix::shell::FILE_PROBES;

/// Whether the probes must pass before the first command runs. Here the kernel confirms each step
/// that confines a command.
pub(in crate::adapters::process) const NEEDS_PROOF: bool = false;
/// Whether a command can run in a container.
pub(in crate::adapters::process) const HAS_OCI: bool = true;

/// A line that must succeed in the sandbox. Otherwise a probe's failure would prove nothing.
pub(in crate::adapters::process) const CONTROL: &str = "echo a >file";

/// All probes, in groups.
pub(in crate::adapters::process) const PROBES: &[&[Probe]] = &[FILE_PROBES, PROCESS_PROBES];

const PROCESS_PROBES: &[Probe] = &[
    Probe {
        protection: Protection::SIGNALS,
        // In another PID namespace, the host's number can be one of the command's own processes.
        line: "pids=$(readlink /proc/self/ns/pid) && [ \"$pids\" = \"$HOST_PIDS\" ] \
               && kill -0 $HOST",
    },
    Probe {
        protection: Protection::CONTAINMENT,
        line: "pids=$(readlink /proc/self/ns/pid) && [ \"$pids\" = \"$HOST_PIDS\" ]",
    },
    Probe {
        protection: Protection::NETWORK,
        // Without bash nothing can connect. A command in the host's network then counts as exposed,
        // unless it has a private home, which shows that the broker confines it.
        line: "if command -v bash; then bash -c 'echo >/dev/tcp/127.0.0.1/$PORT'; else \
               net=$(readlink /proc/self/ns/net) && [ \"$net\" = \"$HOST_NET\" ] \
               && [ \"$HOME\" = \"$HOST_HOME\" ]; fi",
    },
];

/// What this system's probes are told about the host.
pub(in crate::adapters::process) fn probe_variables() -> BTreeMap<String, String> {
    BTreeMap::from([
        ("HOST_PIDS".into(), own_namespace("pid")),
        ("HOST_NET".into(), own_namespace("net")),
        (
            "HOST_HOME".into(),
            std::env::var("HOME").unwrap_or_default(),
        ),
    ])
}

/// The kernel's name for one of this process's namespaces.
fn own_namespace(kind: &str) -> String {
    let name = std::fs::read_link(format!("/proc/self/ns/{kind}"));
    name.unwrap_or_default().display().to_string()
}
