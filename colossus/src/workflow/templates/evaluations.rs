//! Chooses the thread on which a template is filled, so that a costly one holds no other run up.

use std::sync::Arc;
use std::thread;

use serde_json::Value;
use tokio::sync::{Semaphore, oneshot};

use super::template::Template;
use crate::contracts::{Error, ErrorKind, Result};
use crate::gateway::Redactor;
use crate::workflow::expressions::{FULL_BUDGET, Meter, Variables};

/// An evaluation that needs more than this begins again on a thread of its own.
const QUICK_BUDGET: u64 = FULL_BUDGET / 256;
/// Each costly evaluation can hold a few hundred megabytes.
const MAX_COSTLY_AT_ONCE: usize = 2;
/// A deeper expression needs a stack of its own. Unoptimized, CEL takes about 50 KiB a level.
const MAX_SHALLOW_DEPTH: usize = 8;
const STACK_BYTES: usize = 32 << 20;

/// Limits how many costly evaluations one open workspace makes at once.
pub(crate) struct Evaluations {
    costly: Arc<Semaphore>,
}

impl Default for Evaluations {
    fn default() -> Self {
        Self {
            costly: Arc::new(Semaphore::new(MAX_COSTLY_AT_ONCE)),
        }
    }
}

impl Evaluations {
    /// Fills a template. A quick one is filled at once, and a costly one waits for its turn.
    pub async fn fill(
        &self,
        template: &Template,
        variables: &Variables,
        redactor: &Arc<Redactor>,
    ) -> Result<Value> {
        let meter = Meter::new(QUICK_BUDGET);
        let fill_quickly = || template.fill(&meter, variables, redactor);
        let filled = if template.depth() > MAX_SHALLOW_DEPTH {
            with_large_stack(fill_quickly)
        } else {
            fill_quickly()
        };
        if !meter.is_spent() {
            return filled;
        }

        self.fill_on_own_thread(template, variables, redactor).await
    }

    async fn fill_on_own_thread(
        &self,
        template: &Template,
        variables: &Variables,
        redactor: &Arc<Redactor>,
    ) -> Result<Value> {
        let turn = self.costly.clone().acquire_owned().await;
        let template = template.clone();
        let variables = variables.clone();
        let redactor = redactor.clone();
        let (sender, filled) = oneshot::channel();
        let fill = move || {
            let _turn = turn;
            let _ = sender.send(template.fill(&Meter::new(FULL_BUDGET), &variables, &redactor));
        };
        thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn(fill)
            .map_err(no_thread)?;
        filled.await.map_err(|_| no_result())?
    }
}

fn with_large_stack(fill: impl FnOnce() -> Result<Value> + Send) -> Result<Value> {
    thread::scope(|scope| {
        let filling = thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, fill)
            .map_err(no_thread)?;
        filling.join().map_err(|_| no_result())?
    })
}

/// Returns an error that interrupts the run, so that it can be resumed.
fn no_thread(cause: std::io::Error) -> Error {
    Error::new(
        ErrorKind::Interrupted,
        "an evaluation could not start its thread",
    )
    .with_source(cause)
}

fn no_result() -> Error {
    Error::new(
        ErrorKind::InvalidInput,
        "an evaluation ended without a result",
    )
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use serde_json::{Value, json};

    use super::{Evaluations, MAX_COSTLY_AT_ONCE, MAX_SHALLOW_DEPTH, Template, Variables};

    async fn value(evaluations: &Evaluations, source: &str) -> Result<Value, String> {
        let mut variables = Variables::default();
        variables.set("text", json!("a".repeat(1 << 20)));
        let template = Template::parse_bare(&source.into())?;
        evaluations
            .fill(&template, &variables, &Default::default())
            .await
            .map_err(|error| error.to_string())
    }

    #[tokio::test]
    async fn the_largest_expressions_fit_the_stack() {
        let value = async |source: String| value(&Evaluations::default(), &source).await;
        assert_eq!(
            value(format!("{}1{}", "(".repeat(12), ")".repeat(12))).await,
            Ok(1.into())
        );
        assert_eq!(value(format!("1{}", "+1".repeat(40))).await, Ok(41.into()));
        assert_eq!(
            value(format!("{}true", "!".repeat(254))).await,
            Ok(true.into())
        );
        assert!(
            value(format!("{}1", "false?1:".repeat(60)))
                .await
                .is_err_and(|fault| fault.contains("not CEL"))
        );
        for depth in [MAX_SHALLOW_DEPTH - 1, 40] {
            let sizes = value(format!("'a'{}", ".size()".repeat(depth))).await;
            assert!(sizes.is_err_and(|fault| fault.contains("no value")));
        }
    }

    #[tokio::test]
    async fn a_costly_evaluation_waits_its_turn_and_a_quick_one_does_not() {
        let evaluations = Evaluations::default();
        let others = evaluations
            .costly
            .acquire_many(MAX_COSTLY_AT_ONCE as u32)
            .await;
        let mut costly = Box::pin(value(&evaluations, "size(text + text)"));
        assert_eq!(costly.as_mut().now_or_never(), None);
        assert_eq!(
            value(&evaluations, "1 + 1").now_or_never(),
            Some(Ok(2.into()))
        );
        drop(others);
        assert_eq!(costly.await, Ok((2 << 20).into()));
    }
}
