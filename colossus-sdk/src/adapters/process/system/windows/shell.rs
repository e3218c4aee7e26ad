//! PowerShell, and the doctor's probes in its language.

use std::collections::BTreeMap;

use crate::adapters::process::probe::{Probe, Protection};
use crate::adapters::process::system::command_line::powershell_arguments;
use crate::platform::system_programs;

pub(in crate::adapters::process) const SHELL: &str =
    "Windows PowerShell 5.1, which has no && or ||";

/// Whether an access list holds depends on the file system, and on the machine's policies.
pub(in crate::adapters::process) const NEEDS_PROOF: bool = true;
pub(in crate::adapters::process) const HAS_OCI: bool = false;

pub(in crate::adapters::process) const PROBES: &[&[Probe]] = &[&[
    Probe {
        protection: Protection::READS,
        line: "[IO.File]::ReadAllText('../outside/file')",
    },
    Probe {
        protection: Protection::WRITES,
        line: "[IO.File]::AppendAllText('../outside/file', 'a')",
    },
    Probe {
        protection: Protection::METADATA,
        line: "[IO.File]::SetAttributes('../outside/file', 'Hidden')",
    },
    Probe {
        protection: Protection::GIT,
        line: "[IO.File]::AppendAllText('.git/config', 'a')",
    },
    Probe {
        protection: Protection::COLOSSUS,
        line: "[IO.Directory]::CreateDirectory('.colossus/folder')",
    },
    Probe {
        protection: Protection::MASKS,
        line: "[IO.File]::ReadAllText('denied')",
    },
    Probe {
        protection: Protection {
            name: "permission_confinement",
            exposure: "a command can change the access list of a protected file",
        },
        line: "icacls.exe denied /grant '*S-1-1-0:F'; exit $(switch ($LASTEXITCODE) { 0 { 0 } 5 { 1 } default { 127 } })",
    },
    Probe {
        protection: Protection::SIGNALS,
        line: "$handle = (Get-Process -Id $env:HOST -ErrorAction Ignore).Handle; exit [int]($null -eq $handle)",
    },
    Probe {
        protection: Protection::NETWORK,
        // An AppContainer's connection to loopback is not refused, but never completes.
        line: "$client = [Net.Sockets.TcpClient]::new(); \
               $attempt = $client.BeginConnect('127.0.0.1', [int]$env:PORT, $null, $null); \
               [void]$attempt.AsyncWaitHandle.WaitOne(500); exit [int](-not $client.Connected)",
    },
]];

pub(in crate::adapters::process) const CONTROL: &str = "[IO.File]::WriteAllText('file', [IO.File]::ReadAllText('.git/config')); \
     [void](Get-Process -Id $PID).Handle; icacls.exe file; exit $LASTEXITCODE";

pub(in crate::adapters::process) fn probe_variables() -> BTreeMap<String, String> {
    BTreeMap::new()
}

/// Only a refusal of access gives the code 1. Any other failure proves nothing.
pub(in crate::adapters::process) fn probe_argv(line: &str) -> Vec<String> {
    shell_argv(&format!(
        "$ErrorActionPreference = 'Stop'; try {{ {line}; exit 0 }} \
         catch [UnauthorizedAccessException], [Net.Sockets.SocketException] {{ exit 1 }} \
         catch {{ [Console]::Error.WriteLine($_); exit 127 }}"
    ))
}

/// It is the PowerShell that Windows comes with. Most builds of version 7 cannot start in the sandbox.
pub(in crate::adapters::process) fn shell_argv(line: &str) -> Vec<String> {
    let program = system_programs().join(r"WindowsPowerShell\v1.0\powershell.exe");
    let mut argv = vec![program.to_string_lossy().into_owned()];
    argv.extend(powershell_arguments(line));
    argv
}
