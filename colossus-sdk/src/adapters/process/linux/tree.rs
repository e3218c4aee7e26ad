//! A command's processes, as /proc shows them.
//!
//! A cgroup would be exact, but none is delegated to an ordinary process.

use std::collections::HashMap;
use std::time::Duration;

use procfs_core::FromRead;
use procfs_core::process::{SmapsRollup, Stat};
use rustix::process::{Pid, Signal, kill_process};

/// How often the tree is killed again, for the processes that forked meanwhile.
const MAX_KILL_ROUNDS: usize = 100;
const KILL_PAUSE: Duration = Duration::from_micros(200);

/// A live process.
pub(super) struct Process {
    pid: i32,
    group: i32,
    resident_bytes: u64,
}

/// The live descendants of `root`, which must be a process that adopts its orphans.
pub(super) fn descendants(root: Pid) -> Vec<Process> {
    let mut children_by_parent: HashMap<i32, Vec<Process>> = HashMap::new();
    for stat in all_pids().filter_map(stat).filter(is_alive) {
        children_by_parent
            .entry(stat.ppid)
            .or_default()
            .push(Process {
                pid: stat.pid,
                group: stat.pgrp,
                resident_bytes: stat.rss * rustix::param::page_size() as u64,
            });
    }
    let mut descendants = children_by_parent
        .remove(&root.as_raw_pid())
        .unwrap_or_default();
    let mut next = 0;
    while let Some(process) = descendants.get(next) {
        descendants.extend(children_by_parent.remove(&process.pid).unwrap_or_default());
        next += 1;
    }
    descendants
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
            .any(|process| process.group == group)
}

/// Whether the processes together use more than `limit` bytes of memory.
pub(super) fn uses_more_than(processes: &[Process], limit: u64) -> bool {
    let resident: u64 = processes.iter().map(|process| process.resident_bytes).sum();
    if resident <= limit {
        return false;
    }
    // That sum counts a shared page many times. This one does not, but is slow to read.
    let proportional: u64 = processes
        .iter()
        .map(|process| proportional_bytes(process.pid).unwrap_or(process.resident_bytes))
        .sum();
    proportional > limit
}

/// Kills every descendant of `root`, and returns how many there were at first.
pub(super) fn kill_descendants(root: Pid) -> usize {
    let mut processes = descendants(root);
    let first_count = processes.len();
    for _ in 0..MAX_KILL_ROUNDS {
        let mut has_killed = false;
        for pid in processes
            .iter()
            .filter_map(|process| Pid::from_raw(process.pid))
        {
            has_killed |= kill_process(pid, Signal::KILL).is_ok();
        }
        if !has_killed {
            break;
        }
        std::thread::sleep(KILL_PAUSE);
        processes = descendants(root);
    }
    first_count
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
