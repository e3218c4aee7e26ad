//! Chooses exactly one document. Nothing is merged, and a bad one never falls back to the next.

use std::path::{Path, PathBuf};

use colossus_core::contracts::sha256_hex;

use super::{Config, invalid};
use crate::home::{Home, Links, create_private_dir, read_text};
use crate::open::{Confirm, Document, Open};
use crate::{Error, ErrorKind, Result};

pub(super) const MAX_BYTES: u64 = 1 << 20;
pub(super) const REPOSITORY_FILE: &str = ".colossus/config.yaml";
pub(super) const HOME_FILE: &str = "config.yaml";

pub(crate) struct Selected {
    pub config: Option<Config>,
    pub source: &'static str,
    pub scope: &'static str,
    pub path: Option<PathBuf>,
}

/// A workspace's own document, which nobody has trusted in this form.
#[derive(Debug)]
#[non_exhaustive]
pub struct RepositoryConfig {
    /// Its file.
    pub path: PathBuf,
    /// The SHA-256 of the file.
    pub sha256: String,
    /// Another form of it was used before.
    pub changed: bool,
    /// This form was used before, with [`Trust::Once`].
    pub seen: bool,
}

/// Whether to use a [`RepositoryConfig`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trust {
    /// Fail to open.
    Refuse,
    /// Use it, and ask again next time.
    Once,
    /// Use it until it changes.
    Always,
}

pub(crate) fn select(open: &mut Open, workspace: &Path, home: &Home) -> Result<Selected> {
    let selected = |config, source, scope, path| Ok(Selected { config, source, scope, path });
    let parse = |text: &str, path: &Path| Config::parse(text, &path.display().to_string()).map(Some);
    match open.document.take() {
        Some(Document::Given(config)) => return selected(Some(*config), "explicit", "invocation", None),
        Some(Document::File(path)) => {
            let path = workspace.join(path);
            return selected(parse(&read_explicit(&path)?, &path)?, "explicit", "invocation", Some(path));
        }
        None if !open.discover => return selected(None, "none", "invocation", None),
        None => {}
    }
    let home = home.checked()?;
    let (local, global) = (workspace.join(REPOSITORY_FILE), home.join(HOME_FILE));
    // In the user's own home folder, the two are one file.
    if local != global {
        crate::home::refuse_link(&workspace.join(".colossus"))?;
        if let Some(text) = read_text(&local, MAX_BYTES, Links::Refuse)? {
            let config = parse(&text, &local)?;
            open.confirm.take().map(|confirm| confirm_use(confirm, &home, &local, &text)).transpose()?;
            return selected(config, "workspace", "workspace", Some(local));
        }
    }
    match read_text(&global, MAX_BYTES, Links::Refuse)? {
        Some(text) => selected(parse(&text, &global)?, "global", "user", Some(global)),
        None => Err(Error::new(
            ErrorKind::Unconfigured,
            format!("there is no configuration at {} or {}", local.display(), global.display()),
        )
        .with_remedy("create one, as `colossus provider setup` and `colossus config init` do")),
    }
}

pub(super) fn read_explicit(path: &Path) -> Result<String> {
    read_text(path, MAX_BYTES, Links::Follow)?.ok_or_else(|| {
        invalid(format!("there is no configuration at {}", path.display()))
            .with_remedy("check the path; a relative one starts at the workspace")
    })
}

fn confirm_use(confirm: Confirm, home: &Path, path: &Path, text: &str) -> Result<()> {
    let sha256 = sha256_hex(text);
    let note = std::fs::read_to_string(trust_note(home, path)).ok();
    let earlier = note.as_deref().and_then(|note| note.split_once(' '));
    if earlier == Some((&sha256, "always")) {
        return Ok(());
    }
    let seen = earlier.is_some_and(|(hash, _)| hash == sha256);
    match confirm(&RepositoryConfig { path: path.into(), sha256, changed: earlier.is_some() && !seen, seen }) {
        Trust::Refuse => Err(invalid(format!("{} was not trusted", path.display()))
            .with_remedy("read it and try again, or name another document")),
        Trust::Once if seen => Ok(()),
        trust => remember(home, path, text, trust),
    }
}

pub(super) fn remember(home: &Path, path: &Path, text: &str, trust: Trust) -> Result<()> {
    let line = format!("{} {}", sha256_hex(text), if trust == Trust::Always { "always" } else { "once" });
    create_private_dir(&home.join("trust"))
        .and_then(|()| std::fs::write(trust_note(home, path), line))
        .map_err(|cause| invalid(format!("cannot write in {}", home.display())).with_source(cause))
}

fn trust_note(home: &Path, path: &Path) -> PathBuf {
    home.join("trust").join(sha256_hex(path.as_os_str().as_encoded_bytes()))
}
