//! The worker's sockets.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use colossus_core::agent::Halt;
use colossus_core::contracts::{Error, ErrorKind, Result, sha256_hex};
use futures_util::{Stream, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tonic::service::Routes;
use tonic::transport::server::Connected;
use zeroize::Zeroizing;

use super::identity::Directory;
use super::service::{Audience, Service, Shared};
use crate::adapters::local_worker::accept::connections;
use crate::adapters::local_worker::folder::{API, FileLock, STORE, WorkerFolder};
use crate::adapters::local_worker::store_socket;
use crate::base::blocking;
use crate::call::messages::MAX_MESSAGE_BYTES;
use crate::call::{Local, ServingWorker};
use crate::compose::Setup;
use crate::config::{Sharing, StorageAdapter};
use crate::grpc::pb::agent_service_server::AgentServiceServer;
use crate::grpc::pb::operation_service_server::OperationServiceServer;
use crate::grpc::pb::worker_service_server::WorkerServiceServer;
use crate::platform::into_async;

const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
const MAX_HANDSHAKES: usize = 64;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(30);

/// What a worker has published. Dropping it takes that back.
pub(super) struct Listening {
    folder: Option<(WorkerFolder, FileLock)>,
    directory: Option<Directory>,
    servers: JoinSet<()>,
    /// Has the servers finish the calls that they have, and end.
    ending: Halt,
}

impl Listening {
    /// Claims the worker's folder and any discovery directory, and starts the servers. It fails
    /// with `Busy` if another worker has either.
    pub async fn start(
        local: &Local,
        public_directory: Option<PathBuf>,
        max_streams: usize,
        closing: &Halt,
    ) -> Result<Self> {
        let setup = local.setup.clone();
        let claims = blocking(move || Claims::take(&setup, public_directory)).await?;
        let mut listening = Self {
            folder: claims.folder,
            directory: claims.directory,
            servers: JoinSet::new(),
            ending: Halt::default(),
        };

        let port = match listening.directory {
            Some(_) => Some(LoopbackPort::bind().await?),
            None => None,
        };
        let worker = ServingWorker {
            endpoint: port.as_ref().map(|port| port.endpoint.clone()),
            closing: closing.clone(),
        };
        let shared = Arc::new(Shared::new(local.clone(), worker, max_streams));

        if let Some(token) = claims.token {
            listening.serve_owner(local, token, shared.clone())?;
        }
        if let Some(port) = port {
            listening.serve_applications(port, shared).await?;
        }
        Ok(listening)
    }

    /// Serves the workspace's own programs, on the sockets in the worker's folder.
    fn serve_owner(
        &mut self,
        local: &Local,
        token: Zeroizing<String>,
        shared: Arc<Shared>,
    ) -> Result<()> {
        let Some((folder, _lock)) = &self.folder else {
            return Ok(());
        };
        let service = Service {
            audience: Audience::Owner {
                token_hash: sha256_hex(&*token),
            },
            shared,
        };
        let mut socket = folder.bind(API)?;

        if local.setup.config.0.storage.sharing == Sharing::Exclusive {
            let store = local.agent.runtime.journal.store().clone();
            let serving =
                store_socket::serve(folder.bind(STORE)?, store, token, self.ending.clone());
            self.servers.spawn(serving);
        }
        let routes = common_routes(service.clone()).add_service(WorkerServiceServer::new(service));
        let incoming = connections(move |context| socket.poll_accept(context)).map(into_async);
        self.serve(routes, incoming);
        Ok(())
    }

    /// Serves enrolled applications over TLS, and publishes the port in the discovery directory.
    async fn serve_applications(&mut self, port: LoopbackPort, shared: Arc<Shared>) -> Result<()> {
        let Some(directory) = &self.directory else {
            return Ok(());
        };
        let acceptor = directory.identity.acceptor()?;
        let instance_id = directory.identity.instance_id.clone();
        let service = Service {
            audience: Audience::Applications { instance_id },
            shared,
        };
        let routes = with_health_and_reflection(common_routes(service)).await?;
        directory.publish(&port.endpoint)?;

        let sockets = connections(move |context| port.listener.poll_accept(context));
        let handshakes = sockets.map(move |(socket, _)| {
            let acceptor = acceptor.clone();
            async move {
                socket.set_nodelay(true).ok()?;
                let handshake = tokio::time::timeout(HANDSHAKE_TIMEOUT, acceptor.accept(socket));
                handshake.await.ok()?.ok()
            }
        });
        let incoming = handshakes
            .buffer_unordered(MAX_HANDSHAKES)
            .filter_map(async |secured| secured.map(Ok));
        self.serve(routes, incoming);
        Ok(())
    }

    /// Spawns a gRPC server for the connections that `incoming` gives.
    fn serve<Io>(
        &mut self,
        routes: Routes,
        incoming: impl Stream<Item = std::io::Result<Io>> + Send + 'static,
    ) where
        Io: AsyncRead + AsyncWrite + Connected + Unpin + Send + 'static,
    {
        // A client that has gone without a word must not keep a run asking it.
        let mut server = tonic::transport::Server::builder()
            .max_concurrent_streams(u32::from(u16::MAX))
            .http2_keepalive_interval(Some(KEEPALIVE_INTERVAL));
        let router = server.add_routes(routes);
        let ending = self.ending.clone();
        self.servers.spawn(async move {
            let _ = router
                .serve_with_incoming_shutdown(incoming, ending.stopped())
                .await;
        });
    }

    /// Tells newcomers that there is no worker.
    pub fn withdraw(&self) {
        if let Some(directory) = &self.directory {
            directory.withdraw();
        }
    }

    /// Gives the last events a moment to reach their clients.
    pub async fn close(mut self) {
        self.ending.cancel();
        let _ = tokio::time::timeout(Duration::from_secs(1), async {
            while self.servers.join_next().await.is_some() {}
        })
        .await;
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        self.ending.cancel();
        self.withdraw();
        if let Some((folder, _lock)) = &self.folder {
            folder.withdraw();
        }
    }
}

/// What a starting worker has taken for itself, so that no other worker can.
#[derive(Default)]
struct Claims {
    folder: Option<(WorkerFolder, FileLock)>,
    /// The token for the workspace's own programs. There is one only with `folder`.
    token: Option<Zeroizing<String>>,
    directory: Option<Directory>,
}

impl Claims {
    /// Locks the worker's folder and the discovery directory. It blocks the thread.
    ///
    /// Of several workers that share PostgreSQL, only the first gets the folder.
    fn take(setup: &Setup, public_directory: Option<PathBuf>) -> Result<Self> {
        let mut claims = Self::default();
        if setup.worker_folder.is_none() && public_directory.is_none() {
            return Ok(claims);
        }
        let folder = WorkerFolder::create(setup.worker_folder.as_deref())?;
        let lock = folder.lock()?;
        let is_shared = setup.config.0.storage.adapter == StorageAdapter::Postgres;
        if lock.is_none() && !is_shared {
            return Err(
                Error::new(ErrorKind::Busy, "the workspace's worker is running already")
                    .with_remedy("stop it first; several can share only PostgreSQL"),
            );
        }

        if let Some(path) = public_directory {
            claims.directory = Some(Directory::claim(&path, &folder)?);
        }
        if let Some(lock) = lock {
            claims.token = Some(folder.new_token()?);
            claims.folder = Some((folder, lock));
        }
        Ok(claims)
    }
}

/// A port on loopback that the system chose, and its URL.
struct LoopbackPort {
    listener: TcpListener,
    endpoint: String,
}

impl LoopbackPort {
    async fn bind() -> Result<Self> {
        let no_port = |cause| {
            Error::new(ErrorKind::Config, "the worker cannot listen on loopback").with_source(cause)
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.map_err(no_port)?;
        let address = listener.local_addr().map_err(no_port)?;
        Ok(Self {
            listener,
            endpoint: format!("https://{address}"),
        })
    }
}

/// The services that both the owner and applications are given.
fn common_routes(service: Service) -> Routes {
    let typed =
        AgentServiceServer::new(service.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let generic = OperationServiceServer::new(service).max_decoding_message_size(MAX_MESSAGE_BYTES);
    Routes::new(typed).add_service(generic)
}

/// Adds the health and reflection services, which tell nothing of any application and so need no
/// bearer.
async fn with_health_and_reflection(routes: Routes) -> Result<Routes> {
    let (reporter, health) = tonic_health::server::health_reporter();
    reporter.set_serving::<AgentServiceServer<Service>>().await;
    let reflection = || {
        let builder = tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET);
        builder
            .with_service_name("colossus.api.v1alpha1.AgentService")
            .with_service_name("colossus.api.v1alpha1.OperationService")
            .with_service_name("grpc.health.v1.Health")
    };
    let broken =
        |cause| Error::new(ErrorKind::Config, "the API's description is broken").with_source(cause);
    Ok(routes
        .add_service(health)
        .add_service(reflection().build_v1().map_err(broken)?)
        .add_service(reflection().build_v1alpha().map_err(broken)?))
}
