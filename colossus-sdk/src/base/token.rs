//! Secrets that expire, and the host's callback that gives them.

use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use colossus_core::contracts::Result;
use zeroize::Zeroizing;

/// An access token, as the callback of [`Open::token_source`](crate::Open::token_source) returns it.
#[derive(Clone)]
pub struct Token {
    pub(crate) secret: Zeroizing<String>,
    pub(crate) expires_at: Option<SystemTime>,
}

/// The host's callback for a token.
pub(crate) type TokenSource =
    Arc<dyn Fn() -> Pin<Box<dyn Future<Output = Result<Token>> + Send>> + Send + Sync>;

impl Token {
    /// Makes a token that is used for one request.
    pub fn new(secret: impl Into<String>) -> Self {
        Self {
            secret: Zeroizing::new(secret.into()),
            expires_at: None,
        }
    }

    /// Says how long the token lasts. It is then used until shortly before that time is up.
    #[must_use]
    pub fn expires_in(mut self, lifetime: Duration) -> Self {
        self.expires_at = SystemTime::now().checked_add(lifetime);
        self
    }
}

impl std::fmt::Debug for Token {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("Token")
            .field("expires_at", &self.expires_at)
            .finish_non_exhaustive()
    }
}
