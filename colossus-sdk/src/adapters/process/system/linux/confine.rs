//! The steps that confine a command of the `native` back end, with namespaces and without.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;

use landlock::{ABI, Access, AccessFs, BitFlags, Ruleset, RulesetAttr, RulesetError, Scope};
use rustix::process::{WaitOptions, getegid, geteuid, waitpid};

use super::launch::{Launch, c_string};
use super::machine::{DEVICES, ROOT_CAPABILITIES, SYSTEM_INFORMATION};
use super::{broker, filter, mounts};
use crate::adapters::process::bounds::Bounds;
use crate::adapters::process::job::Job;
use crate::adapters::process::layout::{Layout, Reach};
use crate::adapters::process::shared_network::Namespaces;
use crate::adapters::process::system::unix::proxy::HTTP_PROXY_PORT;
use crate::adapters::process::variables::Surroundings;
use crate::adapters::scratch::SANDBOX_HOME;
use crate::sys::linux::spawn::{Step, landlock_version, spawn};

const NAMESPACES: i32 = libc::CLONE_NEWUSER
    | libc::CLONE_NEWNS
    | libc::CLONE_NEWPID
    | libc::CLONE_NEWNET
    | libc::CLONE_NEWIPC;
/// Those that commands have in common when they share a network.
const SHARED_NAMESPACES: i32 = libc::CLONE_NEWUSER | libc::CLONE_NEWNET;
/// The kernel's limit counts threads too, so it is this many times `sandbox.maxProcesses`.
const TASKS_PER_PROCESS: u64 = 8;
const MIN_TASKS: u64 = 1024;

/// What Landlock allows for a path and all below it.
type Rights = BitFlags<AccessFs>;

/// Gives the command a root of its own. It also gets a network of its own unless it joins `shared`.
/// The proxy listens on `proxy_ports` in that network.
pub(super) fn with_namespaces(
    bounds: &Bounds,
    layout: &Layout,
    job: &Job,
    proxy_ports: &[u16],
    shared: Option<Arc<Namespaces>>,
) -> io::Result<Launch> {
    let mut steps = vec![Step::DieWithThread];
    if shared.is_none() {
        steps.extend(set_up_network(proxy_ports));
        steps.extend(keep_same_user()?);
    }
    steps.push(Step::PrivateMounts);
    steps.extend(mounts::new_root(bounds, layout)?);
    // This only blunts a fork bomb until the supervisor next counts the processes.
    let max_tasks = TASKS_PER_PROCESS * u64::from(bounds.settings.max_processes);
    steps.push(Step::LimitTasks(max_tasks.max(MIN_TASKS)));

    let mut launch = Launch::unconfined(bounds, job)?;
    let surroundings = Surroundings {
        home: SANDBOX_HOME.as_ref(),
        temporary: "/tmp".as_ref(),
        proxy_port: (!proxy_ports.is_empty()).then_some(HTTP_PROXY_PORT),
        pnpm_store: layout
            .pnpm_store
            .as_ref()
            .map(|store| store.seen_at.as_path()),
    };
    surroundings.apply(&mut launch.env, bounds, job);
    launch.steps.splice(..0, steps);
    launch.namespaces = if shared.is_some() {
        NAMESPACES & !SHARED_NAMESPACES
    } else {
        NAMESPACES
    };
    launch.joined = shared;
    restrict(&mut launch, grants_with_namespaces(layout))?;
    let refusals = filter::with_namespaces().map_err(io::Error::other)?;
    launch.steps.push(Step::Filter(refusals));
    Ok(launch)
}

/// Lets the command only read and run programs, and hands its other calls to the broker.
/// `temporary` is the path by which it knows its temporary folder.
pub(super) fn without_namespaces(
    bounds: &Bounds,
    layout: &Layout,
    job: &Job,
    temporary: &Path,
    proxy_ports: &[u16],
) -> io::Result<Launch> {
    let mut launch = Launch::unconfined(bounds, job)?;
    let surroundings = Surroundings {
        home: &layout.scratch.home,
        temporary,
        proxy_port: (!proxy_ports.is_empty()).then_some(HTTP_PROXY_PORT),
        pnpm_store: None,
    };
    surroundings.apply(&mut launch.env, bounds, job);
    restrict(&mut launch, grants_without_namespaces(layout))?;

    let has_masks = layout.paths.values().any(|reach| *reach == Reach::Masked);
    let brokered_calls = broker::filter(has_masks).map_err(io::Error::other)?;
    let refusals = filter::without_namespaces().map_err(io::Error::other)?;
    launch.steps.extend([
        Step::FilterWithListener(brokered_calls),
        Step::UnshareDescriptors,
        Step::Filter(refusals),
    ]);
    Ok(launch)
}

/// Fails unless the kernel gives the least that `with_namespaces` needs. Making the namespaces is
/// not enough of a test, because Ubuntu allows that and then refuses the first step.
pub(super) fn try_namespaces() -> io::Result<()> {
    let mut steps = vec![Step::LoopbackUp];
    steps.extend(keep_same_user()?);
    steps.push(Step::PrivateMounts);
    steps.push(Step::Mount {
        kind: c"proc",
        at: c"/proc".into(),
        flags: mounts::INERT,
        options: c"".into(),
    });
    steps.push(Step::Seal(c"/proc".into()));
    take_steps(NAMESPACES, &steps).map(drop)
}

