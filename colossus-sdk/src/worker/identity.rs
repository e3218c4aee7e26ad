//! The discovery directory, and the instance that publishes itself there. Everything here blocks.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use colossus_core::contracts::{Error, ErrorKind, Result, sha256_hex};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde::{Deserialize, Serialize};

use crate::adapters::local_worker::folder::{
    FileLock, WorkerFolder, open_own_folder, try_lock, unusable,
};
use crate::grpc::tls::{no_tls, provider};
use crate::home::{Links, read_text, replace_file};
use crate::platform;
use crate::platform::RealPath;

const DIRECTORY_NAME: &str = "the public API directory";
const ENDPOINT: &str = "endpoint.json";

/// A discovery directory that no other worker has. It holds nothing secret.
pub(super) struct Directory {
    path: PathBuf,
    _lock: FileLock,
    pub identity: Identity,
}

/// A worker's id and TLS certificate. Its private folder keeps one for each discovery directory.
#[derive(Serialize, Deserialize)]
pub(super) struct Identity {
    pub instance_id: String,
    pub certificate_sha256: String,
    certificate: String,
    key: String,
}

/// The content of `endpoint.json`, which tells applications where the worker listens.
#[derive(Serialize, Deserialize)]
pub(super) struct Endpoint {
    pub api_version: String,
    pub instance_id: String,
    pub endpoint: String,
    pub certificate_sha256: String,
    pub pid: u32,
}

impl Directory {
    /// Creates and locks a discovery directory, and puts the worker's certificate in it. It fails
    /// if the directory is not this user's alone, or another worker has it.
    pub fn claim(given: &Path, worker_folder: &WorkerFolder) -> Result<Self> {
        if !platform::HAS_PUBLIC_API {
            let cause = format!(
                "{DIRECTORY_NAME} is not supported on {}",
                std::env::consts::OS
            );
            return Err(Error::new(ErrorKind::Config, cause)
                .with_remedy("start the worker without one, or use a sidecar"));
        }
        if !given.is_absolute() {
            return Err(Error::new(
                ErrorKind::Config,
                format!(
                    "{DIRECTORY_NAME} {} is not an absolute path",
                    given.display()
                ),
            )
            .with_remedy("give one"));
        }
        if let Err(cause) = platform::create_private_folder(given)
            && !given.exists()
        {
            return Err(unusable(DIRECTORY_NAME, given)(cause));
        }
        let path = given.real_path().map_err(unusable(DIRECTORY_NAME, given))?;
        open_own_folder(DIRECTORY_NAME, &path)?;
        let taken = || {
            Error::new(
                ErrorKind::Busy,
                format!("another worker has {DIRECTORY_NAME} {}", path.display()),
            )
            .with_remedy("stop it, or name another")
        };
        let lock = try_lock(&path.join(".public-api.lock"))?.ok_or_else(taken)?;

        let identity = Identity::load_or_create(&path, worker_folder)?;
        let directory = Self {
            path,
            _lock: lock,
            identity,
        };
        directory.withdraw();
        let certificate = directory.identity.certificate.as_bytes();
        replace_file(&directory.path.join("certificate.pem"), certificate)?;
        Ok(directory)
    }

    /// Writes `endpoint.json`. Call it only once a client can connect.
    pub fn publish(&self, endpoint: &str) -> Result<()> {
        let published = Endpoint {
            api_version: "colossus.api.v1alpha1".into(),
            instance_id: self.identity.instance_id.clone(),
            endpoint: endpoint.into(),
            certificate_sha256: self.identity.certificate_sha256.clone(),
            pid: std::process::id(),
        };
        let json = serde_json::to_vec_pretty(&published).unwrap_or_default();
        replace_file(&self.path.join(ENDPOINT), &json)
    }

    /// Removes `endpoint.json`, so that clients see that there is no worker.
    pub fn withdraw(&self) {
        let _ = std::fs::remove_file(self.path.join(ENDPOINT));
    }
}

impl Endpoint {
    /// Reads what a worker has published. It fails with `Unreachable` if none has.
    pub fn read(directory: &Path) -> Result<Self> {
        let absent = || {
            Error::new(
                ErrorKind::Unreachable,
                format!("no worker is published in {}", directory.display()),
            )
            .with_remedy("start one with that directory")
        };
        read_text(&directory.join(ENDPOINT), 64 << 10, Links::Refuse)?
            .and_then(|text| serde_json::from_str(&text).ok())
            .ok_or_else(absent)
    }
}

impl Identity {
    /// Reads the identity that the worker has for this directory, or makes and saves a first one.
    fn load_or_create(directory: &Path, worker_folder: &WorkerFolder) -> Result<Self> {
        let hash = sha256_hex(directory.as_os_str().as_encoded_bytes());
        let file = worker_folder.path.join(format!("instance-{hash:.16}.json"));
        if let Some(text) = read_text(&file, 64 << 10, Links::Refuse)? {
            return serde_json::from_str(&text).map_err(|_| {
                Error::new(ErrorKind::Config, format!("{} is damaged", file.display()))
                    .with_remedy("remove it, and enroll every application again")
            });
        }

        let identity = Self::generate()?;
        replace_file(&file, &serde_json::to_vec(&identity).unwrap_or_default())?;
        Ok(identity)
    }

    fn generate() -> Result<Self> {
        let made = rcgen::generate_simple_self_signed(["localhost".into(), "127.0.0.1".into()])
            .map_err(no_tls)?;
        Ok(Self {
            instance_id: colossus_core::agent::new_id(),
            certificate_sha256: sha256_hex(made.cert.der()),
            certificate: made.cert.pem(),
            key: made.signing_key.serialize_pem(),
        })
    }

    /// Makes the server's side of TLS, for HTTP/2.
    pub fn acceptor(&self) -> Result<tokio_rustls::TlsAcceptor> {
        let certificate =
            CertificateDer::from_pem_slice(self.certificate.as_bytes()).map_err(no_tls)?;
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes()).map_err(no_tls)?;
        let builder = rustls::ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(no_tls)?;
        let mut config = builder
            .with_no_client_auth()
            .with_single_cert(vec![certificate], key)
            .map_err(no_tls)?;
        config.alpn_protocols = vec![b"h2".into()];
        Ok(Arc::new(config).into())
    }
}
