//! The proof, which an adapter needs, that the gateway allowed an effect.

/// Proof that a request was authorised and its intent recorded.
///
/// Only the gateway makes one. It cannot be cloned, and taking the request out uses it up.
#[must_use]
pub struct Permit<R> {
    request: R,
}

impl<R> Permit<R> {
    pub(crate) fn mint(request: R) -> Self {
        Self { request }
    }

    /// Spends the permit.
    pub fn into_request(self) -> R {
        self.request
    }

    pub(crate) fn map<T>(self, convert: impl FnOnce(R) -> T) -> Permit<T> {
        Permit {
            request: convert(self.request),
        }
    }
}
