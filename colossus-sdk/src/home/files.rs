//! The runtime's own small files, which no tool is involved in.

use std::io;
use std::io::{Read, Write};
use std::path::Path;

use colossus_core::contracts::{Error, ErrorKind, Result};
use encoding_rs::{Encoding, UTF_8};
use tempfile::NamedTempFile;

use crate::base::invalid;
use crate::platform;

/// The name of the file in which a folder has its instructions.
pub(crate) const INSTRUCTIONS_FILE: &str = "AGENTS.md";

/// Whether a file that is read may be a symbolic link.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Links {
    Follow,
    Refuse,
}

/// Reads a regular text file. Only one that is absent is `None`: anything else wrong with it is an
/// error.
pub(crate) fn read_text(path: &Path, limit: u64, links: Links) -> Result<Option<String>> {
    let fault = |cause: &str, remedy: &str| {
        invalid(format!("{} {cause}", path.display())).with_remedy(remedy)
    };
    let unreadable = |cause| {
        fault(
            "cannot be read",
            "make it a regular file that this user can read",
        )
        .with_source(cause)
    };
    if links == Links::Refuse {
        refuse_link(path)?;
    }
    let file = match platform::reading(links == Links::Follow).open(path) {
        Err(absent) if absent.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => opened.map_err(unreadable)?,
    };
    let metadata = file.metadata().map_err(unreadable)?;
    if !metadata.is_file() {
        return Err(fault("is not a regular file", "replace it with one"));
    }
    let mut bytes = Vec::with_capacity(metadata.len().min(limit) as usize + 1);
    file.take(limit + 1)
        .read_to_end(&mut bytes)
        .map_err(unreadable)?;
    if bytes.len() as u64 > limit {
        return Err(fault(
            &format!("is over the limit of {} KiB", limit / 1024),
            "shorten it",
        ));
    }
    let text = decode_text(&bytes).ok_or_else(|| {
        fault(
            "is not UTF-8 text, or only a part of it is",
            "save it as UTF-8",
        )
    })?;
    Ok(Some(text))
}

/// Reads a file of instructions, which has at most 64 KiB.
pub(crate) fn read_instructions(path: &Path, links: Links) -> Result<Option<String>> {
    if links == Links::Refuse {
        refuse_link(path).map_err(|error| {
            error.with_remedy(
                "set instructions.followLinks to true, or replace it with what it points to",
            )
        })?;
    }
    read_text(path, 64 << 10, links)
}

/// Decodes UTF-8, or UTF-16 with a byte order mark. The mark is kept, as U+FEFF.
///
/// Text with a NUL is refused. A NUL comes from UTF-16 without a mark, which Windows PowerShell's
/// `>>` appends to any file.
pub(crate) fn decode_text(bytes: &[u8]) -> Option<String> {
    let encoding = Encoding::for_bom(bytes).map_or(UTF_8, |(encoding, _)| encoding);
    let text = encoding.decode_without_bom_handling_and_without_replacement(bytes)?;
    (!text.contains('\0')).then(|| text.into_owned())
}

/// Fails if `path` is a symbolic link.
pub(crate) fn refuse_link(path: &Path) -> Result<()> {
    if path.is_symlink() {
        return Err(invalid(format!("{} is a symbolic link", path.display()))
            .with_remedy("replace it with what it points to"));
    }
    Ok(())
}

/// Creates what is missing of `path`, for this user alone.
pub(crate) fn create_private_dir(path: &Path) -> io::Result<()> {
    if path.as_os_str().is_empty() || path.is_dir() {
        return Ok(());
    }
    if let Some(parent) = path.parent() {
        create_private_dir(parent)?;
    }
    match platform::create_private_folder(path) {
        // Another thread or process was first.
        Err(_) if path.is_dir() => Ok(()),
        created => created,
    }
}

/// Makes a file's name durable.
pub(crate) fn sync_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), platform::sync_folder)
}

/// Writes a private file atomically, so that a reader or a crash sees the old file or the new one.
pub(crate) fn replace_file(path: &Path, bytes: &[u8]) -> Result<()> {
    StagedFile::new(path, bytes)?.replace()
}

/// A private file that is whole and on disk, under a temporary name beside its path. Dropping it
/// removes it.
pub(crate) struct StagedFile<'a> {
    file: NamedTempFile,
    path: &'a Path,
}

impl<'a> StagedFile<'a> {
    /// Writes `bytes` beside `path`, and creates the folders that are missing.
    pub fn new(path: &'a Path, bytes: &[u8]) -> Result<Self> {
        let write = || {
            let folder = path.parent().unwrap_or(path);
            create_private_dir(folder)?;
            let file = NamedTempFile::new_in(folder)?;
            file.as_file().write_all(bytes)?;
            file.as_file().sync_all()?;
            Ok(Self { file, path })
        };
        write().map_err(|cause| unwritten(path, cause))
    }

    /// Takes the permissions of the file that it will replace, if there is one.
    pub fn keep_permissions(&self) -> Result<()> {
        let Ok(old) = self.path.metadata() else {
            return Ok(());
        };
        self.file
            .as_file()
            .set_permissions(old.permissions())
            .map_err(|cause| unwritten(self.path, cause))
    }

    /// Gives the file its name, in place of any file that has it.
    pub fn replace(self) -> Result<()> {
        let mut staged = Some(self.file.into_temp_path());
        let rename = || match staged.take().map(|staged| staged.persist(self.path)) {
            Some(Err(refused)) => {
                staged = Some(refused.path);
                Err(refused.error)
            }
            _ => Ok(()),
        };
        platform::when_not_in_use(rename).map_err(|cause| unwritten(self.path, cause))?;
        sync_parent(self.path).map_err(|cause| unwritten(self.path, cause))
    }

    /// Gives the file its name, and fails if that is taken.
    pub fn create(self) -> Result<()> {
        self.file
            .persist_noclobber(self.path)
            .map_err(|refused| unwritten(self.path, refused.error))?;
        sync_parent(self.path).map_err(|cause| unwritten(self.path, cause))
    }
}

fn unwritten(path: &Path, cause: io::Error) -> Error {
    Error::new(
        ErrorKind::Storage,
        format!("cannot write {}", path.display()),
    )
    .with_source(cause)
}
