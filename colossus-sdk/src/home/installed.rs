//! Stores the records of the plugins and integrations that a user has installed.

use std::marker::PhantomData;
use std::path::PathBuf;

use colossus_core::contracts::{Error, ErrorKind, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::files::{Links, read_text, replace_file};
use super::location::Home;
use crate::base::{invalid, is_credential_id, to_json};

/// The version of `record.json`. It is independent of the journal's.
const FORMAT: u32 = 1;

/// The installed things of one kind. Each has a folder in the home, with its record in it. Every
/// method blocks the thread.
pub(crate) struct InstalledRecords<T> {
    folder: PathBuf,
    kind: &'static str,
    records: PhantomData<fn() -> T>,
}

/// The content of `record.json`.
#[derive(Serialize, Deserialize)]
struct RecordFile<T> {
    format: u32,
    record: T,
}

impl<T: Serialize + DeserializeOwned> InstalledRecords<T> {
    pub fn new(home: &Home, kind: &'static str) -> Result<Self> {
        Ok(Self {
            folder: home.checked()?.join(format!("{kind}s")),
            kind,
            records: PhantomData,
        })
    }

    /// Gives the folder for a name. It fails if the name is not a plain one.
    pub fn folder(&self, name: &str) -> Result<PathBuf> {
        if !is_credential_id(name) || name.starts_with('.') {
            let cause = format!("{name:?} cannot name any {}", self.kind);
            return Err(Error::new(ErrorKind::InvalidInput, cause)
                .with_remedy("use letters, digits and `-`"));
        }
        Ok(self.folder.join(name))
    }

    /// Reads a record. It fails with `NotFound` if there is none, and with `Config` if it is
    /// damaged.
    pub fn get(&self, name: &str) -> Result<T> {
        let path = self.folder(name)?.join("record.json");
        let absent = || {
            Error::new(
                ErrorKind::NotFound,
                format!("there is no {} {name}", self.kind),
            )
            .with_remedy(format!("list the {}s to see their names", self.kind))
        };
        let text = read_text(&path, 256 << 20, Links::Refuse)?.ok_or_else(absent)?;
        match serde_json::from_str::<RecordFile<T>>(&text) {
            Ok(file) if file.format == FORMAT => Ok(file.record),
            _ => {
                let cause = format!("{} is damaged, or of a later release", path.display());
                let remedy = format!("remove that {}, and add it again", self.kind);
                Err(invalid(cause).with_remedy(remedy))
            }
        }
    }

    /// Reads every record, sorted by name. A record that cannot be read does not hide the rest.
    pub fn all(&self) -> Vec<Result<T>> {
        let mut names: Vec<_> = std::fs::read_dir(&self.folder)
            .into_iter()
            .flatten()
            .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
            .collect();
        names.sort();

        // A damaged record is worth reporting. A folder that holds no record is not.
        let is_reported = |loaded: &Result<T>| match loaded {
            Ok(_) => true,
            Err(error) => error.kind() == ErrorKind::Config,
        };
        let records = names.iter().map(|name| self.get(name));
        records.filter(is_reported).collect()
    }

    /// Writes a record, in place of any of that name.
    pub fn put(&self, name: &str, record: &T) -> Result<()> {
        let path = self.folder(name)?.join("record.json");
        let json = to_json(&RecordFile {
            format: FORMAT,
            record,
        })?;
        replace_file(&path, json.as_bytes())
    }

    /// Removes a record and its whole folder, even if the record is damaged.
    pub fn remove(&self, name: &str) -> Result<()> {
        let folder = self.folder(name)?;
        if let Err(error) = self.get(name)
            && error.kind() == ErrorKind::NotFound
        {
            return Err(error);
        }
        let removed = std::fs::remove_file(folder.join("record.json"))
            .and_then(|()| std::fs::remove_dir_all(&folder));
        removed.map_err(|cause| {
            Error::new(
                ErrorKind::Storage,
                format!("cannot remove {}", folder.display()),
            )
            .with_source(cause)
        })
    }
}
