//! PostgreSQL, which holds all that the replicas share.

pub mod installation;
pub mod records;
pub mod schema;
pub mod signals;
mod url;

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;

use diesel::ConnectionError;
use diesel_async::pooled_connection::deadpool::{Object, Pool};
use diesel_async::pooled_connection::{AsyncDieselConnectionManager, ManagerConfig};
use diesel_async::{
    AnsiTransactionManager, AsyncPgConnection, SimpleAsyncConnection, TransactionManager,
};
use futures_util::FutureExt;

use tokio_postgres_rustls::MakeRustlsConnect;

use crate::problem::{Problem, Result};

pub type Connection = AsyncPgConnection;

const MAX_CONNECTIONS: usize = 16;
const WAIT: Duration = Duration::from_secs(5);
/// A replica that is paused in a transaction loses its locks, so that another can take over.
const SESSION_SETTINGS: &str = "SET search_path = colossus_cloud; \
    SET idle_in_transaction_session_timeout = '10s'; SET statement_timeout = '30s'";

pub struct Database {
    pool: Pool<Connection>,
    address: Arc<Address>,
}

struct Address {
    config: tokio_postgres::Config,
    tls: MakeRustlsConnect,
}

/// A transaction, which is rolled back unless it is committed.
pub struct Transaction(Option<Object<Connection>>);

impl Database {
    pub fn new(url: &str, mut tls: rustls::ClientConfig) -> Result<Self> {
        let mut config = url::parse(url, &mut tls)?;
        config
            .connect_timeout(WAIT)
            .tcp_user_timeout(WAIT * 3)
            .keepalives_idle(WAIT * 3);
        let address = Arc::new(Address {
            config,
            tls: MakeRustlsConnect::new(tls),
        });

        let mut settings = ManagerConfig::default();
        let for_pool = address.clone();
        settings.custom_setup = Box::new(move |_| {
            let address = for_pool.clone();
            async move { address.connect().await }.boxed()
        });
        let pool = Pool::builder(AsyncDieselConnectionManager::new_with_config("", settings))
            .runtime(deadpool::Runtime::Tokio1)
            .max_size(MAX_CONNECTIONS)
            .wait_timeout(Some(WAIT))
            .create_timeout(Some(WAIT))
            .recycle_timeout(Some(WAIT))
            .build()
            .map_err(Problem::setup)?;
        Ok(Self { pool, address })
    }

    /// Lends a connection, on which each statement commits by itself.
    pub async fn connection(&self) -> Result<Object<Connection>> {
        self.pool.get().await.map_err(Problem::database)
    }

    pub async fn begin(&self) -> Result<Transaction> {
        let mut transaction = Transaction(Some(self.connection().await?));
        AnsiTransactionManager::begin_transaction(&mut *transaction).await?;
        Ok(transaction)
    }

    /// Opens a connection that is not the pool's, for what outlasts a transaction.
    pub async fn own_connection(&self) -> Result<Connection> {
        self.address.connect().await.map_err(Problem::database)
    }
}

impl Address {
    async fn connect(&self) -> Result<Connection, ConnectionError> {
        let connected = self.config.connect(self.tls.clone()).await;
        let (client, socket) =
            connected.map_err(|cause| ConnectionError::BadConnection(with_causes(&cause)))?;
        let mut connection = Connection::try_from_client_and_connection(client, socket).await?;
        let settings = connection.batch_execute(SESSION_SETTINGS).await;
        settings.map_err(ConnectionError::CouldntSetupConfiguration)?;
        Ok(connection)
    }
}

/// Writes an error, and the errors that led to it.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}

/// Makes a text from a machine fit for a column: short, and without NUL.
pub fn storable(text: &str, max_chars: usize) -> String {
    text.chars()
        .filter(|letter| *letter != '\0')
        .take(max_chars)
        .collect()
}

impl Transaction {
    pub async fn commit(mut self) -> Result<()> {
        AnsiTransactionManager::commit_transaction(&mut *self).await?;
        self.0 = None;
        Ok(())
    }
}

impl Deref for Transaction {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.0.as_ref().expect("only its end takes the connection")
    }
}

impl DerefMut for Transaction {
    fn deref_mut(&mut self) -> &mut Connection {
        self.0.as_mut().expect("only its end takes the connection")
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        if let Some(mut connection) = self.0.take() {
            tokio::spawn(async move {
                if AnsiTransactionManager::rollback_transaction(&mut *connection)
                    .await
                    .is_err()
                {
                    // Closing it ends the transaction too.
                    drop(Object::take(connection));
                }
            });
        }
    }
}
