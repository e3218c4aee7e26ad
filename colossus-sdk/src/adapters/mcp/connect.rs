//! Starts or dials a server, and does the handshake.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use colossus_core::contracts::{Error, ErrorKind, Result};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use rmcp::model::ProtocolVersion;
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use url::Url;

use super::connection::{Connection, Service, last_output};
use super::failure::{unauthorised, with_causes};
use super::handler::Handler;
use super::server::Server;
use super::{legacy_sse, lines};
use crate::adapters::process::server::{Process, Program};
use crate::base::{Reference, invalid};
use crate::config::Transport;

/// The least time that a server gets to start, which may take longer than a short `timeoutMs`.
const MIN_START_TIME: Duration = Duration::from_secs(10);

/// Why there is no connection.
enum ConnectError {
    /// The server rejected the handshake, as one does that knows only the protocol without it.
    Handshake(Error),
    /// The server wants credentials. This is its `WWW-Authenticate` header, if it sent one.
    Unauthorised(Option<String>),
    Other(Error),
}

/// Which token a connection sends.
#[derive(Clone, Copy, PartialEq)]
#[cfg_attr(
    not(feature = "mcp-oauth"),
    expect(dead_code, reason = "only OAuth has a token")
)]
enum Token<'a> {
    SignedIn,
    /// The token that the client got by itself.
    Own(&'a str),
    Omit,
}

type Handshake = Result<Service, ClientInitializeError>;

impl Server {
    /// Returns the server's connection, and makes a new one if it has none that works.
    pub(super) async fn connection(&self) -> Result<Arc<Connection>> {
        let mut current = self.connection.lock().await;
        if let Some(connection) = &*current
            && connection.is_usable()
        {
            return Ok(connection.clone());
        }
        // The old process ends before the new one starts.
        *current = None;
        let connection = Arc::new(connect_with_token(self).await?);
        *current = Some(connection.clone());
        Ok(connection)
    }
}

/// Connects, with a new token if the server has a grant that needs no person.
async fn connect_with_token(server: &Server) -> Result<Connection> {
    if server
        .settings
        .oauth
        .as_ref()
        .is_none_or(|oauth| oauth.grant.is_none())
    {
        return connect(server, Token::SignedIn).await;
    }
    #[cfg(feature = "mcp-oauth")]
    {
        let issuer = discover_issuer(server).await?;
        let (token, renew_at) = super::oauth::machine_token(server, issuer).await?;
        let mut connection = connect(server, Token::Own(&token)).await?;
        connection.renew_at = renew_at;
        Ok(connection)
    }
    #[cfg(not(feature = "mcp-oauth"))]
    Err(crate::base::not_built("OAuth for MCP", "mcp-oauth"))
}

/// Finds the authorisation server that the MCP server names, and makes an OAuth client for it.
#[cfg(feature = "mcp-oauth")]
pub(super) async fn discover_issuer(server: &Server) -> Result<super::oauth::Issuer> {
    // Some servers name it only when they refuse a request without a token.
    let challenge = match try_connect(
        server,
        server.settings.transport,
        ClientLifecycleMode::Initialize,
        Token::Omit,
    )
    .await
    {
        Err(ConnectError::Unauthorised(challenge)) => challenge,
        Err(ConnectError::Other(error)) if error.kind() != ErrorKind::Credential => {
            return Err(error);
        }
        Ok(_) | Err(_) => None,
    };
    super::oauth::Issuer::discover(server, challenge.as_deref()).await
}

/// Tries the older handshake first, because some servers die of a first message they do not know.
/// Over HTTP, the last try is the older transport.
async fn connect(server: &Server, token: Token<'_>) -> Result<Connection> {
    let transport = server.settings.transport;
    let first_error =
        match try_connect(server, transport, ClientLifecycleMode::Initialize, token).await {
            Ok(connection) => return Ok(connection),
            Err(ConnectError::Handshake(error)) => error,
            Err(ConnectError::Unauthorised(challenge)) => {
                return Err(unauthorised(&server.name, challenge.as_deref()));
            }
            Err(ConnectError::Other(error)) => return Err(error),
        };
    let newer = ClientLifecycleMode::Discover {
        preferred_versions: vec![ProtocolVersion::LATEST],
    };
    let mut outcome = try_connect(server, transport, newer, token).await;
    if outcome.is_err() && transport == Transport::StreamableHttp {
        outcome = try_connect(
            server,
            Transport::Sse,
            ClientLifecycleMode::Initialize,
            token,
        )
        .await;
    }
    outcome.map_err(|_| first_error)
}

