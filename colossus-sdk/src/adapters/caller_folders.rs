//! Gives each narrower caller a folder of its own, which is the workspace of its tools and of undo.
//!
//! A caller's folder is `files`, beside the folders of the callers within it. So no caller's folder
//! holds another's, and one removal still takes them all.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use async_trait::async_trait;
use colossus_core::contracts::{Error, ErrorKind, Result, SessionId, ToolSpec};
use colossus_core::domain::lock;
use colossus_core::gateway::{Operation, ToolAdapter};
use colossus_core::ports::{Checkpoint, UndoStore};
use serde_json::Value;

use super::PlaceOptions;
use super::caller_paths::{caller_folder, remove_caller_folder};
use super::env_files::EnvFiles;
use super::files::{Boundary, WorkspaceCopies, expand_home};
use super::links::follow_links;
use super::{Offer, Place, ToolResources};
use crate::base::{blocking, invalid};
use crate::config::{Backend, Sandbox};
use crate::home::create_private_dir;

/// How many callers' folders are kept open. Each holds a few file descriptors.
const MAX_OPEN: usize = 64;

/// The folders of all of a workspace's callers.
#[derive(Clone)]
pub(crate) struct CallerFolders(Arc<Shared>);

struct Shared {
    top: PathBuf,
    /// The resources of the workspace itself, which stays the outermost caller's folder.
    resources: ToolResources,
    /// The workspace's settings, with every granted root as an absolute path.
    sandbox: Sandbox,
    deny: Vec<String>,
    private: Vec<PathBuf>,
    scratch: Option<PathBuf>,
    undo: Option<UndoSettings>,
    #[cfg(feature = "keys")]
    keys: std::sync::OnceLock<super::keys::JournalKeys>,
    /// By caller, each with the time of its last use.
    open: Mutex<HashMap<String, (Instant, Arc<CallerFolder>)>>,
}

/// How the workspace's own copies for undo are kept.
pub(crate) struct UndoSettings {
    pub copies: WorkspaceCopies,
    pub folder: PathBuf,
    pub makes_checkpoints: bool,
}

/// One caller's folder, with the tools and the undo store that are confined to it.
pub(crate) struct CallerFolder {
    pub boundary: Arc<Boundary>,
    pub copies: Option<WorkspaceCopies>,
    tools: Vec<Offer>,
}

impl CallerFolders {
    /// Returns the folder that `sandbox.callerFolders` names, with no link in its path.
    pub fn top_of(sandbox: &Sandbox, workspace: &Path) -> Result<Option<PathBuf>> {
        let Some(given) = &sandbox.caller_folders else {
            return Ok(None);
        };
        let top = follow_links(&workspace.join(expand_home(given)));
        top.map(Some).map_err(|cause| cannot_use(given, cause))
    }

    /// Keeps the callers' folders in `top`, which must be one of the private paths of `place`.
    /// Nothing is created yet. Fails if a caller could reach another's files.
    pub fn new(
        top: PathBuf,
        place: &Place<'_>,
        resources: &ToolResources,
        undo: Option<UndoSettings>,
    ) -> Result<Self> {
        let boundary = &resources.boundary;
        let mut private = boundary.private.clone();
        if let Some(index) = private.iter().rposition(|path| *path == top) {
            private.remove(index);
        }
        check_separation(&top, place.sandbox, boundary, &private)?;

        let mut sandbox = place.sandbox.clone();
        for grant in &mut sandbox.filesystem {
            grant.root = place.workspace.join(expand_home(&grant.root));
        }
        for path in &mut sandbox.executables {
            *path = place.workspace.join(&path);
        }
        Ok(Self(Arc::new(Shared {
            top,
            resources: resources.clone(),
            sandbox,
            deny: place.deny.into(),
            private,
            scratch: place.scratch.clone(),
            undo,
            #[cfg(feature = "keys")]
            keys: Default::default(),
            open: Mutex::default(),
        })))
    }

