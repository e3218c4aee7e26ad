//! Starts a replica, and drains it.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use governor::{Quota, RateLimiter};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use crate::db::{Database, installation};
use crate::http::SignIn;
use crate::problem::{Problem, Result};
use crate::replica::{Replica, lock};
use crate::settings::Settings;
use crate::{connectors, http, work};

/// How long the requests under way get, after the signal to stop.
const DRAIN_TIME: Duration = Duration::from_secs(10);
/// How many requests of the API are answered at once.
const MAX_REQUESTS: usize = 10;
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

pub async fn serve(settings: Settings) -> Result<()> {
    settings.check()?;
    // Each connector takes a descriptor. If the limit stays, only fewer fit.
    let _ = rlimit::increase_nofile_limit(u64::MAX);
    let stop = stop_signal()?;

    let tls = client_tls()?;
    let database = Database::new(&settings.database_url, tls.clone())?;
    let founder = settings.founder();
    let keys = installation::prepare(&database, &settings.key_folder()?, &founder).await?;

    let (browsers, browser_address) = bind(settings.listen).await?;
    let (connectors, connector_socket) = match &settings.team {
        Some(team) => bind(team.connector_listen).await?,
        None => bind_local_port(&database, settings.listen).await?,
    };
    let origin = match &settings.team {
        Some(team) => team.public_url.origin().ascii_serialization(),
        None => format!("http://{browser_address}"),
    };
    let connector_address = match &settings.team {
        Some(team) => team.connector_address.clone().unwrap_or_else(|| {
            let host = team.public_url.host_str().unwrap_or_default();
            format!("{host}:{}", connector_socket.port())
        }),
        None => connector_socket.to_string(),
    };
    let (sign_in, first_address) = SignIn::new(settings.team.as_ref(), &origin, tls)?;
    println!("{first_address}");
    eprintln!("Browsers are served at {browser_address}, and connectors at {connector_socket}.");

    let replica = Arc::new(Replica {
        database,
        keys,
        founder,
        sign_in,
        origin,
        connector_address,
        rates: RateLimiter::keyed(Quota::per_minute(settings.requests_per_minute)),
        signals: Default::default(),
        leases: Default::default(),
        stream_slots: Default::default(),
        request_turns: Arc::new(Semaphore::new(MAX_REQUESTS)),
        metrics: Default::default(),
        draining: Default::default(),
    });
    let checked = replica.clone();
    tokio::spawn(async move {
        if let SignIn::Oidc(provider) = &checked.sign_in {
            provider.check().await;
        }
    });
    let servers = async {
        tokio::try_join!(
            http::serve(replica.clone(), browsers),
            connectors::serve(replica.clone(), connectors)
        )
    };
    let mut servers = std::pin::pin!(servers);
    tokio::select! {
        ended = &mut servers => return ended.map(drop),
        () = stop => {}
        () = replica.signals.listen(&replica.database) => {}
        () = connectors::keep_leases(&replica) => {}
        () = sweep_again_and_again(&replica) => {}
    }
    replica.draining.cancel();
    // What is cut short then is sent again to another replica.
    let _ = timeout(DRAIN_TIME, servers).await;
    Ok(())
}

async fn bind(address: SocketAddr) -> Result<(TcpListener, SocketAddr)> {
    let unusable = |cause| {
        Problem::setup(format!(
            "cannot listen at {address}: {cause}; choose another port"
        ))
    };
    let listener = TcpListener::bind(address).await.map_err(unusable)?;
    let bound = listener.local_addr().map_err(unusable)?;
    Ok((listener, bound))
}

/// Takes the port of the first start if that is free, since enrolled connectors dial that one.
async fn bind_local_port(
    database: &Database,
    listen: SocketAddr,
) -> Result<(TcpListener, SocketAddr)> {
    let db = &mut *database.connection().await?;
    if let Some(port) = installation::local_port(db).await? {
        match bind(SocketAddr::new(listen.ip(), port)).await {
            Ok(bound) => return Ok(bound),
            Err(_) => eprintln!(
                "warning: port {port} is taken, so earlier connectors do not reach this server"
            ),
        }
    }
    let (listener, address) = bind(SocketAddr::new(listen.ip(), 0)).await?;
    installation::keep_local_port(db, address.port()).await?;
    Ok((listener, address))
}

async fn sweep_again_and_again(replica: &Replica) {
    loop {
        if let Err(problem) = work::sweep(&replica.database).await {
            problem.log();
        }
        replica.signals.forget_unused();
        replica.rates.retain_recent();
        lock(&replica.stream_slots).retain(|_, slots| Arc::strong_count(slots) > 1);
        sleep(SWEEP_INTERVAL).await;
    }
}

/// TLS for the database and the OIDC provider, with the system's authorities.
fn client_tls() -> Result<rustls::ClientConfig> {
    #[allow(
        deprecated,
        reason = "as in the SDK, ring builds with no more than a C compiler"
    )]
    let provider = rustls::crypto::ring::default_provider();
    // tonic takes the process's default.
    let _ = provider.clone().install_default();
    let builder = rustls::ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions();
    let verified = builder.and_then(|builder| builder.with_platform_verifier());
    let unusable = |cause| {
        Problem::setup(format!(
            "TLS cannot be set up: {cause}; install the system's CA certificates"
        ))
    };
    Ok(verified.map_err(unusable)?.with_no_client_auth())
}

fn stop_signal() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate()).map_err(Problem::setup)?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = tokio::signal::ctrl_c() => {}
        }
    })
}
