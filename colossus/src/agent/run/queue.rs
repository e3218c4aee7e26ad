//! Queues runs that any process may take up.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::request::{NewRun, OWN_INSTRUCTIONS};
use super::runner::Runner;
use crate::contracts::{
    Error, ErrorKind, Event, Result, RunId, RunInfo, Scope, Work, canonical_json, sha256_hex,
};
use crate::journal::Versioned;

const MAX_KEY_BYTES: usize = 256;

/// The record that says which run an idempotency key has made.
#[derive(Clone, Serialize, Deserialize)]
struct Receipt {
    id: RunId,
    key: String,
    request: String,
}

impl Work for Receipt {
    const KIND: &'static str = "receipt";
    type Id = RunId;
    type Terms = ();

    fn id(&self) -> RunId {
        self.id
    }

    fn unique_name(&self) -> Option<String> {
        Some(self.key.clone())
    }
}

/// A caller's key and the request that it came with. Both are stored and never erased, so only
/// their hashes are kept.
struct IdempotencyKey {
    key_hash: String,
    request_hash: String,
}

impl IdempotencyKey {
    fn new(key: &str, request: &NewRun) -> Result<Self> {
        if !(1..=MAX_KEY_BYTES).contains(&key.len()) {
            let cause = "an idempotency key must have 1 to 256 bytes";
            return Err(Error::new(ErrorKind::InvalidInput, cause).with_remedy("use a UUID"));
        }
        // The key salts the request's hash. Stored hashes depend on this spelling.
        let salted = format!("{:?}{}", Some(key), describe_request(request));
        Ok(Self {
            key_hash: sha256_hex(key),
            request_hash: sha256_hex(salted),
        })
    }
}

impl Runner {
    /// Records a run for a worker. The same request under the same key gives the same run.
    pub async fn queue(&self, new: NewRun, key: Option<String>) -> Result<RunInfo> {
        self.caller().require(Scope::RunsExecute)?;
        let Some(key) = key else {
            let id = self.record_queued(new, None).await?;
            return self.records.describe_run(id).await;
        };
        let key = IdempotencyKey::new(&key, &new)?;
        if let Some(earlier) = self.run_made_by(&key).await? {
            return Ok(earlier);
        }
        match self.record_queued(new, Some(&key)).await {
            Ok(id) => self.records.describe_run(id).await,
            // The same request may have come twice at once.
            Err(error) => self.run_made_by(&key).await?.ok_or(error),
        }
    }

    /// Stores a run as queued, in one commit with the receipt for its key.
    async fn record_queued(&self, mut new: NewRun, key: Option<&IdempotencyKey>) -> Result<RunId> {
        let mut origin = std::mem::take(&mut new.origin);
        origin.is_served = true;
        let runner = self.for_new_run(origin, std::mem::take(&mut new.terms))?;
        let prepared = runner.prepare(new, None).await?;
        let context = &prepared.driver.context;
        context.record(&Event::RunQueued);
        if let Some(key) = key {
            let receipt = Receipt {
                id: prepared.id,
                key: key.key_hash.clone(),
                request: key.request_hash.clone(),
            };
            let mut receipt = Versioned::new(receipt, (), self.caller().id());
            let created = self.records.revise(&mut receipt, "created")?;
            context.stream.add_changes(vec![created]);
        }
        context.stream.finish().await?;
        Ok(prepared.id)
    }

    /// Returns the run that a key has made already. Fails if that was for another request.
    async fn run_made_by(&self, key: &IdempotencyKey) -> Result<Option<RunInfo>> {
        let name = key.key_hash.clone();
        let read = self
            .records
            .read(move |reader| reader.view.named::<Receipt>(reader.actor, &name));
        let Some(receipt) = read.await? else {
            return Ok(None);
        };
        let id = receipt.info.id;
        if receipt.info.request != key.request_hash {
            let cause = format!("that idempotency key made run {id}, of another request");
            return Err(Error::new(ErrorKind::Conflict, cause).with_remedy("use a new key"));
        }
        self.records.describe_run(id).await.map(Some)
    }
}

/// Returns all that its caller chose of a run, as one text. A part that was not chosen adds
/// nothing, so that the hashes of format 1 still match.
fn describe_request(new: &NewRun) -> String {
    let mut parts = vec![format!("{:?}", (&new.prompt, new.session, &new.role))];
    for part in &new.instructions.sources {
        if part.source == OWN_INSTRUCTIONS {
            parts.push(format!("instructions {}", part.sha256));
        }
    }
    for file in &new.attachments {
        let hash = sha256_hex(file.data());
        parts.push(format!("attachment {:?} {hash}", file.name()));
    }
    if let Some((schema, _)) = &new.output {
        parts.push(format!("output {}", sha256_hex(schema)));
    }
    if let Some(budget) = new.budget {
        parts.push(format!("budget {}", json!(budget)));
    }
    if let Some(turns) = new.origin.max_turns {
        parts.push(format!("turns {turns}"));
    }
    if let Some(replaced) = new.replaces {
        parts.push(format!("replaces {replaced}"));
    }
    if new.origin.plan.is_some() {
        parts.push("plan".into());
    }
    let terms = new.terms.stored();
    if !terms.is_empty() {
        parts.push(format!("terms {}", canonical_json(&json!(terms))));
    }
    parts.join("\n")
}
