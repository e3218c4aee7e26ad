//! The places from which the redactor learns secrets.

use async_trait::async_trait;

/// Secrets that are kept outside the process and can change, such as those of the vault and of
/// `.env` files.
#[async_trait]
pub trait SecretSource: Send + Sync + 'static {
    /// Has the redactor learn the current values. What cannot be read now is tried again the next
    /// time.
    async fn refresh(&self);
}
