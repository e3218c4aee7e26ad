//! Keeps a credential that expires, and gets the next one in time.

use std::time::{Duration, SystemTime};

use colossus_core::contracts::Result;
use tokio::sync::Mutex;

/// How long before its end a credential is renewed. One that lasts less than twice this is renewed
/// halfway.
const RENEW_BEFORE: Duration = Duration::from_secs(5 * 60);

/// The latest credential of one source. Times are the wall clock's, which goes on while a laptop
/// sleeps.
pub(crate) struct Renewed<T>(Mutex<Option<Kept<T>>>);

struct Kept<T> {
    value: T,
    renew_at: SystemTime,
    expires_at: SystemTime,
}

impl<T> Default for Renewed<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T: Clone> Renewed<T> {
    /// Returns the kept credential, or else the one that `fetch` gives with its expiry. If renewing
    /// fails, the old one serves until it expires.
    pub async fn get(&self, fetch: impl Future<Output = Result<(T, SystemTime)>>) -> Result<T> {
        let mut kept = self.0.lock().await;
        if let Some(kept) = &*kept
            && SystemTime::now() < kept.renew_at
        {
            return Ok(kept.value.clone());
        }
        match fetch.await {
            Ok((value, expires_at)) => {
                let lifetime = expires_at
                    .duration_since(SystemTime::now())
                    .unwrap_or_default();
                let renew_at = expires_at - RENEW_BEFORE.min(lifetime / 2);
                *kept = Some(Kept {
                    value: value.clone(),
                    renew_at,
                    expires_at,
                });
                Ok(value)
            }
            Err(error) => match &*kept {
                Some(old) if SystemTime::now() < old.expires_at => Ok(old.value.clone()),
                _ => Err(error),
            },
        }
    }

    /// Drops the kept credential, because a server has refused it.
    #[cfg(feature = "__providers")]
    pub async fn forget(&self) {
        *self.0.lock().await = None;
    }
}

#[cfg(test)]
#[tokio::test]
async fn a_credential_is_kept_until_it_is_due_and_outlasts_a_failed_renewal() {
    let renewed = Renewed::default();
    let lasting = |value, seconds| async move {
        Ok((value, SystemTime::now() + Duration::from_secs(seconds)))
    };
    let failing = || async { Err(crate::base::invalid("down")) };

    assert_eq!(renewed.get(lasting(1, 0)).await.unwrap(), 1);
    assert!(
        renewed.get(failing()).await.is_err(),
        "the first has expired"
    );
    assert_eq!(renewed.get(lasting(2, 3600)).await.unwrap(), 2);
    assert_eq!(renewed.get(lasting(3, 3600)).await.unwrap(), 2);

    let mut kept = renewed.0.lock().await;
    let due = kept.as_mut().unwrap();
    assert_eq!(
        due.expires_at.duration_since(due.renew_at).unwrap(),
        RENEW_BEFORE
    );
    due.renew_at = SystemTime::UNIX_EPOCH;
    drop(kept);
    assert_eq!(renewed.get(failing()).await.unwrap(), 2);
    assert_eq!(renewed.get(lasting(4, 3600)).await.unwrap(), 4);
}
