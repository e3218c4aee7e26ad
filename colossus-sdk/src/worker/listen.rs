//! The worker's sockets.

use std::sync::Arc;
use std::time::Duration;

use colossus_core::agent::Halt;
use colossus_core::contracts::sha256_hex;
use futures_util::{Stream, StreamExt, stream};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::JoinSet;
use tonic::service::Routes;
use tonic::transport::server::Connected;

use super::identity::Directory;
use super::pb::agent_service_server::AgentServiceServer;
use super::pb::worker_service_server::WorkerServiceServer;
use super::private::{API, Private, STORE};
use super::service::{Door, Host, Service};
use super::{MAX_MESSAGE_BYTES, Worker};
use crate::adapters::blocking;
use crate::config::{Sharing, StorageAdapter};
use crate::{Colossus, Error, ErrorKind, Result};

const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
const HANDSHAKES: usize = 64;
const PATIENCE: Duration = Duration::from_secs(10);

/// What a worker has published. Dropping it takes that back.
pub(super) struct Listening {
    private: Option<(Private, std::fs::File)>,
    directory: Option<Directory>,
    servers: JoinSet<()>,
    /// Has the servers finish the calls that they have, and end.
    ending: Halt,
}

impl Listening {
    pub async fn start(worker: &Worker, colossus: &Colossus, closing: &Halt) -> Result<Self> {
        let (setup, path) = (colossus.setup.clone(), worker.directory.clone());
        let claim = move || {
            let is_shared = setup.config.0.storage.adapter == StorageAdapter::Postgres;
            if setup.worker_folder.is_none() && path.is_none() {
                return Ok((None, None, None));
            }
            let private = Private::of(&setup)?;
            let lock = private.lock()?;
            if lock.is_none() && !is_shared {
                return Err(Error::new(ErrorKind::Busy, "the workspace's worker is running already")
                    .with_remedy("stop it first; several can share only PostgreSQL"));
            }
            let (directory, token) = (
                path.map(|path| Directory::claim(&path, &private)).transpose()?,
                lock.as_ref().map(|_| private.new_token()).transpose()?,
            );
            Ok((lock.map(|lock| (private, lock)), directory, token))
        };
        let (private, directory, token) = blocking(claim).await?;
        let mut listening = Self { private, directory, servers: JoinSet::new(), ending: Halt::default() };

        let no_port = |cause| Error::new(ErrorKind::Config, "the worker cannot listen on loopback").with_source(cause);
        let port = if listening.directory.is_some() {
            Some(tokio::net::TcpListener::bind("127.0.0.1:0").await.map_err(no_port)?)
        } else {
            None
        };
        let endpoint = port
            .as_ref()
            .map(|port| port.local_addr().map(|address| format!("https://{address}")))
            .transpose()
            .map_err(no_port)?;
        let (desk, streams) = Default::default();
        let host = Arc::new(Host {
            colossus: colossus.clone(),
            closing: closing.clone(),
            endpoint: endpoint.clone(),
            max_streams: worker.max_streams,
            desk,
            streams,
        });

        if let Some(((private, _), token)) = listening.private.as_ref().zip(token) {
            let (service, socket) =
                (Service { door: Door::Private(sha256_hex(&*token)), host: host.clone() }, private.bind(API)?);
            if colossus.setup.config.0.storage.sharing == Sharing::Exclusive {
                listening.servers.spawn(super::store_socket::serve(
                    private.bind(STORE)?,
                    colossus.agent.runtime.journal.store().clone(),
                    token,
                    listening.ending.clone(),
                ));
            }
            let incoming = stream::poll_fn(move |context| {
                socket.poll_accept(context).map(|accepted| Some(accepted.map(|(stream, _)| stream)))
            });
            listening.serve(agents(service.clone()).add_service(WorkerServiceServer::new(service)), incoming);
        }
        if let (Some(directory), Some(port), Some(endpoint)) = (&listening.directory, port, endpoint) {
            let (acceptor, service) = (
                directory.identity.acceptor()?,
                Service { door: Door::Public(directory.identity.instance_id.clone()), host },
            );
            let routes = described(agents(service)).await?;
            directory.publish(&endpoint)?;
            let accepted = stream::poll_fn(move |context| port.poll_accept(context).map(Some)).map(move |accepted| {
                let acceptor = acceptor.clone();
                async move {
                    let (socket, _) = accepted.ok()?;
                    socket.set_nodelay(true).ok()?;
                    tokio::time::timeout(PATIENCE, acceptor.accept(socket)).await.ok()?.ok()
                }
            });
            listening.serve(routes, accepted.buffer_unordered(HANDSHAKES).filter_map(async |secured| secured.map(Ok)));
        }
        Ok(listening)
    }

    fn serve<Io>(&mut self, routes: Routes, incoming: impl Stream<Item = std::io::Result<Io>> + Send + 'static)
    where
        Io: AsyncRead + AsyncWrite + Connected + Unpin + Send + 'static,
    {
        // A client that has gone without a word must not keep a run asking it.
        let mut server = tonic::transport::Server::builder()
            .max_concurrent_streams(u32::from(u16::MAX))
            .http2_keepalive_interval(Some(3 * PATIENCE));
        let (router, ending) = (server.add_routes(routes), self.ending.clone());
        self.servers.spawn(async move { drop(router.serve_with_incoming_shutdown(incoming, ending.stopped()).await) });
    }

    /// Tells newcomers that there is no worker.
    pub fn withdraw(&self) {
        self.directory.iter().for_each(Directory::withdraw);
    }

    /// Gives the last events a moment to reach their clients.
    pub async fn close(mut self) {
        self.ending.cancel();
        let _ =
            tokio::time::timeout(Duration::from_secs(1), async { while self.servers.join_next().await.is_some() {} })
                .await;
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        self.ending.cancel();
        self.withdraw();
        self.private.iter().for_each(|(private, _)| private.withdraw());
    }
}

fn agents(service: Service) -> Routes {
    Routes::new(AgentServiceServer::new(service).max_decoding_message_size(MAX_MESSAGE_BYTES))
}

/// With health and reflection, which tell nothing of any application and so need no bearer.
async fn described(routes: Routes) -> Result<Routes> {
    let (reporter, health) = tonic_health::server::health_reporter();
    reporter.set_serving::<AgentServiceServer<Service>>().await;
    let reflection = || {
        let builder = tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET);
        builder.with_service_name("colossus.api.v1alpha1.AgentService").with_service_name("grpc.health.v1.Health")
    };
    let broken = |cause| Error::new(ErrorKind::Config, "the API's description is broken").with_source(cause);
    Ok(routes
        .add_service(health)
        .add_service(reflection().build_v1().map_err(broken)?)
        .add_service(reflection().build_v1alpha().map_err(broken)?))
}
