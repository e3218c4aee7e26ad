//! The folders that tools may reach, and the paths in them that they may not.

use std::borrow::Cow;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use cap_std::fs::Dir;
use colossus_core::contracts::Result;

use super::deny::{DenyGlobs, expand_home};
use super::names;
use crate::adapters::Place;
use crate::adapters::env_files::EnvFiles;
use crate::adapters::links::follow_links;
use crate::adapters::place::PlaceOptions;
use crate::adapters::scratch::ScratchFolders;
use crate::base::invalid;
use crate::config::{Backend, Mode, SandboxProfile};
use crate::platform;
use crate::platform::RealPath;

pub(super) const TMP: &str = "/tmp";

/// The limits on one workspace's access to files.
pub(crate) struct Boundary {
    pub workspace: PathBuf,
    /// The workspace and the granted roots or, under full access, the whole file system.
    pub roots: Vec<Root>,
    /// False under full access.
    pub isolated: bool,
    /// The home and the state, which no tool may touch.
    pub private: Vec<PathBuf>,
    /// The folder that holds every caller's own, if the workspace is one of those.
    pub all_callers: Option<PathBuf>,
    pub(super) deny: DenyGlobs,
    pub options: PlaceOptions,
    pub scratch: Arc<ScratchFolders>,
    /// The workspace's boundary, if this one is only that of a caller's `/tmp`.
    pub(super) outer: Option<Arc<Boundary>>,
    /// Held from reading a file to replacing it, so that concurrent runs lose no edit.
    pub editing: Mutex<()>,
    pub(super) env_files: Arc<EnvFiles>,
}

/// A folder or a single file that is granted.
pub(crate) struct Root {
    pub path: PathBuf,
    pub mode: Mode,
    /// The root itself or, for a single file, its folder.
    pub(super) folder: PathBuf,
    /// A handle on `folder`. It is opened once, and every access goes through it.
    pub(super) dir: Dir,
}

impl Boundary {
    /// Opens the roots. It fails if one of them is missing, or if a denied pattern is no glob.
    pub fn new(place: &Place<'_>) -> Result<Self> {
        let top = place
            .options
            .repository
            .as_deref()
            .unwrap_or(place.workspace);
        let folders: Vec<_> = place
            .workspace
            .ancestors()
            .take_while(|folder| folder.starts_with(top))
            .collect();
        let deny = DenyGlobs::new(&folders, place.deny)?;
        let isolated = place.sandbox.backend() != Backend::DangerFullAccess;
        let roots = match place.workspace.ancestors().last() {
            Some(top) if !isolated => vec![Root::open(top, Mode::Write)?],
            _ => granted_roots(place)?,
        };
        let real_path = |path: &PathBuf| follow_links(path).unwrap_or_else(|_| path.clone());
        Ok(Self {
            workspace: place.workspace.into(),
            roots,
            isolated,
            private: place.private.iter().map(real_path).collect(),
            all_callers: place.all_callers.map(Into::into),
            deny,
            options: place.options.clone(),
            scratch: Arc::new(ScratchFolders::new(place.scratch.clone())),
            outer: None,
            editing: Mutex::new(()),
            env_files: place.env_files.clone(),
        })
    }

    /// Returns this boundary with more roots, for one command.
    #[cfg(feature = "shell")]
    pub fn with_roots(&self, more: &[(PathBuf, Mode)]) -> Result<Self> {
        let own = self.roots.iter().map(|root| (&root.path, &root.mode));
        let all = own.chain(more.iter().map(|(path, mode)| (path, mode)));
        Ok(self.with(
            all.map(|(path, mode)| Root::open(path, *mode))
                .collect::<Result<_>>()?,
        ))
    }

    /// Returns a copy of this boundary that has other roots.
    pub(super) fn with(&self, roots: Vec<Root>) -> Self {
        Self {
            workspace: self.workspace.clone(),
            roots,
            isolated: self.isolated,
            private: self.private.clone(),
            all_callers: self.all_callers.clone(),
            deny: self.deny.clone(),
            options: self.options.clone(),
            scratch: self.scratch.clone(),
            outer: None,
            editing: Mutex::new(()),
            env_files: self.env_files.clone(),
        }
    }

    /// Whether a path is in Colossus's own home or state.
    pub fn is_private(&self, path: &Path) -> bool {
        self.private.iter().any(|private| path.starts_with(private))
    }

    /// Whether a path is among the callers' folders, but neither in this one nor on the way to it.
    pub fn is_another_callers(&self, path: &Path) -> bool {
        let all_callers = self.all_callers.as_ref();
        all_callers.is_some_and(|top| path.starts_with(top))
            && !path.starts_with(&self.workspace)
            && !self.workspace.starts_with(path)
    }

