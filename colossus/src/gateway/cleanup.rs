//! The tasks that tools leave to be done when their run stops.

use std::sync::{Mutex, PoisonError};

use futures_util::future::BoxFuture;

use super::EffectContext;
use super::supervise::{CANCEL_GRACE, catch_panic};
use crate::contracts::{Error, ErrorKind, Result, RunEvent};
use crate::domain::lock;

type Task = BoxFuture<'static, ()>;

/// One run's clean-up tasks.
#[derive(Default)]
pub(super) struct Cleanup(Mutex<State>);

#[derive(Default)]
struct State {
    /// Oldest first.
    tasks: Vec<Task>,
    has_run_stopped: bool,
}

impl Cleanup {
    /// Adds a task. One that comes after the run has stopped is started at once.
    pub fn add(&self, task: Task) {
        let mut state = lock(&self.0);
        if state.has_run_stopped {
            spawn(vec![task]);
        } else {
            state.tasks.push(task);
        }
    }

    fn take_newest(&self) -> Option<Task> {
        let mut state = lock(&self.0);
        state.has_run_stopped = true;
        state.tasks.pop()
    }
}

/// Starts the tasks of work that was dropped before it could wait for them.
impl Drop for Cleanup {
    fn drop(&mut self) {
        let state = self.0.get_mut().unwrap_or_else(PoisonError::into_inner);
        if !state.tasks.is_empty() {
            spawn(std::mem::take(&mut state.tasks));
        }
    }
}

impl EffectContext {
    /// Does the clean-up tasks, newest first. One that fails is reported, and the rest still run.
    pub(crate) async fn clean_up(&self) {
        while let Some(task) = self.terms.cleanup.take_newest() {
            if let Err(error) = finish(task).await {
                let error = self.gateway.redactor.redact_error(error);
                self.emit(|| RunEvent::Notice(format!("A clean-up task failed: {error}")));
            }
        }
    }
}

/// Does tasks, newest first, with nobody waiting. Without an async runtime they are only dropped.
fn spawn(tasks: Vec<Task>) {
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn(async {
            for task in tasks.into_iter().rev() {
                let _ = finish(task).await;
            }
        });
    }
}

/// Runs one task. Fails if it panics or takes too long.
async fn finish(task: Task) -> Result<()> {
    catch_panic(async {
        tokio::time::timeout(CANCEL_GRACE, task).await.map_err(|_| {
            let cause = format!("it took more than {} seconds", CANCEL_GRACE.as_secs());
            Error::new(ErrorKind::Timeout, cause)
        })
    })
    .await
}
