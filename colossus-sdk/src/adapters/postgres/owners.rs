//! Who is alive. An owner's row expires unless it is renewed, and then stays expired. One connection does that, and
//! hears of the others' commits.

use std::sync::{Arc, Mutex, OnceLock};

use colossus_core::domain::lock;
use tokio_postgres::Client;

use super::link::{Link, Wake};
use crate::Result;
use crate::ports::Presence;

pub(super) struct Owners {
    link: Link,
    client: tokio::sync::Mutex<Option<Arc<Client>>>,
    ours: Mutex<Vec<i64>>,
    wake: Arc<OnceLock<Box<dyn Fn() + Send + Sync>>>,
}

struct Present(Arc<Owners>, i64);

impl Owners {
    pub fn start(link: Link) -> Arc<Self> {
        let owners = Arc::new(Self { link, client: Default::default(), ours: Mutex::default(), wake: Arc::default() });
        let (weak, pause) = (Arc::downgrade(&owners), owners.link.lease / 5);
        owners.link.executor.spawn(async move {
            loop {
                tokio::time::sleep(pause).await;
                let Some(owners) = weak.upgrade() else { break };
                let renew = "UPDATE $S.owners SET expires_at = clock_timestamp() + $LEASE WHERE id = ANY($1) AND expires_at > clock_timestamp()";
                if tokio::time::timeout(2 * pause, owners.clone().execute(renew, owners.ours())).await.is_err() {
                    *owners.client.lock().await = None;
                }
            }
        });
        owners
    }

    pub fn ours(&self) -> Vec<i64> {
        lock(&self.ours).clone()
    }

    pub fn announce(self: &Arc<Self>, owner: i64) -> Result<Presence> {
        let arrive = "WITH gone AS (DELETE FROM $S.owners WHERE expires_at < now() - interval '1 day') \
            INSERT INTO $S.owners SELECT unnest($1::bigint[]), clock_timestamp() + $LEASE ON CONFLICT DO NOTHING";
        self.link.insist(|| self.link.wait(self.clone().execute(arrive, vec![owner])))?;
        lock(&self.ours).push(owner);
        Ok(Box::new(Present(self.clone(), owner)))
    }

    pub fn is_present(self: &Arc<Self>, owner: i64) -> Result<bool> {
        let find = "SELECT FROM $S.owners WHERE id = ANY($1) AND expires_at > clock_timestamp()";
        Ok(self.link.insist(|| self.link.wait(self.clone().execute(find, vec![owner])))? > 0)
    }

    pub fn listen(self: &Arc<Self>, wake: Box<dyn Fn() + Send + Sync>) {
        let _ = self.wake.set(wake);
        self.link.executor.spawn(self.clone().execute("SELECT $1::bigint[]", Vec::new()));
    }

    /// Returns how many rows that concerns.
    async fn execute(self: Arc<Self>, statement: &str, ids: Vec<i64>) -> Result<u64, tokio_postgres::Error> {
        let client = {
            let mut slot = self.client.lock().await;
            match slot.clone().filter(|client| !client.is_closed()) {
                Some(client) => client,
                None => {
                    let told = self.wake.clone();
                    let client = self
                        .link
                        .clone()
                        .connect(Some(Arc::new(move || told.get().into_iter().for_each(|wake| wake())) as Wake))
                        .await?;
                    client.batch_execute(&format!("LISTEN colossus_{}", self.link.lock)).await?;
                    slot.insert(Arc::new(client)).clone()
                }
            }
        };
        let statement = statement
            .replace("$S", &self.link.schema)
            .replace("$LEASE", &format!("interval '{} ms'", self.link.lease.as_millis()));
        client.execute(&statement, &[&ids]).await
    }
}

impl Drop for Present {
    fn drop(&mut self) {
        let Self(owners, owner) = self;
        lock(&owners.ours).retain(|ours| ours != owner);
        let leave = "WITH old AS (DELETE FROM $S.commits WHERE at < now() - interval '1 day') DELETE FROM $S.owners WHERE id = ANY($1)";
        let _ = owners.link.wait(owners.clone().execute(leave, vec![*owner]));
    }
}
