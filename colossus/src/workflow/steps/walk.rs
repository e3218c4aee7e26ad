//! One walk over a run's definition, and the limits that all its steps share.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::log::Log;
use super::place::Place;
use super::stop::Stop;
use crate::agent::Halt;
use crate::contracts::{Error, ErrorKind, Result, RunId, Wait, WorkflowRunId};
use crate::gateway::EffectContext;
use crate::gateway::schema::size;
use crate::workflow::definitions::{Node, Workflow};
use crate::workflow::engine::Engine;
use crate::workflow::expressions::Variables;
use crate::workflow::templates::Template;
use crate::workflow::values::invalid;

const DEFAULT_STEP_BUDGET: usize = 100_000;
const DEFAULT_CONCURRENCY: usize = 8;
/// The most that all the values of a run's steps take together. They are in memory during a walk.
const MAX_RUN_BYTES: u64 = 256 << 20;
/// Other tasks get a turn after this many steps.
const STEPS_PER_YIELD: usize = 64;
/// Steps that reach no barrier are committed in batches of this many.
const STEPS_PER_COMMIT: usize = 20_000;
const FIRST_RETRY_PAUSE: Duration = Duration::from_millis(250);
const MAX_RETRY_PAUSE: Duration = Duration::from_secs(30);

/// One pass over a run's steps, from the first to as far as the run can go.
pub(crate) struct Walk {
    pub(super) run: WorkflowRunId,
    pub engine: Engine,
    /// Where the steps and their effects are recorded.
    pub context: Arc<EffectContext>,
    /// The log as it was when the walk began. That is enough, since no step is visited twice.
    pub(super) log: Log,
    /// Stops the walk between steps, and stops its agents. A tool's change is left to finish.
    pub halt: Halt,
    /// The steps that it has left waiting.
    pub waits: Mutex<Vec<Wait>>,
    /// The agents' runs that it has left waiting.
    pub waiting_runs: Mutex<Vec<RunId>>,
    /// A tool or agent step holds one of these while it is in progress.
    slots: Semaphore,
    step_budget: usize,
    visited_steps: AtomicUsize,
    /// The size of its steps' values so far.
    value_bytes: AtomicU64,
}

impl Walk {
    pub fn new(
        run: WorkflowRunId,
        engine: Engine,
        context: Arc<EffectContext>,
        log: Log,
        halt: Halt,
        definition: &Workflow,
    ) -> Self {
        Self {
            run,
            engine,
            context,
            log,
            halt,
            waits: Mutex::default(),
            waiting_runs: Mutex::default(),
            slots: Semaphore::new(definition.max_concurrency.unwrap_or(DEFAULT_CONCURRENCY)),
            step_budget: definition.step_budget.unwrap_or(DEFAULT_STEP_BUDGET),
            visited_steps: AtomicUsize::new(0),
            value_bytes: AtomicU64::new(0),
        }
    }

    /// Evaluates a template, unless the walk is stopped first.
    pub(super) fn fill<'a>(
        &'a self,
        template: &'a Template,
        variables: &'a Variables,
    ) -> BoxFuture<'a, Result<Value>> {
        let filling = self.engine.fill(template, variables);
        Box::pin(self.halt.unless_stopped(filling))
    }

    /// Counts a step, and now and then lets other tasks in or commits. Returns the count so far.
    pub(super) async fn count_step(&self) -> Result<usize> {
        let count = self.visited_steps.fetch_add(1, Relaxed) + 1;
        if count.is_multiple_of(STEPS_PER_YIELD) {
            tokio::task::yield_now().await;
        }
        if count.is_multiple_of(STEPS_PER_COMMIT) {
            self.context.barrier().await?;
        }
        self.halt.check()?;
        Ok(count)
    }

    pub(super) fn visited_steps(&self) -> usize {
        self.visited_steps.load(Relaxed)
    }

    /// Fails if the run may not take this many steps in all.
    pub(super) fn check_step_budget(&self, steps: usize) -> Result<()> {
        if steps <= self.step_budget {
            return Ok(());
        }
        Err(invalid(
            format!("the run would pass its stepBudget of {}", self.step_budget),
            "raise it in a new version",
        ))
    }

    /// Counts a new value against the limit for the whole run. Fails if it does not fit.
    pub(super) fn reserve(&self, value: &Value) -> Result<()> {
        let total = self.value_bytes.load(Relaxed) + size(value);
        if total > MAX_RUN_BYTES {
            return Err(invalid(
                "the run's values would be over the limit of 256 MiB",
                "keep large data in files",
            ));
        }
        self.value_bytes.store(total, Relaxed);
        Ok(())
    }

    /// Counts a value that an earlier walk has accepted, whether it fits or not.
    pub(super) fn count_stored(&self, value: &Value) {
        self.value_bytes.fetch_add(size(value), Relaxed);
    }

    /// Waits until one more tool or agent step may be in progress. Fails if it must not start.
    pub(super) async fn take_slot(
        &self,
        place: &Place<'_>,
    ) -> Result<Option<SemaphorePermit<'_>>, Stop> {
        let slot = self.slots.acquire().await.ok();
        // Lets the other branches come to what has failed or expired in them meanwhile.
        if place.has_siblings() {
            tokio::task::yield_now().await;
        }
        self.halt.check()?;
        if place.is_stopping() {
            return Err(Stop::Skipped);
        }
        Ok(slot)
    }

    /// Returns whether to try a step again, after a pause that is longer each time. It is tried
    /// again if it has a try left and the failure could pass. `retries` counts the tries.
    pub(super) async fn pause_for_retry(
        &self,
        node: &Node,
        retries: &mut u32,
        error: &Error,
    ) -> Result<bool> {
        let is_refusal = matches!(error.kind(), ErrorKind::Denied | ErrorKind::InvalidToolCall);
        let is_failure = matches!(Stop::from(error.clone()), Stop::Failed(..));
        if is_refusal || !is_failure || *retries >= node.retries {
            return Ok(false);
        }
        let pause = (FIRST_RETRY_PAUSE * 2_u32.pow(*retries)).min(MAX_RETRY_PAUSE);
        *retries += 1;
        let sleep = tokio::time::sleep(pause);
        self.halt.token.run_until_cancelled(sleep).await;
        self.halt.check()?;
        Ok(true)
    }
}
