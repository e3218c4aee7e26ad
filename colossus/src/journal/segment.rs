//! Records as they are stored, and how they are hashed, encrypted, chained and checked.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::head::{Head, Keys};
use super::random::random;
use crate::contracts::event_types::is_event_type;
use crate::contracts::{AuditRecord, Error, ErrorKind, Event, Result, Timestamp};
use crate::ports::Signature;

const SALT_BYTES: usize = 16;
/// To read one record, all of its segment is checked. So a large barrier is stored in parts.
const MAX_RECORDS: usize = 16;

/// Records that one barrier added to one stream, stored as one value.
#[derive(Serialize, Deserialize)]
pub(super) struct Segment {
    pub stream: String,
    pub actor: String,
    pub first_sequence: u64,
    pub first_version: u64,
    /// The hash of the record before the segment's first.
    pub previous_hash: [u8; 32],
    /// The key of the payloads, if they are encrypted.
    pub key_id: Option<String>,
    /// The signature of the last record, which vouches for all before it.
    pub signature: Option<Signature>,
    pub records: Vec<StoredRecord>,
}

/// One event in a segment, with its hashes.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredRecord {
    event_id: Uuid,
    pub event_type: String,
    pub context: BTreeMap<String, String>,
    /// When the event happened, in milliseconds since 1970.
    pub millis: i64,
    plaintext_hash: [u8; 32],
    record_hash: [u8; 32],
    pub body: Body,
}

