use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use reqwest::{Client, ClientBuilder};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::Verifier;
use tokio::sync::OnceCell;

use super::blocking;
use crate::{Error, ErrorKind, Result};

/// Starts HTTP clients. The system's roots are slow to load, so that is done once, and only for a client that needs them.
pub(crate) struct Tls {
    /// More roots, as PEM.
    bundle: Option<PathBuf>,
    with_roots: OnceCell<ClientConfig>,
}

impl Tls {
    pub fn new(bundle: Option<PathBuf>) -> Self {
        Self { bundle, with_roots: OnceCell::new() }
    }

    /// For a service that the user configured. The usual proxy variables apply, except on loopback.
    #[allow(dead_code, reason = "only some features have such a service")]
    pub async fn client_for(&self, url: &url::Url) -> Result<Client> {
        let is_local = crate::config::is_loopback(url);
        let builder = self.client(url.scheme() == "https" || !is_local).await?;
        if is_local { builder.no_proxy() } else { builder }.build().map_err(no_client)
    }

    /// For a protocol other than HTTP. It blocks.
    #[cfg(feature = "postgres")]
    pub fn bare(&self, with_roots: bool) -> Result<ClientConfig> {
        let mut tls =
            configure(with_roots.then(|| self.bundle.as_deref().map_or(Ok(Vec::new()), read_bundle)).transpose()?)?;
        tls.alpn_protocols.clear();
        Ok(tls)
    }

    /// It follows no redirect.
    pub async fn client(&self, with_roots: bool) -> Result<ClientBuilder> {
        let tls = if with_roots {
            let bundle = self.bundle.clone();
            let load = move || configure(Some(bundle.as_deref().map_or(Ok(Vec::new()), read_bundle)?));
            self.with_roots.get_or_try_init(|| blocking(load)).await?.clone()
        } else {
            configure(None)?
        };
        Ok(Client::builder()
            .tls_backend_preconfigured(tls)
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(30))
            .user_agent(concat!("colossus/", env!("CARGO_PKG_VERSION"))))
    }
}

fn read_bundle(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let unusable = |why: &str| {
        Error::new(ErrorKind::Config, format!("the CA bundle {} {why}", path.display()))
            .with_remedy("point network.caBundlePath at a file of PEM certificates")
    };
    let text =
        crate::home::read_text(path, 4 << 20, crate::home::Links::Follow)?.ok_or_else(|| unusable("does not exist"))?;
    let roots =
        CertificateDer::pem_slice_iter(text.trim_start_matches('\u{feff}').as_bytes()).collect::<Result<Vec<_>, _>>();
    roots.ok().filter(|roots| !roots.is_empty()).ok_or_else(|| unusable("holds no certificate, or a broken one"))
}

/// With `more_roots`, it trusts those and the system's. The provider is named, so nothing that the host links or installs
/// changes it.
fn configure(more_roots: Option<Vec<CertificateDer<'static>>>) -> Result<ClientConfig> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds in a fraction of aws-lc's time")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .map_err(no_client)?;
    let tls = match more_roots {
        Some(roots) => {
            let platform = Verifier::new_with_extra_roots(roots, provider).map_err(no_client)?;
            tls.dangerous().with_custom_certificate_verifier(Arc::new(platform))
        }
        None => tls.with_root_certificates(RootCertStore::empty()),
    };
    let mut tls = tls.with_no_client_auth();
    tls.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(tls)
}

pub(crate) fn no_client(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::new(ErrorKind::Config, "cannot set up HTTPS")
        .with_source(cause)
        .with_remedy("install the system's CA certificates")
}

/// A whole body, unless it is over `limit` bytes or breaks off.
#[allow(dead_code, reason = "only some features read one")]
pub(crate) async fn read_body(mut response: reqwest::Response, limit: usize) -> Result<Vec<u8>> {
    let (origin, mut bytes) = (response.url().origin().ascii_serialization(), Vec::new());
    let failed = |how: String| Error::new(ErrorKind::Tool, format!("the answer of {origin} {how}"));
    while let Some(chunk) =
        response.chunk().await.map_err(|cause| failed("broke off".into()).with_source(cause.without_url()))?
    {
        bytes.extend(chunk);
        if bytes.len() > limit {
            return Err(failed(format!("is over the limit of {} KiB", limit >> 10)));
        }
    }
    Ok(bytes)
}

#[allow(dead_code, reason = "likewise")]
pub(crate) fn no_answer(cause: reqwest::Error) -> Error {
    let origin = cause.url().map_or("the server".into(), |url| url.origin().ascii_serialization());
    Error::new(ErrorKind::Unreachable, format!("no answer from {origin}"))
        .with_source(cause.without_url())
        .with_remedy("check that it is running, and its address")
}
