//! What an operator does to a whole journal.

use std::collections::{HashMap, HashSet};

use super::group::Group;
use super::keys::{self, Head, Lease};
use super::segment::Segment;
use super::verify::Extent;
use super::{Journal, Kind, Located, View};
use crate::contracts::{AnchorStatus, Result, Verification};
use crate::domain::lock;
use crate::ports::Store;

const COPY_BYTES: usize = 4 << 20;

impl Journal {
    /// Derives every index from the log again, which must be whole. Returns how the journal then stands.
    pub async fn rebuild_indexes(&self) -> Result<Verification> {
        self.read(|view| view.verify_after(Head::EMPTY, Extent::Chain, |_| {})?.into_result()).await?;
        self.amend(|view| Ok((rebuilt(view)?.into_writes(), ()))).await?;
        let found = self.read(|view| view.verify(|_, _| {})).await?;
        *lock(&self.shared.damage) = found.clone().into_result().err();
        Ok(found)
    }

    /// Lets a journal that is whole, but for its anchor, take the record that moves the anchor. Returns how that stands.
    pub async fn forgive_anchor(&self) -> Result<AnchorStatus> {
        let before = self.read(|view| {
            view.verify_after(Head::EMPTY, Extent::Indexes, |_| {})?.into_result()?;
            view.anchor_status()
        });
        let before = before.await?;

        *lock(&self.shared.damage) = None;
        Ok(before)
    }
}

fn rebuilt<'a>(view: &View<'a>) -> Result<Group<'a>> {
    let (mut group, mut open_runs, mut open_calls) = (Group::new(view.snapshot, None)?, HashMap::new(), HashSet::new());
    for prefix in keys::DERIVED {
        keys::walk(view.snapshot, (vec![prefix], &[[prefix].as_slice(), &[0xff; 32]].concat()), |key, _| {
            group.writes.insert(key, None);
            Ok(true)
        })?;
    }
    keys::walk(view.snapshot, (keys::log(0), &keys::log(u64::MAX)), |_, value| {
        let segment: Segment = keys::decode(&value)?;
        for record in &segment.records {
            match (record.event_type.strip_prefix("run."), record.context.get(Kind::Run.id_key())) {
                (Some("started" | "resumed"), Some(id)) => {
                    open_runs.insert(segment.stream.clone(), keys::index(Kind::Run.name(), &segment.actor, id))
                }
                (Some(_), _) => open_runs.remove(&segment.stream),
                (None, _) => None,
            };
        }
        if !segment.stream.starts_with("session:") {
            open_calls.remove(&segment.stream);
            open_calls.extend(segment.ends_within_an_effect().then(|| segment.stream.clone()));
        }
        group.derive(&segment).map(|()| true)
    })?;
    // A run that has lost its lease gets one that nobody holds, so that recovery finds it.
    let mut open: Vec<_> = open_calls.into_iter().map(|stream| (stream, 1)).collect();
    for (stream, run) in open_runs {
        open.extend(group.get::<Located>(&run)?.map(|run| (stream, run.first)));
    }
    for (stream, since) in open {
        let owner = keys::read::<Lease>(view.snapshot, &keys::lease(&stream)).ok().flatten();
        if owner.is_none() {
            group.put(keys::lease(&stream), &Lease { owner: 0, since })?;
        }
    }
    Ok(group)
}

impl View<'_> {
    /// Checks a copy with this journal's keys and anchor.
    pub fn verify_copy(&self, copy: &dyn Store) -> Result<Verification> {
        View { snapshot: &*copy.snapshot()?, store: copy, ..*self }.verify(|_, _| {})
    }

    /// Copies this view into an empty store, and returns how many records that is.
    pub fn copy_to(&self, target: &dyn Store) -> Result<u64> {
        let (mut writes, mut bytes) = (Vec::new(), 0);
        keys::walk(self.snapshot, (Vec::new(), &[0xff]), |key, value| {
            bytes += key.len() + value.len();
            writes.push((key, Some(value)));
            if bytes >= COPY_BYTES {
                bytes = 0;
                target.begin()?.commit(std::mem::take(&mut writes))?;
            }
            Ok(true)
        })?;
        target.begin()?.commit(writes).and_then(|()| self.event_count())
    }
}
