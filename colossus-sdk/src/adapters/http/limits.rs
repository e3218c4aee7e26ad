//! How long a provider may take and how much it may send, and the errors for going past that.

use std::time::Duration;

use colossus_core::contracts::{Error, ErrorKind, Result};
use tokio::time::Instant;

use crate::config::ProviderProfile;

/// The bounds on each exchange with one provider.
pub(super) struct Limits {
    /// The provider's origin, by which errors name it.
    pub origin: String,
    /// How long a whole exchange may take.
    pub timeout: Duration,
    /// How long the provider may send nothing.
    idle_timeout: Duration,
    max_bytes: usize,
}

impl Limits {
    pub fn new(origin: String, profile: &ProviderProfile) -> Self {
        Self {
            origin,
            timeout: Duration::from_millis(profile.timeout_ms),
            idle_timeout: Duration::from_millis(profile.idle_timeout_ms),
            max_bytes: profile.max_response_bytes,
        }
    }

    /// Waits for the next part of an exchange, until its `deadline` or for the idle timeout.
    ///
    /// `has_begun` says whether any of the reply has arrived.
    pub async fn wait<T>(
        &self,
        deadline: Instant,
        has_begun: bool,
        work: impl Future<Output = T>,
    ) -> Result<T> {
        let now = Instant::now();
        let idle_deadline = now + self.idle_timeout;
        // A timeout polls its work first, so a server that never pauses would never meet it.
        if now < deadline
            && let Ok(done) = tokio::time::timeout_at(deadline.min(idle_deadline), work).await
        {
            return Ok(done);
        }
        if deadline <= idle_deadline {
            Err(self.too_slow())
        } else {
            Err(self.silent(has_begun))
        }
    }

    /// Fails if a reply of so many bytes is too large.
    pub fn check_size(&self, bytes: usize) -> Result<()> {
        let limit = self.max_bytes;
        if bytes <= limit {
            return Ok(());
        }
        let cause = format!("the provider's reply is over the limit of {limit} bytes");
        Err(Error::new(ErrorKind::Provider, cause)
            .with_remedy("check the base URL, or raise the provider's maxResponseBytes"))
    }

    fn too_slow(&self) -> Error {
        let millis = self.timeout.as_millis();
        let cause = format!("{} did not finish its reply in {millis} ms", self.origin);
        Error::new(ErrorKind::Timeout, cause)
            .with_remedy("try again, or raise the provider's timeoutMs")
    }

    fn silent(&self, has_begun: bool) -> Error {
        let kind = if has_begun {
            ErrorKind::Timeout
        } else {
            ErrorKind::Unreachable
        };
        let millis = self.idle_timeout.as_millis();
        Error::new(
            kind,
            format!("{} sent nothing for {millis} ms", self.origin),
        )
        .with_remedy("try again, or raise the provider's idleTimeoutMs")
    }
}
