//! Makes the layout of each command, and afterwards looks at what the command did to repositories.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use ignore::WalkBuilder;

use super::created::{CreatedData, Judgement};
use super::inventory::Inventory;
use super::paths::{Layout, Reach};
use super::pnpm::PnpmStore;
use super::protect::{protect_colossus_folder, protect_repositories};
use super::scan::{Findings, Scanner};
use crate::adapters::files::Boundary;
use crate::adapters::process::bounds::Bounds;
use crate::adapters::process::job::{Job, JobKind, Observer};
use crate::adapters::repositories::Repository;
use crate::adapters::scratch::Owner;
use crate::adapters::secret_names::is_secret_name;
use crate::config::Mode;

const MAX_NOTED_REPOSITORIES: usize = 4;
/// How deep a skill's folder is searched for credentials. Below that lie installed packages.
const MAX_SKILL_DEPTH: usize = 4;

/// Makes the layouts of one workspace's commands, and keeps what they share.
pub(in crate::adapters::process) struct Planner {
    bounds: Arc<Bounds>,

    scanner: Scanner,
    created_data: CreatedData,
}

/// A command's layout, and what the workspace held when that was made.
pub(in crate::adapters::process) struct Plan {
    pub layout: Layout,
    /// The socket files in the workspace, whether or not anything listens on them.
    pub socket_files: Vec<PathBuf>,
    /// Every `.git` and bare repository.
    entry_points: BTreeSet<PathBuf>,
    /// Which Git data was left writable because commands created it. `None` if none could be.
    judgement: Option<Judgement>,
    /// The user's repositories in which the command may commit.
    committable: Vec<Repository>,
}

impl Planner {
    pub fn new(bounds: Arc<Bounds>) -> Self {
        Self {
            bounds,

            scanner: Scanner::default(),
            created_data: CreatedData::default(),
        }
    }

    /// Lays out the paths of one command. `program_folders` are those of the system and its
    /// toolchains, where the back end brings none of its own.
    ///
    /// Fails if the private folders cannot be made, or the workspace cannot be protected.
    pub fn plan(
        &self,
        job: &Job,
        observer: &Observer,
        program_folders: Vec<PathBuf>,
    ) -> io::Result<Plan> {
        let boundary = &self.bounds.boundary;
        let workspace = self.bounds.workspace();
        let scratch = boundary.scratch.open(owner(job, observer))?;
        self.bounds
            .git_settings()
            .write_to(&scratch.home, self.bounds.settings.git_write);
        let findings = if job.is_inspection() {
            Findings::default()
        } else {
            self.scanner.scan(boundary, &scratch.parent)?
        };
        let mut layout = Layout::new(scratch);
        self.grant_roots(&mut layout, job, program_folders);
        check_other_callers_are_closed(&layout, boundary)?;

        let can_write = layout.is_writable(workspace);
        let mut inventory = Inventory::new(&findings, boundary);
        let entry_points = inventory.entry_points();
        let mut judgement = None;
        // A server runs for so long that what changes meanwhile is as likely the user's work.
        if can_write && !job.is_long_lived() {
            let judged = self
                .created_data
                .judge(inventory.paths(), &layout.scratch.parent);
            inventory.keep_users(|path| judged.is_users(path));
            judgement = Some(judged);
        }

        let may_commit = can_write && self.bounds.settings.git_write;
        if may_commit {
            open_enclosing_repository(&mut layout, boundary);
        }
        protect_repositories(&mut layout, &inventory, workspace, may_commit);
        // A repository may be in there, and the command could make the folder readable again.
        for folder in &findings.unreadable {
            layout.make_read_only(folder);
        }
        protect_colossus_folder(&mut layout, workspace)?;
        self.mask_secrets(&mut layout, job, &findings);
        grant_own_paths(&mut layout, job);
        self.grant_shared_files(&mut layout, job);
        if !job.is_inspection() {
            layout.pnpm_store = PnpmStore::for_project(boundary, &layout);
        }

        let mut committable = inventory.repositories;
        committable.retain(|repository| may_commit && repository.redirect().is_none());
        Ok(Plan {
            layout,
            socket_files: findings.sockets,
            entry_points,
            judgement,
            committable,
        })
    }

