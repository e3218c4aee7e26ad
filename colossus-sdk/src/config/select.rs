//! Chooses exactly one document. Nothing is merged, and a bad one never falls back to the next.

use std::path::{Path, PathBuf};

use colossus_core::contracts::{Error, ErrorKind, Result};

use super::checked::Config;
use super::trust::{RepositoryConfig, Trust};
use crate::base::invalid;
use crate::home::{Home, Links, read_text, refuse_link};

pub(super) const MAX_BYTES: u64 = 1 << 20;
pub(super) const REPOSITORY_FILE: &str = ".colossus/config.yaml";
pub(super) const HOME_FILE: &str = "config.yaml";

/// How the host wants its document to be chosen.
#[derive(Default)]
pub(crate) struct DocumentChoice {
    pub document: Option<GivenDocument>,
    /// Without a given document, look in the workspace and then in the home.
    pub discover: bool,
    pub confirm: Option<Confirm>,
}

/// Decides whether to trust a repository's document.
type Confirm = Box<dyn FnOnce(&RepositoryConfig) -> Trust + Send>;

/// A document that the host names itself.
pub(crate) enum GivenDocument {
    Parsed(Box<Config>),
    File(PathBuf),
}

/// The document that was chosen, and where it is from.
pub(crate) struct Selected {
    pub config: Option<Config>,
    pub source: &'static str,
    pub scope: &'static str,
    pub path: Option<PathBuf>,
}

/// Chooses the host's own document or, with discovery, the workspace's or else the home's.
///
/// It fails if that document is invalid or not trusted, or if discovery finds none.
pub(crate) fn select(
    choice: &mut DocumentChoice,
    workspace: &Path,
    home: &Home,
) -> Result<Selected> {
    let selected = |config, source, scope, path| {
        Ok(Selected {
            config,
            source,
            scope,
            path,
        })
    };
    let parse =
        |text: &str, path: &Path| Config::parse(text, &path.display().to_string()).map(Some);
    match choice.document.take() {
        Some(GivenDocument::Parsed(config)) => {
            return selected(Some(*config), "explicit", "invocation", None);
        }
        Some(GivenDocument::File(path)) => {
            let path = workspace.join(path);
            let config = parse(&read_explicit(&path)?, &path)?;
            return selected(config, "explicit", "invocation", Some(path));
        }
        None if !choice.discover => return selected(None, "none", "invocation", None),
        None => {}
    }
    let home = home.checked()?;
    let local = workspace.join(REPOSITORY_FILE);
    let global = home.join(HOME_FILE);
    // In the user's own home folder, the two are one file.
    if local != global
        && let Some(text) = read_repository(workspace)?
    {
        let config = parse(&text, &local)?;
        let document = RepositoryConfig::look_up(&home, &local, &text)?;
        if !document.is_trusted {
            let answer = match choice.confirm.take() {
                Some(confirm) => confirm(&document),
                None => Trust::Refuse,
            };
            document.decide(&home, answer)?;
        }
        return selected(config, "workspace", "workspace", Some(local));
    }
    match read_text(&global, MAX_BYTES, Links::Refuse)? {
        Some(text) => selected(parse(&text, &global)?, "global", "user", Some(global)),
        None => Err(Error::new(
            ErrorKind::Unconfigured,
            format!(
                "there is no configuration at {} or {}",
                local.display(),
                global.display()
            ),
        )
        .with_remedy("create one, as `colossus provider setup` and `colossus config init` do")),
    }
}

/// Reads a document that the host named. It may be a link, and it must exist.
pub(super) fn read_explicit(path: &Path) -> Result<String> {
    read_text(path, MAX_BYTES, Links::Follow)?.ok_or_else(|| {
        invalid(format!("there is no configuration at {}", path.display()))
            .with_remedy("check the path; a relative one starts at the workspace")
    })
}

/// Trusts the workspace's document as it is now, provided that it is valid.
pub(crate) fn trust_repository(workspace: &Path, home: &Home) -> Result<RepositoryConfig> {
    let home = home.checked()?;
    let path = workspace.join(REPOSITORY_FILE);
    let text = read_repository(workspace)?.ok_or_else(|| {
        invalid(format!("there is no {} to trust", path.display()))
            .with_remedy("check the workspace; only a repository's own document needs trust")
    })?;
    Config::parse(&text, &path.display().to_string())?;
    let document = RepositoryConfig::look_up(&home, &path, &text)?;
    document.decide(&home, Trust::Always)?;
    Ok(document)
}

/// Returns the `access.paths.deny` of these folders' own documents, or `None` if one cannot be read.
/// They need no trust for that, since the rules only take access away.
pub(crate) fn denied_in(folders: &[&Path]) -> Option<Vec<String>> {
    let mut rules = Vec::new();
    for folder in folders {
        if let Some(text) = read_repository(folder).ok()? {
            rules.extend(Config::from_yaml(&text).ok()?.0.access.paths.deny);
        }
    }
    Some(rules)
}

fn read_repository(workspace: &Path) -> Result<Option<String>> {
    refuse_link(&workspace.join(".colossus"))?;
    read_text(&workspace.join(REPOSITORY_FILE), MAX_BYTES, Links::Refuse)
}
