use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{RunId, SessionId};
use crate::domain::named;

/// The result of anything that Colossus does.
pub type Result<T, E = Error> = std::result::Result<T, E>;

named! {
    /// What went wrong, for code to act on.
    pub enum ErrorKind {
        /// The configuration, the home or the workspace cannot be used.
        Config = "config",
        /// Discovery found no configuration.
        Unconfigured = "unconfigured",
        /// A credential is missing or unusable.
        Credential = "credential",
        /// The host passed a value that makes no sense, such as a blank prompt.
        InvalidInput = "invalid_input",
        /// There is no such record, or it is another caller's.
        NotFound = "not_found",
        /// The grant, the access profile, the policy or an approver said no.
        Denied = "denied",
        /// Someone else holds the session or the store.
        Busy = "busy",
        /// The store could not be read or written.
        Storage = "storage",
        /// A stored record does not match its hash, or is missing.
        Damaged = "damaged",
        /// The keys are not those that protect the stored state.
WrongKey = "wrong_key",
/// What was to be put back has changed since.
Conflict = "conflict",
/// The provider could not be reached, or did not begin to answer.
        Unreachable = "unreachable",
        /// The provider did not finish its reply in time.
        Timeout = "timeout",
        /// The provider has no such model, or none for this account.
        UnknownModel = "unknown_model",
        /// The account's credit or quota is used up.
        NoCredit = "no_credit",
        /// The request is more than the model's window takes.
        ContextOverflow = "context_overflow",
        /// The provider no longer takes back its own hidden reasoning. The call is made once more without it.
        StaleReasoning = "stale_reasoning",
/// The provider does not take an image that the session holds.
RejectedImage = "rejected_image",
        /// Something answered that is not the provider's API, such as a proxy with a web page.
        UnexpectedResponse = "unexpected_response",
        /// The provider refused the credential.
        Authentication = "authentication",
        /// The provider asks for fewer requests.
        RateLimited = "rate_limited",
        /// The provider reported another error.
        Provider = "provider",
        /// The reply stopped before its end.
        IncompleteReply = "incomplete_reply",
        /// The reply was cut by the model's output limit.
        OutputLimit = "output_limit",
        /// The model or its provider declined to answer.
        Refusal = "refusal",
        /// A tool call names no tool, or its arguments do not fit the schema.
        InvalidToolCall = "invalid_tool_call",
        /// A tool failed.
        Tool = "tool",
        /// The run used all its turns.
        MaxTurns = "max_turns",
        /// The run or its caller used all its tokens.
        TokenBudget = "token_budget",
        /// The run or its caller cost all that it may.
        CostBudget = "cost_budget",
        /// The run's time ran out.
        Deadline = "deadline",
        /// The model's answer did not fit the type that was asked for, also after two corrections.
        InvalidOutput = "invalid_output",
        /// The run is parked until an approval is answered.
        Waiting = "waiting",
        /// The run was cancelled.
        Cancelled = "cancelled",
        /// The process that drove the run ended first.
        Interrupted = "interrupted",
        /// An effect may or may not have happened. It is never retried.
        OutcomeUnknown = "outcome_unknown",
    }
}

/// A failure, with its cause and what to do about it.
#[derive(Clone, Serialize, Deserialize, thiserror::Error)]
#[error(transparent)]
pub struct Error(Box<Detail>);

#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{message}{}", remedy.as_ref().map_or_else(String::new, |remedy| format!("; {remedy}")))]
struct Detail {
    kind: ErrorKind,
    message: String,
    remedy: Option<String>,
    retryable: bool,
    #[serde(skip)]
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
    #[serde(skip)]
    run: Option<(RunId, SessionId)>,
    #[serde(skip)]
    retry_after: Option<Duration>,
    /// What a provider was sent and answered, for a doctor that asked. It is never stored.
    #[serde(skip)]
    exchange: Option<String>,
}

impl Error {
    /// An error whose `message` names the cause.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        use ErrorKind::{Busy, IncompleteReply, RateLimited, Timeout, Unreachable};
        let retryable = matches!(kind, Busy | Unreachable | Timeout | RateLimited | IncompleteReply);
        Self(Box::new(Detail {
            kind,
            message: message.into(),
            remedy: None,
            retryable,
            source: None,
            run: None,
            retry_after: None,
            exchange: None,
        }))
    }

    /// Says what would fix it.
    pub fn with_remedy(mut self, remedy: impl Into<String>) -> Self {
        self.0.remedy = Some(remedy.into());
        self
    }

    /// Keeps the underlying error, and appends its root cause to the message.
    pub fn with_source(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        let mut root: &dyn std::error::Error = &source;
        while let Some(deeper) = root.source() {
            root = deeper;
        }
        self.0.message = format!("{}: {root}", self.0.message);
        self.0.source = Some(Arc::new(source));
        self
    }

    /// Overrides what the kind implies about retrying.
    pub fn with_retryable(mut self, retryable: bool) -> Self {
        self.0.retryable = retryable;
        self
    }

    /// Says how long the provider asks to be left alone.
    pub fn with_retry_after(mut self, wait: Duration) -> Self {
        self.0.retry_after = Some(wait);
        self
    }

    /// How long the provider asked to be left alone, if it said.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }

    #[doc(hidden)]
    pub fn with_exchange(mut self, exchange: String) -> Self {
        self.0.exchange = Some(exchange);
        self
    }

    #[doc(hidden)]
    pub fn exchange(&self) -> Option<&str> {
        self.0.exchange.as_deref()
    }

    pub(crate) fn after(mut self, earlier: &Error) -> Self {
        if self.message() != earlier.message() {
            self.0.message = format!("{} (at first: {})", self.message(), earlier.message());
        }
        self
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The cause, without the remedy.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// What would fix it, where that is known.
    pub fn remedy(&self) -> Option<&str> {
        self.0.remedy.as_deref()
    }

    /// Whether the same request may succeed later.
    pub fn is_retryable(&self) -> bool {
        self.0.retryable
    }

    /// The run that ended this way, if one had started.
    pub fn run_id(&self) -> Option<RunId> {
        self.0.run.map(|(run, _)| run)
    }

    /// The session of that run, which can be continued.
    pub fn session_id(&self) -> Option<SessionId> {
        self.0.run.map(|(_, session)| session)
    }

    #[doc(hidden)]
    pub fn in_run(mut self, run: RunId, session: SessionId) -> Self {
        self.0.run = Some((run, session));
        self
    }

    /// Rewrites the texts. A source cannot be rewritten, so one that `rewrite` would change is dropped.
    pub(crate) fn rewritten(mut self, rewrite: impl Fn(String) -> String) -> Self {
        let detail = &mut *self.0;
        detail.message = rewrite(std::mem::take(&mut detail.message));
        detail.remedy = detail.remedy.take().map(&rewrite);
        detail.exchange = detail.exchange.take().map(&rewrite);
        detail.source.take_if(|source| {
            let text = format!("{source} {source:?}");
            rewrite(text.clone()) != text
        });
        self
    }
}

/// As readable as `Display`, because this is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} ({})", self.kind())
    }
}
