//! How to reach the database. The port blocks, so connections are driven by a thread of their own, and never depend on
//! the host's executor.

use std::sync::Arc;
use std::sync::mpsc::sync_channel;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use sha2::{Digest, Sha256};
use tokio_postgres::config::SslMode;
use tokio_postgres::error::SqlState;
use tokio_postgres::{AsyncMessage, Client};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::adapters::Connector;
use crate::config::{PostgresSettings, PostgresTlsKind};
use crate::{Error, ErrorKind, Result};

pub(super) type Wake = Arc<dyn Fn() + Send + Sync>;

#[derive(Clone)]
pub(super) struct Link {
    config: tokio_postgres::Config,
    tls: MakeRustlsConnect,
    pub executor: tokio::runtime::Handle,
    _thread: Arc<tokio::sync::oneshot::Sender<()>>,
    /// Quoted.
    pub schema: String,
    /// The key of the write lock, which also names the channel of notifications.
    pub lock: i32,
    /// Tells this store from the others.
    pub id: i64,
    pub lease: Duration,
}

pub(super) enum Fault {
    Refused(tokio_postgres::Error),
    /// It did not answer in time.
    Silent,
}

impl Link {
    pub fn new(url: &str, settings: &PostgresSettings, connector: &Connector) -> Result<Self> {
        let misread = |_| {
            Error::new(ErrorKind::Config, "the PostgreSQL connection string cannot be read")
                .with_remedy("write it like postgres://USER:PASSWORD@HOST/DATABASE")
        };
        let (mut config, verifies) = (
            url.trim().parse::<tokio_postgres::Config>().map_err(misread)?,
            settings.tls.kind == PostgresTlsKind::VerifyFull,
        );
        if let Some(password) = config.get_password() {
            [url.trim(), &String::from_utf8_lossy(password)]
                .into_iter()
                .for_each(|secret| connector.credentials.redactor.learn(secret));
        }
        config
            .ssl_mode(if verifies { SslMode::Require } else { SslMode::Disable })
            .application_name("colossus")
            .connect_timeout(Duration::from_secs(10));

        let no_thread =
            |cause| Error::new(ErrorKind::Storage, "cannot start the thread for PostgreSQL").with_source(cause);
        let (runtime, (alive, ended)) = (
            tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(no_thread)?,
            tokio::sync::oneshot::channel(),
        );
        let executor = runtime.handle().clone();
        std::thread::Builder::new()
            .name("colossus-postgres".into())
            .spawn(move || runtime.block_on(ended))
            .map_err(no_thread)?;
        let digest = Sha256::digest(format!("colossus {}", settings.schema));
        Ok(Self {
            config,
            tls: MakeRustlsConnect::new(connector.tls.bare(verifies)?),
            executor,
            _thread: Arc::new(alive),
            schema: format!("\"{}\"", settings.schema),
            lock: i32::from_be_bytes([digest[0] >> 1, digest[1], digest[2], digest[3]]),
            id: (getrandom::u64().map_err(|cause| no_thread(std::io::Error::other(cause.to_string())))? >> 1) as i64,
            lease: Duration::from_millis(settings.lease_ms),
        })
    }

    /// `wake` hears of other stores' commits, once the connection listens.
    pub async fn connect(self, wake: Option<Wake>) -> Result<Client, tokio_postgres::Error> {
        let (client, mut connection) = self.config.connect(self.tls).await?;
        let own = self.id.to_string();
        tokio::spawn(async move {
            let mut messages = futures_util::stream::poll_fn(|context| connection.poll_message(context));
            while let Some(Ok(message)) = messages.next().await {
                if let (AsyncMessage::Notification(note), Some(wake)) = (message, &wake)
                    && note.payload() != own
                {
                    wake();
                }
            }
        });
        // A commit that the server has not flushed is no barrier.
        client.batch_execute("SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'").await?;
        Ok(client)
    }

    /// Blocks until the work is done, or has taken far longer than any lock is held.
    pub fn wait<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, tokio_postgres::Error>> + Send + 'static,
    ) -> Result<T, Fault> {
        let ((sender, outcome), limit) = (sync_channel(1), self.lease + Duration::from_secs(30));
        self.executor.spawn(async move { sender.send(tokio::time::timeout(limit, work).await).is_ok() });
        outcome.recv().ok().and_then(Result::ok).ok_or(Fault::Silent)?.map_err(Fault::Refused)
    }

    /// Tries again while the connection is lost, for about as long as a restart of the server may take.
    pub fn insist<T>(&self, mut attempt: impl FnMut() -> Result<T, Fault>) -> Result<T, Fault> {
        let start = Instant::now();
        loop {
            match attempt() {
                Err(fault) if fault.is_lost() && start.elapsed() < self.lease.max(Duration::from_secs(10)) => {
                    std::thread::sleep((start.elapsed() / 4).min(Duration::from_millis(500)))
                }
                outcome => return outcome,
            }
        }
    }
}

impl Fault {
    pub fn code(&self) -> Option<&SqlState> {
        if let Self::Refused(cause) = self { cause.code() } else { None }
    }

    /// Whether the connection failed, as against the statement.
    pub fn is_lost(&self) -> bool {
        self.code().is_none_or(|code| ["08", "57P", "25P03"].iter().any(|class| code.code().starts_with(class)))
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        let error = Error::new(ErrorKind::Storage, "PostgreSQL cannot be used").with_retryable(fault.is_lost());
        match fault {
            Fault::Refused(cause) => {
                error.with_source(cause).with_remedy("check the server, the connection string and storage.postgres.tls")
            }
            Fault::Silent => Error::new(ErrorKind::Storage, "PostgreSQL does not answer").with_retryable(true),
        }
    }
}
