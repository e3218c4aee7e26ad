//! A setup package: the models, icons and certificate authorities that a team hands out.

use std::collections::BTreeMap;
use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::archive::{refusal, unpack};
use super::document::{Models, Providers, SCHEMA_VERSION};
use super::models::OfferedModel;
use crate::problem::Result;
use crate::settings::Preset;

const MANIFEST: &str = "manifest.yaml";
const CONFIG: &str = "config.yaml";
const MANIFEST_VERSION: u32 = 1;
const MAX_NAME_LENGTH: usize = 80;
const MAX_ICON_BYTES: usize = 64 << 10;
const MAX_ICON_PIXELS: u32 = 512;

/// The files of a package that nothing has referred to yet.
struct Unused(BTreeMap<String, Vec<u8>>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Manifest {
    schema_version: u32,
    name: String,
    #[serde(default)]
    description: String,
    /// The path of each icon, by the name of its provider's profile.
    #[serde(default)]
    icons: BTreeMap<String, String>,
    ca_bundle: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Config {
    schema_version: u32,
    providers: Providers,
    models: Models,
}

#[derive(Clone, Serialize)]
pub struct Package {
    /// The SHA-256 of its file.
    pub hash: String,
    pub name: String,
    description: String,
    pub models: Vec<OfferedModel>,
    /// Each is a `data:` URL, by the name of its provider's profile.
    icons: BTreeMap<String, String>,
    pub authorities: Option<Authorities>,
}

/// The certificates of a package's CA bundle.
#[derive(Clone, Serialize)]
pub struct Authorities {
    #[serde(skip)]
    pub pem: String,
    /// The SHA-256 of each.
    pub fingerprints: Vec<String>,
}

impl Package {
    /// Reads all of a package, or refuses all of it.
    pub fn read(packed: &[u8], presets: &[Preset]) -> Result<Self> {
        let mut files = Unused(unpack(packed)?);
        let manifest: Manifest = files.take_yaml(MANIFEST)?;
        let config: Config = files.take_yaml(CONFIG)?;
        if (manifest.schema_version, config.schema_version) != (MANIFEST_VERSION, SCHEMA_VERSION) {
            return Err(refusal(format!(
                "schemaVersion must be {MANIFEST_VERSION} in {MANIFEST}, and {SCHEMA_VERSION} in {CONFIG}"
            )));
        }
        let name = manifest.name.trim();
        if !(1..=MAX_NAME_LENGTH).contains(&name.chars().count()) {
            let cause = format!("its name must have 1 to {MAX_NAME_LENGTH} characters");
            return Err(refusal(cause));
        }
        let models = config.offered_models(presets)?;

        let mut icons = BTreeMap::new();
        for (provider, path) in &manifest.icons {
            if !config.providers.profiles.contains_key(provider) {
                return Err(refusal(format!("the icon {path:?} has no provider")));
            }
            icons.insert(provider.clone(), icon_url(path, &files.take(path)?)?);
        }
        let authorities = match &manifest.ca_bundle {
            Some(path) => Some(Authorities::read(path, &files.take(path)?)?),
            None => None,
        };
        if let Some(path) = files.0.keys().next() {
            return Err(refusal(format!("{MANIFEST} does not name {path:?}")));
        }
        Ok(Self {
            hash: hex::encode(Sha256::digest(packed)),
            name: name.into(),
            description: manifest.description,
            models,
            icons,
            authorities,
        })
    }
}

impl Unused {
    fn take(&mut self, path: &str) -> Result<Vec<u8>> {
        let missing = || {
            refusal(format!(
                "{path:?} is not at the top of the ZIP file, or is named twice"
            ))
        };
        self.0.remove(path).ok_or_else(missing)
    }

    fn take_yaml<T: DeserializeOwned>(&mut self, path: &str) -> Result<T> {
        serde_saphyr::from_slice(&self.take(path)?)
            .map_err(|cause| refusal(format!("in {path}, {}", cause.without_snippet())))
    }
}

impl Config {
    fn offered_models(&self, presets: &[Preset]) -> Result<Vec<OfferedModel>> {
        let mut left_out = Vec::new();
        let models = OfferedModel::all_of(&self.providers, &self.models, presets, &mut left_out)?;
        if let Some(field) = left_out.first() {
            return Err(refusal(format!("a package cannot have {field}")));
        }
        for (name, provider) in &self.providers.profiles {
            let reference = provider.credential_reference.as_deref();
            if !reference.is_none_or(names_a_variable) {
                return Err(refusal(format!(
                    "the credentialReference of {name:?} is not like env:NAME, and may be a secret"
                )));
            }
        }
        Ok(models)
    }
}

fn names_a_variable(reference: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_';
    let name = reference.strip_prefix("env:");
    name.is_some_and(|name| name.bytes().all(is_allowed))
}

fn icon_url(path: &str, content: &[u8]) -> Result<String> {
    let reader = png::Decoder::new(Cursor::new(content)).read_info();
    let reader = reader.map_err(|_| refusal(format!("the icon {path:?} is no PNG")))?;
    let (width, height) = reader.info().size();
    if content.len() > MAX_ICON_BYTES || width.max(height) > MAX_ICON_PIXELS {
        let cause = format!("the icon {path:?} is over 64 KiB, or over 512 pixels a side");
        return Err(refusal(cause));
    }
    let encoded = BASE64_STANDARD.encode(content);
    Ok(format!("data:image/png;base64,{encoded}"))
}

impl Authorities {
    fn read(path: &str, content: &[u8]) -> Result<Self> {
        let sections = pem::parse_many(content).unwrap_or_default();
        let is_certificate = |section: &pem::Pem| section.tag() == "CERTIFICATE";
        if sections.is_empty() || !sections.iter().all(is_certificate) {
            let cause = format!("{path:?} must hold PEM certificates, and no key");
            return Err(refusal(cause));
        }
        let fingerprint = |section: &pem::Pem| hex::encode(Sha256::digest(section.contents()));
        Ok(Self {
            // Written anew, so that only what has a fingerprint is trusted.
            pem: pem::encode_many(&sections),
            fingerprints: sections.iter().map(fingerprint).collect(),
        })
    }
}
