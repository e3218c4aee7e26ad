//! The transport that came before streamable HTTP. The server speaks on one stream of events, whose
//! first says where to post to it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use colossus_core::contracts::{Error, ErrorKind, Result};
use futures_util::{Stream, StreamExt, stream};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap};
use reqwest::{Client, Response, StatusCode};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};
use url::Url;

use super::failure::{server_error, unauthorised, with_causes};
use super::lines::{MAX_MESSAGE_BYTES, PIPE_BYTES, replace_lone_surrogates};
use crate::adapters::sse::events;

/// Opens the stream, and returns a pipe that carries one message on each line, both ways. A failure
/// in either direction closes it.
pub(super) async fn open(
    name: &str,
    client: Client,
    url: Url,
    headers: HeaderMap,
) -> Result<DuplexStream> {
    let failure = |what: String| {
        server_error(name, ErrorKind::Tool, what).with_remedy("check its url and its transport")
    };
    let request = client
        .get(url.clone())
        .headers(headers.clone())
        .header(ACCEPT, "text/event-stream");
    let response = request.send().await.map_err(|cause| {
        failure(format!(
            "cannot be reached: {}",
            with_causes(&cause.without_url())
        ))
    })?;
    match response.status() {
        StatusCode::OK => {}
        StatusCode::UNAUTHORIZED => return Err(unauthorised(name, None)),
        status => return Err(failure(format!("answered {status}"))),
    }
    let mut messages = Box::pin(bounded_events(response));
    let named = messages
        .next()
        .await
        .and_then(Result::ok)
        .and_then(|path| url.join(path.trim()).ok());
    // The headers may hold a credential, which no other origin may get.
    let endpoint = named.filter(|endpoint| endpoint.origin() == url.origin());
    let endpoint = endpoint.ok_or_else(|| failure("named no endpoint at its own origin".into()))?;

    let (pipe, own_end) = tokio::io::duplex(PIPE_BYTES);
    let (from_client, mut to_client) = tokio::io::split(own_end);
    let receiving = async move {
        loop {
            let mut line = messages.next().await?.ok()?.replace('\n', " ").into_bytes();
            replace_lone_surrogates(&mut line);
            line.push(b'\n');
            to_client.write_all(&line).await.ok()?;
        }
    };
    let sending = async move {
        let mut lines = BufReader::new(from_client).lines();
        loop {
            let line = lines.next_line().await.ok()??;
            let request = client
                .post(endpoint.clone())
                .headers(headers.clone())
                .header(CONTENT_TYPE, "application/json");
            request
                .body(line)
                .send()
                .await
                .ok()?
                .error_for_status()
                .ok()?;
        }
    };
    tokio::spawn(async move {
        let _: Option<()> = tokio::select! { ended = receiving => ended, ended = sending => ended };
    });
    Ok(pipe)
}

/// Returns the data of each event. The stream fails at one that is over the limit.
fn bounded_events(response: Response) -> impl Stream<Item = Result<String>> {
    let unfinished_bytes = Arc::new(AtomicUsize::new(0));
    let chunks = stream::try_unfold(
        (response, unfinished_bytes.clone()),
        |(mut response, bytes)| async move {
            let broken = || Error::new(ErrorKind::Tool, "the stream broke off");
            let Some(chunk) = response.chunk().await.map_err(|_| broken())? else {
                return Ok(None);
            };
            if bytes.fetch_add(chunk.len(), Relaxed) > MAX_MESSAGE_BYTES {
                return Err(broken());
            }
            Ok(Some((chunk, (response, bytes))))
        },
    );
    events(chunks).inspect(move |_| unfinished_bytes.store(0, Relaxed))
}
