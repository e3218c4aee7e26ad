//! Desktop's own folder in the Colossus home, and the files in it.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::platform::{self, default_home};
use crate::problem::{Problem, Result};

/// The largest file that is read or written.
pub const MAX_FILE_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct Home {
    /// The Colossus home.
    pub top: PathBuf,
    /// Its folder `desktop`.
    pub own: PathBuf,
}

impl Home {
    /// Finds the home, and creates Desktop's folder. Each sidecar checks that the home is safe.
    pub fn open() -> Result<Self> {
        let top = std::env::var_os("COLOSSUS_HOME").map(PathBuf::from);
        let Some(top) = top.or_else(default_home).filter(|top| top.is_absolute()) else {
            let cause = "the Colossus home is not an absolute path";
            return Err(Problem::invalid(cause, "set COLOSSUS_HOME to one"));
        };
        let own = top.join("desktop");
        create_private_folder(&own)?;
        Ok(Self { top, own })
    }

    /// Keeps a second Desktop out of this home, for as long as the returned file is open.
    pub fn lock(&self) -> Result<File> {
        let path = self.own.join("lock");
        let file = File::create(&path).map_err(|cause| unwritable(&path, &cause))?;
        file.try_lock().map_err(|_| {
            let cause = "Colossus Desktop is running already";
            Problem::new("busy", cause, "use that one, or close it first")
        })?;
        Ok(file)
    }

    /// Reads one of Desktop's files. Returns `None` if there is none.
    pub fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        match read_up_to(&self.own.join(name), MAX_FILE_BYTES) {
            Err(absent) if absent.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.map(Some),
        }
    }

    /// Replaces one of Desktop's files with JSON.
    pub fn write(&self, name: &str, content: &impl Serialize) -> Result<()> {
        let path = self.own.join(name);
        let bytes = serde_json::to_vec_pretty(content)?;
        if bytes.len() > MAX_FILE_BYTES {
            let cause = format!("{name} would be over its limit of 1 MiB");
            return Err(Problem::invalid(cause, "keep less in it"));
        }
        replace_file(&path, &bytes)
    }
}

/// Reads a file, unless it is over a limit of whole MiB.
pub fn read_up_to(path: &Path, max_bytes: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(max_bytes as u64 + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() > max_bytes {
        let cause = format!("it is over the limit of {} MiB", max_bytes >> 20);
        return Err(io::Error::other(cause));
    }
    Ok(bytes)
}

/// Replaces a file in one step. Only this user can read it.
pub fn replace_file(path: &Path, bytes: &[u8]) -> Result<()> {
    let replace = || {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(path).map(drop).map_err(|failed| failed.error)
    };
    replace().map_err(|cause| unwritable(path, &cause))
}

pub fn create_private_folder(path: &Path) -> Result<()> {
    platform::create_private_folder(path).map_err(|cause| unwritable(path, &cause))
}

pub fn unwritable(path: &Path, cause: &io::Error) -> Problem {
    let cause = format!("{} cannot be written: {cause}", path.display());
    Problem::new(
        "storage",
        cause,
        "check its permissions, and the room on the disk",
    )
}

/// Returns a text that nobody can guess.
pub fn random_id() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)
        .map_err(|cause| Problem::new("config", cause, "give the system a source of randomness"))?;
    Ok(hex::encode(bytes))
}
