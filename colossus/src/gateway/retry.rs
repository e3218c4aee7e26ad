//! What follows a model call that failed before it said anything: a wait and the same model, or a
//! fallback.

use std::time::Duration;

use super::EffectContext;
use super::supervise::cancelled;
use crate::contracts::{Error, ErrorKind, Result, RunEvent};
use crate::ports::Route;

const FIRST_WAIT: Duration = Duration::from_millis(500);
/// A provider that asks for a longer wait is not waited for.
const MAX_WAIT: Duration = Duration::from_secs(60);

/// The failed attempts at one model call.
#[derive(Default)]
pub(crate) struct Attempts {
    /// How often the current route has been tried again.
    retries: u32,
    first_error: Option<Error>,
}

impl Attempts {
    /// Returns once it is time to try again after an error: with a fallback, or with `None` for the
    /// same route. Fails if nothing is left to try.
    pub async fn after<'a>(
        &mut self,
        context: &EffectContext,
        route: &'a Route,
        error: Error,
    ) -> Result<Option<&'a Route>> {
        use ErrorKind as Kind;
        let is_outage = match error.kind() {
            Kind::Unreachable
            | Kind::RateLimited
            | Kind::Provider
            | Kind::UnexpectedResponse
            | Kind::IncompleteReply => true,
            // The provider may still be at work on it, and another try would take as long.
            Kind::Timeout => false,
            Kind::Authentication | Kind::Credential | Kind::NoCredit | Kind::UnknownModel => false,
            _ => return Err(error),
        };
        let asked_wait = error.retry_after().unwrap_or_default();
        let may_retry = is_outage
            && error.is_retryable()
            && self.retries < route.max_retries
            && asked_wait <= MAX_WAIT;

        let mut fallback = None;
        let mut delay = Duration::ZERO;
        if may_retry {
            delay = self.backoff(asked_wait);
            self.retries += 1;
        } else if route.fallback.is_some() {
            fallback = route.fallback.as_deref();
            self.retries = 0;
        } else {
            return Err(match &self.first_error {
                Some(first) => error.after(first),
                None => error,
            });
        }

        self.first_error.get_or_insert_with(|| error.clone());
        context.emit(|| RunEvent::Retry {
            error,
            model: fallback.unwrap_or(route).model.clone(),
            delay,
        });
        let waiting = context
            .cancel
            .run_until_cancelled(tokio::time::sleep(delay));
        waiting.await.ok_or_else(cancelled)?;
        Ok(fallback)
    }

    /// Returns a wait that doubles with each retry, and is at least what the provider asked for.
    /// Half of it is random, so that many runs do not all return at once.
    fn backoff(&self, asked_wait: Duration) -> Duration {
        let half = (FIRST_WAIT * 2_u32.pow(self.retries.min(7))).min(MAX_WAIT) / 2;
        let random_fraction = f64::from(getrandom::u32().unwrap_or(0) % 1000) / 1000.0;
        asked_wait.max(half) + half.mul_f64(random_fraction)
    }
}
