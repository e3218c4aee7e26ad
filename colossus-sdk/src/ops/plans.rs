//! Operations on plans.

use colossus_core::contracts::{PlanId, PlanInfo, Result, SessionId};

use super::records::listing_operations;
use crate::call::{Local, operations};
use colossus_core::work::Plans;

listing_operations!("plans", colossus_core::contracts::PlanInfo);

operations!(
    /// Adds a draft plan to a session.
    #[operation("plans.create", Owner, Write)]
    async fn create(local: &Local, session_id: SessionId, text: String) -> Result<PlanInfo> {
        Plans::new(local.agent.records())
            .create(session_id, &text)
            .await
    }

    /// Makes a plan's next revision, which is a draft again.
    #[operation("plans.edit", Owner, Write)]
    async fn edit(local: &Local, id: PlanId, text: String) -> Result<PlanInfo> {
        Plans::new(local.agent.records()).edit(id, &text).await
    }

    /// Approves a plan.
    #[operation("plans.approve", Owner, Write)]
    async fn approve(
        local: &Local,
        id: PlanId,
        /// The revision that the approver has read. The default is the latest.
        revision: Option<u32>,
    ) -> Result<PlanInfo> {
        let revision = match revision {
            Some(revision) => revision,
            None => local.agent.records().get::<PlanInfo>(&id).await?.revision,
        };
        Plans::new(local.agent.records())
            .approve(id, revision)
            .await
    }

    /// Keeps a plan from ever being executed.
    #[operation("plans.discard", Owner, Write)]
    async fn discard(local: &Local, id: PlanId) -> Result<PlanInfo> {
        Plans::new(local.agent.records()).discard(id).await
    }
);
