//! Serves the connectors, which dial in over gRPC with TLS certificates on both sides.

mod certificates;
mod delivery;
mod leases;
mod link;
mod reports;

#[allow(clippy::all, reason = "generated")]
mod pb {
    tonic::include_proto!("colossus.cloud.v1");
}

use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::BoxStream;
use tokio::net::TcpListener;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status, Streaming};

pub use leases::{Lease, keep_leases};
use pb::connector_service_server::{ConnectorService, ConnectorServiceServer};
use pb::enrollment_service_server::{EnrollmentService, EnrollmentServiceServer};

use crate::keys::sha256_hex;
use crate::problem::{Kind, Problem, Result};
use crate::replica::{Replica, Requester};
use crate::work::{Actor, agents};

const HEARTBEAT: Duration = Duration::from_secs(5);
const MAX_SILENCE: Duration = HEARTBEAT.saturating_mul(3);
/// Room for a task's state with eight approvals of 1 MiB.
const MAX_MESSAGE_BYTES: usize = 9 << 20;

const MAX_ENROLLMENT_BYTES: usize = 128 << 10;

struct Service(Arc<Replica>);

pub async fn serve(replica: Arc<Replica>, listener: TcpListener) -> Result<()> {
    let enrollment = EnrollmentServiceServer::new(Service(replica.clone()))
        .max_decoding_message_size(MAX_ENROLLMENT_BYTES);
    let service = ConnectorServiceServer::new(Service(replica.clone()))
        .max_decoding_message_size(MAX_MESSAGE_BYTES);
    // This runs before a message is read, so only an agent can send a large one.
    let service = InterceptedService::new(service, |request: Request<()>| {
        fingerprint_of(&request)?;
        Ok(request)
    });
    let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
    Server::builder()
        .tls_config(replica.keys.connector_tls())
        .map_err(Problem::setup)?
        .max_concurrent_streams(4)
        .http2_keepalive_interval(Some(MAX_SILENCE * 2))
        .timeout(MAX_SILENCE)
        .add_service(enrollment)
        .add_service(service)
        .serve_with_incoming_shutdown(incoming, replica.draining.cancelled())
        .await
        .map_err(Problem::setup)
}

#[tonic::async_trait]
impl EnrollmentService for Service {
    async fn enroll(
        &self,
        request: Request<pb::EnrollRequest>,
    ) -> Result<Response<pb::Enrolled>, Status> {
        if let Some(address) = request.remote_addr() {
            self.0.check_rate(Requester::Unknown(address.ip()))?;
        }
        Ok(Response::new(
            certificates::enroll(&self.0, request.into_inner()).await?,
        ))
    }
}

#[tonic::async_trait]
impl ConnectorService for Service {
    type LinkStream = BoxStream<'static, Result<pb::ToConnector, Status>>;

    async fn renew(
        &self,
        request: Request<pb::RenewRequest>,
    ) -> Result<Response<pb::Certificate>, Status> {
        let fingerprint = fingerprint_of(&request)?;
        Ok(Response::new(
            certificates::renew(&self.0, &fingerprint, &request.get_ref().request).await?,
        ))
    }

    async fn revoke(&self, request: Request<pb::Empty>) -> Result<Response<pb::Empty>, Status> {
        let fingerprint = fingerprint_of(&request)?;
        let mut db = self.0.database.begin().await?;
        let (agent, _) = certificates::authenticate(&self.0, &mut db, &fingerprint).await?;
        agents::revoke(&mut db, &agent, &Actor::from(&*agent)).await?;
        db.commit().await?;
        Ok(Response::new(pb::Empty {}))
    }

    async fn link(
        &self,
        request: Request<Streaming<pb::FromConnector>>,
    ) -> Result<Response<Self::LinkStream>, Status> {
        let fingerprint = fingerprint_of(&request)?;
        Ok(Response::new(
            link::open(self.0.clone(), &fingerprint, request.into_inner()).await?,
        ))
    }
}

/// Returns the hash of the certificate with which a connector has dialled.
fn fingerprint_of<T>(request: &Request<T>) -> Result<String> {
    let fingerprint = request
        .peer_certs()
        .and_then(|chain| chain.first().map(sha256_hex));
    fingerprint.ok_or_else(|| {
        Problem::new(
            Kind::Unauthenticated,
            "that call needs an agent's certificate",
        )
    })
}
