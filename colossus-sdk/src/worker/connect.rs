//! Reaches a worker: an application by its pin and its bearer, and a workspace's own program by the private socket.

use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use colossus_core::contracts::sha256_hex;
use colossus_core::ports::Approver;
use futures_util::future::BoxFuture;
use hyper_util::rt::TokioIo;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, SignatureScheme};
use tonic::metadata::{MetadataMap, MetadataValue};
use zeroize::Zeroizing;

use super::Remote;
use super::identity::{Endpoint, no_tls, provider};
use super::private::{API, Private};
use super::wire::{INSTANCE_KEY, WORKSPACE_KEY, absent};
use crate::adapters::blocking;
use crate::compose::Setup;
use crate::{Answer, Approval, Caller, Colossus, Error, ErrorKind, Open, Result};

pub(super) type Answerer = Arc<dyn Fn(String) -> BoxFuture<'static, Option<String>> + Send + Sync>;

/// Which worker to trust. Take both values from enrollment, never from the discovery directory.
#[derive(Clone, Debug)]
pub struct WorkerPin {
    instance_id: String,
    certificate_sha256: String,
}

impl WorkerPin {
    /// The hash is in hex.
    pub fn new(instance_id: &str, certificate_sha256: &str) -> Self {
        Self { instance_id: instance_id.trim().into(), certificate_sha256: certificate_sha256.trim().to_lowercase() }
    }
}

/// The choices for connecting to a worker. Await it to get the [`Colossus`] handle.
#[must_use = "await it to connect"]
pub struct Connect {
    directory: PathBuf,
    pin: WorkerPin,
    bearer: Zeroizing<String>,
    open: Open,
}

impl Connect {
    pub(super) fn new(directory: PathBuf, pin: WorkerPin, bearer: String) -> Self {
        Self {
            open: Colossus::open_workspace(&directory, Caller::app("connected")).in_memory(),
            directory,
            pin,
            bearer: bearer.into(),
        }
    }

    /// Answers the approvals of the runs that this handle starts, while it follows them. Without it, they are parked.
    pub fn on_approval<F, Fut>(self, callback: F) -> Self
    where
        F: FnOnce(Approval) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Answer> + Send,
    {
        Self { open: self.open.on_approval(callback), ..self }
    }

    /// Answers their `user.ask` likewise.
    pub fn on_question<F, Fut>(self, answer: F) -> Self
    where
        F: FnOnce(String) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Option<String>> + Send + 'static,
    {
        Self { open: self.open.on_question(answer), ..self }
    }

    async fn connect(self) -> Result<Colossus> {
        let Self { directory, pin, bearer, open } = self;
        let mut metadata = authorization(&bearer)?;
        metadata.insert(INSTANCE_KEY, pin.instance_id.parse().map_err(|_| wrong_worker())?);
        let builder = rustls::ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(no_tls)?;
        let mut config = builder
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Pinned(pin.certificate_sha256.clone())))
            .with_no_client_auth();
        config.alpn_protocols = vec![b"h2".into()];
        let tls = tokio_rustls::TlsConnector::from(Arc::new(config));

        // The port changes when the worker restarts, so each connection looks it up.
        let dial = move |_| dial(directory.clone(), pin.instance_id.clone(), tls.clone());
        dial(tonic::transport::Uri::default()).await?;
        let channel = endpoint().connect_with_connector_lazy(tower::service_fn(dial));
        let remote = Remote::new(channel, metadata, open.approver.clone(), open.reach.answerer.clone());
        remote.check_bearer().await?;
        crate::compose::connected(blocking(|| crate::compose::compose(open)).await?, remote).await
    }
}

impl IntoFuture for Connect {
    type Output = Result<Colossus>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.connect())
    }
}

