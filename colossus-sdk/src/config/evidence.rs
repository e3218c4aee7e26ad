//! The `storage.keys` and `audit` blocks, which protect and export the journal.

use std::collections::BTreeMap;
use std::path::PathBuf;

use colossus_core::contracts::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::checks::{check_references, ensure, ensure_public_keys};
use super::urls::is_safe_endpoint;
use crate::base::{Cloud, is_credential_id, is_variable_name};

#[cfg(feature = "keyring")]
pub(crate) const KEYRING_SERVICE: &str = "colossus";

/// Where the keys that protect a journal come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StorageKeys {
    /// There are none: the journal is only a hash chain.
    #[default]
    None,
    /// The platform's keyring, where they are made on first use.
    Platform,
    /// Environment variables.
    Environment,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct KeySettings {
    pub kind: StorageKeys,
    #[serde(skip_serializing_if = "Option::is_none")]
    service: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    journal_key_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    signing_key_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub journal_variable: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signing_variable: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub anchor_path: Option<PathBuf>,
    /// The variable of each earlier journal key, by its id.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub retired_variables: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub retired_public_keys: Vec<String>,
}

impl KeySettings {
    /// Makes the keys of a new state. It is protected as `like` is, but shares no key id and no
    /// anchor with it.
    pub(super) fn fresh(kind: StorageKeys, like: &Self, tag: &str) -> Self {
        let id = |name| Some(format!("{name}-{tag}"));

        let bare = Self {
            kind,
            ..Self::default()
        };
        match kind {
            StorageKeys::None => bare,
            StorageKeys::Platform => Self {
                service: like.service.clone(),
                journal_key_id: id("journal"),
                signing_key_id: id("signing"),
                ..bare
            },
            StorageKeys::Environment if like.kind == StorageKeys::Environment => Self {
                journal_key_id: id("journal"),
                journal_variable: like.journal_variable.clone(),
                signing_variable: like.signing_variable.clone(),
                ..bare
            },
            StorageKeys::Environment => Self {
                journal_key_id: id("journal"),
                journal_variable: Some("COLOSSUS_JOURNAL_KEY".into()),
                signing_variable: Some("COLOSSUS_SIGNING_KEY".into()),
                ..bare
            },
        }
    }

    #[cfg(feature = "keyring")]
    pub fn service(&self) -> &str {
        self.service.as_deref().unwrap_or(KEYRING_SERVICE)
    }

    pub fn journal_key_id(&self) -> &str {
        self.journal_key_id.as_deref().unwrap_or("journal-1")
    }

    pub fn signing_key_id(&self) -> &str {
        self.signing_key_id.as_deref().unwrap_or("signing-1")
    }

    pub(super) fn check(&self) -> Result<()> {
        let variables: Vec<_> = self
            .journal_variable
            .iter()
            .chain(&self.signing_variable)
            .chain(self.retired_variables.values())
            .collect();
        let (fits, remedy) = match self.kind {
            StorageKeys::None => (
                *self == Self::default(),
                "set kind to platform or environment, or remove the other fields",
            ),
            StorageKeys::Platform => (variables.is_empty(), "platform keys come from no variable"),
            StorageKeys::Environment => (
                self.signing_variable.is_some()
                    && self.service.is_none()
                    && self.signing_key_id.is_none()
                    && (self.journal_variable.is_some() || self.retired_variables.is_empty()),
                "environment keys need signing_variable, and journal_variable to encrypt; they \
                 take no service or signing_key_id",
            ),
        };
        ensure(
            fits,
            "the fields of storage.keys do not fit its kind",
            remedy,
        )?;
        ensure(
            variables
                .iter()
                .all(|name| is_variable_name(name) && name.len() < 64),
            "a variable of storage.keys is not a variable's name",
            "give its name, never the key",
        )?;
        let journal = self.journal_key_id();
        let signing = self.signing_key_id();
        ensure(
            is_credential_id(journal)
                && is_credential_id(signing)
                && journal != signing
                && !self.retired_variables.contains_key(journal),
            "a key id of storage.keys is malformed, or is used twice",
            "give each key its own id of letters, digits, `.`, `_` and `-`",
        )?;
        ensure_public_keys(
            "storage.keys.retired_public_keys",
            &self.retired_public_keys,
        )
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AuditSettings {
    pub exporter: ExporterSettings,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct ExporterSettings {
    pub kind: ExporterKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credential_reference: Option<String>,
    /// The region of an S3 bucket, if its endpoint does not name it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ExporterKind {
    #[default]
    Disabled,
    Directory,
    WormHttp,
    S3,
    AzureBlob,
    GoogleStorage,
}

impl ExporterKind {
    /// Returns the cloud whose storage this is.
    pub fn cloud(self) -> Option<Cloud> {
        match self {
            Self::S3 => Some(Cloud::Aws),
            Self::AzureBlob => Some(Cloud::Azure),
            Self::GoogleStorage => Some(Cloud::Google),
            _ => None,
        }
    }
}

impl ExporterSettings {
    pub(super) fn check(&self) -> Result<()> {
        let cloud = self.kind.cloud();
        let is_http = self.kind == ExporterKind::WormHttp || cloud.is_some();
        let takes_token = is_http && self.kind != ExporterKind::S3;
        ensure(
            self.path.is_some() == (self.kind == ExporterKind::Directory)
                && self.endpoint.is_some() == is_http
                && (takes_token || self.credential_reference.is_none())
                && (self.kind == ExporterKind::S3 || self.region.is_none()),
            "the fields of audit.exporter do not fit its kind",
            "directory takes path, s3 takes endpoint and region, and the others take endpoint and \
             credentialReference",
        )?;
        cloud.map(Cloud::check_is_built).transpose()?;
        ensure(
            self.endpoint
                .as_deref()
                .is_none_or(|endpoint| is_safe_endpoint(endpoint, &[]) && !endpoint.contains('?')),
            "audit.exporter.endpoint is not a plain HTTPS URL",
            "write it like https://audit.example.com/colossus; HTTP is only for this machine",
        )?;
        check_references(&self.credential_reference)
    }
}