    /// Looks at what a command did that nothing could prevent. Returns the notes for its result.
    pub fn review(&self, plan: &Plan, job: &Job) -> Vec<String> {
        let mut notes = Vec::new();
        if plan.layout.is_writable(self.bounds.workspace()) && job.background().is_none() {
            notes = self.note_new_repositories(plan);
        }
        for file in plan.committable.iter().filter_map(Repository::redirect) {
            let outcome = match std::fs::remove_file(&file) {
                Ok(()) => "it was removed",
                Err(_) => "remove it before running git",
            };
            let name = self.bounds.boundary.display(&file);
            notes.push(format!(
                "the command created {name}, which replaces the repository's configuration; \
                 {outcome}"
            ));
        }
        notes
    }

    /// Returns a path that `paths.deny` matches now, and that a plan leaves open.
    pub(super) fn newly_denied(&self, plan: &Plan) -> Option<PathBuf> {
        let is_open = |path: &PathBuf| {
            plan.layout
                .reach(path)
                .is_some_and(|reach| reach != Reach::Masked)
        };
        self.bounds.boundary.denied_now().into_iter().find(is_open)
    }

    /// Returns a path through which a plan lets its command choose what the user's Git runs.
    pub(super) fn new_git_data(&self, plan: &Plan) -> Option<PathBuf> {
        if let Some(file) = plan.committable.iter().find_map(Repository::redirect) {
            return Some(file);
        }
        let boundary = &self.bounds.boundary;
        let record_folder = &plan.layout.scratch.parent;
        let findings = self.scanner.scan(boundary, record_folder).ok()?;
        let mut new = Inventory::new(&findings, boundary).entry_points();
        new.retain(|path| !plan.entry_points.contains(path) && plan.layout.is_writable(path));
        if new.is_empty() {
            return None;
        }
        let judged = self.created_data.judge(new.clone(), record_folder);
        new.into_iter().find(|path| judged.is_users(path))
    }

    /// Records the repositories that a command created, and returns a note about each.
    fn note_new_repositories(&self, plan: &Plan) -> Vec<String> {
        let boundary = &self.bounds.boundary;
        let record_folder = &plan.layout.scratch.parent;
        let findings = self
            .scanner
            .scan(boundary, record_folder)
            .unwrap_or_default();
        let inventory = Inventory::new(&findings, boundary);
        if let Some(judgement) = &plan.judgement {
            // Without the record, the new repositories are only protected like the user's.
            let _ = self
                .created_data
                .record(judgement, &inventory.paths(), record_folder);
        }

        let entry_points = inventory.entry_points();
        let note = |path: &PathBuf| {
            format!(
                "the command created {}, whose hooks and configuration commands can choose; look \
                 at them before running git outside the sandbox",
                boundary.display(path)
            )
        };
        let new_entry_points = entry_points.difference(&plan.entry_points);
        new_entry_points
            .take(MAX_NOTED_REPOSITORIES)
            .map(note)
            .collect()
    }

    fn grant_roots(&self, layout: &mut Layout, job: &Job, program_folders: Vec<PathBuf>) {
        let boundary = &self.bounds.boundary;
        let mut grants: Vec<_> = program_folders
            .into_iter()
            .map(|folder| (folder, Reach::Execute))
            .collect();
        for root in &boundary.roots {
            let reach = match root.mode {
                Mode::Metadata => continue,
                Mode::Write if !job.is_inspection() => Reach::Write,
                Mode::Read if root.path != boundary.workspace => Reach::Read,
                _ => Reach::Execute,
            };
            grants.push((root.path.clone(), reach));
        }
        // Parents come first, so that a path which one of them covers gets no entry.
        grants.sort();
        for (path, reach) in grants {
            if !boundary.is_private(&path) {
                layout.grant(&path, reach);
            }
        }
    }

