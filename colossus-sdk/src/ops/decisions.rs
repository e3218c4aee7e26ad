//! Operations on a session's decisions.

use colossus_core::contracts::{DecisionId, DecisionInfo, Result, SessionId};

use super::records::listing_operations;
use crate::call::{Local, operations};
use colossus_core::work::Notes;

listing_operations!("decisions", colossus_core::contracts::DecisionInfo);

operations!(
    /// Adds a decision to a session.
    #[operation("decisions.create", Owner, Write)]
    async fn create(local: &Local, session_id: SessionId, text: String) -> Result<DecisionInfo> {
        Notes::new(local.agent.records())
            .create_decision(session_id, &text)
            .await
    }

    /// Puts a new decision in an active one's place, and replies with the new one.
    #[operation("decisions.supersede", Owner, Write)]
    async fn supersede(local: &Local, id: DecisionId, text: String) -> Result<DecisionInfo> {
        local.agent.records().supersede(&id, &text).await
    }

    /// Withdraws an active decision.
    #[operation("decisions.archive", Owner, Write)]
    async fn archive(local: &Local, id: DecisionId) -> Result<DecisionInfo> {
        local.agent.records().archive(&id).await
    }
);
