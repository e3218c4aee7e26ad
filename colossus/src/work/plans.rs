//! A plan is approved as it was read, and executed once.

use crate::agent::{Agent, NewRun, Started};
use crate::contracts::{Error, ErrorKind, PlanId, PlanInfo, PlanStatus, Result, Scope, SessionId, Work, check_text};
use crate::gateway::Watcher;
use crate::journal::Held;

const PLAN_KIB: usize = 256;

impl Agent {
    pub async fn create_plan(&self, session: SessionId, text: &str) -> Result<PlanInfo> {
        let text = check_text(PlanInfo::KIND, text, PLAN_KIB)?;
        self.may_add_to(Some(session)).await?;
        self.add(PlanInfo::draft(PlanId::generate(), session, text), ()).await
    }

    pub async fn edit_plan(&self, id: PlanId, text: &str) -> Result<PlanInfo> {
        self.require(Scope::RunsExecute)?;
        let text = check_text(PlanInfo::KIND, text, PLAN_KIB)?;
        let edit = |plan: &mut PlanInfo| {
            check_open(plan)?;
            (plan.text, plan.revision, plan.status) = (text.clone(), plan.revision + 1, PlanStatus::Draft);
            Ok(Some("edited"))
        };
        self.change(&id, edit).await
    }

    pub async fn approve_plan(&self, id: PlanId, revision: u32) -> Result<PlanInfo> {
        self.caller.require(Scope::ApprovalsRespond)?;
        let approve = |plan: &mut PlanInfo| {
            check_open(plan)?;
            if plan.revision != revision {
                return Err(conflict(
                    format!("plan {id} is at revision {}, not {revision}", plan.revision),
                    "read it again, and approve that revision",
                ));
            }
            Ok((std::mem::replace(&mut plan.status, PlanStatus::Approved) == PlanStatus::Draft).then_some("approved"))
        };
        self.change(&id, approve).await
    }

    pub async fn discard_plan(&self, id: PlanId) -> Result<PlanInfo> {
        self.require(Scope::RunsExecute)?;
        let discard = |plan: &mut PlanInfo| {
            check_open(plan)?;
            plan.status = PlanStatus::Discarded;
            Ok(Some("discarded"))
        };
        self.change(&id, discard).await
    }

    /// Starts a run in the plan's session. The commit that starts it uses the plan up.
    pub async fn execute_plan(&self, id: PlanId, new: NewRun, watcher: Option<Watcher>) -> Result<Started> {
        let (mut plan, runtime) = (self.spend_plan(id).await?, self.runtime.clone());
        let (prompt, session) = (plan.info.prompt(), new.session.or(Some(plan.info.session_id)));
        let spend = move |run, _| {
            plan.info.run_id = Some(run);
            Ok(vec![runtime.revise(&mut plan, "executed")?])
        };
        self.start(NewRun { prompt, session, with: Some(Box::new(spend)), ..new }, watcher).await
    }

    /// The plan as it is to be committed with whatever executes it.
    pub(super) async fn spend_plan(&self, id: PlanId) -> Result<Held<PlanInfo>> {
        let mut plan = self.hold::<PlanInfo>(&id).await?;
        check_open(&plan.info)?;
        match (std::mem::replace(&mut plan.info.status, PlanStatus::Executed), plan.info.revision) {
            (PlanStatus::Approved, _) => Ok(plan),
            (_, 1) => Err(conflict(format!("plan {id} is not approved"), "approve it first")),
            (_, revision) => Err(conflict(
                format!("plan {id} was edited, and its revision {revision} is not approved"),
                "approve it first",
            )),
        }
    }
}

fn check_open(plan: &PlanInfo) -> Result<()> {
    let by = plan
        .run_id
        .map(|id| format!(", by run {id}"))
        .or(plan.goal_id.map(|id| format!(", by goal {id}")))
        .unwrap_or_default();
    match plan.status {
        PlanStatus::Executed => {
            Err(conflict(format!("plan {} has been executed already{by}", plan.id), "resume that, or draft a new plan"))
        }
        PlanStatus::Discarded => Err(conflict(format!("plan {} was discarded", plan.id), "draft a new one")),
        _ => Ok(()),
    }
}

fn conflict(cause: String, remedy: &str) -> Error {
    Error::new(ErrorKind::Conflict, cause).with_remedy(remedy)
}
