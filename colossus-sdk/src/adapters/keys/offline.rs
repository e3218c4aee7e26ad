//! Checks an export with nothing but public keys.

use std::collections::BTreeMap;
use std::io::{BufRead, Read};

use colossus_core::contracts::{Error, ErrorKind, Result, Verification, sha256_hex};
use colossus_core::journal::checkpoint_message;
use colossus_core::ports::Signature;
use serde::{Deserialize, Serialize};

use super::key_set::is_genuine;

const MAX_LINE_BYTES: u64 = 1 << 20;

/// An `AuditRecord` exactly as it is written, with its fields in the order in which they are
/// hashed.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    actor: String,
    algorithm: String,
    classification: String,
    context: BTreeMap<String, String>,
    event_id: String,
    event_type: String,
    key_id: Option<String>,
    plaintext_hash: String,
    previous_hash: String,
    #[serde(skip_serializing)]
    record_hash: String,
    sequence: u64,
    stream_id: String,
    stream_version: u64,
    timestamp: String,
}

impl Line {
    /// Reads the record that should follow `previous`, or says what is wrong with it.
    fn parse_after(previous: &Progress, json: &[u8]) -> Result<Self, &'static str> {
        let Ok(record) = serde_json::from_slice::<Self>(json) else {
            return Err("its line is not an audit record in UTF-8 JSON");
        };
        if record.sequence != previous.sequence + 1 || record.previous_hash != previous.record_hash
        {
            return Err(
                "it is missing or out of order, or the files are of several journals, \
                 as after a restore",
            );
        }
        if !record.matches_its_hash() {
            return Err("it does not match its hash");
        }
        Ok(record)
    }

    fn matches_its_hash(&self) -> bool {
        serde_json::to_string(self)
            .is_ok_and(|json| sha256_hex(format!("colossus.record.v1\n{json}")) == self.record_hash)
    }

    /// Whether this checkpoint holds a signature of the record before it, by one of these keys.
    fn is_signed(&self, public_keys: &[[u8; 32]]) -> bool {
        let Some(signature) = self.signature() else {
            return false;
        };
        let message = checkpoint_message(self.sequence - 1, &self.previous_hash);
        public_keys.contains(&signature.public_key) && is_genuine(&message, &signature)
    }

    fn signature(&self) -> Option<Signature> {
        let field = |name| hex::decode(self.context.get(name)?).ok();
        Some(Signature {
            public_key: field("public_key")?.try_into().ok()?,
            bytes: field("signature")?,
        })
    }
}

/// How far along the chain a check has got.
#[derive(Clone, PartialEq)]
struct Progress {
    sequence: u64,
    record_hash: String,
}

impl Progress {
    /// The verification that finds the records up to here good, and `fault` in the next.
    fn report(self, fault: Option<&str>) -> Verification {
        Verification::new(self.sequence, self.record_hash, fault)
    }
}

/// Checks an export, which has one JSON object on each line and starts with the first record.
///
/// Each record must match its hash, follow the one before, and be followed by a checkpoint that one
/// of `public_keys` signed. This call blocks, and needs no state. It fails only if `lines` cannot
/// be read: any other fault is in the result.
pub fn check_export(mut lines: impl BufRead, public_keys: &[[u8; 32]]) -> Result<Verification> {
    let mut chained = Progress {
        sequence: 0,
        record_hash: "0".repeat(64),
    };
    let mut signed = chained.clone();
    while let Some(line) = read_line(&mut lines)? {
        let json = line
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(&line)
            .trim_ascii();
        if json.is_empty() {
            continue;
        }
        let record = match Line::parse_after(&chained, json) {
            Ok(record) => record,
            Err(fault) => return Ok(chained.report(Some(fault))),
        };
        let is_checkpoint = record.event_type == "audit.checkpoint";
        if is_checkpoint && !record.is_signed(public_keys) {
            return Ok(signed.report(Some("none of the given keys signed its checkpoint")));
        }
        chained = Progress {
            sequence: record.sequence,
            record_hash: record.record_hash,
        };
        if is_checkpoint {
            signed = chained.clone();
        }
    }

    if signed != chained || chained.sequence == 0 {
        return Ok(signed.report(Some(
            "no signed checkpoint follows it, so the export is cut short, was taken during a run, \
             or is of a journal without keys",
        )));
    }
    Ok(signed.report(None))
}

/// Reads the next line, or as much of it as a record can take.
fn read_line(lines: &mut impl BufRead) -> Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    lines
        .take(MAX_LINE_BYTES)
        .read_until(b'\n', &mut line)
        .map_err(|cause| {
            Error::new(ErrorKind::InvalidInput, "the export cannot be read").with_source(cause)
        })?;
    Ok((!line.is_empty()).then_some(line))
}