/// Makes a network for several commands. Returns its user namespace, its network namespace, and a
/// socket for each of `proxy_ports`.
pub(super) fn new_network(proxy_ports: &[u16]) -> io::Result<Vec<OwnedFd>> {
    let mut steps = vec![
        Step::OpenForHost(c"/proc/self/ns/user"),
        Step::OpenForHost(c"/proc/self/ns/net"),
    ];
    steps.extend(set_up_network(proxy_ports));
    steps.extend(keep_same_user()?);
    take_steps(SHARED_NAMESPACES, &steps)
}

/// Takes steps in new namespaces, with no command after them. Returns what they made for the host.
fn take_steps(namespaces: i32, steps: &[Step]) -> io::Result<Vec<OwnedFd>> {
    let empty_command = [c"/bin/sh".into(), c"-c".into(), c":".into()];
    let child = spawn(&[], namespaces, steps, &empty_command, &[])?;
    let _ = waitpid(Some(child.pid), WaitOptions::empty());
    Ok(child.descriptors)
}

/// The steps that bring a new network's loopback up, with the proxy's sockets on it.
fn set_up_network(proxy_ports: &[u16]) -> Vec<Step> {
    let mut steps = vec![Step::LoopbackUp];
    steps.extend(proxy_ports.iter().map(|&port| Step::Listen(port)));
    steps.push(Step::UnshareDescriptors);
    steps
}

/// The Landlock rules inside a new root, which holds nothing that the command may not read.
fn grants_with_namespaces(layout: &Layout) -> Vec<(&Path, Rights)> {
    // Without the right to resolve sockets, the command reaches only those that it has bound.
    let write = AccessFs::from_all(landlock_abi()) & !AccessFs::ResolveUnix;
    let mut grants = Vec::new();
    for (path, reach) in &layout.paths {
        if *reach == Reach::Write {
            grants.push((path.as_path(), write));
        }
    }
    grants.extend(["/dev", "/tmp", SANDBOX_HOME].map(|folder| (Path::new(folder), write)));
    grants.extend(
        layout
            .pnpm_store
            .iter()
            .map(|store| (store.seen_at.as_path(), write)),
    );
    grants.push((Path::new("/"), AccessFs::from_read(landlock_abi())));
    grants
}

/// The Landlock rules on the host's own root. They allow no write, which is the broker's to make.
fn grants_without_namespaces(layout: &Layout) -> Vec<(&Path, Rights)> {
    let read = AccessFs::ReadFile | AccessFs::ReadDir;
    let execute = read | AccessFs::Execute;
    let is_granted =
        |path: &Path| matches!(layout.reach(path), Some(Reach::Execute | Reach::Write));

    let mut grants = Vec::new();
    for (path, reach) in &layout.paths {
        // Such a path needs no rule, and another command could have made it a link to elsewhere.
        if path.parent().is_some_and(is_granted) {
            continue;
        }
        match reach {
            Reach::Masked => {}
            Reach::Read => grants.push((path.as_path(), read)),
            Reach::Execute | Reach::Write => grants.push((path.as_path(), execute)),
        }
    }
    for path in DEVICES.iter().chain(&SYSTEM_INFORMATION) {
        grants.push((Path::new(path), read));
    }
    for folder in [&layout.scratch.home, &layout.scratch.temporary] {
        grants.push((folder.as_path(), execute | AccessFs::MakeSock));
    }
    grants
}

/// Takes away the capabilities that a command does not need, and all access to files but `grants`.
fn restrict(launch: &mut Launch, grants: Vec<(&Path, Rights)>) -> io::Result<()> {
    let capabilities = if geteuid().is_root() {
        ROOT_CAPABILITIES
    } else {
        0
    };
    launch.steps.push(Step::KeepCapabilities(capabilities));
    launch.steps.push(Step::NoNewPrivileges);

    let abi = landlock_abi();
    launch.ruleset = create_ruleset(abi).map_err(io::Error::other)?;
    let Some(ruleset) = launch.ruleset.as_ref().map(AsRawFd::as_raw_fd) else {
        return Ok(());
    };
    for (path, mut rights) in grants {
        // A path that the host lacks is a folder that exists only in the new root.
        let is_folder = path.is_dir() || !path.exists();
        if !is_folder {
            rights &= AccessFs::from_file(abi);
        }
        launch.steps.push(Step::Allow {
            ruleset,
            path: c_string(path)?,
            rights: rights.bits(),
        });
    }
    launch.steps.push(Step::Restrict(ruleset));
    Ok(())
}

fn landlock_abi() -> ABI {
    ABI::from(landlock_version())
}

/// Creates a Landlock ruleset that allows nothing yet. Returns `None` where Landlock is unusable.
fn create_ruleset(abi: ABI) -> Result<Option<OwnedFd>, RulesetError> {
    // The first version forbids every rename between folders, which builds need.
    if abi < ABI::V2 {
        return Ok(None);
    }
    let mut ruleset = Ruleset::default().handle_access(AccessFs::from_all(abi))?;
    if abi >= ABI::V6 {
        ruleset = ruleset.scope(Scope::from_all(abi))?;
    }
    Ok(ruleset.create()?.into())
}

/// The steps that give a new user namespace this user and group.
fn keep_same_user() -> io::Result<[Step; 3]> {
    let map_to_itself = |id: u32| c_string(format!("{id} {id} 1"));
    Ok([
        Step::WriteFile(c"/proc/self/setgroups", c"deny".into()),
        Step::WriteFile(c"/proc/self/uid_map", map_to_itself(geteuid().as_raw())?),
        Step::WriteFile(c"/proc/self/gid_map", map_to_itself(getegid().as_raw())?),
    ])
}
