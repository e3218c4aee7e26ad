//! What the word at the cursor could become: a `/command` or an `@path`.

use std::path::{Path, PathBuf};

use tokio::task::JoinHandle;

use super::composer::Composer;
use super::menu::{Choice, Menu};
use super::slash::COMMANDS;

const MAX_PATHS: usize = 50_000;
const MAX_MATCHES: usize = 50;

pub struct Completion {
    pub menu: Menu,
    workspace: PathBuf,
    /// The word that the menu is for.
    word: String,
    paths: Vec<String>,
    listing: Option<JoinHandle<Vec<String>>>,
}

impl Completion {
    pub fn new(workspace: PathBuf) -> Self {
        Self { menu: Menu::default(), workspace, word: String::new(), paths: Vec::new(), listing: None }
    }

    pub fn follow(&mut self, composer: &Composer) {
        let word = match composer.word() {
            _ if composer.is_browsing() => "",
            (word, is_first) if word.starts_with('@') || (is_first && word.starts_with('/')) => word,
            _ => "",
        };
        if word.starts_with('@') && !self.word.starts_with('@') && self.listing.is_none() {
            let workspace = self.workspace.clone();
            self.listing = Some(tokio::task::spawn_blocking(move || paths(&workspace)));
        }
        if word != self.word {
            self.word = word.into();
            self.offer();
        }
    }

    /// Completes when the workspace has been listed afresh.
    pub async fn listed(&mut self) {
        let Some(listing) = &mut self.listing else { return std::future::pending().await };
        self.paths = listing.await.unwrap_or_default();
        self.listing = None;
        self.offer();
    }

    fn offer(&mut self) {
        self.menu = Menu::new(if let Some(wanted) = self.word.strip_prefix('@') {
            let wanted = wanted.to_lowercase();
            let mut found: Vec<_> =
                self.paths.iter().filter_map(|path| Some((distance(path, &wanted)?, path.len(), path))).collect();
            found.sort_unstable();
            let mention = |path: &String| if path.contains(' ') { format!("@\"{path}\"") } else { format!("@{path}") };
            found.iter().take(MAX_MATCHES).map(|(.., path)| Choice::new(mention(path), "")).collect()
        } else {
            let found = COMMANDS.iter().filter(|command| !self.word.is_empty() && command.name.starts_with(&self.word));
            found.map(|command| Choice::new(command.name, command.help)).collect()
        });
    }
}

/// Those that Git would not ignore.
fn paths(workspace: &Path) -> Vec<String> {
    let mut walk = ignore::WalkBuilder::new(workspace);
    walk.hidden(false)
        .require_git(false)
        .filter_entry(|entry| entry.file_name() != ".git" && entry.file_name() != ".colossus");
    let path = |entry: ignore::DirEntry| {
        let slash = if entry.file_type()?.is_dir() { "/" } else { "" };
        Some(entry.path().strip_prefix(workspace).ok()?.to_str()?.to_owned() + slash)
    };
    walk.build().flatten().skip(1).filter_map(path).take(MAX_PATHS).collect()
}

fn distance(path: &str, wanted: &str) -> Option<usize> {
    let path = path.to_lowercase();
    let (name, mut rest) = (path.trim_end_matches('/').rsplit('/').next().unwrap_or_default(), path.chars());
    let is_scattered = wanted.chars().all(|wanted| rest.any(|c| c == wanted));
    [name.starts_with(wanted), path.contains(wanted), is_scattered].iter().position(|&matches| matches)
}
