//! What a run is asked to do, as a handle builds it and a client sends it.

use colossus_core::agent::NewRun;
use colossus_core::contracts::{Budget, ModelSettings, PlanId, Result, RunId, SessionId};
use colossus_core::contracts::{Error, ErrorKind};
use colossus_core::gateway::RunTerms;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::call::{Local, SentAttachment};
use crate::compose::ModelChoice;

const MAX_TURNS: u32 = 10_000;

/// What a run is asked to do.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RunRequest {
    /// What to do. It is needed unless a plan is executed.
    pub prompt: String,
    /// The session to continue. Without it, the run has a new one.
    pub session_id: Option<SessionId>,
    /// A run whose place this one takes, in a fork of its session. Without a prompt, it has that
    /// run's.
    pub replaces: Option<RunId>,
    /// The model role. The default is `primary`.
    pub role: Option<String>,
    /// A model for this run, its helpers and its children, instead of any role's.
    pub model: Option<ModelChoice>,
    /// Instructions for this run, which follow all others.
    pub instructions: Option<String>,
    /// Texts and images to send with the prompt.
    pub attachments: Vec<SentAttachment>,
    /// The JSON Schema that the answer must fit.
    pub output_schema: Option<Value>,
    /// The run's budget. Through a worker, it can only be tighter than the worker's.
    pub budget: Option<Budget>,
    /// The most turns that the run may take. Through a worker, it can only be fewer than the worker's.
    pub max_turns: Option<u32>,
    /// A value for the run's tools, hooks and policy. The model does not see it.
    pub context: Option<Value>,
    /// How the model generates its replies in this run.
    pub model_settings: ModelSettings,
    /// The run only reads, and its answer becomes a draft plan.
    pub plan: bool,
    /// For `runs.start`: the approved plan to carry out, in place of a prompt.
    pub execute_plan_id: Option<PlanId>,
    /// For `runs.queue`: the same request under the same key gives the same run.
    pub idempotency_key: Option<String>,
}

impl RunRequest {
    /// Adds what the workspace decides: the instructions, and the limits on a worker's client.
    pub async fn into_new_run(self, local: &Local) -> Result<NewRun> {
        let check = local.follower.output_check.unwrap_or(|_| Ok(()));
        let mut new = NewRun {
            prompt: self.prompt,
            attachments: self.attachments.into_iter().map(|sent| sent.0).collect(),
            session: self.session_id,
            replaces: self.replaces,
            role: self.role,
            instructions: local.instructions(self.instructions).await?,
            budget: self.budget,
            terms: RunTerms {
                context: self.context,
                model_settings: self.model_settings,
                local: local.local_terms(self.model)?,
            },
            output: self.output_schema.map(|schema| (schema.to_string(), check)),
            ..NewRun::default()
        };
        if self
            .max_turns
            .is_some_and(|turns| !(1..=MAX_TURNS).contains(&turns))
        {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                format!("the most turns of a run must be from 1 to {MAX_TURNS}"),
            ));
        }
        new.origin.max_turns = self.max_turns;
        if self.plan {
            new.plan();
        }
        if local.is_served() {
            new.origin.is_served = true;
            new.origin.max_turns = self
                .max_turns
                .map(|asked| local.agent.runtime.turns_at_most(asked));
            new.origin.rules = local.asked_rules.clone();
            new.budget = new.budget.map(|asked| local.agent.runtime.at_most(asked));
        }
        Ok(new)
    }
}
