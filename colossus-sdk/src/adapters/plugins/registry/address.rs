//! Reads a reference such as `oci://HOST/REPOSITORY:TAG`.

use oci_spec::distribution::Reference;
use url::Url;

use crate::config::{is_loopback, web_url};

/// The start of every reference to a registry.
pub(crate) const SCHEME: &str = "oci://";

/// Where an artifact is.
pub(super) struct Address {
    /// The repository's part of the distribution API. It ends with a slash.
    pub repository: Url,
    pub version: Version,
}

/// Which of a repository's artifacts is meant.
#[derive(Debug, PartialEq)]
pub(super) enum Version {
    Tag(String),
    Digest(String),
}

impl Address {
    /// Reads a reference. Without a tag or a digest it means `latest`, and with both, the digest.
    pub fn parse(reference: &str) -> Option<Self> {
        let (host, rest) = reference.strip_prefix(SCHEME)?.split_once('/')?;
        // oci-spec follows Docker: it refuses an IPv6 address, and takes a host without a dot for a
        // user of Docker Hub, which would then be sent the credential. So it is not shown the host.
        let parsed: Reference = format!("host.invalid/{rest}").parse().ok()?;
        let version = match parsed.digest() {
            Some(digest) => Version::Digest(digest.into()),
            None => Version::Tag(parsed.tag()?.into()),
        };

        let host = match host {
            "docker.io" => "registry-1.docker.io",
            other => other,
        };
        let is_local = is_loopback(&web_url(&format!("https://{host}"))?);
        let scheme = if is_local { "http" } else { "https" };
        let repository = web_url(&format!("{scheme}://{host}/v2/{}/", parsed.repository()))?;
        Some(Self {
            repository,
            version,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::{Address, Version};

    fn parse(reference: &str) -> Option<Address> {
        Address::parse(&format!("oci://{reference}"))
    }

    #[test]
    fn the_host_is_always_the_one_that_was_written() {
        for (reference, repository) in [
            ("a.example/team/demo", "https://a.example/v2/team/demo/"),
            ("intranet/team/demo", "https://intranet/v2/team/demo/"),
            ("localhost:5000/demo", "http://localhost:5000/v2/demo/"),
            ("[::1]:5000/demo", "http://[::1]:5000/v2/demo/"),
            ("docker.io/a/b", "https://registry-1.docker.io/v2/a/b/"),
        ] {
            assert_eq!(parse(reference).unwrap().repository.as_str(), repository);
        }
    }

    #[test]
    fn a_digest_outranks_a_tag_and_the_default_is_latest() {
        let digest = format!("sha256:{}", "a".repeat(64));
        let version = |end: &str| parse(&format!("a.example/demo{end}")).unwrap().version;
        assert_eq!(version(""), Version::Tag("latest".into()));
        assert_eq!(version(":V1.0"), Version::Tag("V1.0".into()));
        for end in [format!("@{digest}"), format!(":1.0@{digest}")] {
            assert_eq!(version(&end), Version::Digest(digest.clone()));
        }
    }

    #[test]
    fn a_malformed_reference_is_refused() {
        for rest in ["", "Demo", "a/../b", "demo:", "demo:..", "demo@sha256:00"] {
            assert!(parse(&format!("a.example/{rest}")).is_none(), "{rest}");
        }
        assert!(parse("user:password@a.example/demo").is_none());
    }
}
