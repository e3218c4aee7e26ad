//! Gives each program a folder in the home for each workspace.

use std::io;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use colossus_core::contracts::{Caller, Result};
use colossus_core::contracts::{Error, ErrorKind};
use sha2::{Digest, Sha256};

use super::files::refuse_link;
use super::known_paths::KnownPaths;
use super::location::check_folder;
use crate::base::invalid;
use crate::platform;

/// One program's folder for one workspace. A replaced workspace gets another, and so does a renamed
/// one until it adopts its earlier state.
pub(crate) struct Partition {
    pub id: String,
    folder: PathBuf,
    /// The folder that holds all partitions.
    top: PathBuf,
    workspace: PathBuf,
    identity: Vec<u8>,
    known_paths: KnownPaths,
}

impl Partition {
    /// Names the caller's folder for a workspace, and creates nothing. It fails if the workspace
    /// has no stable identity, the caller's id cannot name a folder, or a folder on the way is
    /// unsafe.
    pub fn of(home: &Path, workspace: &Path, caller: &Caller) -> Result<Self> {
        let identity = object_identity(workspace).map_err(|cause| {
            let workspace = workspace.display();
            invalid(format!(
                "the file system gives {workspace} neither a birth time nor a file handle"
            ))
            .with_source(cause)
            .with_remedy(
                "keep the state outside the home: name a state folder, or use \
                 `storage.location: workspace`",
            )
        })?;
        let known_paths = KnownPaths::read(home, &identity)?;
        let id = known_paths
            .partition_at(workspace)
            .map_or_else(|| derived_id(workspace, &identity), Into::into);
        let top = home.join("workspaces");
        let folder = top.join(&id).join(program_folder(caller)?);
        for part in folder.ancestors().take_while(|part| *part != home) {
            check_folder(part, false)?;
        }
        Ok(Self {
            id,
            folder,
            top,
            workspace: workspace.into(),
            identity,
            known_paths,
        })
    }

    /// Records the workspace's path, so that its state can be found if it is renamed.
    pub fn record_path(&self) -> Result<()> {
        match self.known_paths.partition_at(&self.workspace) {
            Some(_) => Ok(()),
            None => self.known_paths.save_with(&self.workspace, &self.id),
        }
    }

    /// Returns the workspace's earlier path, if it has a state there and none here.
    pub fn renamed_from(&self) -> Option<PathBuf> {
        let (path, _) = self.latest_other()?;
        (!self.folder.exists()).then_some(path)
    }

    /// Has the workspace use the partition that it had at an earlier path: `from`, or else the latest.
    /// Returns that path. A partition of its own is set aside only if `replaces` is true.
    pub fn adopt(&self, from: Option<&Path>, replaces: bool) -> Result<PathBuf> {
        let partition_at = |path: &Path| match self.known_paths.partition_at(path) {
            Some(id) if path != self.workspace => id.to_owned(),
            _ => derived_id(path, &self.identity),
        };
        let named = from.map(|path| (path.to_owned(), partition_at(path)));
        let earlier = named
            .or_else(|| self.latest_other())
            .filter(|(_, id)| self.top.join(id).is_dir());
        let Some((path, id)) = earlier else {
            let error = Error::new(
                ErrorKind::NotFound,
                "no state is known of this folder under another path",
            );
            return Err(error.with_remedy(
                "name the path that it had; a copy, or a move to another disk, is a new folder",
            ));
        };
        if id != self.id && self.top.join(&self.id).exists() && !replaces {
            let error = Error::new(
                ErrorKind::Conflict,
                "this folder has a state of its own already",
            );
            return Err(error.with_remedy("adopt with --replace, which keeps it; adopting from this folder's own path brings it back"));
        }
        self.known_paths.save_with(&self.workspace, &id)?;
        Ok(path)
    }

    /// The latest path at which the folder had another partition, and that partition.
    fn latest_other(&self) -> Option<(PathBuf, String)> {
        let entry = self.known_paths.entries.iter().rfind(|entry| {
            entry.partition != self.id && self.top.join(&entry.partition).is_dir()
        })?;
        Some((entry.path.clone().into(), entry.partition.clone()))
    }

    /// Gives the place in the partition of a relative path without `..`. It fails if a link on the
    /// way could lead out.
    pub fn confine(&self, relative: &Path) -> Result<PathBuf> {
        let path: PathBuf = self.folder.join(relative).components().collect();
        path.ancestors()
            .take_while(|part| *part != self.folder)
            .try_for_each(refuse_link)?;
        Ok(path)
    }
}

/// The partition that a folder has at a path, unless it has adopted another.
fn derived_id(path: &Path, identity: &[u8]) -> String {
    let path = path.as_os_str().as_encoded_bytes();
    hex::encode(Sha256::digest(
        [b"colossus.workspace.v1\0", path, b"\0", identity].concat(),
    ))
}

/// Gives the path of a caller's journal of global memories.
#[cfg(feature = "memory")]
pub(crate) fn global_memories(home: &Path, caller: &Caller) -> Option<PathBuf> {
    let program = program_folder(caller).ok()?;
    Some(home.join("memories").join(program).join("state.redb"))
}

/// Names the folder of the command line, of Desktop or of an app. It fails for any other caller.
fn program_folder(caller: &Caller) -> Result<PathBuf> {
    let is_plain = |id: &str| {
        (1..=128).contains(&id.len())
            && !id.starts_with('.')
            && id
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
    };
    match caller.id().split_once(':') {
        Some((interface @ ("cli" | "desktop"), _)) => Ok(interface.into()),
        Some(("app", id)) if is_plain(id) => Ok(Path::new("apps").join(id)),
        _ => Err(
            invalid(format!("{} cannot name a folder in the home", caller.id())).with_remedy(
                "open as an app with an id like com.example.support, or name a state folder",
            ),
        ),
    }
}

/// Gives bytes that tell a folder from a later one at the same path. An inode number alone is
/// reused at once, and a device number can change at boot.
fn object_identity(workspace: &Path) -> io::Result<Vec<u8>> {
    let folder = platform::open_folder(workspace)?;
    let metadata = folder.metadata()?;
    let inode = platform::file_id(&folder)?.number;
    let created = metadata.created().ok();
    let birth_time = created.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    match birth_time.filter(|since_epoch| !since_epoch.is_zero()) {
        Some(born) => Ok([
            b"birth".as_slice(),
            &inode.to_be_bytes(),
            &born.as_nanos().to_be_bytes(),
        ]
        .concat()),
        None => platform::identity_without_birth_time(&folder),
    }
}
