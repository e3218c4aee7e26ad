//! The options of `serve`.

use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::path::PathBuf;

use url::Url;

use crate::problem::{Problem, Result};
use crate::work::Role;

const LOCAL_ISSUER: &str = "local";
const LOCAL_SUBJECT: &str = "administrator";

#[derive(clap::Args)]
pub struct Settings {
    /// Where browsers are served, in plain HTTP
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080")]
    pub listen: SocketAddr,
    /// Serve only this machine, with no OIDC provider, and print an administrator's one-use address
    #[arg(long, conflicts_with = "team")]
    pub local: bool,
    /// PostgreSQL; prefer the variable, since an argument shows its password to other users
    #[arg(long, value_name = "URL", env = "DATABASE_URL", hide_env_values = true)]
    pub database_url: String,
    /// The folder of the keys, which the first start makes; with --local it is ~/.colossus-cloud
    #[arg(long, value_name = "FOLDER", required_unless_present = "local")]
    keys: Option<PathBuf>,
    /// The most reads, and the most changes, that a replica takes from one user; also sign-ins from one address
    #[arg(long, value_name = "COUNT", default_value = "1200")]
    pub requests_per_minute: NonZeroU32,
    #[command(flatten)]
    pub team: Option<Team>,
}

/// What a server needs unless it is local.
#[derive(clap::Args)]
#[group(id = "team")]
#[command(next_help_heading = "Without --local")]
pub struct Team {
    /// The origin at which browsers reach it, such as https://agents.example.com
    #[arg(long, value_name = "URL", required = false, required_unless_present = "local", value_parser = origin)]
    pub public_url: Url,
    /// Where connectors are served, in TLS
    #[arg(
        long,
        value_name = "ADDRESS",
        required = false,
        required_unless_present = "local"
    )]
    pub connector_listen: SocketAddr,
    /// What connectors dial; the default is the public URL's host, with the port above
    #[arg(long, value_name = "HOST:PORT", value_parser = host_and_port)]
    pub connector_address: Option<String>,
    /// The OIDC provider's issuer; OIDC_CLIENT_SECRET has the client's secret, if there is one
    #[arg(long, value_name = "URL", required = false, required_unless_present = "local", value_parser = issuer)]
    pub oidc_issuer: String,
    /// The client's id at that provider
    #[arg(
        long,
        value_name = "ID",
        required = false,
        required_unless_present = "local"
    )]
    pub oidc_client_id: String,
    /// The OIDC subject who administers the first project, and can create others
    #[arg(
        long,
        value_name = "SUBJECT",
        required = false,
        required_unless_present = "local"
    )]
    administrator: String,
}

/// The user who can create projects, and the roles that they get in each.
pub struct Founder {
    pub issuer: String,
    pub subject: String,
    pub roles: Vec<Role>,
}

impl Settings {
    pub fn check(&self) -> Result<()> {
        if self.local && !self.listen.ip().is_loopback() {
            return Err(Problem::setup(
                "--local serves only loopback; give --listen an address like 127.0.0.1:8080",
            ));
        }
        Ok(())
    }

    pub fn key_folder(&self) -> Result<PathBuf> {
        let default = || Some(std::env::home_dir()?.join(".colossus-cloud"));
        let folder = self.keys.clone().or_else(default);
        folder.ok_or_else(|| Problem::setup("there is no home folder for the keys; pass --keys"))
    }

    pub fn founder(&self) -> Founder {
        match &self.team {
            Some(team) => Founder {
                issuer: team.oidc_issuer.clone(),
                subject: team.administrator.clone(),
                roles: vec![Role::Administrator],
            },
            // Nobody else can sign in to approve.
            None => Founder {
                issuer: LOCAL_ISSUER.into(),
                subject: LOCAL_SUBJECT.into(),
                roles: vec![Role::Approver, Role::Administrator],
            },
        }
    }
}

/// Reads a URL that is HTTPS, or on loopback.
fn secure_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).map_err(|cause| cause.to_string())?;
    let is_loopback = matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
    if url.scheme() == "https" || (url.scheme() == "http" && is_loopback) {
        return Ok(url);
    }
    Err("it must start with https://, unless it is on loopback".into())
}

fn origin(text: &str) -> Result<Url, String> {
    let url = secure_url(text)?;
    if url.as_str() != format!("{}/", url.origin().ascii_serialization()) {
        return Err(
            "it must have only a host and a port; give the server a name of its own".into(),
        );
    }
    Ok(url)
}

/// An issuer is compared letter by letter, so it is kept as it is written.
fn issuer(text: &str) -> Result<String, String> {
    secure_url(text).map(|_| text.into())
}

fn host_and_port(text: &str) -> Result<String, String> {
    let (host, port) = text.rsplit_once(':').unwrap_or_default();
    match (url::Host::parse(host), port.parse::<u16>()) {
        (Ok(host), Ok(port)) => Ok(format!("{host}:{port}")),
        _ => Err("write it like agents.example.com:8443".into()),
    }
}
