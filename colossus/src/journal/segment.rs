use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::keys::Head;
use super::{FORMAT, Keys, random};
use crate::contracts::event_types::is_event_type;
use crate::contracts::{AuditRecord, Error, ErrorKind, Event, Result, Timestamp};
use crate::ports::Signature;

/// The records that one barrier added to one stream, stored as one value.
#[derive(Serialize, Deserialize)]
pub(super) struct Segment {
    pub stream: String,
    pub actor: String,
    pub first_sequence: u64,
    pub first_version: u64,
    pub previous_hash: [u8; 32],
    /// The key of the payloads, if they are encrypted.
    pub key_id: Option<String>,
    /// Of the last record, and so of all before it.
    pub signature: Option<Signature>,
    pub records: Vec<Stored>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Stored {
    event_id: Uuid,
    pub event_type: String,
    pub context: BTreeMap<String, String>,
    pub millis: i64,
    plaintext_hash: [u8; 32],
    record_hash: [u8; 32],
    pub body: Body,
}

/// A random salt, and then the event as JSON.
#[derive(Serialize, Deserialize)]
pub(super) enum Body {
    Plain(#[serde(with = "serde_bytes")] Vec<u8>),
    Encrypted(#[serde(with = "serde_bytes")] Vec<u8>),
    Erased,
}

const SALT_BYTES: usize = 16;

/// What is signed to vouch for the chain up to a record.
pub fn checkpoint_message(sequence: u64, record_hash: &str) -> String {
    format!("colossus.checkpoint.v1\n{sequence}\n{record_hash}")
}

impl Stored {
    /// Does all that needs no place in the chain, so that the commit has little left to do.
    pub fn draft(event: &Event, mut context: BTreeMap<String, String>, at: Timestamp, keys: Keys<'_>) -> Result<Self> {
        debug_assert!(is_event_type(&event.event_type()), "{} is missing from EVENT_TYPES", event.event_type());
        context.extend(event.context().into_iter().map(|(key, value)| (key.into(), value)));
        let mut salted = Vec::with_capacity(256);
        salted.extend(random::<SALT_BYTES>()?);
        serde_json::to_writer(&mut salted, event)
            .map_err(|cause| Error::new(ErrorKind::Storage, "cannot encode an event").with_source(cause))?;
        let mut record = Self {
            event_id: Uuid::now_v7(),
            event_type: event.event_type(),
            context,
            millis: at.millis(),
            plaintext_hash: Sha256::digest(&salted).into(),
            record_hash: [0; 32],
            body: Body::Erased,
        };
        record.body = match keys.filter(|keys| keys.key_id().is_some()) {
            Some(keys) => Body::Encrypted(keys.encrypt(&record.binding(), &salted)?),
            None => Body::Plain(salted),
        };
        Ok(record)
    }

    /// The event's JSON, once its segment has been opened, unless it was erased.
    pub fn payload(&self) -> Option<&[u8]> {
        if let Body::Plain(salted) = &self.body { salted.get(SALT_BYTES..) } else { None }
    }

    pub fn is_erased(&self) -> bool {
        matches!(self.body, Body::Erased)
    }

    fn binding(&self) -> Vec<u8> {
        [self.event_id.as_bytes().as_slice(), &self.plaintext_hash, self.event_type.as_bytes()].concat()
    }
}

impl Segment {
    pub fn new(stream: String, actor: String, first_version: u64, records: Vec<Stored>) -> Self {
        Self {
            stream,
            actor,
            first_sequence: 0,
            first_version,
            previous_hash: [0; 32],
            key_id: None,
            signature: None,
            records,
        }
    }

    /// Links the records onto the chain, and returns its new head.
    pub fn seal(&mut self, after: &Head, keys: Keys<'_>) -> Head {
        (self.first_sequence, self.previous_hash) = (after.sequence + 1, after.hash);
        self.key_id = keys.and_then(|keys| keys.key_id()).map(Into::into);
        for index in 0..self.records.len() {
            self.records[index].record_hash = record_hash(&self.unhashed_evidence(index));
        }
        let mut head = self.head();
        head.signature = keys.map(|keys| keys.sign(&head.message()));
        self.signature.clone_from(&head.signature);
        head
    }

    pub fn head(&self) -> Head {
        let (sequence, hash) = (self.last_sequence(), self.hash_before(self.records.len()));
        Head { format: FORMAT, sequence, hash, signature: self.signature.clone() }
    }

    /// Decrypts and checks the records. Fails with the place of the first bad one, and what is wrong with it.
    pub fn open(&mut self, keys: Keys<'_>) -> Result<(), (usize, &'static str)> {
        if self.records.is_empty() {
            return Err((0, "it is missing from its segment"));
        }
        for index in 0..self.records.len() {
            let record = &mut self.records[index];
            if let (Body::Encrypted(sealed), Some(keys), Some(id)) = (&record.body, keys, &self.key_id)
                && let Some(salted) = keys.decrypt(id, &record.binding(), sealed)
            {
                record.body = Body::Plain(salted);
            }
            let is_whole = match &record.body {
                Body::Plain(salted) => Sha256::digest(salted) == record.plaintext_hash,
                Body::Encrypted(_) => false,
                Body::Erased => true,
            };
            if !is_whole || self.records[index].record_hash != record_hash(&self.unhashed_evidence(index)) {
                return Err((index, "it does not match its hash"));
            }
        }
        if self.head().is_signed(keys) { Ok(()) } else { Err((0, "no trusted key signed it")) }
    }

    pub fn ends_within_an_effect(&self) -> bool {
        self.records
            .last()
            .is_some_and(|last| matches!(&*last.event_type, "effect.started" | "effect.files" | "effect.records"))
    }

    pub fn hash_before(&self, index: usize) -> [u8; 32] {
        index.checked_sub(1).map_or(self.previous_hash, |before| self.records[before].record_hash)
    }

    pub fn sequence(&self, index: usize) -> u64 {
        self.first_sequence.wrapping_add(index as u64)
    }

    pub fn version(&self, index: usize) -> u64 {
        self.first_version.wrapping_add(index as u64)
    }

    pub fn last_sequence(&self) -> u64 {
        self.sequence(self.records.len()).wrapping_sub(1)
    }

    pub fn last_version(&self) -> u64 {
        self.version(self.records.len()).wrapping_sub(1)
    }

    pub fn evidence(&self, index: usize) -> AuditRecord {
        AuditRecord { record_hash: hex::encode(self.records[index].record_hash), ..self.unhashed_evidence(index) }
    }

    fn unhashed_evidence(&self, index: usize) -> AuditRecord {
        let record = &self.records[index];
        let classification = match record.event_type.split('.').next() {
            Some("message" | "context") => "conversation",
            Some(own @ ("effect" | "approval" | "audit")) => own,
            _ => "lifecycle",
        };
        AuditRecord {
            actor: self.actor.clone(),
            algorithm: if self.key_id.is_some() { "xchacha20-poly1305" } else { "none" },
            classification: classification.into(),
            context: record.context.clone(),
            event_id: record.event_id.to_string(),
            event_type: record.event_type.clone(),
            key_id: self.key_id.clone(),
            plaintext_hash: hex::encode(record.plaintext_hash),
            previous_hash: hex::encode(self.hash_before(index)),
            record_hash: String::new(),
            sequence: self.sequence(index),
            stream_id: self.stream.clone(),
            stream_version: self.version(index),
            timestamp: Timestamp::from_millis(record.millis),
        }
    }
}

fn record_hash(unhashed: &AuditRecord) -> [u8; 32] {
    let json = serde_json::to_vec(unhashed).expect("strings and integers always serialize");
    Sha256::new().chain_update("colossus.record.v1\n").chain_update(json).finalize().into()
}
