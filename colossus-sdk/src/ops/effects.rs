//! Operations on effects whose outcome is unknown.

use crate::call::{Local, operations};
use colossus_core::agent::Page;
use colossus_core::contracts::{EffectId, Result, UnknownEffect};

operations!(
    /// Lists the effects that may or may not have happened, and that nobody has settled.
    #[operation("effects.list", Owner, Read)]
    async fn list(
        local: &Local,
        /// The most to return. The default is 100.
        limit: Option<usize>,
        /// The last id of the page before.
        before: Option<EffectId>,
        /// Adds those of all the callers within this one.
        #[serde(default)]
        within: bool,
    ) -> Result<Vec<UnknownEffect>> {
        let page = Page {
            within,
            ..local.page(limit, before)?
        };
        local.agent.records().unknown_effects(page).await
    }

    /// Records, for good, whether an effect happened.
    #[operation("effects.settle", Owner, Write)]
    async fn settle(
        local: &Local,
        id: EffectId,
        happened: bool,
        /// What the session's model is told beside that.
        #[serde(default)]
        note: String,
    ) -> Result<UnknownEffect> {
        local.agent.control().settle(id, happened, note).await
    }
);
