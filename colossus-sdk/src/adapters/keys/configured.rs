//! From `storage.keys`, or a host's own keys, to what the journal uses.

use base64::prelude::{BASE64_STANDARD, Engine};
use colossus_core::ports::Anchor;
use zeroize::Zeroizing;

use super::anchor::AnchorFile;
use super::{Keyed, Keys};
use crate::compose::Setup;
use crate::config::{KeySettings, StorageKeys};
use crate::ports::Store;
use crate::{Error, ErrorKind, Result};

pub(crate) type Secret = Zeroizing<[u8; 32]>;

/// It blocks. `own` replaces the document's keys.
#[allow(unused_variables, reason = "only the keyring looks at the store")]
pub(crate) fn protection(own: Option<Keys>, setup: &Setup, store: &dyn Store) -> Result<Option<Keyed>> {
    let settings = &setup.config.0.storage.keys;
    let in_file = || setup.anchor_path.clone().map(|path| Box::new(AnchorFile(path)) as Box<dyn Anchor>);
    let (mut keys, anchor) = match (own, settings.kind) {
        (Some(keys), _) => return Ok(Some(Keyed { keys: keys.into(), anchor: in_file() })),
        (None, StorageKeys::None) => return Ok(None),
        (None, StorageKeys::Environment) => (from_environment(settings, setup)?, in_file()),
        #[cfg(feature = "keyring")]
        (None, StorageKeys::Platform) => {
            let keyring = super::platform::Keyring::open(settings.service())?;
            let state = setup.resolution.state_path.as_deref();
            (keyring.keys(settings, store)?, in_file().or(state.map(|state| keyring.anchor(state))))
        }
        #[cfg(not(feature = "keyring"))]
        (None, StorageKeys::Platform) => return Err(crate::config::not_built("platform keys", "keyring")),
    };
    keys.retired.extend(
        settings.retired_public_keys.iter().filter_map(|key| <[u8; 32]>::try_from(hex::decode(key).ok()?).ok()),
    );
    Ok(Some(Keyed { keys: keys.into(), anchor }))
}

fn from_environment(settings: &KeySettings, setup: &Setup) -> Result<Keys> {
    let read = |name: &str| {
        let unusable = |fault| {
            Error::new(ErrorKind::Credential, format!("the environment variable {name} {fault}"))
                .with_remedy("set it to this state's key; `openssl rand -hex 32` makes one for a new state")
        };
        let text = Zeroizing::new(std::env::var(name).map_err(|_| unusable("is not set"))?);
        setup.connector.credentials.redactor.learn(text.trim());
        decode(&text).ok_or_else(|| unusable("is not 32 bytes in hex or base64"))
    };
    let mut keys = Keys::signing(&*read(settings.signing_variable.as_deref().unwrap_or_default())?);
    let retired = settings.retired_variables.iter().map(|(id, name)| (id.as_str(), name));
    for (id, name) in retired.chain(settings.journal_variable.iter().map(|name| (settings.journal_key_id(), name))) {
        keys = keys.encrypting(id, &*read(name)?);
    }
    Ok(keys)
}

pub(crate) fn decode(text: &str) -> Option<Secret> {
    let (text, mut key) = (text.trim(), Secret::default());
    let is_whole =
        hex::decode_to_slice(text, &mut *key).is_ok() || BASE64_STANDARD.decode_slice(text, &mut *key) == Ok(32);
    is_whole.then_some(key)
}
