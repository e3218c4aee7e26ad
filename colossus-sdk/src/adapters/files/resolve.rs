//! Checks a path against the boundary. Only this makes a [`Target`] of what a tool was given.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use colossus_core::contracts::{Error, ErrorKind, Result};

use super::boundary::Boundary;
use super::deny::expand_home;
use super::failure::tool_error;
use super::names;
use super::target::Target;
use crate::adapters::links::follow_links_until;
use crate::config::Mode;
use crate::platform;

const MAX_PATH_BYTES: usize = 4096;

impl Boundary {
    /// Follows a path's links, and checks that `mode` is allowed where they lead.
    ///
    /// A refusal quotes only `given`, so that it reveals nothing of what is outside.
    pub fn resolve(self: Arc<Self>, given: &str, mode: Mode) -> Result<Target> {
        let path = parse_path(given, mode)?;
        let below_root = self
            .roots
            .iter()
            .find_map(|root| path.strip_prefix(&root.path).ok());
        if let Some(fault) = platform::path_fault(below_root.unwrap_or(&path)) {
            return Err(denial(given, fault, "use the plain name of a file"));
        }
        let named = self.workspace.join(expand_home(&path));
        let real_path = follow_links_until(&named, &|path| self.is_another_callers(path))
            .map_err(|cause| tool_error(format!("cannot follow {given}")).with_source(cause))?;
        let target = self.admit(given, &named, real_path, mode)?;
        if target.boundary.isolated
            && mode == Mode::Write
            && crate::adapters::repositories::is_gits_own(&target.path)
        {
            let why = "is one of Git's hooks or settings, which tools cannot write";
            return Err(denial(given, why, "ask the user to make the change"));
        }
        // By either name, because `.env` is often a link.
        target.boundary.env_files.learn_file(&named);
        target.boundary.env_files.learn_file(&target.path);
        Ok(target)
    }

    /// Checks an absolute path as it is. Using the target fails if one of its folders is a link.
    pub fn resolve_without_links(self: Arc<Self>, path: &Path, mode: Mode) -> Result<Target> {
        let shown = self.display(path);
        self.admit(&shown, path, path.into(), mode)
    }

    /// Checks a path. `named` is the absolute form of `given`, and `real_path` is where it leads.
    fn admit(
        self: Arc<Self>,
        given: &str,
        named: &Path,
        real_path: PathBuf,
        mode: Mode,
    ) -> Result<Target> {
        let deny = |why, remedy| Err(denial(given, why, remedy));
        if self.is_private(&real_path) {
            return deny("is Colossus's own home or state", "no setting allows it");
        }
        let Some(root) = self.most_permissive_root(&real_path) else {
            return deny(
                "leads outside the workspace",
                "use a path inside it; the user can grant a root in sandbox.filesystem, \
                 or set sandbox.backend to danger_full_access",
            );
        };
        // A name with `..` in it may only pass through a denied folder, so it is not judged.
        let is_plain_name = named.components().all(|part| part != Component::ParentDir);
        if self.is_denied(&real_path) || (is_plain_name && self.is_denied(named)) {
            return deny("matches access.paths.deny", "leave it alone");
        }
        if self.roots[root].mode < mode {
            let why = match mode {
                Mode::Write => "is read-only",
                _ => "may be listed but not read",
            };
            let remedy = "sandbox.profile workspace-development makes the workspace writable, \
                          and sandbox.filesystem grants other roots";
            return deny(why, remedy);
        }
        if self.isolated && mode == Mode::Write && self.is_in_reserved_folder(&real_path) {
            let why = "is in .git or .colossus, which file tools cannot write";
            return deny(why, "leave it alone");
        }
        Ok(Target {
            boundary: self,
            root,
            path: real_path,
        })
    }

    /// Returns the index of the root that grants the most, of those that hold a path.
    fn most_permissive_root(&self, path: &Path) -> Option<usize> {
        let roots = self.roots.iter().enumerate();
        let holders = roots.filter(|(_, root)| path.starts_with(&root.path));
        let (index, _) = holders.max_by_key(|(_, root)| root.mode)?;
        Some(index)
    }

    /// Whether a path is in `.git` or `.colossus`.
    ///
    /// Any depth counts, since a nested repository has hooks too. So does any case, since some file
    /// systems ignore it.
    fn is_in_reserved_folder(&self, path: &Path) -> bool {
        self.relative(path)
            .iter()
            .any(|name| name.eq_ignore_ascii_case(".git") || name.eq_ignore_ascii_case(".colossus"))
    }
}

/// Reads a tool's argument as a path. It fails if the path cannot be used with `mode`.
pub(super) fn parse_path(given: &str, mode: Mode) -> Result<PathBuf> {
    let path = names::to_path(given);
    let bytes = path.as_os_str().as_encoded_bytes();
    if bytes.len() > MAX_PATH_BYTES || bytes.contains(&0) {
        return Err(tool_error("the path is too long or holds a NUL"));
    }
    if mode == Mode::Write && bytes.ends_with(b"/") {
        return Err(tool_error(format!("{given} names a folder")).with_remedy("name a file"));
    }
    // The journal records a change by its path, as text.
    if mode == Mode::Write && path.to_str().is_none() {
        let cause =
            format!("the name {given} is not UTF-8, so file tools can read it but not change it");
        return Err(tool_error(cause).with_remedy("rename it with a command"));
    }
    Ok(path)
}

fn denial(given: &str, why: &str, remedy: &str) -> Error {
    Error::new(ErrorKind::Denied, format!("{given} {why}")).with_remedy(remedy)
}
