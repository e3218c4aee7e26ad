//! Dials the control plane, and gets and gives up the agent's certificates.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use colossus_core::agent::new_id;
use colossus_core::contracts::{Error, ErrorKind, Result, Timestamp};
use colossus_core::domain::clip;
use hyper_util::rt::TokioIo;
use rcgen::{CertificateParams, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio::net::TcpStream;
use tonic::transport::Channel;
use tonic::{Code, Response, Status};

use super::enrollment::{CloudReview, Enrollment, Invitation, ServerPin};
use super::folder::{CloudFolder, ENROLLMENT, NEXT_KEY};
use super::pb::enrollment_service_client::EnrollmentServiceClient;
use super::pb::{self, connector_service_client::ConnectorServiceClient};
use crate::grpc::endpoint;
use crate::grpc::tls::{ClientIdentity, pinned_tls};

/// The longest that each step of connecting may take.
const STEP_TIME: Duration = Duration::from_secs(10);

const MAX_NAME_BYTES: usize = 512;
/// The largest reply that has a certificate.
const MAX_CERTIFICATE_BYTES: usize = 16 << 10;

/// Spends an invitation, and stores the enrollment. The caller holds the folder's lock.
pub(super) async fn enroll(
    folder: CloudFolder,
    invitation: Invitation,
    review: CloudReview,
    workspace: PathBuf,
) -> Result<()> {
    let key = next_key(&folder).await?;
    let request = pb::EnrollRequest {
        secret: invitation.secret,
        request: signing_request(&key)?,
        name: review.name.clone(),
        host: gethostname::gethostname().to_string_lossy().into(),
        workspace: workspace.display().to_string(),
        scopes: review
            .grant
            .scopes
            .iter()
            .map(ToString::to_string)
            .collect(),
        tools: review.grant.tools.clone(),
    };
    let client = EnrollmentServiceClient::new(dial(&invitation.server, None).await?);
    let enrolled = answer(
        client
            .max_decoding_message_size(MAX_CERTIFICATE_BYTES)
            .enroll(request),
    )
    .await?;
    let certificate = enrolled.certificate.unwrap_or_default();
    let enrollment = Enrollment {
        server: invitation.server,
        agent_id: clip(&enrolled.agent_id, MAX_NAME_BYTES).into(),
        caller_id: new_id(),
        project: clip(&enrolled.project, MAX_NAME_BYTES).into(),
        name: review.name,
        grant: review.grant,
        key: key.serialize_pem(),
        expires_at: expiry_of(&certificate),
        certificate: certificate.pem,
        ending: None,
    };
    folder.write(ENROLLMENT, &enrollment).await?;
    folder.remove(NEXT_KEY)
}

/// Replaces the enrollment's key and certificate.
pub(super) async fn renew(folder: &CloudFolder, enrollment: &mut Enrollment) -> Result<()> {
    let key = next_key(folder).await?;
    let request = pb::RenewRequest {
        request: signing_request(&key)?,
    };
    let client = dial_as(enrollment).await?;
    let certificate = answer(
        client
            .max_decoding_message_size(MAX_CERTIFICATE_BYTES)
            .renew(request),
    )
    .await?;
    let renewed = Enrollment {
        key: key.serialize_pem(),
        expires_at: expiry_of(&certificate),
        certificate: certificate.pem,
        ..enrollment.clone()
    };
    // Once the new certificate has connected, the old one is gone. So it is stored first.
    folder.write(ENROLLMENT, &renewed).await?;
    *enrollment = renewed;
    folder.remove(NEXT_KEY)
}

/// Has the server end an enrollment, unless that has ended already.
pub(super) async fn revoke(enrollment: &Enrollment) -> Result<()> {
    if enrollment.ending().is_some() {
        return Ok(());
    }
    match answer(dial_as(enrollment).await?.revoke(pb::Empty {})).await {
        Err(error) if error.kind() != ErrorKind::Authentication => Err(error),
        _ => Ok(()),
    }
}

/// Connects with the agent's certificate.
pub(super) async fn dial_as(enrollment: &Enrollment) -> Result<ConnectorServiceClient<Channel>> {
    let identity = ClientIdentity {
        certificate: CertificateDer::from_pem_slice(enrollment.certificate.as_bytes())
            .map_err(unusable_key)?,
        key: PrivateKeyDer::from_pem_slice(enrollment.key.as_bytes()).map_err(unusable_key)?,
    };
    Ok(ConnectorServiceClient::new(
        dial(&enrollment.server, Some(identity)).await?,
    ))
}

/// Waits for the server's answer to a call.
pub(super) async fn answer<T>(
    call: impl Future<Output = Result<Response<T>, Status>>,
) -> Result<T> {
    let response = in_time(call).await?.map_err(error_of)?;
    Ok(response.into_inner())
}

/// Only a refusal for good has the kind `Authentication`.
pub(super) fn error_of(status: Status) -> Error {
    match status.code() {
        Code::Unauthenticated => Error::new(ErrorKind::Authentication, status.message())
            .with_remedy("enroll with a new invitation"),
        Code::InvalidArgument => Error::new(ErrorKind::InvalidInput, status.message()),
        _ => unreachable(status.message()),
    }
}

pub(super) fn unreachable(cause: impl std::fmt::Display) -> Error {
    Error::new(
        ErrorKind::Unreachable,
        format!("the cloud cannot be reached: {cause}"),
    )
    .with_remedy("check the network and the server")
}

async fn dial(server: &ServerPin, identity: Option<ClientIdentity>) -> Result<Channel> {
    let tls = pinned_tls(server.certificate_sha256.clone(), identity)?;
    // The pin decides on trust. The name is for a proxy that routes by it.
    let host = server.address.rsplit_once(':').map_or("", |(host, _)| host);
    let name =
        ServerName::try_from(host.trim_matches(['[', ']']).to_owned()).map_err(unreachable)?;

    let socket = in_time(TcpStream::connect(&server.address))
        .await?
        .map_err(unreachable)?;
    socket.set_nodelay(true).map_err(unreachable)?;
    let secured =
        in_time(tls.connect(name, socket))
            .await?
            .map_err(|cause| match cause.kind() {
                std::io::ErrorKind::InvalidData => {
                    unreachable("another server answers at that address")
                        .with_remedy("have any proxy pass TLS through")
                }
                _ => unreachable(cause),
            })?;

    // The channel gets this one connection. The connector decides when to make another.
    let mut connection = Some(TokioIo::new(secured));
    let connect = move |_| std::future::ready(connection.take().ok_or("the connection is lost"));
    let endpoint = endpoint();
    let channel = in_time(endpoint.connect_with_connector(tower::service_fn(connect))).await?;
    channel.map_err(unreachable)
}

async fn in_time<T>(step: impl Future<Output = T>) -> Result<T> {
    let outcome = tokio::time::timeout(STEP_TIME, step).await;
    outcome.map_err(|_| unreachable("it does not answer"))
}

/// Returns the key of a request that got no answer, or saves a new one. So a repeat is the same request.
async fn next_key(folder: &CloudFolder) -> Result<KeyPair> {
    if let Some(saved) = folder.read::<String>(NEXT_KEY).await? {
        return KeyPair::from_pem(&saved).map_err(unusable_key);
    }
    let key = KeyPair::generate().map_err(unusable_key)?;
    folder.write(NEXT_KEY, &key.serialize_pem()).await?;
    Ok(key)
}

fn signing_request(key: &KeyPair) -> Result<String> {
    let request = CertificateParams::default().serialize_request(key);
    request
        .and_then(|request| request.pem())
        .map_err(unusable_key)
}

fn expiry_of(certificate: &pb::Certificate) -> Timestamp {
    let time = SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(certificate.expires_at));
    time.unwrap_or(SystemTime::UNIX_EPOCH).into()
}

fn unusable_key(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::new(ErrorKind::Config, "the connector's key cannot be used")
        .with_source(cause)
        .with_remedy("run `colossus cloud disconnect --forget`, and enroll again")
}
