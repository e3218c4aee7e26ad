//! An edit replaces a file with a new one. This gives the new file the old one's metadata.

use std::fs::File;
use std::io;

/// Copies the owner, the ACL and other extended attributes, and the mode.
///
/// It fails rather than lose one of them.
pub(super) fn copy(old: &File, new: &File) -> io::Result<()> {
    #[cfg(unix)]
    {
        unix::copy_owner(old, new).map_err(|cause| cannot_keep("owner", &cause))?;
        unix::copy_extended(old, new)
            .map_err(|cause| cannot_keep("ACL or extended attributes", &cause))?;
    }
    new.set_permissions(old.metadata()?.permissions())
}

#[cfg(unix)]
fn cannot_keep(what: &str, cause: &io::Error) -> io::Error {
    io::Error::other(format!(
        "its {what} could not be kept ({cause}); a command can change it in place"
    ))
}

#[cfg(unix)]
mod unix {
    use std::ffi::OsString;
    use std::fs::File;
    use std::io;
    use std::os::unix::fs::{MetadataExt, fchown};

    use xattr::FileExt;

    /// Attributes that describe the old contents. The kernel drops or recomputes them at any write.
    const BOUND_TO_CONTENTS: [&str; 3] = ["security.capability", "security.evm", "security.ima"];

    pub fn copy_owner(old: &File, new: &File) -> io::Result<()> {
        let wanted = old.metadata()?;
        let current = new.metadata()?;
        if current.uid() == wanted.uid() && current.gid() == wanted.gid() {
            return Ok(());
        }
        fchown(new, Some(wanted.uid()), Some(wanted.gid()))
    }

    pub fn copy_extended(old: &File, new: &File) -> io::Result<()> {
        let wanted = names(old)?;
        // A new file inherits its folder's default ACL, which the old one may not have had.
        for name in names(new)?.iter().filter(|name| !wanted.contains(name)) {
            new.remove_xattr(name)?;
        }
        for name in &wanted {
            // Setting a security label can be forbidden even where it would change nothing.
            if let Some(value) = old.get_xattr(name)?
                && new.get_xattr(name)?.as_ref() != Some(&value)
            {
                new.set_xattr(name, &value)?;
            }
        }
        Ok(())
    }

    /// Lists the extended attributes that are to be copied.
    fn names(file: &File) -> io::Result<Vec<OsString>> {
        match file.list_xattr() {
            Ok(names) => Ok(names
                .filter(|name| !BOUND_TO_CONTENTS.iter().any(|bound| name == bound))
                .collect()),
            Err(cause) if cause.kind() == io::ErrorKind::Unsupported => Ok(Vec::new()),
            Err(cause) => Err(cause),
        }
    }
}
