//! An open connection to a server, and the requests that are sent over it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use colossus_core::contracts::{Error, ErrorKind, Result};
use colossus_core::domain::clip;
use rmcp::model::{ClientRequest, CustomRequest, ServerResult};
use rmcp::service::{PeerRequestOptions, RunningService};
use rmcp::{RoleClient, ServiceError};
use serde_json::{Map, Value, json};
use tokio::time::{Instant, timeout};

use super::elicitation::User;
use super::failure::{server_error, unauthorised, with_causes};
use super::handler::{Handler, Interim};
use super::listing::Listing;
use crate::adapters::process::server::Process;

/// A server that is merely slow with one call still answers a ping in this time.
const PING_TIMEOUT: Duration = Duration::from_secs(1);

/// How long reports of progress can keep a request alive, unless its timeout is longer still.
const MAX_REQUEST_TIME: Duration = Duration::from_secs(3600);
/// How often a server may answer one request by asking for input.
const MAX_INPUT_ROUNDS: usize = 8;
const MAX_INSTRUCTIONS_BYTES: usize = 4000;

/// rmcp's side of a connection whose handshake is done.
pub(super) type Service = RunningService<RoleClient, Handler>;

/// A connection to a server. Dropping it ends the server's process, if it has one.
pub(super) struct Connection {
    server_name: String,
    service: Service,
    process: Option<Process>,
    is_broken: AtomicBool,
    /// When the token that it sends must be replaced.
    pub renew_at: Option<SystemTime>,
    /// The server's tools, once it has been asked for them.
    pub listing: tokio::sync::Mutex<Option<Arc<Listing>>>,
}

/// How the wait for a request's answer ended.
enum Ending {
    Answered(Box<ServerResult>),
    Failed(Box<ServiceError>),
    TimedOut,
    Cancelled,
}

impl Connection {
    pub fn new(server_name: String, service: Service, process: Option<Process>) -> Self {
        Self {
            server_name,
            service,
            process,
            is_broken: AtomicBool::new(false),
            renew_at: None,
            listing: tokio::sync::Mutex::default(),
        }
    }

    pub fn is_usable(&self) -> bool {
        let is_due = self.renew_at.is_some_and(|time| time <= SystemTime::now());
        !is_due && !self.is_broken.load(Relaxed) && !self.service.is_transport_closed()
    }

    /// What the server says of how to use it.
    pub fn instructions(&self) -> Option<String> {
        let info = self.service.peer_info()?;
        let text = info
            .instructions
            .as_deref()
            .filter(|text| !text.trim().is_empty())?;
        Some(clip(text, MAX_INSTRUCTIONS_BYTES).into_owned())
    }

    /// Whether the server has declared a capability such as `resources`.
    pub fn offers(&self, capability: &str) -> bool {
        self.service
            .peer_info()
            .is_some_and(|info| json!(info.capabilities)[capability].is_object())
    }

    /// Sends a request, and again with the `user`'s answers for as long as the server asks for input
    /// instead of doing it. Returns the result as JSON.
    pub async fn exchange(
        &self,
        method: &str,
        mut parameters: Value,
        limit: Duration,
        user: Option<&User<'_>>,
    ) -> Result<Value> {
        let refusal = |what: &str| server_error(&self.server_name, ErrorKind::Tool, what);
        for _ in 0..=MAX_INPUT_ROUNDS {
            // A listing is read as plain JSON, so that one malformed entry does not cost the rest.
            let request = if method.ends_with("/list") {
                ClientRequest::CustomRequest(CustomRequest::new(method, Some(parameters.clone())))
            } else {
                let typed = serde_json::from_value(json!({"method": method, "params": parameters}));
                typed.map_err(|cause| refusal("cannot be sent that").with_source(cause))?
            };
            let mut result = json!(self.request(request, limit, user).await?);
            if result["resultType"] != "input_required" {
                return Ok(result);
            }
            let mut answers = Map::new();
            for (key, asked) in result["inputRequests"].as_object().into_iter().flatten() {
                let answer = match user {
                    _ if asked["method"] != "elicitation/create" => {
                        return Err(refusal(
                            "asks for a model or for roots, which Colossus does not offer",
                        ));
                    }
                    Some(user) => user
                        .call
                        .cancellation()
                        .run_until_cancelled(user.elicit(&asked["params"]))
                        .await
                        .ok_or_else(|| refusal("was given no answer"))?,
                    None => json!({"action": "cancel"}),
                };
                answers.insert(key.clone(), answer);
            }
            parameters["inputResponses"] = answers.into();
            if let Some(fields) = parameters.as_object_mut() {
                fields.remove("requestState");
                fields.extend(
                    result
                        .as_object_mut()
                        .and_then(|result| result.remove_entry("requestState")),
                );
            }
        }
        Err(refusal("keeps asking for input"))
    }

    /// Does that for a request which changes nothing, and so has no outcome to be in doubt about.
    pub async fn read(
        &self,
        method: &str,
        parameters: Value,
        limit: Duration,
        user: Option<&User<'_>>,
    ) -> Result<Value> {
        match self.exchange(method, parameters, limit, user).await {
            Err(error) if error.kind() == ErrorKind::OutcomeUnknown => {
                Err(Error::new(ErrorKind::Tool, error.message()))
            }
            answer => answer,
        }
    }

