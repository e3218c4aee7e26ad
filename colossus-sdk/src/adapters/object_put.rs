//! Writes an object that may not replace anything, in the dialect of each kind of storage.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use colossus_core::contracts::{Error, ErrorKind, Result};
use reqwest::RequestBuilder;
use sha2::{Digest, Sha256};

use super::Connector;
use super::service_reply::read_body;
use super::tls::no_client;
use crate::config::{ExporterKind, ExporterSettings};

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REFUSAL_BYTES: usize = 64 << 10;
/// What Azure answers for a blob that exists. Its other conflicts mean that nothing was stored.
const AZURE_EXISTS: [&str; 2] = ["BlobAlreadyExists", "BlobImmutableDueToPolicy"];

/// Sends a batch with a `PUT`.
///
/// A batch's name holds its last record's hash, so "already there" means that it arrived before a
/// crash.
pub(super) async fn put_once(
    settings: &ExporterSettings,
    connector: &Connector,
    url: &str,
    lines: String,
) -> Result<()> {
    let failed = |how: String| {
        Error::new(ErrorKind::Storage, format!("the export to {url} {how}"))
            .with_remedy("check audit.exporter, then drain again")
    };
    let unanswered =
        |cause: reqwest::Error| failed("got no answer".into()).with_source(cause.without_url());

    let client = connector
        .tls
        .client_for(&url.parse().map_err(no_client)?)
        .await?;
    let request = client
        .put(url)
        .header("content-type", "application/x-ndjson")
        .timeout(TIMEOUT);
    let mut request = in_dialect(request, settings.kind, &lines).body(lines);
    if let Some(reference) = &settings.credential_reference {
        request = request.bearer_auth(connector.credentials.resolve(reference).await?.as_str());
    }
    #[cfg_attr(
        not(feature = "__clouds"),
        expect(unused_mut, reason = "only a cloud signs it")
    )]
    let mut request = request.build().map_err(unanswered)?;
    #[cfg(feature = "__clouds")]
    if let (Some(cloud), None) = (settings.kind.cloud(), &settings.credential_reference) {
        let service = super::clouds::Service::Storage;
        connector
            .clouds
            .authorize(cloud, service, settings.region.as_deref(), &mut request)
            .await?;
    }

    let response = client.execute(request).await.map_err(unanswered)?;
    let status = response.status();
    if status.is_success() || status == 412 {
        return Ok(());
    }
    let body = read_body(response, MAX_REFUSAL_BYTES)
        .await
        .unwrap_or_default();
    match error_code(&String::from_utf8_lossy(&body)) {
        Some(code) if AZURE_EXISTS.contains(&code) => Ok(()),
        Some(code) => Err(failed(format!("was answered with {status}, {code}"))),
        None => Err(failed(format!("was answered with {status}"))),
    }
}

/// Adds the guard against replacing, and whatever else this kind of storage needs.
fn in_dialect(request: RequestBuilder, kind: ExporterKind, lines: &str) -> RequestBuilder {
    if kind == ExporterKind::GoogleStorage {
        return request.header("x-goog-if-generation-match", "0");
    }
    let request = request.header("if-none-match", "*");
    match kind {
        // A bucket with Object Lock needs a checksum.
        ExporterKind::S3 => request.header(
            "x-amz-checksum-sha256",
            BASE64_STANDARD.encode(Sha256::digest(lines)),
        ),
        ExporterKind::AzureBlob => request
            .header("x-ms-blob-type", "BlockBlob")
            .header("x-ms-version", "2023-11-03"),
        _ => request,
    }
}

/// Returns the `Code` of the XML error that all three clouds answer with.
fn error_code(body: &str) -> Option<&str> {
    let (code, _) = body.split_once("<Code>")?.1.split_once("</Code>")?;
    let is_name = code.len() <= 64 && code.bytes().all(|byte| byte.is_ascii_alphanumeric());
    is_name.then_some(code)
}
