//! Gives the credential providers their files, variables, commands and HTTP.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use colossus_core::contracts::{Error, ErrorKind};
use reqsign_command_execute_tokio::TokioCommandExecute;
use reqsign_core::{Context, FileRead, HttpSend, OsEnv};
use url::Url;

use crate::adapters::service_reply::{no_answer, read_body};
use crate::adapters::tls::{Tls, no_client};
use crate::base::blocking;
use crate::config::is_loopback;
use crate::home::{Links, read_text};

const MAX_BYTES: usize = 1 << 20;
const TIMEOUT: Duration = Duration::from_secs(30);
/// A metadata service answers at once. Off its cloud, its address often answers nothing.
const METADATA_CONNECT_TIMEOUT: Duration = Duration::from_secs(1);

/// Makes a context whose requests trust the workspace's authorities.
pub(super) fn context(tls: &Arc<Tls>) -> Context {
    let context = Context::new()
        .with_env(OsEnv)
        .with_file_read(Files)
        .with_http_send(Http(tls.clone()))
        .with_command_execute(TokioCommandExecute);
    #[cfg(any(feature = "aws", feature = "google"))]
    let context = context.with_crypto(super::crypto::Ring);
    context
}

/// Makes the error for a sign-in that failed. One that could not reach its server may be retried.
pub(super) fn not_signed_in(cloud: &str, cause: reqsign_core::Error, remedy: &str) -> Error {
    let kind = if cause.is_retryable() {
        ErrorKind::Unreachable
    } else {
        ErrorKind::Credential
    };
    Error::new(kind, format!("cannot sign in to {cloud}: {cause}")).with_remedy(remedy)
}

#[derive(Debug)]
struct Files;

impl FileRead for Files {
    async fn file_read(&self, path: &str) -> reqsign_core::Result<Vec<u8>> {
        let owned_path = std::path::PathBuf::from(path);
        match blocking(move || read_text(&owned_path, MAX_BYTES as u64, Links::Follow)).await {
            Ok(Some(text)) => Ok(text.trim_start_matches('\u{feff}').into()),
            Ok(None) => {
                let missing = reqsign_core::Error::config_invalid(format!("{path} does not exist"));
                Err(missing.with_source(std::io::Error::from(std::io::ErrorKind::NotFound)))
            }
            Err(error) => Err(reqsign_core::Error::config_invalid(error.message())),
        }
    }
}

struct Http(Arc<Tls>);

impl std::fmt::Debug for Http {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Http")
    }
}

impl HttpSend for Http {
    async fn http_send(
        &self,
        request: http::Request<Bytes>,
    ) -> reqsign_core::Result<http::Response<Bytes>> {
        self.send(request).await.map_err(|error| {
            reqsign_core::Error::unexpected(error.message()).set_retryable(error.is_retryable())
        })
    }
}

impl Http {
    async fn send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, Error> {
        let mut request = reqwest::Request::try_from(request).map_err(no_answer)?;
        *request.timeout_mut() = Some(TIMEOUT);
        let is_metadata = is_metadata_service(request.url());
        let client = if is_metadata {
            let builder = self.0.client(false).await?.no_proxy();
            builder
                .connect_timeout(METADATA_CONNECT_TIMEOUT)
                .build()
                .map_err(no_client)?
        } else {
            self.0.client_for(request.url()).await?
        };
        let answer = client.execute(request).await;
        let answer = answer.map_err(|cause| no_answer(cause).with_retryable(!is_metadata))?;

        let mut response = http::Response::new(Bytes::new());
        *response.status_mut() = answer.status();
        *response.headers_mut() = answer.headers().clone();
        *response.body_mut() = read_body(answer, MAX_BYTES).await?.into();
        Ok(response)
    }
}

/// Only a machine's own metadata service is asked for a credential over plain HTTP. No proxy can
/// reach it, or should see its answer.
fn is_metadata_service(url: &Url) -> bool {
    url.scheme() == "http" && !is_loopback(url)
}
