//! A command's processes, as /proc shows them.
//!
//! A cgroup would be exact, but none is delegated to an ordinary process.

use procfs_core::FromRead;
use procfs_core::process::{SmapsRollup, Stat};
use rustix::process::Pid;

use crate::adapters::process::system::unix::wrapper::{Process, ProcessTable, descendants_among};

/// The list of processes in /proc.
pub(super) struct Proc;

impl ProcessTable for Proc {
    fn descendants(&self, root: Pid) -> Vec<Process> {
        let process = |stat: Stat| Process {
            pid: stat.pid,
            resident_bytes: stat.rss * rustix::param::page_size() as u64,
        };
        descendants(root).into_iter().map(process).collect()
    }

    fn proportional_bytes(&self, process: &Process) -> u64 {
        proportional_bytes(process.pid).unwrap_or(process.resident_bytes)
    }
}

/// The live descendants of `root`, which must be a process that adopts its orphans.
fn descendants(root: Pid) -> Vec<Stat> {
    let alive = all_pids().filter_map(stat).filter(is_alive);
    descendants_among(alive.map(|stat| (stat.ppid, stat)), root, |stat| stat.pid)
}

/// Whether a process or thread is `root` or descends from it.
pub(super) fn includes(root: Pid, pid: i32) -> bool {
    let mut ancestors = std::iter::successors(Some(pid), |&pid| Some(stat(pid)?.ppid));
    ancestors.any(|ancestor| ancestor == root.as_raw_pid())
}

/// Whether a process group is in the tree. `root` began a session, so a group is wholly inside the
/// tree or wholly outside it.
pub(super) fn has_group(root: Pid, group: i32) -> bool {
    includes(root, group)
        || descendants(root)
            .iter()
            .any(|process| process.pgrp == group)
}

fn all_pids() -> impl Iterator<Item = i32> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

fn stat(pid: i32) -> Option<Stat> {
    Stat::from_file(format!("/proc/{pid}/stat")).ok()
}

/// A process whose first thread has exited shows as a zombie, while its other threads still run.
fn is_alive(stat: &Stat) -> bool {
    stat.state != 'Z' || stat.num_threads != 1
}

/// A process's memory, with each shared page divided among the processes that share it.
fn proportional_bytes(pid: i32) -> Option<u64> {
    let rollup = SmapsRollup::from_file(format!("/proc/{pid}/smaps_rollup")).ok()?;
    let totals = rollup.memory_map_rollup.0.first()?;
    totals.extension.map.get("Pss").copied()
}
