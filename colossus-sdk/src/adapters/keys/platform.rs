//! The platform's keyring. Every call blocks.

use std::path::Path;
use std::sync::Arc;

use colossus_core::contracts::sha256_hex;
use colossus_core::journal::keys_used;
use colossus_core::ports::Anchor;
use keyring_core::{CredentialStore, Entry};
use zeroize::Zeroizing;

use super::Keys;
use super::cipher::fill_random;
use super::configured::{Secret, decode};
use crate::adapters::patience::lock_patiently;
use crate::config::KeySettings;
use crate::ports::Store;
use crate::{Error, ErrorKind, Result};

/// Entries are built from a store value, because the `keyring` facade would replace the process's default store.
#[derive(Clone)]
pub(crate) struct Keyring {
    store: Arc<CredentialStore>,
    service: String,
}

impl Keyring {
    #[cfg(target_os = "linux")]
    pub fn open(service: &str) -> Result<Self> {
        Ok(Self {
            store: zbus_secret_service_keyring_store::Store::new().map_err(unavailable)?,
            service: service.into(),
        })
    }

    #[cfg(not(target_os = "linux"))]
    pub fn open(_: &str) -> Result<Self> {
        Err(crate::config::invalid("the keyring is supported only on Linux")
            .with_remedy("take keys and credentials from the environment"))
    }

    #[cfg(feature = "worker")]
    pub fn remove(&self, name: &str) -> Result<()> {
        match Entry::new_in_store(&self.store, &self.service, name).and_then(|entry| entry.delete_credential()) {
            Err(keyring_core::Error::NoEntry) => Ok(()),
            removed => removed.map_err(unavailable),
        }
    }

    pub fn read(&self, name: &str) -> Result<Option<Zeroizing<String>>> {
        match Entry::new_in_store(&self.store, &self.service, name).and_then(|entry| entry.get_password()) {
            Err(keyring_core::Error::NoEntry) => Ok(None),
            found => found.map(|text| Some(text.into())).map_err(unavailable),
        }
    }

    pub fn write(&self, name: &str, text: &str) -> Result<()> {
        Entry::new_in_store(&self.store, &self.service, name)
            .and_then(|entry| entry.set_password(text))
            .map_err(unavailable)
    }

    /// A key that is absent is made, unless something already depends on it.
    pub fn key(&self, name: &str, is_in_use: bool) -> Result<Secret> {
        let wrong = |fault| {
            Error::new(
                ErrorKind::WrongKey,
                format!("the keyring's entry {name} of the service {} {fault}", self.service),
            )
            .with_remedy("use the keyring of the user and the machine that wrote this data")
        };
        let find = || self.read(name)?.map(|text| decode(&text).ok_or_else(|| wrong("is not a key"))).transpose();
        if let Some(key) = find()? {
            return Ok(key);
        } else if is_in_use {
            return Err(wrong("is missing"));
        }
        // A keyring cannot create only if absent, so processes take turns by a lock on a folder that all of them know.
        let turn = std::env::home_dir().and_then(|home| std::fs::File::open(home).ok());
        if !turn.as_ref().is_none_or(lock_patiently) {
            return Err(Error::new(ErrorKind::Busy, "another process is making a key")
                .with_remedy("continue or end that process"));
        }
        if find()?.is_none() {
            let mut key = Secret::default();
            fill_random(&mut *key)?;
            self.write(name, &Zeroizing::new(hex::encode(&key[..])))?;
        }
        find()?.ok_or_else(|| wrong("was not kept"))
    }

    /// The store says which retired journal keys it still needs.
    pub(super) fn keys(&self, settings: &KeySettings, store: &dyn Store) -> Result<Keys> {
        let (used, current) = (keys_used(store)?, settings.journal_key_id());
        // A new signing key is harmless: the journal refuses it, and names the one that signed.
        let mut keys = Keys::signing(&*self.key(settings.signing_key_id(), false)?);
        let used = used.unwrap_or_default();
        for id in used.iter().map(String::as_str).filter(|id| *id != current).chain([current]) {
            keys = keys.encrypting(id, &*self.key(id, used.iter().any(|used| used == id))?);
        }
        Ok(keys)
    }

    pub(super) fn anchor(&self, state: &Path) -> Box<dyn Anchor> {
        let name = format!("anchor-{}", &sha256_hex(state.as_os_str().as_encoded_bytes())[..32]);
        Box::new(AnchorEntry { keyring: self.clone(), name })
    }
}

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
    Error::new(ErrorKind::Credential, format!("the platform's keyring cannot be used: {cause}")).with_remedy(
        "start and unlock a Secret Service such as gnome-keyring, or take keys and credentials from the environment",
    )
}
