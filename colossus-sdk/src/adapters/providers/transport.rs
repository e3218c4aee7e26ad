//! Sends a model's request over HTTP, and feeds the response to its format.

use std::marker::PhantomData;
use std::pin::pin;
use std::sync::atomic::Ordering;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use colossus_core::contracts::{Error, ErrorKind, Result};
use colossus_core::ports::{ModelRequest, Permit, Provider, Reply};
use futures_util::{Stream, StreamExt, stream};
use reqwest::header::HeaderName;
use serde_json::Value;

use super::connection::Connection;
use super::format::{Format, Profile, not_a_reply};
use super::media::blame_documents;
use super::strict::strict;
use super::tool_schemas::with_own_names;
use super::truncation::{check_fits, check_not_cut, check_not_filled};
use super::window::OllamaWindow;
use crate::adapters::http::{Body, Shape, incomplete, nothing, window_in};
use crate::adapters::sse::events;
use crate::config::ModelLimits;
use crate::config::presets::LocalServer;
use crate::config::quirks::SchemaSupport;

/// How long to wait for the end of a body after its last event. A connection is reused only if that
/// end was read, and it comes at once or never.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(20);

/// How often a provider may pause one reply, as it does in a long search.
const MAX_PAUSES: usize = 8;

/// A provider that speaks the format `F`.
pub(super) struct HttpProvider<F> {
    connection: Connection,
    profile: Profile,
    /// Present if the server is Ollama.
    window: Option<OllamaWindow>,
    format: PhantomData<fn() -> F>,
}

impl<F> HttpProvider<F> {
    pub fn new(connection: Connection, profile: Profile) -> Self {
        let is_ollama = connection.server == Some(LocalServer::Ollama);
        Self {
            connection,
            profile,
            window: is_ollama.then(OllamaWindow::default),
            format: PhantomData,
        }
    }
}

impl<F: Format> HttpProvider<F> {
    /// Sends the request, and again for as long as the provider only pauses its reply. Returns the
    /// size of the last body that was sent.
    async fn exchange(
        &self,
        request: &mut ModelRequest<'_>,
        reply: &mut Reply<'_>,
    ) -> Result<usize> {
        let url = self.connection.endpoint.url(&F::path(&self.profile));
        let mut headers = F::headers(&self.profile);
        if let (Some(name), Some(session)) =
            (self.profile.quirks.session_header, request.session_id())
        {
            headers.extend(
                session
                    .to_string()
                    .parse()
                    .ok()
                    .map(|id| (HeaderName::from_static(name), id)),
            );
        }

        let mut format = F::new(request, &self.profile);
        for _ in 0..=MAX_PAUSES {
            let json = format.encode(request, &self.profile);
            let sent_bytes = json.len();
            let mut body = self
                .connection
                .send(url.clone(), headers.clone(), Some(json))
                .await?;
            read(&mut format, &mut body, reply)
                .await
                .map_err(|error| body.explain(error))?;
            if format.resume_if_paused(reply) {
                reply.next_request();
                continue;
            }

            for call in format.finish(reply).map_err(|error| body.explain(error))? {
                let arguments =
                    with_own_names(&call, request, &self.profile).unwrap_or(call.arguments);
                reply.call(call.id, call.name, arguments);
            }
            return Ok(sent_bytes);
        }
        let cause = format!("the provider paused one reply more than {MAX_PAUSES} times");
        Err(Error::new(ErrorKind::Provider, cause)
            .with_remedy("resume the run, or ask for less at once"))
    }
}

#[async_trait]
impl<F: Format> Provider for HttpProvider<F> {
    async fn generate(
        &self,
        permit: Permit<ModelRequest<'_>>,
        reply: &mut Reply<'_>,
    ) -> Result<()> {
        let mut request = permit.into_request();
        let window = match &self.window {
            Some(window) => window.ask(&self.connection, request.model()).await?,
            None => None,
        };
        if let Some(window) = window {
            check_fits(&request, window)?;
        }

        let exchanged = self.exchange(&mut request, reply).await;
        let sent_bytes = exchanged.map_err(|error| {
            if let Some(window) = window_in(&error) {
                self.profile.learned_window.store(window, Ordering::Relaxed);
            }
            blame_documents(error, &request, &self.profile)
        })?;

        if let Some(window) = window {
            check_not_filled(reply.reported_usage(), window)?;
        }
        check_not_cut(&request, sent_bytes, reply.reported_usage())
    }

    fn check(&self) -> Result<()> {
        self.connection.endpoint.check()
    }

    fn learned_input_budget(&self) -> Option<u64> {
        self.profile.learned_limits().map(ModelLimits::input_budget)
    }

    fn takes_output_schema(&self, schema: &Value, with_tools: bool) -> bool {
        let support = self.profile.quirks.schema;
        let is_known_to = support == SchemaSupport::Always
            || (support == SchemaSupport::WithoutTools && !with_tools);
        let stated = self.profile.model.capabilities.structured_output;
        stated.unwrap_or(is_known_to) && strict(schema).is_some()
    }
}

/// Reads a response, whether it is streamed or whole, into `reply`.
async fn read(format: &mut impl Format, body: &mut Body<'_>, reply: &mut Reply<'_>) -> Result<()> {
    let streamed = match body.shape().await? {
        Shape::Json => return format.whole(&body.whole().await?, reply),
        Shape::Events => read_events(format, events(chunks(body)), reply).await,
        #[cfg(feature = "aws")]
        Shape::Frames => {
            read_events(format, crate::adapters::http::frames(chunks(body)), reply).await
        }
        Shape::Other => return Err(not_a_reply(&body.start().await)),
    };
    match streamed {
        // A stream that breaks off after the reply's end has lost at most the usage.
        Err(error) if format.has_ended() && is_break(&error) => Ok(()),
        outcome => outcome,
    }
}

fn chunks<'a, 'b>(body: &'a mut Body<'b>) -> impl Stream<Item = Result<Bytes>> + use<'a, 'b> {
    stream::try_unfold(body, |body| async move {
        Ok(body.chunk().await?.map(|chunk| (chunk, body)))
    })
}

fn is_break(error: &Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::IncompleteReply | ErrorKind::Timeout
    )
}

/// Feeds a stream's events to its format, up to the last one.
async fn read_events(
    format: &mut impl Format,
    events: impl Stream<Item = Result<String>>,
    reply: &mut Reply<'_>,
) -> Result<()> {
    let mut events = pin!(events);
    let mut has_begun = false;
    while let Some(data) = events.next().await {
        let data = data?;
        let data = data.trim();
        if data.is_empty() || data == "ping" {
            continue;
        }
        if data == "[DONE]" && !has_begun {
            break;
        }
        has_begun = true;
        let is_last = format.event(data.as_bytes(), reply)?;
        if is_last {
            let _ = tokio::time::timeout(DRAIN_TIMEOUT, events.next()).await;
            return Ok(());
        }
    }
    Err(if has_begun { incomplete() } else { nothing() })
}
