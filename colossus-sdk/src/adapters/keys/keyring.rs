//! The platform's keyring. Every call blocks.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use colossus_core::contracts::{Error, ErrorKind, Result, sha256_hex};
use colossus_core::journal::{keys_used, random};
use colossus_core::ports::{Anchor, Store};
use keyring_core::{CredentialStore, Entry};
use zeroize::Zeroizing;

use super::key_set::Keys;
use super::secret::{Secret, decode};
use crate::base::lock_wait::wait_for_lock;
use crate::config::KeySettings;
use crate::platform::{self, KEYRING_REMEDY};

/// How long a person has to unlock the keyring.
const UNLOCK_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(120);

/// The entries of one service in the keyring.
///
/// It has its own store value, because the `keyring` facade would replace the process's default.
#[derive(Clone)]
pub(crate) struct Keyring {
    store: Arc<CredentialStore>,
    service: String,
}

impl Keyring {
    pub fn open(service: &str) -> Result<Self> {
        Ok(Self {
            store: platform::keyring().map_err(unavailable)?,
            service: service.into(),
        })
    }

    /// Removes an entry, if there is one.
    #[cfg(feature = "worker")]
    pub fn remove(&self, name: &str) -> Result<()> {
        match self.ask(name, |entry| entry.delete_credential())? {
            Err(keyring_core::Error::NoEntry) => Ok(()),
            removed => removed.map_err(unavailable),
        }
    }

    /// Reads an entry, if there is one.
    pub fn read(&self, name: &str) -> Result<Option<Zeroizing<String>>> {
        match self.ask(name, |entry| entry.get_password())? {
            Err(keyring_core::Error::NoEntry) => Ok(None),
            read => read.map(|text| Some(text.into())).map_err(unavailable),
        }
    }

    /// Creates or replaces an entry.
    pub fn write(&self, name: &str, text: &str) -> Result<()> {
        let text = Zeroizing::new(text.to_owned());
        self.ask(name, move |entry| entry.set_password(&text))?
            .map_err(unavailable)
    }

    /// Reads the key with this name. One that is absent is made, unless it `is_in_use` already.
    pub fn key(&self, name: &str, is_in_use: bool) -> Result<Secret> {
        if let Some(key) = self.read_key(name)? {
            return Ok(key);
        }
        if is_in_use {
            return Err(self.wrong_key(name, "is missing"));
        }

        let _only_maker = lock_for_making_keys()?;
        if self.read_key(name)?.is_none() {
            let key = Secret::new(random()?);
            self.write(name, &Zeroizing::new(hex::encode(&key[..])))?;
        }
        self.read_key(name)?
            .ok_or_else(|| self.wrong_key(name, "was not kept"))
    }

    /// Reads or makes a journal's keys. The store says which retired ones it still needs.
    pub(super) fn keys(&self, settings: &KeySettings, store: &dyn Store) -> Result<Keys> {
        let used_ids = keys_used(store)?.unwrap_or_default();
        let current_id = settings.journal_key_id();
        // The keys that are known to be in use come first. A locked keyring may say that it has
        // nothing, and a signing key that was made then would replace the real one.
        let mut retired = Vec::new();
        for id in used_ids.iter().filter(|id| *id != current_id) {
            retired.push((id, self.key(id, true)?));
        }
        let current = self.key(current_id, used_ids.iter().any(|id| id == current_id))?;

        let mut keys = Keys::signing(&*self.key(settings.signing_key_id(), false)?);
        for (id, key) in retired {
            keys = keys.encrypting(id, &key);
        }
        Ok(keys.encrypting(current_id, &current))
    }

    /// The entry that holds the anchor of the state file at this path.
    pub(super) fn anchor(&self, state: &Path) -> Box<dyn Anchor> {
        let path_hash = sha256_hex(state.as_os_str().as_encoded_bytes());
        let name = format!("anchor-{}", &path_hash[..32]);
        Box::new(AnchorEntry {
            keyring: self.clone(),
            name,
        })
    }

    /// Does `work` on an entry, on a thread of its own, since a prompt to unlock never times out.
    fn ask<T: Send + 'static>(
        &self,
        name: &str,
        work: impl FnOnce(Entry) -> keyring_core::Result<T> + Send + 'static,
    ) -> Result<keyring_core::Result<T>> {
        let (sender, answer) = std::sync::mpsc::channel();
        let entry = Entry::new_in_store(&self.store, &self.service, name);
        // If no thread can be started, the sender is dropped and the wait ends at once.
        let _ =
            std::thread::Builder::new().spawn(move || sender.send(entry.and_then(work)).is_ok());
        answer.recv_timeout(UNLOCK_TIMEOUT).map_err(|_| {
            Error::new(
                ErrorKind::Credential,
                "the platform's keyring did not answer within two minutes",
            )
            .with_remedy("unlock it, and try again")
        })
    }

    fn read_key(&self, name: &str) -> Result<Option<Secret>> {
        let Some(text) = self.read(name)? else {
            return Ok(None);
        };
        let key = decode(&text).ok_or_else(|| self.wrong_key(name, "is not a key"))?;
        Ok(Some(key))
    }

    fn wrong_key(&self, name: &str, fault: &str) -> Error {
        let service = &self.service;
        let cause = format!("the keyring's entry {name} of the service {service} {fault}");
        Error::new(ErrorKind::WrongKey, cause)
            .with_remedy("use the keyring of the user and the machine that wrote this data")
    }
}

/// Keeps other processes from making a key until the returned folder is closed.
///
/// A keyring cannot create an entry only if it is absent. So processes take turns by a lock on a
/// folder that all of them know, where there is one.
fn lock_for_making_keys() -> Result<Option<File>> {
    let Some(folder) = std::env::home_dir().and_then(|home| platform::lock_handle(&home).ok())
    else {
        return Ok(None);
    };
    match wait_for_lock(&folder, File::try_lock) {
        Ok(true) => Ok(Some(folder)),
        Ok(false) => Err(
            Error::new(ErrorKind::Busy, "another process is making a key")
                .with_remedy("continue or end that process"),
        ),
        Err(cause) => Err(Error::new(
            ErrorKind::Storage,
            "cannot lock the user's folder to make a key",
        )
        .with_source(cause)
        .with_remedy("take the keys from the environment")),
    }
}

/// A journal's anchor, kept in the keyring.
struct AnchorEntry {
    keyring: Keyring,
    name: String,
}

impl Anchor for AnchorEntry {
    fn place(&self) -> String {
        format!("keyring:{}/{}", self.keyring.service, self.name)
    }

    fn read(&self) -> Result<Option<String>> {
        Ok(self.keyring.read(&self.name)?.map(|text| text.to_string()))
    }

    fn write(&self, text: &str) -> Result<()> {
        self.keyring.write(&self.name, text)
    }
}

fn unavailable(cause: keyring_core::Error) -> Error {
    let message = format!("the platform's keyring cannot be used: {cause}");
    Error::new(ErrorKind::Credential, message).with_remedy(format!(
        "{KEYRING_REMEDY}, or take keys and credentials from the environment"
    ))
}
