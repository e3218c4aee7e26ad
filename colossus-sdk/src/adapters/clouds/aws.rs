//! Finds AWS credentials by the usual chain, and signs requests with them.

use std::time::{Duration, SystemTime};

use colossus_core::contracts::{Error, ErrorKind, Result, sha256_hex};
use colossus_core::gateway::Redactor;
use reqsign_aws_v4::{Credential, DefaultCredentialProvider, PercentEncodingMode, RequestSigner};
use reqsign_core::{Context, ProvideCredential, SignRequest};

use super::context::not_signed_in;

pub(super) const REMEDY: &str =
    "run `aws sso login`, or set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
/// How long a key without an expiry is kept. Another tool may rewrite its file.
const LASTING_KEY_LIFETIME: Duration = Duration::from_secs(15 * 60);

/// Asks the variables, the profile, SSO, a web identity, a process, the container and the instance.
pub(super) async fn find(
    context: &Context,
    redactor: &Redactor,
) -> Result<(Credential, SystemTime)> {
    let found = DefaultCredentialProvider::new()
        .provide_credential(context)
        .await;
    let Some(credential) = found.map_err(|cause| not_signed_in("AWS", cause, REMEDY))? else {
        return Err(
            Error::new(ErrorKind::Credential, "no AWS credentials were found").with_remedy(REMEDY),
        );
    };
    for secret in credential
        .session_token
        .iter()
        .chain([&credential.secret_access_key])
    {
        redactor.learn(secret);
    }
    let expires_at = match credential.expires_in {
        Some(time) => time.as_system_time(),
        None => SystemTime::now() + LASTING_KEY_LIFETIME,
    };
    Ok((credential, expires_at))
}

/// Adds a Signature Version 4 to a request, which covers its body too.
pub(super) async fn sign(
    context: &Context,
    credential: &Credential,
    service: &str,
    region: &str,
    request: &mut reqwest::Request,
) -> Result<()> {
    let unsigned = |cause| not_signed_in("AWS", cause, REMEDY);
    let body = request
        .body()
        .and_then(reqwest::Body::as_bytes)
        .unwrap_or_default();
    let head = http::Request::builder()
        .method(request.method())
        .uri(request.url().as_str())
        .header("x-amz-content-sha256", sha256_hex(body));
    let (mut head, ()) = head
        .body(())
        .map_err(|cause| unsigned(cause.into()))?
        .into_parts();
    head.headers.extend(request.headers().clone());

    // Every service but S3 encodes the path a second time.
    let encoding = if service == "s3" {
        PercentEncodingMode::Single
    } else {
        PercentEncodingMode::Double
    };
    let signer = RequestSigner::new(service, region).with_percent_encoding_mode(encoding);
    signer
        .sign_request(context, &mut head, Some(credential), None)
        .await
        .map_err(unsigned)?;
    // The client names the host itself, and HTTP/2 has no such header.
    head.headers.remove(http::header::HOST);
    *request.headers_mut() = head.headers;
    Ok(())
}