/// Connects with one kind of handshake.
async fn try_connect(
    server: &Server,
    transport: Transport,
    mode: ClientLifecycleMode,
    token: Token<'_>,
) -> Result<Connection, ConnectError> {
    let limit = server.timeout().max(MIN_START_TIME);
    let mut process = None;
    let connecting = async {
        match transport {
            Transport::Stdio => over_stdio(server, mode, &mut process).await,
            _ => over_http(server, transport, mode, token).await,
        }
    };
    let Ok(handshake) = tokio::time::timeout(limit, connecting).await else {
        let what = format!("did not start in {} ms", limit.as_millis());
        let error = start_error(server, what, process.as_ref()).await;
        return Err(ConnectError::Other(error));
    };
    let cause = match handshake.map_err(ConnectError::Other)? {
        Ok(service) => return Ok(Connection::new(server.name.clone(), service, process)),
        Err(cause) => cause,
    };
    if cause.is_authorization_required() || cause.auth_challenge().is_some() {
        let challenge = cause.auth_challenge().map(Into::into);
        return Err(ConnectError::Unauthorised(challenge));
    }

    let is_rejection = match &cause {
        ClientInitializeError::JsonRpcError(_) => true,
        // Over HTTP, a server may reject the handshake with a status.
        ClientInitializeError::TransportError { .. } => process.is_none(),
        _ => false,
    };
    let what = match &cause {
        ClientInitializeError::TransportError { error, .. } => {
            format!("cannot be reached: {}", with_causes(&*error.error))
        }
        _ => format!("did not start: {}", with_causes(&cause)),
    };
    let error = start_error(server, what, process.as_ref()).await;
    if is_rejection {
        Err(ConnectError::Handshake(error))
    } else {
        Err(ConnectError::Other(error))
    }
}

async fn start_error(server: &Server, what: String, process: Option<&Process>) -> Error {
    let what = what + &last_output(process).await;
    server.error(ErrorKind::Tool, what).with_remedy(
        "check its settings, and that the sandbox lets it read and reach what it needs",
    )
}

/// Starts the server's command. It is put in `process` at once, to be there after a timeout too.
async fn over_stdio(
    server: &Server,
    mode: ClientLifecycleMode,
    process: &mut Option<Process>,
) -> Result<Handshake> {
    let redactor = server.connector.credentials.redactor.clone();
    let (started, socket) = server.runner.serve(program(server).await?, redactor)?;
    *process = Some(started);
    let (output, input) = tokio::io::split(socket);
    let transport = (lines::mended(output), input);
    let handshake = Handler::default().serve_with_lifecycle(transport, mode);
    Ok(handshake.await)
}

/// Works out the command of a server, with the credentials in its environment resolved.
async fn program(server: &Server) -> Result<Program> {
    let settings = &server.settings;
    let argv = settings.command.iter().chain(&settings.args);
    let mut program = Program {
        argv: argv.cloned().collect(),
        cwd: None,
        env: settings.environment.clone(),
        paths: Vec::new(),
    };
    for word in &mut program.argv {
        *word = server.expand(word)?;
    }
    for value in program.env.values_mut() {
        // What a plugin writes is never a reference to a credential.
        *value = if Reference::parse(value).is_ok() && !server.is_from_plugin() {
            server
                .connector
                .credentials
                .resolve_text(value)
                .await?
                .to_string()
        } else {
            server.expand(value)?
        };
    }
    #[cfg(feature = "plugins")]
    if let Some(plugin) = server.plugin.clone() {
        let workspace = server.runner.workspace().to_owned();
        return crate::base::blocking(move || plugin.prepare_program(program, &workspace)).await;
    }

    // The sandbox lets a server read its own executable, wherever that is.
    if let Some(executable) = program.argv.first().map(PathBuf::from)
        && executable.is_absolute()
        && executable.is_file()
        && !executable.is_symlink()
    {
        program.paths.push((executable, false));
    }
    Ok(program)
}

