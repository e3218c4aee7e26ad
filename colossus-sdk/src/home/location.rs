//! Finds the home, and checks that no other user can reach into it.

use std::path::{Component, Path, PathBuf};

use colossus_core::contracts::Result;

use crate::base::invalid;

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
    let metadata = match path.symlink_metadata() {
        Err(absent) if absent.kind() == std::io::ErrorKind::NotFound => return Ok(()),
        examined => examined.map_err(|cause| {
            unsafe_home("cannot be examined", "give this user access to it").with_source(cause)
        })?,
    };
    if !metadata.is_dir() {
        let fault = if metadata.is_symlink() {
            "is a symbolic link"
        } else {
            "is not a folder"
        };
        return Err(unsafe_home(fault, "use a real folder"));
    }
    match exposure(&metadata, must_be_private) {
        Some((fault, remedy)) => Err(unsafe_home(fault, remedy)),
        None => Ok(()),
    }
}

/// Says how a folder is exposed to other users, if it is, and the remedy.
#[cfg(unix)]
fn exposure(
    metadata: &std::fs::Metadata,
    must_be_private: bool,
) -> Option<(&'static str, &'static str)> {
    use std::os::unix::fs::MetadataExt;
    const STICKY: u32 = 0o1000;
    let mode = metadata.mode();
    let is_own = metadata.uid() == rustix::process::geteuid().as_raw();
    let is_roots = metadata.uid() == 0;
    if !is_own && (must_be_private || !is_roots) {
        Some(("belongs to another user", "change its owner"))
    } else if must_be_private && mode & 0o077 != 0 {
        Some(("is open to other users", "run chmod 700 on it"))
    } else if mode & 0o022 != 0 && mode & STICKY == 0 {
        Some(("is writable by other users", "run chmod go-w on it"))
    } else {
        None
    }
}

#[cfg(not(unix))]
fn exposure(_: &std::fs::Metadata, _: bool) -> Option<(&'static str, &'static str)> {
    Some((
        "cannot be checked on this platform",
        "name a state folder instead",
    ))
}
