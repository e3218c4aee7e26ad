//! Reads `DATABASE_URL`, with the options for TLS that `psql` takes.

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use url::form_urlencoded;

use super::with_causes;
use crate::problem::{Problem, Result};

/// Returns where the database is. `tls` gets the authorities that `sslrootcert` names, if any.
pub fn parse(url: &str, tls: &mut ClientConfig) -> Result<Config> {
    let (address, query) = url.split_once('?').unwrap_or((url, ""));
    // tokio-postgres knows none of these, and its `require` checks the certificate and the name.
    let mut options = Vec::new();
    for option in query.split('&').filter(|option| !option.is_empty()) {
        let (name, value) = form_urlencoded::parse(option.as_bytes())
            .next()
            .unwrap_or_default();
        match (&*name, &*value) {
            ("sslmode", "verify-ca" | "verify-full") => options.push("sslmode=require"),
            ("sslrootcert", "system") => {}
            ("sslrootcert", path) => trust_only(path, tls)?,
            _ => options.push(option),
        }
    }
    let plain = match options.is_empty() {
        true => address.into(),
        false => format!("{address}?{}", options.join("&")),
    };
    let mut config: Config = plain.parse().map_err(|cause| {
        let remedy = "write it like postgres://USER:PASSWORD@HOST/NAME?sslmode=verify-full";
        Problem::setup(format!(
            "DATABASE_URL cannot be read: {}; {remedy}",
            with_causes(&cause)
        ))
    })?;

    // `prefer` would let the network choose plain text.
    if config.get_ssl_mode() == SslMode::Prefer {
        let is_local = config.get_hosts().iter().all(is_this_machine);
        config.ssl_mode(if is_local {
            SslMode::Disable
        } else {
            SslMode::Require
        });
    }
    Ok(config)
}

fn trust_only(path: &str, tls: &mut ClientConfig) -> Result<()> {
    let read = || -> Result<_, Box<dyn std::error::Error>> {
        let mut roots = RootCertStore::empty();
        for certificate in CertificateDer::pem_file_iter(path)? {
            roots.add(certificate?)?;
        }
        let builder = ClientConfig::builder_with_provider(tls.crypto_provider().clone());
        Ok(builder
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth())
    };
    *tls = read().map_err(|cause| {
        Problem::setup(format!(
            "{path} cannot be read: {cause}; give sslrootcert a PEM file"
        ))
    })?;
    Ok(())
}

fn is_this_machine(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => {
            name == "localhost"
                || name
                    .parse()
                    .is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
        }
        Host::Unix(_) => true,
    }
}
