//! Offers what the word at the cursor could become: a `/command` or an `@path`.

use std::path::{Path, PathBuf};

use colossus_sdk::SkillEntry;
use tokio::task::JoinHandle;

use super::composer::Composer;
use super::slash::COMMANDS;
use crate::output::shorten;
use crate::tui::render::menu::{Choice, Menu};

const MAX_PATHS: usize = 50_000;
const MAX_MATCHES: usize = 50;

/// The menu of completions, and the workspace's paths that it draws on.
pub struct Completion {
    pub menu: Menu,
    pub skills: Vec<SkillEntry>,
    workspace: PathBuf,
    /// The word that the menu is for.
    word: String,
    paths: Vec<String>,
    /// The task that is listing the workspace, while there is one.
    listing: Option<JoinHandle<Vec<String>>>,
}

impl Completion {
    pub fn new(workspace: PathBuf, skills: Vec<SkillEntry>) -> Self {
        Self {
            menu: Menu::default(),
            workspace,
            skills,
            word: String::new(),
            paths: Vec::new(),
            listing: None,
        }
    }

    /// Brings the menu up to date after an edit. Each new `@` has the workspace listed again.
    pub fn update(&mut self, composer: &Composer) {
        let word = completable_word(composer);
        let starts_a_path = word.starts_with('@') && !self.word.starts_with('@');
        if starts_a_path && self.listing.is_none() {
            let workspace = self.workspace.clone();
            self.listing = Some(tokio::task::spawn_blocking(move || list_paths(&workspace)));
        }
        if word != self.word {
            self.word = word.into();
            self.rebuild_menu();
        }
    }

    /// Waits until the workspace has been listed, and then offers its paths. It waits for ever if
    /// no listing has been started.
    pub async fn receive_paths(&mut self) {
        let Some(listing) = &mut self.listing else {
            return std::future::pending().await;
        };
        self.paths = listing.await.unwrap_or_default();
        self.listing = None;
        self.rebuild_menu();
    }

    fn rebuild_menu(&mut self) {
        self.menu = if let Some(typed) = self.word.strip_prefix('@') {
            path_menu(&self.paths, &typed.to_lowercase())
        } else if self.word.is_empty() {
            Menu::default()
        } else {
            command_menu(&self.word, &self.skills)
        };
    }
}

/// Returns the word at the cursor if it can be completed, and otherwise an empty text.
fn completable_word(composer: &Composer) -> &str {
    let word = composer.word_at_cursor();
    let is_command = word.starts_with('/') && composer.is_in_first_word();
    if (is_command || word.starts_with('@')) && !composer.is_browsing() {
        word
    } else {
        ""
    }
}

fn command_menu(typed: &str, skills: &[SkillEntry]) -> Menu {
    let commands = COMMANDS
        .iter()
        .filter(|command| command.name.starts_with(typed));
    let commands = commands.map(|command| Choice::new(command.name, command.help));
    let skills = skills
        .iter()
        .filter(|skill| skill.id.starts_with(&typed[1..]));
    let skills =
        skills.map(|skill| Choice::new(format!("/{}", skill.id), shorten(&skill.description, 70)));
    Menu::new(commands.chain(skills))
}

fn path_menu(paths: &[String], typed: &str) -> Menu {
    let mut matches: Vec<_> = paths
        .iter()
        .filter_map(|path| PathMatch::new(path, typed))
        .collect();
    matches.sort_unstable();
    Menu::new(matches.iter().take(MAX_MATCHES).map(PathMatch::choice))
}

/// A path that fits what was typed. Its fields are in the order that sorts the best first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct PathMatch<'a> {
    fit: Fit,
    length: usize,
    path: &'a str,
}

/// How a path fits what was typed, from best to worst.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    StartOfName,
    PartOfPath,
    /// The path has the typed letters in order, with others between them.
    Scattered,
}

impl<'a> PathMatch<'a> {
    /// `typed` must be in lower case.
    fn new(path: &'a str, typed: &str) -> Option<Self> {
        let lowered = path.to_lowercase();
        let name = lowered
            .trim_end_matches('/')
            .rsplit('/')
            .next()
            .unwrap_or_default();
        let mut unmatched = lowered.chars();
        let fit = if name.starts_with(typed) {
            Fit::StartOfName
        } else if lowered.contains(typed) {
            Fit::PartOfPath
        } else if typed
            .chars()
            .all(|wanted| unmatched.any(|letter| letter == wanted))
        {
            Fit::Scattered
        } else {
            return None;
        };
        Some(Self {
            fit,
            length: path.len(),
            path,
        })
    }

    fn choice(&self) -> Choice {
        let quote = if self.path.contains(' ') { "\"" } else { "" };
        Choice::new(format!("@{quote}{}{quote}", self.path), "")
    }
}

/// Lists the paths that Git would not ignore. A folder's ends with a slash.
fn list_paths(workspace: &Path) -> Vec<String> {
    let mut walk = ignore::WalkBuilder::new(workspace);
    walk.hidden(false)
        .require_git(false)
        .filter_entry(|entry| entry.file_name() != ".git" && entry.file_name() != ".colossus");
    let relative_path = |entry: ignore::DirEntry| {
        let path = entry.path().strip_prefix(workspace).ok()?.to_str()?;
        let slash = if entry.file_type()?.is_dir() { "/" } else { "" };
        Some(format!("{path}{slash}"))
    };
    // The first entry is the workspace itself.
    let entries = walk.build().flatten().skip(1);
    entries.filter_map(relative_path).take(MAX_PATHS).collect()
}
