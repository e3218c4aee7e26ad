//! Decides which URLs are safe to send prompts and credentials to.

use url::{Host, Url};

/// Parses an HTTP or HTTPS URL. Returns `None` for any other, and for one with a user name or a
/// password.
pub(crate) fn web_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| {
        matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && url.password().is_none()
    })
}

/// Whether a URL uses HTTPS, is on loopback, or has exactly one of the `listed` origins.
pub(super) fn is_safe_origin(url: &Url, listed: &[String]) -> bool {
    let is_listed = || {
        listed
            .iter()
            .filter_map(|entry| web_url(entry))
            .any(|entry| entry.origin() == url.origin())
    };
    url.scheme() == "https" || is_loopback(url) || is_listed()
}

/// Whether a text is a web URL with a safe origin and no fragment.
pub(crate) fn is_safe_endpoint(text: &str, listed: &[String]) -> bool {
    web_url(text).is_some_and(|url| url.fragment().is_none() && is_safe_origin(&url, listed))
}

/// Whether a URL names this machine, as `localhost` or by a loopback address.
pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

pub(super) const UNSAFE_URL_REMEDY: &str = "use HTTPS, with no user name; HTTP is for this machine, or an \
    origin in sandbox.networkDestinations";
