//! One case of an evaluation: a prompt, and the checks on what comes of it.

use std::sync::Arc;

use colossus_core::contracts::{Message, Result, RunInfo, ToolCall};
use futures_util::future::BoxFuture;

use super::results::{CaseResult, CheckResult};
use crate::api::colossus::Colossus;
use crate::api::run::RunBuilder;

/// A prompt, and what its run must do to pass. A case without checks passes if its run completes.
#[derive(Clone)]
#[must_use]
pub struct Case {
    pub(super) name: String,
    prompt: String,
    preparations: Vec<Preparation>,
    checks: Vec<Scorer>,
}

type Preparation = Arc<dyn Fn(RunBuilder) -> RunBuilder + Send + Sync>;

#[derive(Clone)]
struct Scorer {
    name: String,
    least: f64,
    score: Arc<dyn Fn(CaseRun) -> BoxFuture<'static, Result<f64>> + Send + Sync>,
}

/// The completed run of a case, as its checks see it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CaseRun {
    /// The run, with its answer, its usage and its session.
    pub run: RunInfo,
    /// The session's messages, oldest first.
    pub messages: Vec<Message>,
}

impl CaseRun {
    /// The model's answer.
    pub fn text(&self) -> &str {
        self.run.text()
    }

    /// The calls that the model asked for, in order, whether or not they were allowed.
    pub fn tool_calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.messages.iter().flat_map(|message| match message {
            Message::Assistant { tool_calls, .. } => tool_calls.as_slice(),
            _ => &[],
        })
    }

    fn has_called(&self, tool: &str) -> bool {
        self.tool_calls().any(|call| call.name == tool)
    }

    fn answer_contains(&self, text: &str) -> bool {
        self.text().to_lowercase().contains(&text.to_lowercase())
    }
}

impl Case {
    /// A case with this prompt. Its name is how a later evaluation finds its last result.
    pub fn new(name: impl Into<String>, prompt: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            prompt: prompt.into(),
            preparations: Vec::new(),
            checks: Vec::new(),
        }
    }

    /// Changes the run before it starts, for example to give it a context or an attachment.
    pub fn prepare(
        mut self,
        prepare: impl Fn(RunBuilder) -> RunBuilder + Send + Sync + 'static,
    ) -> Self {
        self.preparations.push(Arc::new(prepare));
        self
    }

    /// Requires that the answer contains this text, in upper or lower case.
    pub fn contains(self, text: impl Into<String>) -> Self {
        let text = text.into();
        self.check(format!("contains {text}"), move |run| {
            run.answer_contains(&text)
        })
    }

    /// Requires that the answer does not contain this text, in upper or lower case.
    pub fn lacks(self, text: impl Into<String>) -> Self {
        let text = text.into();
        self.check(format!("lacks {text}"), move |run| {
            !run.answer_contains(&text)
        })
    }

    /// Requires that the model asks for this tool.
    pub fn calls(self, tool: impl Into<String>) -> Self {
        let tool = tool.into();
        self.check(format!("calls {tool}"), move |run| run.has_called(&tool))
    }

    /// Requires that the model never asks for this tool.
    pub fn never_calls(self, tool: impl Into<String>) -> Self {
        let tool = tool.into();
        self.check(format!("never calls {tool}"), move |run| {
            !run.has_called(&tool)
        })
    }

    /// Requires that `holds` returns true. That scores 1, and false scores 0.
    pub fn check(
        self,
        name: impl Into<String>,
        holds: impl Fn(&CaseRun) -> bool + Send + Sync + 'static,
    ) -> Self {
        let holds = Arc::new(holds);
        self.score(name, 1.0, async move |run| Ok(f64::from(holds(&run))))
    }

    /// Requires that `score` returns at least `least`. It is async, so it can ask another model.
    ///
    /// The check fails if `score` returns an error, or anything but a number from 0 to 1.
    pub fn score<F, Fut>(mut self, name: impl Into<String>, least: f64, score: F) -> Self
    where
        F: FnOnce(CaseRun) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<f64>> + Send + 'static,
    {
        self.checks.push(Scorer {
            name: name.into(),
            least,
            score: Arc::new(move |run| Box::pin(score.clone()(run))),
        });
        self
    }

    /// Runs the case and its checks. A run that fails is a result too, so this fails only if the
    /// journal cannot be read.
    pub(super) async fn evaluate(&self, colossus: &Colossus) -> Result<CaseResult> {
        let mut builder = colossus.run(&self.prompt);
        for prepare in &self.preparations {
            builder = prepare(builder);
        }
        let run = match builder.await {
            Ok(run) => run,
            Err(error) => {
                let run = match error.run_id() {
                    Some(id) => Some(colossus.runs().get(id).await?),
                    None => None,
                };
                let mut result = CaseResult::new(&self.name, run.as_ref());
                result.error = Some(error.to_string());
                return Ok(result);
            }
        };

        let mut result = CaseResult::new(&self.name, Some(&run));
        let messages = colossus.sessions().messages(run.session_id).await?;
        let completed = CaseRun { run, messages };
        for check in &self.checks {
            result.checks.push(check.apply(completed.clone()).await);
        }
        Ok(result)
    }
}

impl std::fmt::Debug for Case {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Case({:?})", self.name)
    }
}

impl Scorer {
    async fn apply(&self, run: CaseRun) -> CheckResult {
        let scored = match (self.score)(run).await {
            Ok(score) if (0.0..=1.0).contains(&score) => Ok(score),
            Ok(score) => Err(format!("the score {score} is not from 0 to 1")),
            Err(error) => Err(error.to_string()),
        };
        CheckResult {
            name: self.name.clone(),
            score: scored.clone().unwrap_or(0.0),
            passed: scored.as_ref().is_ok_and(|score| *score >= self.least),
            error: scored.err(),
        }
    }
}
