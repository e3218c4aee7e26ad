//! Sets up TLS, and the HTTP clients that use it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use colossus_core::contracts::{Error, ErrorKind, Result};
use reqwest::{Client, ClientBuilder};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::Verifier;
use tokio::sync::OnceCell;
use url::Url;

use crate::base::blocking;
use crate::config::is_loopback;
use crate::home::{Links, read_text};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_BUNDLE_BYTES: u64 = 4 << 20;

/// The certificate authorities that a workspace trusts, from which it makes HTTP clients.
///
/// The system's roots are slow to load, so that is done once, and only when a client needs them.
pub(crate) struct Tls {
    /// A PEM file of roots to trust beside the system's.
    bundle: Option<PathBuf>,
    with_roots: OnceCell<ClientConfig>,
}

/// Which certificates a configuration accepts.
enum Trust {
    /// None, which is enough for a client that speaks only plain HTTP.
    Nothing,
    /// The system's roots, and those in this bundle.
    System(Option<PathBuf>),
}

impl Tls {
    pub fn new(bundle: Option<PathBuf>) -> Self {
        Self {
            bundle,
            with_roots: OnceCell::new(),
        }
    }

    /// Makes a client for a service that the user configured.
    ///
    /// The usual proxy variables apply, except on loopback.
    #[cfg_attr(
        not(any(
            feature = "mcp",
            feature = "network",
            feature = "opa",
            feature = "search"
        )),
        allow(dead_code, reason = "only these features have such a service")
    )]
    pub async fn client_for(&self, url: &Url) -> Result<Client> {
        let builder = if is_loopback(url) {
            self.client(url.scheme() == "https").await?.no_proxy()
        } else {
            // Even for plain HTTP, a proxy may need the roots.
            self.client(true).await?
        };
        builder.build().map_err(no_client)
    }

    /// Starts to build a client that follows no redirect. Without roots it cannot speak HTTPS.
    pub async fn client(&self, needs_roots: bool) -> Result<ClientBuilder> {
        let config = if needs_roots {
            let trust = Trust::System(self.bundle.clone());
            let load = || blocking(move || configure(trust));
            self.with_roots.get_or_try_init(load).await?.clone()
        } else {
            configure(Trust::Nothing)?
        };
        Ok(Client::builder()
            .tls_backend_preconfigured(config)
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .user_agent(concat!("colossus/", env!("CARGO_PKG_VERSION"))))
    }

    /// Makes a configuration for a protocol other than HTTP. It blocks while it loads the roots.
    #[cfg(feature = "postgres")]
    pub fn bare(&self, needs_roots: bool) -> Result<ClientConfig> {
        let trust = if needs_roots {
            Trust::System(self.bundle.clone())
        } else {
            Trust::Nothing
        };
        let mut config = configure(trust)?;
        config.alpn_protocols.clear();
        Ok(config)
    }
}

fn configure(trust: Trust) -> Result<ClientConfig> {
    // The provider is named, so that nothing which the host links or installs changes it.
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but builds in a fraction of aws-lc's time"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .map_err(no_client)?;
    let builder = match trust {
        Trust::Nothing => builder.with_root_certificates(RootCertStore::empty()),
        Trust::System(bundle) => {
            let more_roots = match bundle {
                Some(path) => read_bundle(&path)?,
                None => Vec::new(),
            };
            let verifier = Verifier::new_with_extra_roots(more_roots, provider);
            let verifier = Arc::new(verifier.map_err(no_client)?);
            builder
                .dangerous()
                .with_custom_certificate_verifier(verifier)
        }
    };
    let mut config = builder.with_no_client_auth();
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(config)
}

fn read_bundle(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let unusable = |why: &str| {
        let cause = format!("the CA bundle {} {why}", path.display());
        Error::new(ErrorKind::Config, cause)
            .with_remedy("point network.caBundlePath at a file of PEM certificates")
    };
    let Some(text) = read_text(path, MAX_BUNDLE_BYTES, Links::Follow)? else {
        return Err(unusable("does not exist"));
    };
    let pem = text.trim_start_matches('\u{feff}').as_bytes();
    match CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>() {
        Ok(roots) if !roots.is_empty() => Ok(roots),
        _ => Err(unusable("holds no certificate, or a broken one")),
    }
}

/// Makes the error for a client that could not be built.
pub(crate) fn no_client(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::new(ErrorKind::Config, "cannot set up HTTPS")
        .with_source(cause)
        .with_remedy("install the system's CA certificates")
}

/// Makes a header's value that is kept out of debug output. It fails if no header can hold it.
#[cfg(feature = "__providers")]
pub(crate) fn secret_header(value: &str) -> Result<reqwest::header::HeaderValue> {
    let Ok(mut value) = reqwest::header::HeaderValue::try_from(value) else {
        let cause = "a credential has a character that no header can hold";
        return Err(Error::new(ErrorKind::Credential, cause).with_remedy("copy it again"));
    };
    value.set_sensitive(true);
    Ok(value)
}
