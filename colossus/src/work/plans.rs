//! Plans. A plan is approved at the revision that was read, and executed once.

use crate::agent::{NewRun, RecordStore, Runner, Started};
use crate::contracts::{
    Error, ErrorKind, PlanId, PlanInfo, PlanStatus, Result, Scope, SessionId, Work, check_text,
};
use crate::gateway::Watcher;
use crate::journal::Versioned;

const PLAN_KIB: usize = 256;

/// Drafts, approves and executes one caller's plans.
#[derive(Clone)]
pub struct Plans {
    records: RecordStore,
}

impl Plans {
    pub fn new(records: RecordStore) -> Self {
        Self { records }
    }

    /// Saves a draft in one of the caller's sessions.
    pub async fn create(&self, session: SessionId, text: &str) -> Result<PlanInfo> {
        let text = check_text(PlanInfo::KIND, text, PLAN_KIB)?;
        self.records.check_can_add_to(Some(session)).await?;
        self.records
            .create(PlanInfo::draft(PlanId::generate(), session, text), ())
            .await
    }

    /// Gives a plan a new text and revision, which makes it a draft again.
    pub async fn edit(&self, id: PlanId, text: &str) -> Result<PlanInfo> {
        self.records.require(Scope::RunsExecute)?;
        let text = check_text(PlanInfo::KIND, text, PLAN_KIB)?;
        let edit = |plan: &mut PlanInfo| {
            check_open(plan)?;
            plan.text.clone_from(&text);
            plan.revision += 1;
            plan.status = PlanStatus::Draft;
            Ok(Some("edited"))
        };
        self.records.update(&id, edit).await
    }

    /// Approves a plan. Fails with `Conflict` if it has been edited since `revision`.
    pub async fn approve(&self, id: PlanId, revision: u32) -> Result<PlanInfo> {
        self.records.caller.require(Scope::ApprovalsRespond)?;
        let approve = |plan: &mut PlanInfo| {
            check_open(plan)?;
            if plan.revision != revision {
                return Err(conflict(
                    format!("plan {id} is at revision {}, not {revision}", plan.revision),
                    "read it again, and approve that revision",
                ));
            }
            if plan.status == PlanStatus::Approved {
                return Ok(None);
            }
            plan.status = PlanStatus::Approved;
            Ok(Some("approved"))
        };
        self.records.update(&id, approve).await
    }

    /// Gives a plan up, so that it can no longer be edited, approved or executed.
    pub async fn discard(&self, id: PlanId) -> Result<PlanInfo> {
        self.records.require(Scope::RunsExecute)?;
        let discard = |plan: &mut PlanInfo| {
            check_open(plan)?;
            plan.status = PlanStatus::Discarded;
            Ok(Some("discarded"))
        };
        self.records.update(&id, discard).await
    }

    /// Starts a run of an approved plan, by default in the plan's session. The commit that starts
    /// the run also marks the plan as executed.
    pub async fn execute(
        &self,
        id: PlanId,
        runner: &Runner,
        new: NewRun,
        watcher: Option<Watcher>,
    ) -> Result<Started> {
        let mut plan = self.mark_executed(id).await?;
        let prompt = plan.info.prompt();
        let session = new.session.unwrap_or(plan.info.session_id);
        let records = self.records.clone();
        let store_plan = move |run, _session| {
            plan.info.run_id = Some(run);
            Ok(vec![records.revise(&mut plan, "executed")?])
        };
        let new = NewRun {
            prompt,
            session: Some(session),
            record_changes: Some(Box::new(store_plan)),
            ..new
        };
        runner.start(new, watcher).await
    }

    /// Returns an approved plan marked as executed, to be committed with whatever executes it.
    pub(super) async fn mark_executed(&self, id: PlanId) -> Result<Versioned<PlanInfo>> {
        let mut plan = self.records.versioned::<PlanInfo>(&id).await?;
        check_open(&plan.info)?;
        if plan.info.status != PlanStatus::Approved {
            let cause = match plan.info.revision {
                1 => format!("plan {id} is not approved"),
                revision => {
                    format!("plan {id} was edited, and its revision {revision} is not approved")
                }
            };
            return Err(conflict(cause, "approve it first"));
        }
        plan.info.status = PlanStatus::Executed;
        Ok(plan)
    }
}

/// Fails if the plan has been executed or discarded.
fn check_open(plan: &PlanInfo) -> Result<()> {
    let id = plan.id;
    match plan.status {
        PlanStatus::Executed => {
            let executor = match (plan.run_id, plan.goal_id) {
                (Some(run), _) => format!(", by run {run}"),
                (None, Some(goal)) => format!(", by goal {goal}"),
                (None, None) => String::new(),
            };
            Err(conflict(
                format!("plan {id} has been executed already{executor}"),
                "resume that, or draft a new plan",
            ))
        }
        PlanStatus::Discarded => Err(conflict(
            format!("plan {id} was discarded"),
            "draft a new one",
        )),
        _ => Ok(()),
    }
}

fn conflict(cause: String, remedy: &str) -> Error {
    Error::new(ErrorKind::Conflict, cause).with_remedy(remedy)
}
