//! Folds a stream's events into the state of a session and its latest run. Nothing here writes.

mod lineage;
mod mistakes;
mod names;
mod partial_json;
mod progress;
mod prompt;
mod session;
mod shown;
mod tail;

pub(crate) use lineage::Lineage;
pub use names::new_id;
pub(crate) use names::session_of;
pub(crate) use names::{call_stream, session_stream};
pub(crate) use progress::{
    ANSWER_TOOL, CONTINUE_NOTE, CUT_CALL_NOTE, OpenRun, OutputState, Progress, result_for,
};
pub(crate) use prompt::invalid_input;
pub use prompt::{check_prompt, title_of};
pub(crate) use session::Session;
pub(crate) use shown::{AnswerForm, Shown, without_code_fence};
pub(crate) use tail::{Tail, close, interrupted, outcome_unknown};
