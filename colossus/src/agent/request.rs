//! What a run is asked to do, and the limits on that.

use super::TypeCheck;
use crate::contracts::{Attachment, Budget, Error, ErrorKind, Instructions, PlanId, Remit, Result, RunId, SessionId};
use crate::domain::head_within;
use crate::journal::Rider;
use crate::ports::Route;

const MAX_PROMPT_BYTES: usize = 8 << 20;
const TITLE_CHARS: usize = 80;
const MAX_ATTACHMENTS: usize = 16;
/// As they are sent, so images as base64.
const MAX_ATTACHED_BYTES: usize = 20 << 20;

#[derive(Default)]
pub struct NewRun {
    pub prompt: String,
    pub attachments: Vec<Attachment>,
    /// `None` starts a new session.
    pub session: Option<SessionId>,
    pub role: Option<String>,
    pub instructions: Instructions,
    /// Instead of the workspace's.
    pub budget: Option<Budget>,
    /// The JSON Schema of the answer.
    pub output: Option<(String, TypeCheck)>,
    pub remit: Remit,
    /// Its id, and that of its new session, where they were recorded beforehand.
    pub ids: Option<(RunId, SessionId)>,
    /// Changes to records that are committed with the run's start, or else keep it from starting.
    pub with: Option<Riders>,
}

type Riders = Box<dyn FnOnce(RunId, SessionId) -> Result<Vec<Rider>> + Send + Sync>;

impl NewRun {
    /// Has the run only read, and leave its answer as a draft.
    pub fn plan(&mut self) {
        self.remit.plan = Some(PlanId::generate());
    }
}

pub fn check_prompt(prompt: &str) -> Result<()> {
    if prompt.trim().is_empty() {
        Err(refuse("the prompt is blank", "say what the agent should do"))
    } else if prompt.len() > MAX_PROMPT_BYTES {
        Err(refuse("the prompt is over the limit of 8 MiB", "put the text in a file that the agent can read"))
    } else {
        Ok(())
    }
}

pub(crate) fn title_of(prompt: &str) -> String {
    head_within(prompt.trim().lines().next().unwrap_or_default(), TITLE_CHARS, |_| 1).into()
}

pub(super) fn check_attachments(attachments: &[Attachment], route: &Route) -> Result<()> {
    if attachments.len() > MAX_ATTACHMENTS
        || attachments.iter().map(|each| each.data().len()).sum::<usize>() > MAX_ATTACHED_BYTES
    {
        Err(refuse("the attachments are over the limit of 16, or of 20 MiB as sent", "attach fewer"))
    } else if !route.takes_images && attachments.iter().any(Attachment::is_image) {
        Err(refuse(
            &format!("the model {} takes no images", route.model),
            "use another role, or correct its capabilities",
        ))
    } else {
        Ok(())
    }
}

pub(super) fn refuse(cause: &str, remedy: &str) -> Error {
    Error::new(ErrorKind::InvalidInput, cause).with_remedy(remedy)
}