async fn over_http(
    server: &Server,
    transport: Transport,
    mode: ClientLifecycleMode,
    token: Token<'_>,
) -> Result<Handshake> {
    let url = server
        .url()
        .ok_or_else(|| invalid("the url is malformed"))?;
    let client = http_client(server, &url).await?;
    let mut headers = headers(server).await?;
    let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
    if let Token::Own(token) = token {
        headers.extend([secret_header(server, "authorization", token)?]);
    }
    #[cfg(feature = "mcp-oauth")]
    if token == Token::SignedIn
        && let Some(manager) = super::oauth::signed_in_manager(server).await?
    {
        headers.remove(reqwest::header::AUTHORIZATION);
        if transport == Transport::StreamableHttp {
            config.custom_headers.extend(
                headers
                    .iter()
                    .map(|(name, value)| (name.clone(), value.clone())),
            );
            let client = rmcp::transport::AuthClient::new(client, manager);
            let transport = StreamableHttpClientTransport::with_client(client, config);
            return Ok(Handler::default()
                .serve_with_lifecycle(transport, mode)
                .await);
        }
        let token = manager
            .get_access_token()
            .await
            .map_err(|cause| super::oauth::sign_in_error(server, &cause))?;
        headers.extend([secret_header(server, "authorization", &token)?]);
    }

    if transport == Transport::Sse {
        let pipe = legacy_sse::open(&server.name, client, url, headers).await?;
        return Ok(Handler::default()
            .serve_with_lifecycle(tokio::io::split(pipe), mode)
            .await);
    }
    config.custom_headers.extend(
        headers
            .iter()
            .map(|(name, value)| (name.clone(), value.clone())),
    );
    let transport = StreamableHttpClientTransport::with_client(client, config);
    Ok(Handler::default()
        .serve_with_lifecycle(transport, mode)
        .await)
}

/// A plugin's server must be a granted destination. One that the user declared may be anywhere.
async fn http_client(server: &Server, url: &Url) -> Result<reqwest::Client> {
    let tls = &server.connector.tls;
    if server.is_from_plugin() {
        return server.destinations.client_for(url, tls).await;
    }
    tls.client_for(url).await
}

/// Returns the server's configured headers, with their credentials resolved.
async fn headers(server: &Server) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (name, value) in &server.settings.headers {
        let value = server.expand(value)?;
        // An optional key that is not set leaves nothing to send.
        if !value.is_empty() {
            headers.extend([parse_header(server, name, &value)?]);
        }
    }
    for (name, reference) in &server.settings.credential_headers {
        let secret = server.connector.credentials.resolve_text(reference).await?;
        headers.extend([secret_header(server, name, &secret)?]);
    }
    Ok(headers)
}

/// Makes the header for a secret. In `Authorization`, one without a scheme is a bearer token.
fn secret_header(server: &Server, name: &str, secret: &str) -> Result<(HeaderName, HeaderValue)> {
    let lacks_scheme = name.eq_ignore_ascii_case("authorization") && !secret.contains(' ');
    let scheme = if lacks_scheme { "Bearer " } else { "" };
    let (name, mut value) = parse_header(server, name, &format!("{scheme}{secret}"))?;
    value.set_sensitive(true);
    Ok((name, value))
}

fn parse_header(server: &Server, name: &str, value: &str) -> Result<(HeaderName, HeaderValue)> {
    match (HeaderName::try_from(name), HeaderValue::try_from(value)) {
        (Ok(name), Ok(value)) => Ok((name, value)),
        _ => {
            let what = format!("has a header {name:?} that cannot be sent");
            Err(server.error(ErrorKind::Config, what))
        }
    }
}
