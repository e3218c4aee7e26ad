//! The handle for a caller's effects whose outcome is unknown.

use colossus_core::contracts::{EffectId, Result, UnknownEffect};

use super::list::{Filter, List};
use crate::call::Target;
use crate::ops;

/// Lists and settles one caller's effects that may or may not have happened, as after a crash.
/// Until such an effect is settled, the same call is refused.
#[derive(Clone, Debug)]
pub struct Effects(pub(crate) Target);

impl Effects {
    /// Lists the effects of unknown outcome that nobody has settled, newest first.
    pub fn list(&self) -> List<UnknownEffect, EffectId> {
        let read_page = |target, limit, before, filter: Filter| async move {
            ops::effects::list(&target, limit, before, filter.within).await
        };
        List::filtered(&self.0, |effect| effect.id, read_page)
    }

    /// Records, for good, whether an effect happened. The session's model is told the answer and
    /// `note`.
    ///
    /// It fails with `NotFound` unless the effect is the caller's, or that of one within it.
    pub async fn settle(
        &self,
        id: EffectId,
        happened: bool,
        note: impl Into<String>,
    ) -> Result<UnknownEffect> {
        ops::effects::settle(&self.0, id, happened, note.into()).await
    }
}

impl List<UnknownEffect, EffectId> {
    /// Adds the effects of all the callers within this one.
    pub fn within(mut self) -> Self {
        self.filter.within = true;
        self
    }
}
