//! The user's private folder, and each workspace's place in it.

mod files;
mod partition;
#[cfg(any(feature = "plugins", feature = "integrations"))]
mod shelf;

use std::path::{Component, Path, PathBuf};

#[cfg(feature = "worker")]
pub(crate) use files::private_dir;
#[cfg(any(feature = "plugins", feature = "worker"))]
pub(crate) use files::replace_file;
pub(crate) use files::{Links, create_private_dir, private_file, read_text, refuse_link, sync_parent};
pub(crate) use partition::Partition;
#[cfg(feature = "memory")]
pub(crate) use partition::global_memories;
#[cfg(any(feature = "plugins", feature = "integrations"))]
pub(crate) use shelf::Shelf;

use crate::Result;
use crate::config::invalid;

/// Where the home is, whether or not it exists or is safe.
#[derive(Clone)]
pub(crate) struct Home(Option<PathBuf>);

impl Home {
    pub fn locate(given: Option<PathBuf>) -> Self {
        let named = given.or_else(|| std::env::var_os("COLOSSUS_HOME").map(PathBuf::from));
        Self(named.or_else(|| std::env::home_dir().map(|user| user.join(".colossus"))))
    }

    #[cfg(feature = "keyring")]
    pub fn given(&self) -> Option<PathBuf> {
        self.0.clone()
    }

    pub fn path(&self) -> Option<PathBuf> {
        self.0.clone().filter(|path| path.is_absolute())
    }

    /// The path, once every part of it that exists is known to be beyond other users' reach. Repairs nothing.
    pub fn checked(&self) -> Result<PathBuf> {
        let home =
            self.path().filter(|path| path.components().all(|part| part != Component::ParentDir)).ok_or_else(|| {
                invalid(format!(
                    "the Colossus home {:?} is not an absolute path without `..`",
                    self.0.clone().unwrap_or_default()
                ))
                .with_remedy("set COLOSSUS_HOME to one")
            })?;
        // Rebuilt, because a trailing slash would make the system follow a link.
        let home: PathBuf = home.components().collect();
        // From the root down: whatever has passed cannot be swapped while the rest is checked.
        for part in home.ancestors().collect::<Vec<_>>().into_iter().rev() {
            check_folder(part, part == home)?;
        }
        Ok(home)
    }
}

/// A folder that does not exist yet passes: it will be created private.
fn check_folder(path: &Path, private: bool) -> Result<()> {
    let unsafe_home = |fault: &str, remedy: &str| {
        invalid(format!("the Colossus home is unsafe: {} {fault}", path.display()))
            .with_remedy(format!("{remedy}, or set COLOSSUS_HOME to a private folder"))
    };
    let metadata = match path.symlink_metadata() {
        Err(absent) if absent.kind() == std::io::ErrorKind::NotFound => return Ok(()),
        found => found
            .map_err(|cause| unsafe_home("cannot be examined", "give this user access to it").with_source(cause))?,
    };
    if !metadata.is_dir() {
        return Err(unsafe_home(
            if metadata.is_symlink() { "is a symbolic link" } else { "is not a folder" },
            "use a real folder",
        ));
    }
    match exposure(&metadata, private) {
        Some((fault, remedy)) => Err(unsafe_home(fault, remedy)),
        None => Ok(()),
    }
}

#[cfg(unix)]
fn exposure(metadata: &std::fs::Metadata, private: bool) -> Option<(&'static str, &'static str)> {
    use std::os::unix::fs::MetadataExt;
    const STICKY: u32 = 0o1000;
    let mode = metadata.mode();
    if metadata.uid() != rustix::process::geteuid().as_raw() && (private || metadata.uid() != 0) {
        Some(("belongs to another user", "change its owner"))
    } else if private && mode & 0o077 != 0 {
        Some(("is open to other users", "run chmod 700 on it"))
    } else {
        (mode & 0o022 != 0 && mode & STICKY == 0).then_some(("is writable by other users", "run chmod go-w on it"))
    }
}

#[cfg(not(unix))]
fn exposure(_: &std::fs::Metadata, _: bool) -> Option<(&'static str, &'static str)> {
    Some(("cannot be checked on this platform", "name a state folder instead"))
}
