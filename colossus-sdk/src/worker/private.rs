//! The folder by which a workspace's own programs find its worker. Only its user can enter it.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use zeroize::Zeroizing;

use super::{platform, random_hex, unusable};
use crate::compose::Setup;
use crate::home::{Links, create_private_dir, private_file, read_text, replace_file};
use crate::{Error, ErrorKind, Result};

pub(super) const API: &str = "api.sock";
pub(super) const STORE: &str = "store.sock";
const TOKEN: &str = "token";

/// Every method blocks.
pub(super) struct Private {
    pub path: PathBuf,
    folder: File,
}

impl Private {
    pub fn of(setup: &Setup) -> Result<Self> {
        let nowhere = || {
            Error::new(ErrorKind::Config, "a worker needs a folder of its own, and this state has none")
                .with_remedy("keep the state in a file, or open with discovery")
        };
        let path = setup.worker_folder.as_ref().ok_or_else(nowhere)?;
        create_private_dir(path).map_err(unusable("the worker's folder", path))?;
        Self::open(path)
    }

    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self { path: path.into(), folder: open_own_folder("the worker's folder", path)? })
    }

    /// `None` if a worker has it.
    pub fn lock(&self) -> Result<Option<File>> {
        try_lock(&self.path.join("lock"))
    }

    fn socket(&self, name: &str) -> PathBuf {
        platform::short_path(&self.folder, &self.path).join(name)
    }

    pub fn bind(&self, name: &str) -> Result<platform::Listener> {
        let _ = std::fs::remove_file(self.path.join(name));
        platform::bind(&self.socket(name)).map_err(unusable("the socket", &self.path.join(name)))
    }

    pub fn connect(&self, name: &str) -> io::Result<platform::Stream> {
        platform::connect(&self.socket(name))
    }

    /// The token of a worker that is listening there.
    pub fn live_token(&self, name: &str) -> Option<Zeroizing<String>> {
        self.connect(name).ok()?;
        read_text(&self.path.join(TOKEN), 1024, Links::Refuse).ok()?.map(Zeroizing::new)
    }

    pub fn new_token(&self) -> Result<Zeroizing<String>> {
        let token = Zeroizing::new(random_hex()?);
        replace_file(&self.path.join(TOKEN), token.as_bytes()).map(|()| token)
    }

    pub fn withdraw(&self) {
        [API, STORE, TOKEN].into_iter().for_each(|name| drop(std::fs::remove_file(self.path.join(name))));
    }
}

pub(super) fn open_own_folder(what: &str, path: &Path) -> Result<File> {
    platform::open_own(path).map_err(unusable(what, path))?.ok_or_else(|| {
        Error::new(ErrorKind::Config, format!("{what} {} is not this user's alone", path.display()))
            .with_remedy("own it, and run chmod 700 on it")
    })
}

pub(super) fn try_lock(path: &Path) -> Result<Option<File>> {
    let file = private_file().create(true).open(path).map_err(unusable("the lock", path))?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(std::fs::TryLockError::WouldBlock) => Ok(None),
        Err(std::fs::TryLockError::Error(cause)) => Err(unusable("the lock", path)(cause)),
    }
}
