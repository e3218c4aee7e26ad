use std::collections::{HashMap, HashSet};

use super::keys::{self, Head};
use super::listing::{Listing, Located};
use super::segment::Segment;
use super::view::View;
use crate::contracts::{AnchorState, ErrorKind, Result, Verification};
use crate::ports::Order;

/// How much of the log's end an incremental check reads.
const TAIL_SEGMENTS: usize = 16;
const TAIL_BYTES: usize = 1 << 20;

const UNINDEXED: &str = "an index has lost it, which rebuilding the indexes mends";

/// What a walk has seen that bears on later records.
#[derive(Default)]
struct Seen {
    erased: HashSet<String>,
    /// The index entries that are absent, which a later record may explain, each with the head before its own.
    unlisted: HashMap<Vec<u8>, (u64, [u8; 32])>,
}

/// What a verification covers besides the chain.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extent {
    Chain,
    Indexes,
}

impl View<'_> {
    /// Checks everything, in bounded memory. `progress` is told how many records are done, and of how many.
    pub fn verify(&self, mut progress: impl FnMut(u64, u64)) -> Result<Verification> {
        let total = self.event_count().unwrap_or(0);
        self.against_anchor(self.verify_after(Head::EMPTY, Extent::Indexes, |done| progress(done, total))?)
    }

    /// Checks the newest records and the anchor, at the same cost for any journal. Damage is then traced to its start.
    pub fn verify_tail(&self) -> Result<Verification> {
        let (mut start, mut end, mut bytes) = (Head::EMPTY, u64::MAX, 0);
        for _ in 0..TAIL_SEGMENTS {
            let newest = self.snapshot.scan(&keys::log(0)[..]..=&keys::log(end)[..], Order::Descending, 1)?.pop();
            let Some((_, value)) = newest else { return self.verify(|_, _| {}) };
            if bytes >= TAIL_BYTES {
                break;
            }
            let Ok(Segment { first_sequence, previous_hash, .. }) = keys::decode(&value) else {
                return self.verify(|_, _| {});
            };
            (end, bytes) = (first_sequence.saturating_sub(1), bytes + value.len());
            start = Head { sequence: end, hash: previous_hash, ..Head::EMPTY };
        }
        match self.verify_after(start, Extent::Indexes, |_| {})? {
            tail if tail.ok => self.against_anchor(tail),
            _ => self.verify(|_, _| {}),
        }
    }

    pub(super) fn verify_after(
        &self,
        mut good: Head,
        extent: Extent,
        mut progress: impl FnMut(u64),
    ) -> Result<Verification> {
        let (mut fault, mut seen) = (None, Seen::default());
        let range = (keys::log(good.sequence.saturating_add(1)), &keys::log(u64::MAX)[..]);
        let walked = keys::walk(self.snapshot, range, |key, value| {
            let Ok(mut segment) = keys::decode::<Segment>(&value) else {
                fault = Some("it cannot be decoded");
                return Ok(false);
            };
            let follows = (segment.first_sequence.wrapping_sub(1), segment.previous_hash) == (good.sequence, good.hash);
            let bad = match segment.open(self.keys) {
                _ if !follows || segment.last_sequence() != keys::number(&key) || segment.records.is_empty() => {
                    Some((0, "it is missing, out of order, or not what the next record follows"))
                }
                Err(bad) => Some(bad),
                Ok(()) => self.fault_around(&segment, extent, &mut seen)?,
            };
            match bad {
                None => good = segment.head(),
                Some((0, _)) => {}
                Some((index, _)) => {
                    (good.sequence, good.hash) = (segment.sequence(index - 1), segment.hash_before(index))
                }
            }
            progress(good.sequence);
            fault = bad.map(|(_, fault)| fault);
            Ok(fault.is_none())
        });
        let fault = match walked.and_then(|()| self.head()) {
            _ if fault.is_some() => fault,
            Ok(head) => (head != good).then_some("the records do not end at the journal's head"),
            Err(damage) if damage.kind() == ErrorKind::Damaged => Some("the store cannot be read from here on"),
            Err(other) => return Err(other),
        };
        Ok(match seen.unlisted.into_values().min().filter(|_| fault.is_none()) {
            Some((sequence, hash)) => Verification::new(sequence, hex::encode(hash), Some(UNINDEXED)),
            None => Verification::new(good.sequence, hex::encode(good.hash), fault),
        })
    }

    /// What the hashes do not cover: that an erasure was recorded, and that the indexes lead to the records.
    fn fault_around(
        &self,
        segment: &Segment,
        extent: Extent,
        Seen { erased, unlisted }: &mut Seen,
    ) -> Result<Option<(usize, &'static str)>> {
        if extent == Extent::Chain {
            return Ok(None);
        }
        let pointer = self.snapshot.get(&keys::stream(&segment.stream, segment.last_version()))?;
        if pointer != Some(keys::encode(&segment.last_sequence())?) {
            return Ok(Some((0, UNINDEXED)));
        }
        if self.lacks_lease(segment)? {
            return Ok(Some((segment.records.len() - 1, UNINDEXED)));
        }
        if let Some(index) = segment.records.iter().position(|record| record.is_erased()) {
            if !erased.contains(&segment.stream) && !self.is_erased(&segment.stream).unwrap_or(false) {
                return Ok(Some((index, "its payload is gone, and its session was not erased")));
            }
            erased.insert(segment.stream.clone());
            return Ok(None);
        }
        let listings = (0..segment.records.len())
            .flat_map(|index| segment.listings(index).into_iter().map(move |listing| (index, listing)));
        for (index, Listing { key, is_listed, is_passing }) in listings {
            let entry = keys::read::<Located>(self.snapshot, &key);
            if !is_listed {
                unlisted.remove(&key);
            } else if !matches!(entry, Ok(Some(at)) if at.stream == segment.stream && (at.first..=at.last).contains(&segment.version(index)))
            {
                if !is_passing {
                    return Ok(Some((index, UNINDEXED)));
                }
                unlisted.insert(key, (segment.sequence(index) - 1, segment.hash_before(index)));
            }
        }
        Ok(None)
    }

    /// Whether a stream ends here, in the middle of an effect, with no lease by which recovery would find it.
    fn lacks_lease(&self, segment: &Segment) -> Result<bool> {
        if !segment.ends_within_an_effect() {
            return Ok(false);
        }
        let later = self.snapshot.scan(
            &keys::stream(&segment.stream, segment.last_version().saturating_add(1))[..]
                ..=&keys::stream(&segment.stream, u64::MAX)[..],
            Order::Ascending,
            1,
        )?;
        Ok(later.is_empty() && self.snapshot.get(&keys::lease(&segment.stream))?.is_none())
    }

    fn against_anchor(&self, chain: Verification) -> Result<Verification> {
        if !chain.ok {
            return Ok(chain);
        }
        let Some(fault) = self.anchor_fault()? else { return Ok(chain) };
        let anchor = self.anchor_status()?;
        let found = Verification::new(chain.event_count, chain.head_hash, Some(&fault));
        let diverged = anchor.sequence.filter(|_| anchor.status == AnchorState::Diverged);
        Ok(Verification { first_bad_sequence: diverged.or(found.first_bad_sequence), ..found })
    }
}