    /// Creates the folder that holds them all. The sandbox can hide only what exists.
    pub fn create_top(&self) -> Result<()> {
        create_private_dir(&self.0.top).map_err(|cause| cannot_use(&self.0.top, cause))
    }

    /// Has the copies for undo encrypted with the journal's keys.
    #[cfg(feature = "keys")]
    pub fn protect_with(&self, keys: super::keys::JournalKeys) {
        self.0.keys.get_or_init(|| keys);
    }

    /// Makes one of the workspace's tools work in the folder of whoever calls it.
    pub fn place_tool(&self, offer: Offer) -> Offer {
        let adapter = Arc::new(InCallersFolder {
            in_workspace: offer.tool.adapter(),
            folders: self.clone(),
        });
        Offer {
            tool: offer.tool.with_adapter(adapter),
            ..offer
        }
    }

    /// Returns a caller's folder, and creates it if it is absent. The outermost caller has none.
    pub async fn of(&self, caller_id: &str) -> Result<Option<Arc<CallerFolder>>> {
        let shared = self.0.clone();
        let caller_id = caller_id.to_owned();
        blocking(move || shared.open(&caller_id)).await
    }

    /// Removes the folders and the undo stores of a caller, and of those within it.
    pub async fn remove(&self, caller_id: &str) -> Result<()> {
        let shared = self.0.clone();
        let caller_id = caller_id.to_owned();
        blocking(move || {
            let prefix = format!("{caller_id}/");
            lock(&shared.open).retain(|id, _| *id != caller_id && !id.starts_with(&prefix));
            remove_caller_folder(&shared.top, &caller_id)?;
            match &shared.undo {
                Some(undo) => remove_caller_folder(&undo.folder, &caller_id),
                None => Ok(()),
            }
        })
        .await
    }

    /// Returns the undo store of a caller's folder or, without one, the workspace's.
    fn copies(&self, folder: Option<Arc<CallerFolder>>) -> Option<WorkspaceCopies> {
        match folder {
            Some(folder) => folder.copies.clone(),
            None => Some(self.0.undo.as_ref()?.copies.clone()),
        }
    }
}

impl Shared {
    fn open(&self, caller_id: &str) -> Result<Option<Arc<CallerFolder>>> {
        if !caller_id.contains('/') {
            return Ok(None);
        }
        let mut open = lock(&self.open);
        let folder = match open.remove(caller_id) {
            // Another process may have removed it.
            Some((_, folder)) if folder.boundary.is_current() => folder,
            _ => Arc::new(self.make(caller_id)?),
        };
        if open.len() >= MAX_OPEN {
            let oldest_use = open.values().map(|(used, _)| *used).min();
            open.retain(|_, (used, _)| Some(*used) != oldest_use);
        }
        open.insert(caller_id.into(), (Instant::now(), folder.clone()));
        Ok(Some(folder))
    }

    fn make(&self, caller_id: &str) -> Result<CallerFolder> {
        let part = |top: &Path, name: &str| caller_folder(top, caller_id).join(name);
        let path = part(&self.top, "files");
        create_private_dir(&path).map_err(|cause| cannot_use(&path, cause))?;
        let resources = self.resources.for_place(&Place {
            workspace: &path,
            sandbox: &self.sandbox,
            deny: &self.deny,
            private: &self.private,
            scratch: self.scratch.as_ref().map(|top| part(top, "sandbox")),
            all_callers: Some(&self.top),
            options: PlaceOptions {
                shares_tmp: self.resources.boundary.options.shares_tmp,
                ..PlaceOptions::default()
            },
            // The workspace's redactor must not learn them, or one caller could choose what is
            // struck from the texts of all.
            env_files: Arc::new(EnvFiles::new(&path, None, Arc::default())),
        })?;

        let copies = self.undo.as_ref().map(|undo| {
            let folder = part(&undo.folder, "copies");
            let boundary = resources.boundary.clone();
            WorkspaceCopies::new(folder, boundary, &self.deny, undo.makes_checkpoints)
        });
        #[cfg(feature = "keys")]
        if let (Some(copies), Some(keys)) = (&copies, self.keys.get()) {
            copies.protect_with(Box::new(keys.unanchored()));
        }
        Ok(CallerFolder {
            tools: resources.file_and_command_tools(),
            boundary: resources.boundary,
            copies,
        })
    }
}

