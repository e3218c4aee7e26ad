//! What one command asks for beyond the sandbox's grants.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use colossus_core::contracts::{Error, ErrorKind, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::bounds::Bounds;
use crate::adapters::destinations::Destinations;
use crate::adapters::files::expand_home;
use crate::adapters::links::follow_links;
use crate::config::{Backend, Mode, web_url};

const MAX_ENTRIES: usize = 8;

// The doc comments of its fields are sent to the model, as part of the schema.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ExtraGrant {
    /// Such as https://pypi.org
    origins: Option<Vec<String>>,
    /// Folders.
    read: Option<Vec<String>>,
    /// Folders. To commit, .git
    write: Option<Vec<String>>,
}

/// An [`ExtraGrant`] that a person could allow.
#[derive(Clone, Default)]
pub(super) struct Widening {
    origins: Vec<String>,
    /// Paths with no link in them.
    roots: Vec<(PathBuf, Mode)>,
    may_commit: bool,
}

impl ExtraGrant {
    /// Returns what is asked for, unless that is nothing. It does not say whether a path exists,
    /// which nobody has allowed the model to learn yet.
    pub fn check(self, bounds: &Bounds) -> Result<Option<Widening>> {
        let origins = self.origins.unwrap_or_default();
        let readable = self
            .read
            .into_iter()
            .flatten()
            .map(|path| (path, Mode::Execute));
        let writable = self
            .write
            .into_iter()
            .flatten()
            .map(|path| (path, Mode::Write));
        let paths: Vec<_> = readable.chain(writable).collect();
        match origins.len() + paths.len() {
            0 => return Ok(None),
            1..=MAX_ENTRIES => {}
            _ => return Err(wrong(format!("grant has more than {MAX_ENTRIES} entries"))),
        }
        if !origins.is_empty() && bounds.settings.backend() == Backend::Oci {
            return Err(Error::new(
                ErrorKind::Denied,
                "the oci back end gives commands no network",
            ));
        }

        let mut widening = Widening::default();
        for given in origins {
            let url = web_url(&given).filter(|_| !given.contains('*'));
            let url = url.ok_or_else(|| {
                wrong(format!(
                    "{given:?} is not an origin such as https://pypi.org"
                ))
            })?;
            widening.origins.push(url.origin().ascii_serialization());
        }
        for (given, mode) in paths {
            widening.add_path(&given, mode, bounds)?;
        }
        Ok(Some(widening))
    }
}

impl Widening {
    fn add_path(&mut self, given: &str, mode: Mode, bounds: &Bounds) -> Result<()> {
        let boundary = &bounds.boundary;
        let written = boundary.workspace.join(expand_home(Path::new(given)));
        let path = follow_links(&written).unwrap_or(written);
        if boundary.is_private(&path) || boundary.is_denied(&path) || path.parent().is_none() {
            return Err(Error::new(
                ErrorKind::Denied,
                format!("{given} cannot be granted"),
            ));
        }
        let is_git_data = mode == Mode::Write && path.iter().any(|part| part == ".git");
        let mut own_repositories = boundary
            .options
            .repository
            .iter()
            .chain([&boundary.workspace]);
        if is_git_data && own_repositories.any(|top| path.starts_with(top)) {
            self.may_commit = true;
        } else if is_git_data {
            return Err(Error::new(
                ErrorKind::Denied,
                format!("{given} is another repository's, and cannot be granted"),
            ));
        } else {
            self.roots.push((path, mode));
        }
        Ok(())
    }

    pub fn has_origins(&self) -> bool {
        !self.origins.is_empty()
    }

    /// Says what it would let the command do, to follow "it asks to".
    pub fn describe(&self) -> String {
        let mut parts: Vec<_> = self
            .origins
            .iter()
            .map(|origin| format!("reach {origin}"))
            .collect();
        for (path, mode) in &self.roots {
            let verb = if *mode == Mode::Write {
                "write"
            } else {
                "read"
            };
            parts.push(format!("{verb} {path:?}"));
        }
        if self.may_commit {
            parts.push("write Git's history".into());
        }
        parts.join(" and ")
    }

    /// Returns the bounds with all this added. Fails if a path is absent, or now leads elsewhere.
    pub fn apply(&self, bounds: &Bounds) -> Result<Bounds> {
        let boundary = bounds.boundary.with_roots(&self.roots);
        let opened = |path: &PathBuf| {
            boundary
                .as_ref()
                .is_ok_and(|boundary| boundary.roots.iter().any(|root| root.path == *path))
        };
        if !self.roots.iter().all(|(path, _)| opened(path)) {
            let error = Error::new(
                ErrorKind::Tool,
                "a folder in grant does not exist, or has been moved",
            );
            return Err(error.with_remedy("ask for a folder that exists"));
        }
        let mut settings = bounds.settings.clone();
        settings.git_write |= self.may_commit;
        settings
            .network_destinations
            .extend(self.origins.iter().cloned());
        let destinations = Arc::new(Destinations::new(&settings));
        Ok(Bounds::new(
            settings,
            Arc::new(boundary?),
            destinations,
            bounds.shared.clone(),
        ))
    }
}

fn wrong(cause: String) -> Error {
    Error::new(ErrorKind::InvalidToolCall, cause)
}