    /// Whether the workspace is still the folder that was opened. It is not once it was removed,
    /// even if another has its name.
    pub fn is_current(&self) -> bool {
        let folder = self.roots[0].dir.try_clone();
        let opened = folder.and_then(|folder| platform::file_id(&folder.into_std_file()));
        let named = platform::file_id_at(&self.workspace);
        matches!((opened, named), (Ok(opened), Ok(named)) if opened == named)
    }

    /// Whether `paths.deny` matches a path, or a folder on the way to it.
    ///
    /// The workspace and the folders above it do not count.
    pub fn is_denied(&self, path: &Path) -> bool {
        self.denies_any()
            && path
                .ancestors()
                .take_while(|part| !self.workspace.starts_with(part))
                .any(|part| self.deny.set.is_match(part))
    }

    /// Whether `paths.deny` has any pattern.
    pub fn denies_any(&self) -> bool {
        !self.deny.set.is_empty()
    }

    /// Lists what `paths.deny` matches now. Links are left out, since a target is judged by its
    /// own name.
    #[cfg(feature = "shell")]
    pub fn denied_now(&self) -> Vec<PathBuf> {
        let mut starts = Vec::new();
        // A glob that matches at any depth has no fixed start, and is looked for in every root.
        if self.deny.fixed_starts.len() < self.deny.set.len() {
            starts.extend(self.roots.iter().map(|root| root.path.clone()));
        }
        starts.extend(self.deny.fixed_starts.iter().cloned());

        let mut pending: Vec<_> = starts.into_iter().map(|path| (path, true)).collect();
        let mut denied = Vec::new();
        while let Some((path, may_be_folder)) = pending.pop() {
            if self.deny.set.is_match(&path) && !self.workspace.starts_with(&path) {
                if !path.is_symlink() {
                    denied.extend(path.real_path().ok());
                }
            } else if may_be_folder && !self.is_private(&path) {
                for entry in std::fs::read_dir(&path).into_iter().flatten().flatten() {
                    let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
                    pending.push((entry.path(), is_folder));
                }
            }
        }
        denied
    }

    /// Writes a path for a message: from the workspace, if it is inside.
    pub fn display(&self, path: &Path) -> String {
        self.relative(path).to_string_lossy().into_owned()
    }

    /// Writes a path and a `suffix` for output that has one path on each line.
    ///
    /// It is quoted if it could be misread. Tools take it back in this form.
    pub fn listed(&self, path: &Path, suffix: &str) -> String {
        let relative = self.relative(path);
        names::quote(&[relative.as_os_str().as_encoded_bytes(), suffix.as_bytes()].concat())
    }

    /// Returns a path as tools know it: from the workspace, or whole if it is outside.
    pub(super) fn relative<'a>(&self, path: &'a Path) -> Cow<'a, Path> {
        platform::with_slashes(match path.strip_prefix(&self.workspace) {
            Ok(inside) if self.outer.is_some() => Path::new(TMP).join(inside).into(),
            Ok(inside) if inside.as_os_str().is_empty() => Path::new(".").into(),
            Ok(inside) => inside.into(),
            Err(_) => path.into(),
        })
    }
}

/// Opens the workspace, the roots of `sandbox.filesystem`, and the repository around it.
fn granted_roots(place: &Place<'_>) -> Result<Vec<Root>> {
    let workspace_mode = match place.sandbox.profile {
        SandboxProfile::WorkspaceDevelopment => Mode::Write,
        _ => Mode::Read,
    };
    let mut roots = vec![Root::open(place.workspace, workspace_mode)?];
    for grant in &place.sandbox.filesystem {
        let path = place.workspace.join(expand_home(&grant.root));
        roots.push(Root::open(&path, grant.mode)?);
    }
    if let Some(top) = &place.options.repository {
        roots.push(Root::open(top, Mode::Execute)?);
    }
    Ok(roots)
}

impl Root {
    pub(super) fn open(given: &Path, mode: Mode) -> Result<Self> {
        let cannot_open = |cause: io::Error| {
            invalid(format!("cannot open {}", given.display()))
                .with_source(cause)
                .with_remedy("create it, or take it out of sandbox.filesystem")
        };
        let path = given.real_path().map_err(cannot_open)?;
        let folder = match path.parent() {
            Some(parent) if !path.is_dir() => parent.to_owned(),
            _ => path.clone(),
        };
        let dir = Dir::open_ambient_dir(&folder, cap_std::ambient_authority());
        Ok(Self {
            dir: dir.map_err(cannot_open)?,
            path,
            mode,
            folder,
        })
    }
}
