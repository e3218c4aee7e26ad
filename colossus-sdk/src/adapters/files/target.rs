//! A path that tools may use, and how it is opened safely.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, File, Metadata, OpenOptions};
use colossus_core::contracts::{Error, Result};

use super::boundary::Boundary;
use super::failure::tool_error;
use crate::platform::{marks_in_folder, sync_dir};

/// A path that the boundary has admitted.
///
/// It holds no symbolic link, and is opened so that a link swapped in since is not followed.
#[derive(Clone)]
pub(crate) struct Target {
    pub boundary: Arc<Boundary>,
    /// The index, among the boundary's roots, of the root that admits it.
    pub root: usize,
    pub path: PathBuf,
}

impl Target {
    /// Returns the absolute path, by which policies and the journal name the file.
    pub fn resource(&self) -> String {
        self.path.to_string_lossy().into_owned()
    }

    /// Returns the path as messages show it.
    pub fn display(&self) -> String {
        self.boundary.display(&self.path)
    }

    /// Makes a target of a path that a walk found below this folder.
    pub fn below(&self, path: &Path) -> Self {
        Self {
            boundary: self.boundary.clone(),
            root: self.root,
            path: path.into(),
        }
    }

    /// Opens the folder that holds the target, and returns it with the target's name there.
    pub fn open_parent(&self) -> io::Result<(Dir, &OsStr)> {
        self.descend(|folder, name| folder.open_dir_nofollow(name))
    }

    /// Does what [`open_parent`](Self::open_parent) does, and creates the folders that are missing.
    pub fn create_parent(&self) -> io::Result<(Dir, &OsStr)> {
        self.descend(|folder, name| match folder.open_dir_nofollow(name) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                folder.create_dir_all(name)?;
                sync_dir(folder)?;
                folder.open_dir_nofollow(name)
            }
            opened => opened,
        })
    }

    /// Goes from the root to the target's folder, one `open_subfolder` at a time.
    fn descend(
        &self,
        open_subfolder: impl Fn(&Dir, &OsStr) -> io::Result<Dir>,
    ) -> io::Result<(Dir, &OsStr)> {
        let root = &self.boundary.roots[self.root];
        let relative = self.path.strip_prefix(&root.folder);
        let mut names = relative.map_err(io::Error::other)?.iter();
        let own_name = names.next_back().unwrap_or(OsStr::new("."));
        let mut folder = root.dir.try_clone()?;
        for name in names {
            folder = open_subfolder(&folder, name)?;
        }
        Ok((folder, own_name))
    }

    /// Opens a regular file for reading. A FIFO or a device is refused without being opened.
    pub fn open(&self) -> io::Result<File> {
        let (folder, name) = self.open_parent()?;
        check_regular(&folder.symlink_metadata(name)?)?;
        let (file, _) = open_regular(&folder, name)?;
        Ok(file)
    }

    /// Reads the whole file, or returns `None` if there is none. It fails above `limit` bytes.
    pub fn contents(&self, limit: u64) -> Result<Option<Vec<u8>>> {
        let too_large = || {
            let name = self.display();
            let mebibytes = limit >> 20;
            tool_error(format!(
                "{name} is over the limit of {mebibytes} MiB for this tool"
            ))
        };
        let file = match self.open() {
            Ok(file) => file,
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(cause) => return Err(self.cannot("read", cause)),
        };
        if file.metadata().is_ok_and(|metadata| metadata.len() > limit) {
            return Err(too_large());
        }

        // The file may grow while it is read.
        let mut bytes = Vec::new();
        file.take(limit + 1)
            .read_to_end(&mut bytes)
            .map_err(|cause| self.cannot("read", cause))?;
        if bytes.len() as u64 > limit {
            return Err(too_large());
        }
        Ok(Some(bytes))
    }

    /// Returns the file's permission bits, if it can be opened and the system has them.
    pub fn mode(&self) -> Option<u32> {
        let metadata = self.open().ok()?.metadata().ok()?;
        Some(marks_in_folder(&metadata)?.mode)
    }

    /// Makes the error "cannot `verb` PATH".
    pub fn cannot(&self, verb: &str, cause: io::Error) -> Error {
        tool_error(format!("cannot {verb} {}", self.display())).with_source(cause)
    }
}

/// Opens what was a regular file a moment ago, if it still is, and returns it with its size.
pub(super) fn open_regular(folder: &Dir, name: &OsStr) -> io::Result<(File, u64)> {
    let mut options = OpenOptions::new();
    options.read(true).follow(FollowSymlinks::No).nonblock(true);
    let file = folder.open_with(name, &options)?;
    let metadata = file.metadata()?;
    check_regular(&metadata)?;
    Ok((file, metadata.len()))
}

fn check_regular(metadata: &Metadata) -> io::Result<()> {
    match metadata.file_type() {
        kind if kind.is_file() => Ok(()),
        kind if kind.is_dir() => Err(io::Error::other("it is a folder")),
        _ => Err(io::Error::other("it is not a regular file")),
    }
}
