//! Results that a program takes, rather than a model.
//!
//! A model can read a note that its result was cut, or a marker in place of a secret, and adapt. A
//! workflow would take either for data. So a tool gives a program its result exactly, or reports
//! that it cannot.

use std::borrow::Cow;
use std::sync::{Arc, Mutex};

use super::output::MAX_OUTPUT_BYTES;
use super::{Asker, Call};
use crate::contracts::{Error, ErrorKind, Result};
use crate::domain::lock;

/// A tool's result, as a program is given it.
#[derive(Default)]
#[cfg_attr(not(feature = "workflow"), allow(dead_code))]
pub(crate) struct ProgramResult {
    /// The text, which must still be redacted before it is shown or stored.
    pub text: String,
    /// The parts of the text that are not what was asked for.
    pub omissions: Vec<Omission>,
    /// Why the text describes a failure, such as a command's status or a server's.
    pub failure: Option<String>,
}

/// A part of a result that is cut, or otherwise not exact.
#[cfg_attr(not(feature = "workflow"), allow(dead_code))]
pub(crate) struct Omission {
    /// A field of a JSON result, or else all of the result.
    pub field: Option<&'static str>,
    pub reason: String,
}

impl Call {
    /// Whether a program takes the result, which must then be whole, without notes or markers.
    pub fn is_for_program(&self) -> bool {
        self.program_result.is_some()
    }

    /// Redacts a text that is to be a part of the result, unless a program takes that.
    pub fn redact_for_model<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.is_for_program() {
            text.into()
        } else {
            self.redactor().redact(text)
        }
    }

    /// Keeps a program from using one field of the result or, with `None`, any of it.
    pub fn report_incomplete(&self, field: Option<&'static str>, reason: impl Into<String>) {
        if let Some(result) = &self.program_result {
            lock(result).omissions.push(Omission {
                field,
                reason: reason.into(),
            });
        }
    }

    /// Has a workflow's step fail, with the result as its output. No policy reviews the reason, so
    /// it must quote nothing.
    pub fn report_failure(&self, reason: impl Into<String>) {
        if let Some(result) = &self.program_result {
            lock(result).failure = Some(reason.into());
        }
    }

    /// Keeps what the tool returned, before the gateway redacts it and a policy reviews it.
    pub(super) fn keep_original(&self, text: &str) {
        if let Some(result) = &self.program_result {
            lock(result).text = text.into();
        }
    }

    /// Calls a tool on behalf of a program.
    pub(crate) async fn dispatch_for_program(
        &self,
        asker: Asker,
        tool: &str,
        arguments: &str,
    ) -> Result<ProgramResult> {
        let shared = Arc::new(Mutex::default());
        let mut call = self.clone();
        call.program_result = Some(shared.clone());
        let released = call.dispatch(asker, tool, arguments).await?;
        let mut result: ProgramResult = std::mem::take(&mut *lock(&shared));

        let is_too_large = result.text.len() > MAX_OUTPUT_BYTES;
        if is_too_large || self.redactor().redact(&result.text) != released {
            let reason = if is_too_large {
                "it is over the limit of 8 MiB"
            } else {
                "policy cut or redacted it"
            };
            result.omissions.push(Omission {
                field: None,
                reason: reason.into(),
            });
            result.text = released;
        }
        Ok(result)
    }

    /// Uses a tool from within another one, whose own result a program takes. Fails unless the
    /// result is whole.
    pub(super) async fn nested_for_program(&self, tool: &str, arguments: &str) -> Result<String> {
        let result = self
            .dispatch_for_program(Asker::Tool, tool, arguments)
            .await?;
        match result.omissions.first() {
            Some(Omission { reason, .. }) => Err(Error::new(
                ErrorKind::Tool,
                format!("{tool} ran, but its result is not whole: {reason}"),
            )),
            None => Ok(result.text),
        }
    }
}
