//! What an operator does to a whole journal: rebuild, purge, compact, reanchor and copy it.

use std::collections::{HashMap, HashSet};

use super::group::Group;
use super::handle::Journal;
use super::head::Head;
use super::layout::{self, Lease};
use super::listing::{Kind, Located};
use super::segment::Segment;
use super::verify::Extent;
use super::view::View;
use crate::contracts::{AnchorStatus, Reclaimed, Result, Verification};
use crate::domain::lock;
use crate::ports::{Store, Write};

/// A copy commits each time that it has gathered this many bytes.
const COPY_BYTES: usize = 4 << 20;
/// The owner of a lease that nobody holds.
const NO_OWNER: u64 = 0;

impl Journal {
    /// Derives every index from the log again, and returns a verification of the result.
    ///
    /// Fails if the chain itself is damaged.
    pub async fn rebuild_indexes(&self) -> Result<Verification> {
        let chain = self.read(|view| view.verify_after(Head::EMPTY, Extent::Chain, |_| {}));
        chain.await?.into_result()?;
        self.update_beside_log(|view, writes| {
            *writes = rebuilt_indexes(view)?;
            Ok(())
        })
        .await?;

        let verification = self.read(|view| view.verify(|_, _| {})).await?;
        *lock(&self.shared.damage) = verification.clone().into_result().err();
        Ok(verification)
    }

    /// Purges the store and calls `remove_copies`, if anything was erased since both last worked.
    pub async fn purge_erased(
        &self,
        remove_copies: impl FnOnce() -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let Some(erasure) = self
            .read(|view| view.snapshot.get(layout::UNPURGED))
            .await?
        else {
            return Ok(());
        };
        self.off_executor(|shared| {
            // The store comes first, because it waits for readers that could make new copies.
            let purged = shared.store.purge();
            let removed = remove_copies();
            purged.and(removed)
        })
        .await?;

        self.update_beside_log(move |view, writes| {
            // An erasure that came meanwhile needs a purge of its own.
            if view.snapshot.get(layout::UNPURGED)? == Some(erasure) {
                writes.push((layout::UNPURGED.into(), None));
            }
            Ok(())
        })
        .await
    }

    /// Has the store give up the space that it does not need.
    pub async fn compact(&self) -> Result<Reclaimed> {
        self.off_executor(|shared| shared.store.compact()).await
    }

    /// Lets a journal that disagrees with its anchor take the record which moves the anchor.
    ///
    /// Returns how the two stood. Fails if the journal has any other damage.
    pub async fn forgive_anchor(&self) -> Result<AnchorStatus> {
        let status = self.read(|view| {
            view.verify_after(Head::EMPTY, Extent::ChainAndIndexes, |_| {})?
                .into_result()?;
            view.anchor_status()
        });
        let status = status.await?;
        *lock(&self.shared.damage) = None;
        Ok(status)
    }
}

impl View<'_> {
    /// Copies all that this view holds into an empty store, and returns the number of records.
    pub fn copy_to(&self, target: &dyn Store) -> Result<u64> {
        let mut writes = Vec::new();
        let mut bytes = 0;
        for entry in layout::walk(self.snapshot, Vec::new()..=vec![0xff]) {
            let (key, value) = entry?;
            bytes += key.len() + value.len();
            writes.push((key, Some(value)));
            if bytes >= COPY_BYTES {
                target.begin()?.commit(std::mem::take(&mut writes))?;
                bytes = 0;
            }
        }
        target.begin()?.commit(writes)?;
        self.event_count()
    }

    /// Verifies a copy with this journal's keys and anchor.
    pub fn verify_copy(&self, copy: &dyn Store) -> Result<Verification> {
        let snapshot = copy.snapshot()?;
        let view = View {
            snapshot: &*snapshot,
            store: copy,
            ..*self
        };
        view.verify(|_, _| {})
    }
}

/// The writes that replace all derived entries by what the log says.
fn rebuilt_indexes(view: &View<'_>) -> Result<Vec<Write>> {
    let mut group = Group::new(view.snapshot, None)?;
    for prefix in layout::DERIVED {
        let end = [[prefix].as_slice(), &[0xff; 32]].concat();
        for entry in layout::walk(view.snapshot, vec![prefix]..=end) {
            let (key, _) = entry?;
            group.remove(key);
        }
    }

    let mut unfinished = UnfinishedWork::default();
    for entry in layout::walk(view.snapshot, layout::log_from(0)) {
        let (_, value) = entry?;
        let segment: Segment = layout::decode(&value)?;
        unfinished.note(&segment);
        group.derive(&segment)?;
    }

    // The entries that format 2 added are there now, and must not be added to again.
    let head = group.head.clone();
    group.put(layout::HEAD.into(), &head)?;

    // Work that has lost its lease gets one that nobody holds, so that recovery finds it.
    for (stream, since) in unfinished.into_starts(&group)? {
        let key = layout::lease(&stream);
        let has_lease = matches!(layout::read::<Lease>(view.snapshot, &key), Ok(Some(_)));
        if !has_lease {
            group.put(
                key,
                &Lease {
                    owner: NO_OWNER,
                    since,
                },
            )?;
        }
    }
    Ok(group.into_writes())
}

/// The streams that a pass over the log has so far left in the middle of some work.
#[derive(Default)]
struct UnfinishedWork {
    /// By stream, the index key of the run that is going on in it.
    runs: HashMap<String, Vec<u8>>,
    /// The streams outside any session that end within an effect.
    calls: HashSet<String>,
}

impl UnfinishedWork {
    fn note(&mut self, segment: &Segment) {
        let stream = &segment.stream;
        for record in &segment.records {
            let Some(verb) = record.event_type.strip_prefix("run.") else {
                continue;
            };
            match record.context.get(Kind::Run.id_key()) {
                Some(id) if matches!(verb, "started" | "resumed") => {
                    let key = layout::index(Kind::Run.name(), &segment.actor, id);
                    self.runs.insert(stream.clone(), key);
                }
                _ => {
                    self.runs.remove(stream);
                }
            }
        }
        if !stream.starts_with("session:") && segment.ends_within_an_effect() {
            self.calls.insert(stream.clone());
        } else {
            self.calls.remove(stream);
        }
    }

    /// By stream, the version from which recovery has to read it.
    fn into_starts(self, group: &Group<'_>) -> Result<HashMap<String, u64>> {
        let mut starts: HashMap<_, _> = self.calls.into_iter().map(|stream| (stream, 1)).collect();
        for (stream, run_key) in self.runs {
            if let Some(run) = group.get::<Located>(&run_key)? {
                starts.insert(stream, run.first);
            }
        }
        Ok(starts)
    }
}
