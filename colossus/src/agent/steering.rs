use std::sync::{Arc, Mutex};

use crate::contracts::{Error, ErrorKind, Result};
use crate::domain::lock;

const MAX_WAITING: usize = 64;

/// Messages for a run that is being driven. Each one that is accepted gets into the journal, unless the process dies.
#[derive(Clone, Debug)]
pub struct Steering(Arc<Mutex<Option<Vec<String>>>>);

impl Steering {
    pub(super) fn open() -> Self {
        Self(Arc::new(Mutex::new(Some(Vec::new()))))
    }

    pub fn send(&self, message: String) -> Result<()> {
        super::request::check_prompt(&message)?;
        match &mut *lock(&self.0) {
            None => Err(not_running()),
            Some(waiting) if waiting.len() == MAX_WAITING => {
                Err(Error::new(ErrorKind::Busy, format!("{MAX_WAITING} messages are waiting for the run's next turn"))
                    .with_remedy("wait for it"))
            }
            Some(waiting) => {
                waiting.push(message);
                Ok(())
            }
        }
    }

    /// With `or_close`, no message is accepted any more if none is waiting.
    pub(super) fn take(&self, or_close: bool) -> Vec<String> {
        let mut state = lock(&self.0);
        state.take_if(|waiting| or_close && waiting.is_empty());
        state.as_mut().map(std::mem::take).unwrap_or_default()
    }

    pub(super) fn close(&self) -> Vec<String> {
        lock(&self.0).take().unwrap_or_default()
    }
}

pub(super) fn not_running() -> Error {
    Error::new(ErrorKind::InvalidInput, "the run is not being driven, or has just ended")
        .with_remedy("send the message as the session's next prompt")
}
