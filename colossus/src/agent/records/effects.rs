//! Lists the effects whose outcome is unknown.

use super::reader::Reader;
use super::store::{Page, RecordStore};
use crate::agent::state::Tail;
use crate::contracts::{Ending, Event, Result, UnknownEffect};
use crate::gateway::unknown_effect;
use crate::journal::{Kind, misplaced};

impl RecordStore {
    /// Lists the effects whose outcome is unknown, with those of dead runs that nobody has closed
    /// yet.
    pub async fn unknown_effects(&self, page: Page) -> Result<Vec<UnknownEffect>> {
        let recorded = self.list_own(Kind::Effect, page.clone(), |view, located, ending| {
            let id = ending.id(Kind::Effect).ok_or_else(misplaced)?;
            unknown_effect(view, &located.stream, located.first, id)
        });
        let mut effects = recorded.await?;

        let caller = self.caller.clone();
        let is_wanted =
            move |actor: &str| actor == caller.id() || (page.within && caller.covers(actor));
        let mut unclosed = self
            .read(move |reader| unclosed_effects(reader, is_wanted))
            .await?;
        if let Some(before) = &page.before {
            unclosed.retain(|effect| effect.id.to_string() < *before);
        }
        effects.extend(unclosed);
        effects.sort_by_key(|effect| std::cmp::Reverse(effect.id));
        effects.truncate(page.limit);
        Ok(effects)
    }
}

/// Returns the effects that recovery will record as unknown, of the callers that `is_wanted`
/// accepts.
fn unclosed_effects(
    reader: Reader<'_>,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<Vec<UnknownEffect>> {
    let Reader { view, storage, .. } = reader;
    let mut effects = Vec::new();
    for position in view.leased_streams()? {
        let Some(lease) = position.lease else {
            continue;
        };
        if !storage.is_abandoned(view, &position).unwrap_or(false) {
            continue;
        }
        let tail = Tail::left_behind(view, &position, lease.since, storage.file_hash)?;
        if !is_wanted(&tail.actor) {
            continue;
        }
        for ending in tail.ledger.abandon_effects() {
            if let Event::EffectEnded {
                id,
                ending: Ending::OutcomeUnknown,
                ..
            } = ending
            {
                effects.push(unknown_effect(
                    view,
                    &position.stream,
                    position.version,
                    id,
                )?);
            }
        }
    }
    Ok(effects)
}
