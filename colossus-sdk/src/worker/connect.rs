//! Connects an enrolled application to a worker, by the worker's pin and its own bearer.

use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use colossus_core::contracts::{Answer, Approval, Caller, Error, ErrorKind, Result};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use zeroize::Zeroizing;

use super::identity::Endpoint;
use crate::api::colossus::Colossus;
use crate::api::open::Open;
use crate::base::blocking;
use crate::call::connection::{CallOptions, Connection};
use crate::call::remote::Remote;
use crate::call::{Follower, Target};
use crate::config::Config;
use crate::grpc::errors::absent;
use crate::grpc::metadata::{INSTANCE_KEY, authorization};
use crate::grpc::tls::pinned_tls;
use crate::grpc::{GrpcTransport, endpoint};

/// Which worker to trust. Take both values from enrollment, never from the discovery directory.
#[derive(Clone, Debug)]
pub struct WorkerPin {
    instance_id: String,
    certificate_sha256: String,
}

impl WorkerPin {
    /// Pins a worker by its instance id, and by the SHA-256 of its certificate in hex.
    pub fn new(instance_id: &str, certificate_sha256: &str) -> Self {
        Self {
            instance_id: instance_id.trim().into(),
            certificate_sha256: certificate_sha256.trim().to_lowercase(),
        }
    }
}

/// The choices for connecting to a worker. Await it to get the [`Colossus`] handle.
#[must_use = "await it to connect"]
pub struct Connect {
    directory: PathBuf,
    pin: WorkerPin,
    bearer: Zeroizing<String>,
    /// Holds the callbacks.
    open: Open,
}

impl Connect {
    fn new(directory: PathBuf, pin: WorkerPin, bearer: String) -> Self {
        Self {
            open: Colossus::open_workspace(&directory, Caller::app("connected")),
            directory,
            pin,
            bearer: bearer.into(),
        }
    }

    /// Answers the approvals of the runs that this handle starts, while it follows them. Without
    /// it, they are parked.
    pub fn on_approval<F, Fut>(self, callback: F) -> Self
    where
        F: FnOnce(Approval) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Answer> + Send,
    {
        Self {
            open: self.open.on_approval(callback),
            ..self
        }
    }

    /// Answers the `user.ask` questions of the runs that this handle starts, while it follows them.
    /// If `answer` returns `None`, the model is told to go on without an answer.
    pub fn on_question<F, Fut>(self, answer: F) -> Self
    where
        F: FnOnce(String) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Option<String>> + Send + 'static,
    {
        Self {
            open: self.open.on_question(answer),
            ..self
        }
    }

    async fn connect(self) -> Result<Colossus> {
        let Self {
            directory,
            pin,
            bearer,
            open,
        } = self;
        let mut metadata = authorization(&bearer)?;
        metadata.insert(
            INSTANCE_KEY,
            pin.instance_id.parse().map_err(|_| wrong_worker())?,
        );

        let tls = pinned_tls(pin.certificate_sha256, None)?;

        // The port changes when the worker restarts, so each connection looks it up.
        let dial = move |_| dial(directory.clone(), pin.instance_id.clone(), tls.clone());
        dial(tonic::transport::Uri::default()).await?;
        let channel = endpoint().connect_with_connector_lazy(tower::service_fn(dial));
        let connection = Connection {
            transport: Arc::new(GrpcTransport {
                channel,
                metadata,
                worker_folder: None,
            }),
            options: CallOptions::default(),
            approver: open.options.approver,
            answerer: open.options.answerer,
            follower: Follower::default(),
        };
        let remote = Remote::greet(connection, Config::embedded()).await?;
        Ok(Colossus {
            target: Target::Remote(remote),
        })
    }
}

impl IntoFuture for Connect {
    type Output = Result<Colossus>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.connect())
    }
}

/// Looks up the worker's port in the discovery directory, and opens a TLS connection to it.
async fn dial(
    directory: PathBuf,
    instance_id: String,
    tls: tokio_rustls::TlsConnector,
) -> Result<TokioIo<tokio_rustls::client::TlsStream<tokio::net::TcpStream>>> {
    let published = blocking(move || Endpoint::read(&directory)).await?;
    let address = published
        .endpoint
        .strip_prefix("https://")
        .and_then(|address| address.parse::<std::net::SocketAddr>().ok());
    let address = address
        .filter(|address| address.ip().is_loopback() && published.instance_id == instance_id)
        .ok_or_else(wrong_worker)?;

    let socket = tokio::net::TcpStream::connect(address)
        .await
        .map_err(absent)?;
    socket.set_nodelay(true).map_err(absent)?;
    let handshake = tls.connect(ServerName::from(address.ip()), socket);
    let secured = tokio::time::timeout(Duration::from_secs(30), handshake)
        .await
        .unwrap_or_else(|late| Err(late.into()));
    secured.map(TokioIo::new).map_err(|cause| {
        if cause.kind() == std::io::ErrorKind::InvalidData {
            wrong_worker()
        } else {
            absent(cause)
        }
    })
}

fn wrong_worker() -> Error {
    Error::new(
        ErrorKind::Authentication,
        "the worker that is published there is not the pinned one",
    )
    .with_remedy("check the instance's id and the certificate's hash")
}

impl Colossus {
    /// Starts to connect to the worker that publishes itself in `directory`, as an enrolled
    /// application. The handle has that application's runs, sessions and approvals.
    ///
    /// Awaiting it fails with `Unreachable` if no worker is published there, and with
    /// `Authentication` if the worker is not the pinned one.
    pub fn connect(
        directory: impl Into<PathBuf>,
        pin: WorkerPin,
        bearer: impl Into<String>,
    ) -> Connect {
        Connect::new(directory.into(), pin, bearer.into())
    }

    /// Whether this handle's calls go to a worker.
    pub fn is_connected(&self) -> bool {
        self.target.is_remote()
    }
}