/// A record's payload: a random salt, and then the event as JSON.
#[derive(Serialize, Deserialize)]
pub(super) enum Body {
    Plain(#[serde(with = "serde_bytes")] Vec<u8>),
    Encrypted(#[serde(with = "serde_bytes")] Vec<u8>),
    Erased,
}

/// What is wrong with a segment.
pub(super) struct SegmentFault {
    /// The place in the segment of the first bad record.
    pub index: usize,
    pub cause: &'static str,
}

impl SegmentFault {
    pub fn at(index: usize, cause: &'static str) -> Self {
        Self { index, cause }
    }
}

impl Segment {
    /// A segment that has no place in the chain until it is [sealed](Self::seal).
    pub fn new(
        stream: String,
        actor: String,
        first_version: u64,
        records: Vec<StoredRecord>,
    ) -> Self {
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

    /// Splits a segment that is not sealed into those that are stored. An empty one has none.
    pub fn into_parts(self) -> impl Iterator<Item = Self> {
        let mut first_version = self.first_version;
        let mut records = self.records.into_iter().peekable();
        std::iter::from_fn(move || {
            records.peek()?;
            let taken = records.by_ref().take(MAX_RECORDS).collect();
            let part = Self::new(
                self.stream.clone(),
                self.actor.clone(),
                first_version,
                taken,
            );
            first_version = part.last_version() + 1;
            Some(part)
        })
    }

    /// Links the records onto the chain after `previous`, signs them, and returns the new head.
    pub fn seal(&mut self, previous: &Head, keys: Keys<'_>) -> Head {
        self.first_sequence = previous.sequence + 1;
        self.previous_hash = previous.hash;
        self.key_id = keys.and_then(|keys| keys.key_id()).map(Into::into);
        for index in 0..self.records.len() {
            self.records[index].record_hash = self.compute_hash(index);
        }

        let mut head = self.head();
        head.signature = keys.map(|keys| keys.sign(&head.message()));
        self.signature.clone_from(&head.signature);
        head
    }

    /// Decrypts the payloads in place, and checks the records' hashes and the signature.
    pub fn open(&mut self, keys: Keys<'_>) -> Result<(), SegmentFault> {
        if self.records.is_empty() {
            return Err(SegmentFault::at(0, "it is missing from its segment"));
        }
        for index in 0..self.records.len() {
            self.records[index].decrypt(keys, self.key_id.as_deref());
            let record = &self.records[index];
            if !record.is_payload_whole() || record.record_hash != self.compute_hash(index) {
                return Err(SegmentFault::at(index, "it does not match its hash"));
            }
        }
        if !self.head().is_trusted(keys) {
            return Err(SegmentFault::at(0, "no trusted key signed it"));
        }
        Ok(())
    }

    /// The chain's head as this segment leaves it.
    pub fn head(&self) -> Head {
        Head {
            signature: self.signature.clone(),
            ..self.head_before(self.records.len())
        }
    }

    /// The chain's head just before the record at `index`, without a signature.
    pub fn head_before(&self, index: usize) -> Head {
        let hash = match index.checked_sub(1) {
            Some(previous) => self.records[previous].record_hash,
            None => self.previous_hash,
        };
        Head::unsigned(self.sequence(index).wrapping_sub(1), hash)
    }

    /// Whether any of the records has this `event_type`.
    pub fn has_event(&self, event_type: &str) -> bool {
        self.records
            .iter()
            .any(|record| record.event_type == event_type)
    }

    /// Whether the last record belongs to an effect that has begun and not ended.
    pub fn ends_within_an_effect(&self) -> bool {
        self.records.last().is_some_and(|last| {
            matches!(
                &*last.event_type,
                "effect.started" | "effect.files" | "effect.records"
            )
        })
    }

    // These wrap, so that the numbers in a damaged segment cannot cause a panic.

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

    /// The record at `index` without its payload, as it is exported.
    pub fn evidence(&self, index: usize) -> AuditRecord {
        AuditRecord {
            record_hash: hex::encode(self.records[index].record_hash),
            ..self.unhashed_evidence(index)
        }
    }

    fn unhashed_evidence(&self, index: usize) -> AuditRecord {
        let record = &self.records[index];
        let algorithm = if self.key_id.is_some() {
            "xchacha20-poly1305"
        } else {
            "none"
        };
        let classification = match record.event_type.split('.').next() {
            Some("message" | "context") => "conversation",
            Some(group @ ("effect" | "approval" | "audit")) => group,
            _ => "lifecycle",
        };
        AuditRecord {
            actor: self.actor.clone(),
            algorithm: algorithm.into(),
            classification: classification.into(),
            context: record.context.clone(),
            event_id: record.event_id.to_string(),
            event_type: record.event_type.clone(),
            key_id: self.key_id.clone(),
            plaintext_hash: hex::encode(record.plaintext_hash),
            previous_hash: hex::encode(self.head_before(index).hash),
            record_hash: String::new(),
            sequence: self.sequence(index),
            stream_id: self.stream.clone(),
            stream_version: self.version(index),
            timestamp: Timestamp::from_millis(record.millis),
        }
    }

    /// The hash that the record at `index` should have.
    fn compute_hash(&self, index: usize) -> [u8; 32] {
        let evidence = self.unhashed_evidence(index);
        let json = serde_json::to_vec(&evidence).expect("strings and integers always serialize");
        Sha256::new()
            .chain_update("colossus.record.v1\n")
            .chain_update(json)
            .finalize()
            .into()
    }
}

impl StoredRecord {
    /// Encodes, hashes and encrypts an event.
    ///
    /// None of that needs a place in the chain, so the commit has little left to do.
    pub fn draft(
        event: &Event,
        mut context: BTreeMap<String, String>,
        time: Timestamp,
        keys: Keys<'_>,
    ) -> Result<Self> {
        let event_type = event.event_type();
        debug_assert!(
            is_event_type(&event_type),
            "{event_type} is missing from EVENT_TYPES"
        );
        for (key, value) in event.context() {
            context.insert(key.into(), value);
        }

        let mut salted = Vec::with_capacity(256);
        salted.extend(random::<SALT_BYTES>()?);
        serde_json::to_writer(&mut salted, event).map_err(|cause| {
            Error::new(ErrorKind::Storage, "cannot encode an event").with_source(cause)
        })?;

        let mut record = Self {
            event_id: Uuid::now_v7(),
            event_type,
            context,
            millis: time.millis(),
            plaintext_hash: Sha256::digest(&salted).into(),
            record_hash: [0; 32],
            body: Body::Erased,
        };
        record.body = match keys {
            Some(keys) if keys.key_id().is_some() => {
                Body::Encrypted(keys.encrypt(&record.associated_data(), &salted)?)
            }
            _ => Body::Plain(salted),
        };
        Ok(record)
    }

    /// The event's JSON, once its segment has been opened, unless it was erased.
    pub fn payload(&self) -> Option<&[u8]> {
        match &self.body {
            Body::Plain(salted) => salted.get(SALT_BYTES..),
            Body::Encrypted(_) | Body::Erased => None,
        }
    }

    pub fn is_erased(&self) -> bool {
        matches!(self.body, Body::Erased)
    }

    /// Replaces an encrypted payload by its plain form, if the keys can decrypt it.
    fn decrypt(&mut self, keys: Keys<'_>, key_id: Option<&str>) {
        if let Body::Encrypted(sealed) = &self.body
            && let Some(keys) = keys
            && let Some(key_id) = key_id
            && let Some(salted) = keys.decrypt(key_id, &self.associated_data(), sealed)
        {
            self.body = Body::Plain(salted);
        }
    }

    /// Whether the payload matches its hash, or was erased.
    fn is_payload_whole(&self) -> bool {
        match &self.body {
            Body::Plain(salted) => Sha256::digest(salted) == self.plaintext_hash,
            Body::Encrypted(_) => false,
            Body::Erased => true,
        }
    }

    /// What an encrypted payload is bound to, so that it cannot be moved to another record.
    fn associated_data(&self) -> Vec<u8> {
        let event_id = self.event_id.as_bytes().as_slice();
        [event_id, &self.plaintext_hash, self.event_type.as_bytes()].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `.ci/release` also runs this with serde_json's `preserve_order` and `arbitrary_precision`.
    #[test]
    fn pinned_hash_of_a_record() {
        let record = StoredRecord {
            event_id: "01900000-0000-7000-8000-000000000001".parse().unwrap(),
            event_type: "effect.started".into(),
            context: [
                ("run_id".into(), "é\n".into()),
                ("action".into(), "a.b".into()),
            ]
            .into(),
            millis: 1_767_225_600_123,
            plaintext_hash: [0xab; 32],
            record_hash: [0; 32],
            body: Body::Erased,
        };
        let mut segment = Segment::new("session:1".into(), "cli:local".into(), 3, vec![record]);
        let head = segment.seal(&Head::unsigned(41, [0xcd; 32]), None);
        assert_eq!(
            hex::encode(head.hash),
            "fe9c355e9ddc2f75eef5ea56e3a3a8727d4c0be1efca08e34c29d10b01ab2508"
        );
    }
}
