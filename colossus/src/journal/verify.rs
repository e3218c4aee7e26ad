//! Checks the hash chain, the indexes and the anchor, and finds where any damage starts.

use std::collections::{HashMap, HashSet};

use super::head::Head;
use super::layout;
use super::listing::Located;
use super::segment::{Segment, SegmentFault};
use super::view::View;
use crate::contracts::{AnchorState, ErrorKind, Result, Verification};

/// The most segments that a quick check reads from the log's end.
const TAIL_SEGMENTS: usize = 16;
/// A quick check takes no further segment once it has this many bytes.
const TAIL_BYTES: usize = 1 << 20;

const UNINDEXED: &str = "an index has lost it, which rebuilding the indexes mends";

/// What a verification covers.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extent {
    Chain,
    ChainAndIndexes,
}

impl View<'_> {
    /// Checks everything, in bounded memory.
    ///
    /// `progress` is told how many records are done, and how many there are.
    pub fn verify(&self, mut progress: impl FnMut(u64, u64)) -> Result<Verification> {
        let total = self.event_count().unwrap_or(0);
        let chain = self.verify_after(Head::EMPTY, Extent::ChainAndIndexes, |done| {
            progress(done, total)
        })?;
        self.compare_with_anchor(chain)
    }

    /// Checks the newest records and the anchor, at the same cost for a journal of any size.
    ///
    /// If it finds damage, it checks everything to find where that starts.
    pub fn verify_tail(&self) -> Result<Verification> {
        if let Some(start) = self.head_before_tail()? {
            let tail = self.verify_after(start, Extent::ChainAndIndexes, |_| {})?;
            if tail.ok {
                return self.compare_with_anchor(tail);
            }
        }
        self.verify(|_, _| {})
    }

    /// Checks the records that follow `start`, which is taken to be good. It ignores the anchor.
    pub(super) fn verify_after(
        &self,
        start: Head,
        extent: Extent,
        progress: impl FnMut(u64),
    ) -> Result<Verification> {
        let mut verifier = Verifier {
            view: self,
            extent,
            is_format_1: matches!(Head::stored_format(self.snapshot), Ok(1)),
            last_good: start,
            erased_streams: HashSet::new(),
            absent_entries: HashMap::new(),
        };
        let fault = match verifier.check_log(progress) {
            Err(error) if error.kind() == ErrorKind::Damaged => {
                Some("the store cannot be read from here on")
            }
            outcome => outcome?,
        };

        let first_unindexed = verifier
            .absent_entries
            .values()
            .min_by_key(|head| head.sequence);
        if fault.is_none()
            && let Some(head) = first_unindexed
        {
            return Ok(Verification::new(
                head.sequence,
                hex::encode(head.hash),
                Some(UNINDEXED),
            ));
        }
        let last_good = verifier.last_good;
        Ok(Verification::new(
            last_good.sequence,
            hex::encode(last_good.hash),
            fault,
        ))
    }

    /// The head before the newest few segments, or `None` if the whole log has to be checked.
    fn head_before_tail(&self) -> Result<Option<Head>> {
        let mut start = Head::EMPTY;
        let mut end = u64::MAX;
        let mut bytes = 0;
        for _ in 0..TAIL_SEGMENTS {
            let keys = layout::log(0)..=layout::log(end);
            let Some((_, value)) = layout::last_entry(self.snapshot, keys)? else {
                return Ok(None);
            };
            if bytes >= TAIL_BYTES {
                break;
            }
            let Ok(segment) = layout::decode::<Segment>(&value) else {
                return Ok(None);
            };
            bytes += value.len();
            end = segment.first_sequence.saturating_sub(1);
            start = Head::unsigned(end, segment.previous_hash);
        }
        Ok(Some(start))
    }

    /// Turns the verification of a whole chain into a failure if the anchor disagrees with it.
    fn compare_with_anchor(&self, chain: Verification) -> Result<Verification> {
        if !chain.ok {
            return Ok(chain);
        }
        let Some(fault) = self.anchor_fault()? else {
            return Ok(chain);
        };
        let mut failure = Verification::new(chain.event_count, chain.head_hash, Some(&fault));
        let anchor = self.anchor_status()?;
        if anchor.status == AnchorState::Diverged {
            failure.first_bad_sequence = anchor.sequence;
        }
        Ok(failure)
    }
}

/// One pass over the log, with what it has seen that bears on later records.
struct Verifier<'a> {
    view: &'a View<'a>,
    extent: Extent,
    /// True if the store has not been upgraded, and so lacks the later indexes.
    is_format_1: bool,
    /// The head after the last record that was found good.
    last_good: Head,
    erased_streams: HashSet<String>,
    /// Index entries that are absent, which is right only if a later record removed them. Each has
    /// the head before the record that added it.
    absent_entries: HashMap<Vec<u8>, Head>,
}

