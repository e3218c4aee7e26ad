//! Finds the home, and checks that no other user can reach into it.

use std::path::{Component, Path, PathBuf};

use colossus_core::contracts::{Caller, Result};

use crate::base::invalid;
use crate::platform::{self, Exposure};

/// Where the home is, whether or not it exists or is safe.
#[derive(Clone)]
pub(crate) struct Home(Option<PathBuf>);

impl Home {
    /// Takes the `given` path, or else `COLOSSUS_HOME`, or else `~/.colossus`.
    pub fn locate(given: Option<PathBuf>) -> Self {
        let named = given.or_else(|| std::env::var_os("COLOSSUS_HOME").map(PathBuf::from));
        Self(named.or_else(|| std::env::home_dir().map(|user| user.join(".colossus"))))
    }

    /// Returns the path as it was named, even if it is relative.
    #[cfg(feature = "keyring")]
    pub fn given(&self) -> Option<PathBuf> {
        self.0.clone()
    }

    /// Returns the folder that has a caller's vault. Desktop does not share the user's.
    pub fn for_vault_of(&self, caller: &Caller) -> Self {
        if caller.id() == Caller::desktop().id() {
            return Self(self.0.as_ref().map(|home| home.join("desktop")));
        }
        Self(self.0.clone())
    }

    /// Returns the path if it is absolute, without checking that it is safe.
    pub fn path(&self) -> Option<PathBuf> {
        self.0.clone().filter(|path| path.is_absolute())
    }

    /// Returns the path, once every part of it that exists is known to be beyond other users'
    /// reach. It repairs nothing.
    pub fn checked(&self) -> Result<PathBuf> {
        let goes_up = |path: &Path| path.components().any(|part| part == Component::ParentDir);
        let Some(home) = self.path().filter(|path| !goes_up(path)) else {
            let named = self.0.clone().unwrap_or_default();
            let cause = format!("the Colossus home {named:?} is not an absolute path without `..`");
            return Err(invalid(cause).with_remedy("set COLOSSUS_HOME to one"));
        };
        // Rebuilt, because a trailing slash would make the system follow a link.
        let home: PathBuf = home.components().collect();
        // From the root down: whatever has passed cannot be swapped while the rest is checked.
        for part in home.ancestors().collect::<Vec<_>>().into_iter().rev() {
            check_folder(part, part == home)?;
        }
        Ok(home)
    }
}

/// Fails if another user could tamper with a folder, or with `must_be_private` could enter it. A
/// folder that does not exist yet passes, because it will be created private.
pub(super) fn check_folder(path: &Path, must_be_private: bool) -> Result<()> {
    let unsafe_home = |fault: &str, remedy: &str| {
        invalid(format!(
            "the Colossus home is unsafe: {} {fault}",
            path.display()
        ))
        .with_remedy(format!(
            "{remedy}, or set COLOSSUS_HOME to a private folder"
        ))
    };
    let unexamined =
        |cause| unsafe_home("cannot be examined", "give this user access to it").with_source(cause);
    let metadata = match path.symlink_metadata() {
        Err(absent) if absent.kind() == std::io::ErrorKind::NotFound => return Ok(()),
        examined => examined.map_err(unexamined)?,
    };
    if !metadata.is_dir() {
        let fault = if metadata.is_symlink() {
            "is a symbolic link"
        } else {
            "is not a folder"
        };
        return Err(unsafe_home(fault, "use a real folder"));
    }
    match platform::exposure(path, &metadata, must_be_private).map_err(unexamined)? {
        Some(Exposure { fault, remedy }) => Err(unsafe_home(fault, remedy)),
        None => Ok(()),
    }
}