async fn dial(
    directory: PathBuf,
    instance_id: String,
    tls: tokio_rustls::TlsConnector,
) -> Result<TokioIo<tokio_rustls::client::TlsStream<tokio::net::TcpStream>>> {
    let found = blocking(move || Endpoint::read(&directory)).await?;
    let address =
        found.endpoint.strip_prefix("https://").and_then(|address| address.parse::<std::net::SocketAddr>().ok());
    let address = address
        .filter(|address| address.ip().is_loopback() && found.instance_id == instance_id)
        .ok_or_else(wrong_worker)?;

    let socket = tokio::net::TcpStream::connect(address)
        .await
        .and_then(|socket| socket.set_nodelay(true).map(|()| socket))
        .map_err(absent)?;
    let secured = tokio::time::timeout(Duration::from_secs(30), tls.connect(ServerName::from(address.ip()), socket))
        .await
        .unwrap_or_else(|late| Err(late.into()));
    secured
        .map(TokioIo::new)
        .map_err(|cause| if cause.kind() == std::io::ErrorKind::InvalidData { wrong_worker() } else { absent(cause) })
}

/// The name is only for the HTTP/2 head: the connector decides where it leads. Pings find a worker that is stopped.
fn endpoint() -> tonic::transport::Endpoint {
    tonic::transport::Endpoint::from_static("http://localhost")
        .http2_keep_alive_interval(Duration::from_secs(10))
        .keep_alive_timeout(Duration::from_secs(20))
}

fn authorization(bearer: &str) -> Result<MetadataMap> {
    let unfit = |_| {
        Error::new(ErrorKind::Authentication, "that is no bearer").with_remedy("pass the one that enrollment stored")
    };
    let (mut metadata, mut value) =
        (MetadataMap::new(), MetadataValue::try_from(format!("Bearer {}", bearer.trim())).map_err(unfit)?);
    value.set_sensitive(true);
    metadata.insert("authorization", value);
    Ok(metadata)
}

fn wrong_worker() -> Error {
    Error::new(ErrorKind::Authentication, "the worker that is published there is not the pinned one")
        .with_remedy("check the instance's id and the certificate's hash")
}

/// Trusts the one certificate with this hash.
#[derive(Debug)]
struct Pinned(String);

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        (sha256_hex(certificate) == self.0)
            .then(ServerCertVerified::assertion)
            .ok_or(rustls::CertificateError::UnknownIssuer.into())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        rustls::crypto::verify_tls12_signature(
            message,
            certificate,
            signed,
            &provider().signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        rustls::crypto::verify_tls13_signature(
            message,
            certificate,
            signed,
            &provider().signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        provider().signature_verification_algorithms.supported_schemes()
    }
}

/// How an [`Open`] stands to the workspace's worker.
#[derive(Clone, Default)]
pub(crate) struct Reach {
    pub prefers_worker: bool,
    pub is_offline: bool,
    pub answerer: Option<Answerer>,
}

impl Reach {
    pub async fn worker_of(
        self,
        setup: &Setup,
        caller: &Caller,
        approver: Option<Arc<dyn Approver>>,
    ) -> Result<Option<Remote>> {
        let Some(folder) = setup.worker_folder.clone().filter(|_| self.prefers_worker) else { return Ok(None) };
        let find = move || {
            Ok(Private::open(&folder).ok().and_then(|private| Some((private.live_token(API)?, Arc::new(private)))))
        };
        let Some((token, private)) = blocking(find).await? else { return Ok(None) };
        let mut metadata = authorization(&token)?;
        metadata.insert_bin(WORKSPACE_KEY, MetadataValue::from_bytes(&super::service::mark(&setup.workspace, caller)));
        let dial = move |_| {
            let private = private.clone();
            async move {
                let socket = tokio::task::spawn_blocking(move || private.connect(API)).await??;
                socket.set_nonblocking(true)?;
                super::platform::AsyncStream::from_std(socket).map(TokioIo::new)
            }
        };
        Ok(Some(Remote::new(
            endpoint().connect_with_connector_lazy(tower::service_fn(dial)),
            metadata,
            approver,
            self.answerer,
        )))
    }
}