    /// Whether the server has said that its tools changed, since this was last asked.
    pub fn take_list_change(&self) -> bool {
        self.service.service().has_list_changed.swap(false, Relaxed)
    }

    /// Sends a request once. The `user`'s call receives its progress, and can cancel it.
    ///
    /// An error is `OutcomeUnknown`, unless the server said that it did not carry the request out.
    async fn request(
        &self,
        request: ClientRequest,
        limit: Duration,
        user: Option<&User<'_>>,
    ) -> Result<ServerResult> {
        match self.send_and_wait(request, limit, user).await {
            Ending::Answered(result) => Ok(*result),
            Ending::Failed(cause) => Err(self.explain(*cause).await),
            Ending::Cancelled => Err(self.outcome_unknown("was told to cancel the call".into())),
            Ending::TimedOut => {
                let millis = limit.as_millis();
                let what = format!("did not answer in {millis} ms, which its timeoutMs sets");
                if self.answers_ping().await {
                    Err(self.outcome_unknown(what))
                } else {
                    Err(self.give_up(what).await)
                }
            }
        }
    }

    /// Waits for the answer to a request, and tells the server if it stops waiting. Progress, and a
    /// person's answer, start the time `limit` afresh.
    async fn send_and_wait(
        &self,
        request: ClientRequest,
        limit: Duration,
        user: Option<&User<'_>>,
    ) -> Ending {
        let mut registration = self.service.service().register(user.map(|user| user.call));
        let sending = self
            .service
            .send_request_with_option(request, PeerRequestOptions::no_options());
        let mut handle = match timeout(limit, sending).await {
            Ok(Ok(handle)) => handle,
            Ok(Err(cause)) => return Ending::Failed(cause.into()),
            Err(_elapsed) => return Ending::TimedOut,
        };
        registration.set_token(handle.progress_token.clone());

        let mut last_deadline = Instant::now() + limit.max(MAX_REQUEST_TIME);
        let waiting = async {
            loop {
                let deadline = last_deadline.min(Instant::now() + limit);
                let interim = tokio::select! {
                biased;
                () = tokio::time::sleep_until(deadline) => return Ending::TimedOut,
                Some(interim) = registration.inbox.recv() => interim,
                answer = &mut handle.rx => return match answer.unwrap_or(Err(ServiceError::TransportClosed)) {
                Ok(result) => Ending::Answered(result.into()),
                Err(cause) => Ending::Failed(cause.into()),
                },
                };
                match (interim, user) {
                    (Interim::Progress(line), Some(user)) => user.call.progress(&line),
                    (Interim::Question(request, answer), Some(user)) => {
                        let asked_at = Instant::now();
                        let _ = answer.send(user.elicit(&request).await);
                        last_deadline += asked_at.elapsed();
                    }
                    (_, None) => {}
                }
            }
        };
        let ending = match user {
            Some(user) => user
                .call
                .cancellation()
                .run_until_cancelled(waiting)
                .await
                .unwrap_or(Ending::Cancelled),
            None => waiting.await,
        };
        if matches!(ending, Ending::TimedOut | Ending::Cancelled) {
            let _ = timeout(PING_TIMEOUT, handle.cancel(None)).await;
        }
        ending
    }

    /// Makes the error for a request that failed, and marks the connection if it is now useless.
    async fn explain(&self, cause: ServiceError) -> Error {
        let what = match cause {
            ServiceError::McpError(refusal) => {
                let what = format!("refused: {}", clip(&refusal.message, 2000));
                return server_error(&self.server_name, ErrorKind::Tool, what);
            }
            cause if cause.is_authorization_required() || cause.auth_challenge().is_some() => {
                self.is_broken.store(true, Relaxed);
                return unauthorised(&self.server_name, cause.auth_challenge());
            }
            ServiceError::ResponseTooLarge { max_line_length } => {
                let mebibytes = max_line_length >> 20;
                format!("sent a message over the limit of {mebibytes} MiB")
            }
            ServiceError::TransportClosed => "ended before it answered".into(),
            ServiceError::TransportSend(cause) => {
                format!("gave no usable answer: {}", with_causes(&*cause.error))
            }
            cause => format!("gave no usable answer: {}", with_causes(&cause)),
        };
        self.give_up(what).await
    }

    /// Whether the server is alive. An error for an answer shows that too.
    async fn answers_ping(&self) -> bool {
        let ping = ClientRequest::PingRequest(Default::default());
        let answer = timeout(PING_TIMEOUT, self.service.send_request(ping)).await;
        matches!(answer, Ok(Ok(_) | Err(ServiceError::McpError(_))))
    }

    /// Marks the connection as broken, so that the next call makes a new one, and says why.
    async fn give_up(&self, what: String) -> Error {
        self.is_broken.store(true, Relaxed);
        self.outcome_unknown(what + &last_output(self.process.as_ref()).await)
    }

    fn outcome_unknown(&self, what: String) -> Error {
        server_error(&self.server_name, ErrorKind::OutcomeUnknown, what)
    }
}

/// Returns the end of what a server's process wrote to stderr, to be added to an error.
pub(super) async fn last_output(process: Option<&Process>) -> String {
    match process {
        Some(process) => process.stop_and_describe().await,
        None => String::new(),
    }
}
