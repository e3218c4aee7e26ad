//! Gives file tools the same `/tmp` that a caller's isolated commands have.

use std::path::{Component, Path};
use std::sync::Arc;

use colossus_core::contracts::Result;

use super::boundary::{Boundary, Root, TMP};
use super::failure::tool_error;
use super::names;
use super::resolve::parse_path;
use super::target::Target;
use crate::adapters::scratch::Owner;
use crate::config::Mode;

impl Boundary {
    /// Does what [`resolve`](Self::resolve) does for a caller, whose `/tmp` may be its own.
    pub fn resolve_for(self: Arc<Self>, caller: &str, given: &str, mode: Mode) -> Result<Target> {
        let path = parse_path(given, mode)?;
        let Some(inside) = self.inside_private_tmp(&path) else {
            return self.resolve(given, mode);
        };
        let scratch = self.scratch.open(Owner::Caller(caller));
        let folder = scratch
            .map_err(|cause| tool_error("cannot open /tmp").with_source(cause))?
            .temporary;

        let mut boundary = self.with(vec![Root::open(&folder, Mode::Write)?]);
        boundary.workspace = folder;
        boundary.private.clear();
        boundary.all_callers = None;
        boundary.options.instruction_links = None;
        boundary.outer = Some(self);
        let relative = Path::new(".").join(inside);
        Arc::new(boundary).resolve(&names::quote(relative.as_os_str().as_encoded_bytes()), mode)
    }

    /// Returns the rest of a path that a command would find in its private `/tmp`. As for a command,
    /// a folder of the host's `/tmp` that leads to a root is the host's.
    fn inside_private_tmp<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let inside = path
            .strip_prefix(TMP)
            .ok()
            .filter(|_| self.options.shares_tmp)?;
        if inside.components().any(|part| part == Component::ParentDir) {
            return None;
        }
        let first = inside.iter().next().map(|name| Path::new(TMP).join(name));
        let is_hosts = self.roots.iter().any(|root| {
            path.starts_with(&root.path)
                || first
                    .as_ref()
                    .is_some_and(|first| root.path.starts_with(first))
        });
        (!is_hosts).then_some(inside)
    }
}
