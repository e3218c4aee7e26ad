//! All that the page can ask for. The page is not trusted: it names no path and sees no secret.

mod cloud;
mod commands;
mod dialogs;
mod drafts;
mod import;
mod keys;
mod models;
mod packages;
mod previews;
mod questions;
mod sidecars;
mod state;
mod threads;
mod workspaces;

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use dialogs::Dialogs;
pub use previews::PreviewWindows;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::broadcast;

use crate::home::Home;
use crate::problem::Result;
use crate::program::Program;
use crate::settings::{Preset, Settings, SettingsFile};

/// How many updates a page can be behind. After that it reads everything again.
const UPDATE_BACKLOG: usize = 4096;

pub struct Host {
    home: Home,
    program: Program,
    /// The program's, once it has been asked for them.
    presets: tokio::sync::OnceCell<Vec<Preset>>,
    dialogs: Box<dyn Dialogs>,
    /// Held while a dialog is open.
    dialog_turn: tokio::sync::Mutex<()>,
    settings: Mutex<SettingsFile>,
    drafts: Mutex<drafts::Drafts>,
    open_package: Mutex<Option<packages::OpenPackage>>,
    /// By the id of a Workspace. They are not stored, so each start begins with `Ask`.
    permissions: Mutex<HashMap<String, workspaces::Permission>>,
    /// The Workspaces whose repository may be read although it is outside their folder.
    outer_repositories: Mutex<HashSet<String>>,
    /// By the id of a Workspace.
    preview_origins: Mutex<HashMap<String, previews::Origins>>,
    /// Held while a repository or a folder is scanned.
    scan_turn: Arc<tokio::sync::Mutex<()>>,
    sidecars: tokio::sync::Mutex<sidecars::Sidecars>,
    /// By the id of a Workspace.
    connectors: Mutex<HashMap<String, cloud::Connector>>,
    /// It rises whenever an MCP server's secret changes.
    secrets_version: AtomicU64,
    threads: Mutex<threads::Threads>,
    questions: Mutex<questions::Questions>,
    updates: broadcast::Sender<Update>,
    _lock: File,
}

/// What the page is told without asking.
#[derive(Clone, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Update {
    /// The reply to the command `state` has changed.
    State,
    /// The reply to `thread` has changed, as when a run starts or stops.
    Thread { session: String },
    /// A thread's run has its event number `index`.
    Event {
        session: String,
        serial: u64,
        index: usize,
        event: Value,
    },
    /// Updates were lost.
    Everything,
}

/// The updates from now on.
pub struct Updates(broadcast::Receiver<Update>);

impl Host {
    pub fn open(program: Program, dialogs: impl Dialogs) -> Result<Arc<Self>> {
        let home = Home::open()?;
        Ok(Arc::new(Self {
            _lock: home.lock()?,
            program,
            presets: Default::default(),
            dialogs: Box::new(dialogs),
            dialog_turn: Default::default(),
            settings: Mutex::new(SettingsFile::load(home.clone())),
            drafts: Mutex::new(drafts::Drafts::load(home.clone())),
            open_package: Default::default(),
            permissions: Default::default(),
            outer_repositories: Default::default(),
            preview_origins: Default::default(),
            scan_turn: Default::default(),
            sidecars: Default::default(),
            connectors: Default::default(),
            secrets_version: Default::default(),
            threads: Default::default(),
            questions: Default::default(),
            updates: broadcast::Sender::new(UPDATE_BACKLOG),
            home,
        }))
    }

    pub fn updates(&self) -> Updates {
        Updates(self.updates.subscribe())
    }

    fn tell(&self, update: Update) {
        // No page may be open.
        let _ = self.updates.send(update);
    }

    fn settings(&self) -> Settings {
        lock(&self.settings).settings.clone()
    }

    fn change_settings(&self, change: impl FnOnce(&mut Settings)) -> Result<()> {
        lock(&self.settings).change(change)?;
        self.tell(Update::State);
        Ok(())
    }
}

impl Updates {
    pub async fn next(&mut self) -> Option<Update> {
        match self.0.recv().await {
            Ok(update) => Some(update),
            Err(broadcast::error::RecvError::Lagged(_)) => Some(Update::Everything),
            Err(broadcast::error::RecvError::Closed) => None,
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