    /// Lets a command read the trusted authorities, and the skills' folders that it names. The
    /// credentials that a person keeps in such a folder stay closed.
    fn grant_shared_files(&self, layout: &mut Layout, job: &Job) {
        if let Some(file) = self.bounds.authorities() {
            layout.grant(file, Reach::Read);
        }
        let boundary = &self.bounds.boundary;
        let texts = || job.argv.iter().chain(job.env.values());
        for folder in &self.bounds.shared.skill_folders {
            let is_named = texts().any(|text| text.contains(&*folder.to_string_lossy()));
            if !is_named || layout.reach(folder).is_some() || boundary.is_denied(folder) {
                continue;
            }
            layout.grant(folder, Reach::Execute);
            let max_depth = (!boundary.denies_any()).then_some(MAX_SKILL_DEPTH);
            let entries = WalkBuilder::new(folder)
                .standard_filters(false)
                .max_depth(max_depth)
                .build();
            for entry in entries.flatten() {
                // A remote's address in `.git` may hold a token.
                let name = entry.file_name();
                if name == ".git" || is_secret_name(name) || boundary.is_denied(entry.path()) {
                    layout.mask(entry.path());
                }
            }
        }
    }

    /// Masks Colossus's own files, the other callers' folders, and what `paths.deny` matches.
    fn mask_secrets(&self, layout: &mut Layout, job: &Job, findings: &Findings) {
        let boundary = &self.bounds.boundary;
        let mut secrets = boundary.private.clone();
        secrets.push(layout.scratch.parent.clone());
        if !job.is_inspection() && boundary.denies_any() {
            secrets.extend(boundary.denied_now());
            // A denied file may be in there, and the command could make the folder readable again.
            secrets.extend(findings.unreadable.iter().cloned());
        }
        for path in secrets.iter().filter(|path| path.exists()) {
            let name = path.file_name().unwrap_or_default();
            let is_denied_anywhere = boundary.is_denied(&boundary.workspace.join("any").join(name));
            // Moving the folders above it would get it past a rule that names them.
            if !is_denied_anywhere {
                layout.pin_parents(path);
            }
            layout.mask(path);
        }
    }
}

/// Fails if a command could reach other callers' folders, as it can those below `/usr` or `/opt`.
fn check_other_callers_are_closed(layout: &Layout, boundary: &Boundary) -> io::Result<()> {
    let Some(all_callers) = &boundary.all_callers else {
        return Ok(());
    };
    let mut granted = layout.paths.keys();
    match granted.find(|path| all_callers.starts_with(path)) {
        None => Ok(()),
        Some(path) => Err(io::Error::other(format!(
            "sandbox.callerFolders must be moved out of {}, which every command can read",
            path.display()
        ))),
    }
}

/// Whose private folders a command gets.
fn owner<'a>(job: &Job, observer: &'a Observer) -> Owner<'a> {
    match (&job.kind, &observer.caller) {
        (JobKind::Server(_), _) => Owner::Servers,
        (JobKind::Hook(hook), _) if !hook.has_callers_home => Owner::Hooks,
        (JobKind::Inspection, _) | (_, None) => Owner::Runtime,
        (_, Some(caller)) => Owner::Caller(caller),
    }
}

/// Lets a command commit in the repository of which the workspace is one folder.
fn open_enclosing_repository(layout: &mut Layout, boundary: &Boundary) {
    let Some(top) = &boundary.options.repository else {
        return;
    };
    let data = top.join(".git");
    if data.is_dir() && !data.is_symlink() {
        layout.grant(&data, Reach::Write);
    }
}

fn grant_own_paths(layout: &mut Layout, job: &Job) {
    for (path, is_writable) in job.own_paths() {
        let reach = if *is_writable {
            Reach::Write
        } else {
            Reach::Execute
        };
        layout.grant(path, reach);
    }
}
