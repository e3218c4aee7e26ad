//! Pulls and pushes a plugin's archive.

use colossus_core::contracts::{Result, sha256_hex};
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::address::{Address, Version};
use super::client::{Client, location, registry_error};
use crate::adapters::Connector;
use crate::adapters::plugins::failure::invalid_input;
use crate::adapters::plugins::limits::MAX_BYTES;

const ARTIFACT_TYPE: &str = "application/vnd.colossus.plugin.v1";
const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
const CONFIG_TYPE: &str = "application/vnd.oci.empty.v1+json";
const LAYER_TYPE: &str = "application/vnd.oci.image.layer.v1.tar+gzip";
const BLOB_TYPE: &str = "application/octet-stream";
const MAX_MANIFEST_BYTES: usize = 4 << 20;

/// One artifact in a registry.
pub(crate) struct Registry<'a> {
    client: Client<'a>,
    version: Version,
}

/// What a pull needs of an OCI manifest.
#[derive(Deserialize)]
struct Manifest {
    layers: Vec<Layer>,
}

#[derive(Deserialize)]
struct Layer {
    digest: String,
}

impl<'a> Registry<'a> {
    /// Reads a reference, and resolves the credential for it. Nothing is sent yet.
    pub async fn new(
        reference: &str,
        credential: Option<&str>,
        connector: &'a Connector,
    ) -> Result<Self> {
        let Some(address) = Address::parse(reference) else {
            let remedy = "write it like oci://registry.example.com/team/plugin:1.0, \
                          with the repository in lower case";
            return Err(invalid_input("that is no reference to a registry").with_remedy(remedy));
        };
        let login = match credential {
            Some(credential) => Some(connector.credentials.resolve_text(credential).await?),
            None => None,
        };
        Ok(Self {
            client: Client::new(connector, address.repository, login),
            version: address.version,
        })
    }

    /// Downloads the archive. It fails if that, or a pinned manifest, does not match its digest.
    pub async fn pull(&mut self) -> Result<Vec<u8>> {
        let path = self.manifest_path();
        let client = &mut self.client;
        let manifest = client.get(&path, MANIFEST_TYPE, MAX_MANIFEST_BYTES).await?;
        let layer = only_layer_digest(&manifest).ok_or_else(|| {
            registry_error("the registry's manifest is not that of a plugin, which has one layer")
        })?;
        let path = format!("blobs/{layer}");
        let archive = client.get(&path, BLOB_TYPE, MAX_BYTES).await?;

        let is_right_manifest = match &self.version {
            Version::Digest(pinned) => digest(&manifest) == *pinned,
            Version::Tag(_) => true,
        };
        if !is_right_manifest || digest(&archive) != layer {
            let cause = "what the registry sent does not match its digest";
            return Err(registry_error(cause));
        }
        Ok(archive)
    }

    /// Uploads an archive, and then the manifest that names it.
    pub async fn push(&mut self, archive: &[u8]) -> Result<()> {
        let config = self.upload(b"{}", CONFIG_TYPE).await?;
        let layer = self.upload(archive, LAYER_TYPE).await?;
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST_TYPE,
            "artifactType": ARTIFACT_TYPE,
            "config": config,
            "layers": [layer],
        });
        let manifest = manifest.to_string();
        let path = self.manifest_path();
        self.client
            .send(Method::PUT, &path, MANIFEST_TYPE, manifest.as_bytes())
            .await?;
        Ok(())
    }

    /// Uploads a blob, and returns the descriptor by which a manifest names it.
    async fn upload(&mut self, bytes: &[u8], media_type: &str) -> Result<Value> {
        let client = &mut self.client;
        let digest = digest(bytes);
        let starting = client.send(Method::POST, "blobs/uploads/", BLOB_TYPE, &[]);
        let mut url = location(&starting.await?)?;
        url.query_pairs_mut().append_pair("digest", &digest);
        client
            .send(Method::PUT, url.as_str(), BLOB_TYPE, bytes)
            .await?;
        Ok(json!({"mediaType": media_type, "digest": digest, "size": bytes.len()}))
    }

    fn manifest_path(&self) -> String {
        let (Version::Tag(version) | Version::Digest(version)) = &self.version;
        format!("manifests/{version}")
    }
}

/// Returns the digest of a manifest's layer, if it has exactly one.
fn only_layer_digest(manifest: &[u8]) -> Option<String> {
    let manifest: Manifest = serde_json::from_slice(manifest).ok()?;
    let [Layer { digest }] = manifest.layers.try_into().ok()?;
    // It becomes a part of a URL, so it must hold nothing but hex.
    hex::decode(digest.strip_prefix("sha256:")?).ok()?;
    Some(digest)
}

fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", sha256_hex(bytes))
}
