//! References to credentials, such as `env:OPENAI_API_KEY`.

use colossus_core::contracts::Result;

use super::errors::{invalid, not_built};

/// Where a credential is. Configuration holds these, never values.
pub(crate) enum Reference<'a> {
    Env(&'a str),
    Host(&'a str),
    Vault(&'a str),
    /// The Codex CLI's sign-in, which only the Codex provider can use.
    Codex,
    /// The identity that a cloud's own tools would use on this machine.
    Cloud,
}

/// A cloud whose credentials Colossus can find.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cloud {
    Aws,
    Google,
    Azure,
}

impl Cloud {
    /// Returns the cloud that a reference names, if it names one.
    pub fn of(reference: &str) -> Option<Self> {
        match reference {
            "aws:default" => Some(Self::Aws),
            "google:default" => Some(Self::Google),
            "azure:default" => Some(Self::Azure),
            _ => None,
        }
    }

    /// Fails unless this build has the cloud's feature.
    pub fn check_is_built(self) -> Result<()> {
        let (feature, is_built) = match self {
            Self::Aws => ("aws", cfg!(feature = "aws")),
            Self::Google => ("google", cfg!(feature = "google")),
            Self::Azure => ("azure", cfg!(feature = "azure")),
        };
        if is_built {
            Ok(())
        } else {
            Err(not_built(&format!("sign-in {feature}:default"), feature))
        }
    }
}

impl<'a> Reference<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        if Cloud::of(text).is_some() {
            return Ok(Self::Cloud);
        }
        match text.split_once(':') {
            Some(("env", name)) if is_variable_name(name) => Ok(Self::Env(name)),
            Some(("host", id)) if !id.is_empty() => Ok(Self::Host(id)),
            Some(("vault", id)) if is_credential_id(id) => Ok(Self::Vault(id)),
            Some(("codex", "default")) => Ok(Self::Codex),
            _ => {
                let cause = "the credential reference is not env:VARIABLE, host:ID, vault:ID, \
                             codex:default, aws:default, google:default or azure:default";
                let remedy = "put the secret in an environment variable, and refer to it like \
                              env:OPENAI_API_KEY";
                Err(invalid(cause).with_remedy(remedy))
            }
        }
    }
}

/// Whether `name` can be the name of an environment variable.
pub(crate) fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// Whether `id` can name a secret in the vault.
pub(crate) fn is_credential_id(id: &str) -> bool {
    (1..=128).contains(&id.len())
        && id
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}
