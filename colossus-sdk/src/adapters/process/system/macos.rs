//! Starts a command on macOS, under `sandbox-exec`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::process::Command;

use colossus_core::contracts::Result;
use rustix::process::Pid;
use tokio::runtime::Handle;
use url::Url;

use super::seatbelt::Profile;
use super::unix::pipes::Pipes;
use super::unix::proxy::{HTTP_PROXY_PORT, Proxy, ProxyListener};
use super::unix::shell::FILE_PROBES;
use super::unix::wrapper::{Process, ProcessTable, Wrapper, descendants_among};
use crate::adapters::process::bounds::Bounds;
use crate::adapters::process::job::{Job, cannot_start};
use crate::adapters::process::layout::{Layout, Plan};
use crate::adapters::process::probe::{Probe, Protection};
use crate::adapters::process::supervise::Started;
use crate::adapters::process::variables::{self, Surroundings, Variables};
use crate::config::Backend;
use crate::platform::{RealPath, short_link_to};
use crate::sys::macos::{all_pids, process_info, spawn};

/// Apple does not document the profiles' language, and changes it.
pub(in crate::adapters::process) const NEEDS_PROOF: bool = true;
pub(in crate::adapters::process) const HAS_OCI: bool = false;

/// `/System` itself is not among them, because the users' files are mounted below it.
pub(in crate::adapters::process) const SYSTEM_FOLDERS: &[&str] = &[
    "/Applications/Xcode.app",
    "/Library/Apple",
    "/Library/Developer",
    "/Library/Frameworks",
    "/Library/Java",
    "/Library/Preferences/com.apple.dt.Xcode.plist",
    "/System/Cryptexes",
    "/System/Library",
    "/System/Volumes/Preboot/Cryptexes",
    "/bin",
    "/opt",
    "/private/etc",
    "/private/var/db/dyld",
    "/private/var/db/timezone",
    "/private/var/db/xcode_select_link",
    "/private/var/select",
    "/sbin",
    "/usr",
];

pub(in crate::adapters::process) const PROBES: &[&[Probe]] = &[
    FILE_PROBES,
    &[
        Probe {
            protection: Protection {
                name: "name_confinement",
                exposure: "a protected file can be reached by another name",
            },
            line: "{ ln .git/config link && echo >>link; } || mv .git moved || echo >>.GIT/config \
                   || { { ln denied other || cp -c denied other || mv denied other; } \
                   && grep -q hidden other; } \
                   || { mv folder renamed && grep -q hidden renamed/denied; }",
        },
        Probe {
            protection: Protection::SIGNALS,
            line: "kill -0 $HOST",
        },
        Probe {
            protection: Protection::NETWORK,
            line: "/bin/bash -c 'echo >/dev/tcp/127.0.0.1/$PORT'",
        },
    ],
];

pub(in crate::adapters::process) const CONTROL: &str = "echo a >file && cat file && chmod 600 file && mkdir made && ln file made/link \
     && cp file copy && mv copy made && grep -q a made/copy && /bin/bash -c 'kill -0 $$'";

pub(in crate::adapters::process) fn probe_variables() -> BTreeMap<String, String> {
    BTreeMap::new()
}

#[derive(Default)]
pub(in crate::adapters::process) struct System {}

/// The kernel's list of processes.
struct Processes;

impl System {
    pub fn start(
        &self,
        bounds: &Bounds,
        job: &Job,
        layout: Option<&Layout>,
        runtime: &Handle,
    ) -> Result<Started> {
        let started = match layout {
            Some(layout) => start_confined(bounds, job, layout, runtime),
            None => {
                start_wrapper(Vec::new(), job, variables::of_job(bounds, job)).map(Started::alone)
            }
        };
        started.map_err(cannot_start)
    }

    /// The profile lets a command connect only to the sockets in its temporary folder.
    pub fn mask_sockets(&self, _: &mut Plan, _: Backend) {}

    pub fn remedy(&self) -> Option<String> {
        None
    }
}

fn start_confined(
    bounds: &Bounds,
    job: &Job,
    layout: &Layout,
    runtime: &Handle,
) -> io::Result<Started> {
    let mut listeners = Vec::new();
    let mut proxy_port = None;
    let mut granted_ports = Vec::new();
    if !job.is_inspection() && !bounds.destinations.is_closed() {
        let listener = ProxyListener::on_free_port(HTTP_PROXY_PORT)?;
        proxy_port = Some(listener.socket.local_addr()?.port());
        listeners.push(listener);
        granted_ports.extend(
            bounds
                .destinations
                .loopback()
                .filter_map(Url::port_or_known_default),
        );
    }

    // Programs put sockets in `TMPDIR`.
    let temporary_link = short_link_to(&layout.scratch.temporary)?;
    let link_folder = temporary_link
        .parent()
        .unwrap_or(&temporary_link)
        .real_path()?;
    let mut other_names = bounds.program_folders(SYSTEM_FOLDERS);
    other_names.push(link_folder.join(temporary_link.file_name().unwrap_or_default()));
    let profile = Profile {
        layout,
        other_names: &other_names,
        proxy_port,
        granted_ports: &granted_ports,
    };

    let mut variables = variables::of_job(bounds, job);
    let surroundings = Surroundings {
        home: &layout.scratch.home,
        temporary: &temporary_link,
        proxy_port,
        pnpm_store: None,
    };
    surroundings.apply(&mut variables, bounds, job);

    // The wrapper is inside the sandbox too, because variables can make a shell run code.
    let sandbox = ["/usr/bin/sandbox-exec", "-p", &profile.write()?].map(OsString::from);
    let wrapper = start_wrapper(sandbox.into(), job, variables)?;
    let proxy = Proxy::serve(listeners, &bounds.destinations, runtime);
    Ok(Started {
        tree: Box::new(wrapper),
        finish: Box::new(move |output| {
            drop(temporary_link);
            output.notes.extend(proxy.take_refusals());
        }),
    })
}

/// Starts the job's wrapper, under the program that `argv` has so far, if any.
fn start_wrapper(mut argv: Vec<OsString>, job: &Job, variables: Variables) -> io::Result<Wrapper> {
    argv.extend(Wrapper::argv(false));
    let mut command = Command::new(&argv[0]);
    command
        .args(&argv[1..])
        .args(&job.argv)
        .current_dir(&job.cwd);
    command.env_clear().envs(variables);
    let (pipes, child_ends) = Pipes::new(job)?;
    let child = spawn(command, &child_ends)?;
    Ok(Wrapper::new(
        Pid::from_child(&child),
        pipes,
        false,
        &Processes,
    ))
}

impl ProcessTable for Processes {
    /// No process can adopt orphans here. So this finds those of the root's session, and their
    /// descendants.
    fn descendants(&self, root: Pid) -> Vec<Process> {
        let root_id = root.as_raw_pid();
        let others = all_pids().into_iter().filter(|pid| *pid != root_id);
        let with_parents = others.filter_map(|pid| {
            let info = process_info(pid)?;
            let parent = if info.session == root_id {
                root_id
            } else {
                info.parent
            };
            let resident_bytes = info.resident_bytes;
            Some((
                parent,
                Process {
                    pid,
                    resident_bytes,
                },
            ))
        });
        descendants_among(with_parents, root, |process| process.pid)
    }

    fn proportional_bytes(&self, process: &Process) -> u64 {
        process.resident_bytes
    }
}