impl Verifier<'_> {
    /// Checks each segment after `last_good`. Returns what is wrong with the first bad record.
    fn check_log(&mut self, mut progress: impl FnMut(u64)) -> Result<Option<&'static str>> {
        let keys = layout::log_from(self.last_good.sequence.saturating_add(1));
        for entry in layout::walk(self.view.snapshot, keys) {
            let (key, value) = entry?;
            let Ok(mut segment) = layout::decode::<Segment>(&value) else {
                return Ok(Some("it cannot be decoded"));
            };
            let fault = self.check_segment(&mut segment, &key)?;
            match &fault {
                None => self.last_good = segment.head(),
                Some(fault) if fault.index > 0 => self.last_good = segment.head_before(fault.index),
                Some(_) => {}
            }
            progress(self.last_good.sequence);
            if let Some(fault) = fault {
                return Ok(Some(fault.cause));
            }
        }
        if self.view.head()? != self.last_good {
            return Ok(Some("the records do not end at the journal's head"));
        }
        Ok(None)
    }

    fn check_segment(&mut self, segment: &mut Segment, key: &[u8]) -> Result<Option<SegmentFault>> {
        let previous = segment.head_before(0);
        let is_in_place = previous.sequence == self.last_good.sequence
            && previous.hash == self.last_good.hash
            && segment.last_sequence() == layout::number_in(key);
        if !is_in_place || segment.records.is_empty() {
            let cause = "it is missing, out of order, or not what the next record follows";
            return Ok(Some(SegmentFault::at(0, cause)));
        }
        if let Err(fault) = segment.open(self.view.keys) {
            return Ok(Some(fault));
        }
        match self.extent {
            Extent::Chain => Ok(None),
            Extent::ChainAndIndexes => self.check_beyond_hashes(segment),
        }
    }

    /// Checks what the hashes do not cover: that an erasure was recorded, and that the indexes
    /// lead to the records.
    fn check_beyond_hashes(&mut self, segment: &Segment) -> Result<Option<SegmentFault>> {
        let pointer_key = layout::stream(&segment.stream, segment.last_version());
        let expected_pointer = layout::encode(&segment.last_sequence())?;
        if self.view.snapshot.get(&pointer_key)? != Some(expected_pointer) {
            return Ok(Some(SegmentFault::at(0, UNINDEXED)));
        }
        if self.lacks_lease(segment)? {
            return Ok(Some(SegmentFault::at(segment.records.len() - 1, UNINDEXED)));
        }
        Ok(
            match segment.records.iter().position(|record| record.is_erased()) {
                Some(index) => self.check_erasure(&segment.stream, index),
                None => self.check_listings(segment),
            },
        )
    }

    /// Whether a stream ends here, within an effect, with no lease by which recovery would find it.
    fn lacks_lease(&self, segment: &Segment) -> Result<bool> {
        if !segment.ends_within_an_effect() {
            return Ok(false);
        }
        let snapshot = self.view.snapshot;
        let later = layout::stream_from(&segment.stream, segment.last_version().saturating_add(1));
        let is_last = layout::first_entry(snapshot, later)?.is_none();
        Ok(is_last && snapshot.get(&layout::lease(&segment.stream))?.is_none())
    }

    /// Checks that the stream of a record which has no payload was erased.
    fn check_erasure(&mut self, stream: &str, index: usize) -> Option<SegmentFault> {
        if self.erased_streams.contains(stream) || self.view.is_erased(stream).unwrap_or(false) {
            self.erased_streams.insert(stream.into());
            return None;
        }
        Some(SegmentFault::at(
            index,
            "its payload is gone, and its session was not erased",
        ))
    }

    fn check_listings(&mut self, segment: &Segment) -> Option<SegmentFault> {
        for index in 0..segment.records.len() {
            for listing in segment.listings(index) {
                if listing.is_since_format_2 && self.is_format_1 {
                    continue;
                }
                if !listing.is_listed {
                    self.absent_entries.remove(&listing.key);
                } else if !self.leads_to_record(&listing.key, segment, index) {
                    if !listing.is_temporary {
                        return Some(SegmentFault::at(index, UNINDEXED));
                    }
                    self.absent_entries
                        .insert(listing.key, segment.head_before(index));
                }
            }
        }
        None
    }

    /// Whether the index entry with this key exists, and covers the record at `index`.
    fn leads_to_record(&self, key: &[u8], segment: &Segment, index: usize) -> bool {
        let Ok(Some(entry)) = layout::read::<Located>(self.view.snapshot, key) else {
            return false;
        };
        entry.stream == segment.stream
            && (entry.first..=entry.last).contains(&segment.version(index))
    }
}
