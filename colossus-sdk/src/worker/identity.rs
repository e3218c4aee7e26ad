//! The discovery directory, and the instance that publishes itself there. Everything here blocks.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use colossus_core::contracts::sha256_hex;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde::{Deserialize, Serialize};

use super::private::{Private, open_own_folder, try_lock};
use super::unusable;
use crate::home::{Links, read_text, replace_file};
use crate::{Error, ErrorKind, Result};

const WHAT: &str = "the public API directory";
const ENDPOINT: &str = "endpoint.json";

/// A discovery directory that no other worker has. It holds nothing secret.
pub(super) struct Directory {
    path: PathBuf,
    _lock: File,
    pub identity: Identity,
}

/// Kept in the worker's private folder, one for each discovery directory.
#[derive(Serialize, Deserialize)]
pub(super) struct Identity {
    pub instance_id: String,
    pub certificate_sha256: String,
    certificate: String,
    key: String,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Endpoint {
    pub api_version: String,
    pub instance_id: String,
    pub endpoint: String,
    pub certificate_sha256: String,
    pub pid: u32,
}

impl Directory {
    pub fn claim(given: &Path, private: &Private) -> Result<Self> {
        if !given.is_absolute() {
            return Err(Error::new(ErrorKind::Config, format!("{WHAT} {} is not an absolute path", given.display()))
                .with_remedy("give one"));
        }
        let created = crate::home::private_dir().create(given);
        let path = created
            .or_else(|cause| if given.exists() { Ok(()) } else { Err(cause) })
            .and_then(|()| given.canonicalize())
            .map_err(unusable(WHAT, given))?;
        open_own_folder(WHAT, &path)?;
        let taken = || {
            Error::new(ErrorKind::Busy, format!("another worker has {WHAT} {}", path.display()))
                .with_remedy("stop it, or name another")
        };
        let lock = try_lock(&path.join(".public-api.lock"))?.ok_or_else(taken)?;

        let file =
            private.path.join(format!("instance-{}.json", &sha256_hex(path.as_os_str().as_encoded_bytes())[..16]));
        let identity = match read_text(&file, 64 << 10, Links::Refuse)? {
            Some(text) => serde_json::from_str(&text).map_err(|_| {
                Error::new(ErrorKind::Config, format!("{} is damaged", file.display()))
                    .with_remedy("remove it, and enroll every application again")
            })?,
            None => Identity::generate()
                .and_then(|new| replace_file(&file, &serde_json::to_vec(&new).unwrap_or_default()).map(|()| new))?,
        };
        let directory = Self { path, _lock: lock, identity };
        directory.withdraw();
        replace_file(&directory.path.join("certificate.pem"), directory.identity.certificate.as_bytes())
            .map(|()| directory)
    }

    /// A client that sees this file can connect.
    pub fn publish(&self, endpoint: &str) -> Result<()> {
        let Identity { instance_id, certificate_sha256, .. } = &self.identity;
        let (api_version, instance_id, certificate_sha256) =
            ("colossus.api.v1alpha1".into(), instance_id.clone(), certificate_sha256.clone());
        let found = Endpoint {
            api_version,
            instance_id,
            endpoint: endpoint.into(),
            certificate_sha256,
            pid: std::process::id(),
        };
        replace_file(&self.path.join(ENDPOINT), &serde_json::to_vec_pretty(&found).unwrap_or_default())
    }

    pub fn withdraw(&self) {
        let _ = std::fs::remove_file(self.path.join(ENDPOINT));
    }
}

impl Endpoint {
    pub fn read(directory: &Path) -> Result<Self> {
        let absent = || {
            Error::new(ErrorKind::Unreachable, format!("no worker is published in {}", directory.display()))
                .with_remedy("start one with that directory")
        };
        read_text(&directory.join(ENDPOINT), 64 << 10, Links::Refuse)?
            .and_then(|text| serde_json::from_str(&text).ok())
            .ok_or_else(absent)
    }
}

impl Identity {
    fn generate() -> Result<Self> {
        let made = rcgen::generate_simple_self_signed(["localhost".into(), "127.0.0.1".into()]).map_err(no_tls)?;
        Ok(Self {
            instance_id: colossus_core::agent::new_id(),
            certificate_sha256: sha256_hex(made.cert.der()),
            certificate: made.cert.pem(),
            key: made.signing_key.serialize_pem(),
        })
    }

    pub fn acceptor(&self) -> Result<tokio_rustls::TlsAcceptor> {
        let (certificate, key) = (
            CertificateDer::from_pem_slice(self.certificate.as_bytes()).map_err(no_tls)?,
            PrivateKeyDer::from_pem_slice(self.key.as_bytes()).map_err(no_tls)?,
        );
        let builder = rustls::ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(no_tls)?;
        let mut config = builder.with_no_client_auth().with_single_cert(vec![certificate], key).map_err(no_tls)?;
        config.alpn_protocols = vec![b"h2".into()];
        Ok(Arc::new(config).into())
    }
}

/// Named, so that nothing which the host links or installs changes it.
#[allow(deprecated, reason = "as for the SDK's clients")]
pub(super) fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

pub(super) fn no_tls(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::new(ErrorKind::Config, "cannot set up the worker's TLS").with_source(cause)
}