/// A tool of the workspace, of which each narrower caller gets the like for its own folder.
struct InCallersFolder {
    in_workspace: Arc<dyn ToolAdapter>,
    folders: CallerFolders,
}

#[async_trait]
impl ToolAdapter for InCallersFolder {
    fn spec(&self) -> &ToolSpec {
        self.in_workspace.spec()
    }

    async fn prepare(&self, caller: &str, arguments: &Value) -> Result<Operation> {
        let Some(folder) = self.folders.of(caller).await? else {
            return self.in_workspace.prepare(caller, arguments).await;
        };
        let name = &self.spec().name;
        let Some(offer) = folder.tools.iter().find(|offer| offer.tool.name() == name) else {
            let cause = format!("{name} does not work in a caller's folder");
            return Err(Error::new(ErrorKind::Denied, cause));
        };
        offer.tool.adapter().prepare(caller, arguments).await
    }
}

#[async_trait]
impl UndoStore for CallerFolders {
    async fn checkpoint(&self, caller: &str, session: SessionId) -> Result<Checkpoint> {
        match self.copies(self.of(caller).await?) {
            Some(copies) => copies.checkpoint(caller, session).await,
            None => Ok(Checkpoint::Off),
        }
    }

    fn keep(&self, caller: &str, session: SessionId, path: &str, content: &[u8]) -> Result<bool> {
        match self.copies(self.0.open(caller)?) {
            Some(copies) => copies.keep(caller, session, path, content),
            None => Ok(false),
        }
    }

    async fn forget(&self, caller: &str, session: SessionId) -> Result<()> {
        let Some(undo) = &self.0.undo else {
            return Ok(());
        };
        // The session may be from before callers had folders.
        undo.copies.forget(caller, session).await?;
        // Opening the caller's folder would create it, perhaps just after it was removed.
        let stores = caller_folder(&undo.folder, caller);
        if blocking(move || Ok(stores.exists())).await?
            && let Some(copies) = self.copies(self.of(caller).await?)
        {
            copies.forget(caller, session).await?;
        }
        Ok(())
    }
}

/// Fails unless the sandbox confines commands, and nothing else that tools reach or must not reach
/// is mixed up with the callers' folders.
fn check_separation(
    top: &Path,
    sandbox: &Sandbox,
    workspace: &Boundary,
    private: &[PathBuf],
) -> Result<()> {
    let backend = sandbox.backend();
    if !matches!(backend, Backend::Native | Backend::Oci) {
        let cause = format!(
            "the {} back end cannot keep callers' folders apart",
            backend.name()
        );
        return Err(invalid(cause).with_remedy("set sandbox.backend to native or oci"));
    }
    let overlaps = |path: &Path| path.starts_with(top) || top.starts_with(path);
    // The first root is the workspace, which may hold the callers' folders.
    let mut granted = workspace.roots.iter().skip(1);
    let fault = if workspace.workspace.starts_with(top) {
        "is the workspace, or holds it".into()
    } else if private.iter().any(|path| overlaps(path)) {
        "overlaps Colossus's own home or state".into()
    } else if let Some(root) = granted.find(|root| overlaps(&root.path)) {
        format!(
            "overlaps {}, which all callers are granted",
            root.path.display()
        )
    } else {
        return Ok(());
    };
    Err(invalid(format!("sandbox.callerFolders {fault}"))
        .with_remedy("name a folder that is used for nothing else"))
}

fn cannot_use(path: &Path, cause: std::io::Error) -> Error {
    invalid(format!("{} cannot hold a caller's files", path.display()))
        .with_source(cause)
        .with_remedy("check sandbox.callerFolders, and that this user may write there")
}
