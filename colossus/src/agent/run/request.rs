//! What a run is asked to do, and the limits on that.

use super::output::TypeCheck;
use crate::agent::state::invalid_input;
use crate::contracts::{
    Attachment, Budget, Instructions, PlanId, Result, RunId, RunOrigin, SessionId,
};
use crate::gateway::RunTerms;
use crate::journal::RecordChange;
use crate::ports::Route;

/// The model role of a run that names none.
pub const PRIMARY_ROLE: &str = "primary";
/// The source of the instructions that were given to one run alone.
pub const OWN_INSTRUCTIONS: &str = "run";

/// All that is asked of a run that has not started yet.
#[derive(Default)]
pub struct NewRun {
    pub prompt: String,
    pub attachments: Vec<Attachment>,
    /// `None` starts a new session.
    pub session: Option<SessionId>,
    /// A run whose turn this one takes, in a fork of its session. A blank prompt is that run's.
    pub replaces: Option<RunId>,
    pub role: Option<String>,
    pub instructions: Instructions,
    /// A budget to use instead of the workspace's.
    pub budget: Option<Budget>,
    /// The JSON Schema of the answer, and a check against the host's type.
    pub output: Option<(String, TypeCheck)>,
    /// What the run is part of.
    pub origin: RunOrigin,
    /// The run's own tools, hooks, client, context and model settings.
    pub terms: RunTerms,
    /// The ids of the run and of its new session, if they were recorded beforehand.
    pub ids: Option<(RunId, SessionId)>,
    /// Changes to records that are committed with the run's start. If they fail, it does not start.
    pub record_changes: Option<RecordChanges>,
}

type RecordChanges = Box<dyn FnOnce(RunId, SessionId) -> Result<Vec<RecordChange>> + Send + Sync>;

impl NewRun {
    /// Has the run only read, and leave its answer as a draft.
    pub fn plan(&mut self) {
        self.origin.plan = Some(PlanId::generate());
    }
}

/// Refuses attachments that are too many or too large, or of a kind that the model does not take.
pub(super) fn check_attachments(attachments: &[Attachment], route: &Route) -> Result<()> {
    Attachment::check_limits(attachments)?;
    for attachment in attachments {
        let capability = if attachment.is_image() && !route.takes_images {
            "images"
        } else if attachment.is_document() && !route.takes_documents {
            "documents"
        } else {
            continue;
        };
        let cause = format!("the model {} takes no {capability}", route.model);
        let remedy = format!("use another role, or correct its capabilities.{capability}");
        return Err(invalid_input(&cause, &remedy));
    }
    Ok(())
}
