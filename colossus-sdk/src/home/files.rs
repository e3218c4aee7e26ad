//! The runtime's own small files, which no tool is involved in.

use std::fs::{DirBuilder, OpenOptions};
use std::io::{self, Read};
use std::path::Path;

use crate::Result;
use crate::config::invalid;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Links {
    Follow,
    Refuse,
}

/// Reads a regular UTF-8 file. Only one that is absent is `None`: anything else wrong with it is an error.
pub(crate) fn read_text(path: &Path, limit: u64, links: Links) -> Result<Option<String>> {
    let fault = |cause: &str, remedy: &str| invalid(format!("{} {cause}", path.display())).with_remedy(remedy);
    let unreadable =
        |cause| fault("cannot be read", "make it a regular file that this user can read").with_source(cause);
    let mut options = OpenOptions::new();
    // Without O_NONBLOCK, opening a FIFO would wait for a writer.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(
        &mut options,
        libc::O_NONBLOCK | if links == Links::Refuse { libc::O_NOFOLLOW } else { 0 },
    );
    if links == Links::Refuse {
        refuse_link(path)?;
    }
    let file = match options.read(true).open(path) {
        Err(absent) if absent.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => opened.map_err(unreadable)?,
    };
    if !file.metadata().map_err(unreadable)?.is_file() {
        return Err(fault("is not a regular file", "replace it with one"));
    }
    let mut bytes = Vec::new();
    file.take(limit + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() as u64 > limit {
        return Err(fault(&format!("is over the limit of {} KiB", limit / 1024), "shorten it"));
    }
    String::from_utf8(bytes).map(Some).map_err(|_| fault("is not UTF-8 text", "save it as UTF-8"))
}

pub(crate) fn refuse_link(path: &Path) -> Result<()> {
    match path.is_symlink() {
        true => {
            Err(invalid(format!("{} is a symbolic link", path.display()))
                .with_remedy("replace it with what it points to"))
        }
        false => Ok(()),
    }
}

/// Creates what is missing of `path`, for this user alone.
pub(crate) fn create_private_dir(path: &Path) -> io::Result<()> {
    private_dir().recursive(true).create(path)
}

pub(crate) fn private_dir() -> DirBuilder {
    #[cfg_attr(not(unix), expect(unused_mut))]
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder
}

/// Options for a file that only this user may read, and that is no link.
pub(crate) fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    {
        use std::os::unix::fs::OpenOptionsExt;
        options.mode(0o600).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    }
    options.read(true).write(true);
    options
}

/// Makes a file's name durable.
pub(crate) fn sync_parent(path: &Path) -> io::Result<()> {
    path.parent().filter(|_| cfg!(unix)).map_or(Ok(()), |folder| std::fs::File::open(folder)?.sync_all())
}

/// A reader, or a crash, sees the old file or the new one.
#[cfg(any(feature = "plugins", feature = "integrations", feature = "worker"))]
pub(crate) fn replace_file(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        let folder = path.parent().unwrap_or(path);
        let mut file = create_private_dir(folder).and_then(|()| tempfile::NamedTempFile::new_in(folder))?;
        io::Write::write_all(&mut file, bytes).and_then(|()| file.as_file().sync_all())?;
        file.persist(path).map_err(|refused| refused.error).and_then(|_| sync_parent(path))
    };
    write().map_err(|cause| {
        crate::Error::new(crate::ErrorKind::Storage, format!("cannot write {}", path.display())).with_source(cause)
    })
}
