//! What schedules, webhooks and subscriptions share. A run is named after its occasion, so none is started twice.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::expression::{Datum, Names};
use super::template::Template;
use super::{Engine, Schedule, check_value, invalid};
use crate::contracts::{
    DUE, Error, ErrorKind, Grant, Result, Scope, Timestamp, TriggerId, Work, WorkflowRunInfo, due_at,
};
use crate::journal::{Held, Rider, Roll, View};
use crate::ports::Order;

/// When a trigger fires.
pub trait Rule: Serialize + DeserializeOwned + Clone + Send + Sync + 'static {
    const KIND: &'static str;

    /// Checks it, and has it look ahead from now: when it is created, and when it is enabled again.
    fn arm(&mut self, view: &View<'_>) -> Result<()>;

    /// As [`Work::queue`], while it is enabled.
    fn queue(&self) -> Option<String>;
}

/// A [`Schedule`], a [`Webhook`](super::Webhook) or a [`Subscription`](super::Subscription), with the workflow that it starts.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TriggerInfo<R> {
    /// The trigger.
    pub id: TriggerId,
    /// The workflow's name.
    pub name: String,
    /// Its version.
    pub version: String,
    /// The inputs of each run, whose expressions can use `event`.
    pub inputs: Option<Value>,
    /// When it fires.
    pub rule: R,
    /// Whether it does.
    pub enabled: bool,
    /// Why it last could not start a run, if it has not started one since.
    pub last_error: Option<Error>,
    /// When it was created.
    pub created_at: Timestamp,
    /// When it last changed.
    pub updated_at: Timestamp,
}

impl<R: Rule> Work for TriggerInfo<R> {
    const KIND: &'static str = R::KIND;
    type Id = TriggerId;
    type Terms = Grant;

    fn id(&self) -> TriggerId {
        self.id
    }

    fn queue(&self) -> Option<String> {
        self.rule.queue().filter(|_| self.enabled)
    }
}

impl Engine {
    pub async fn create_trigger<R: Rule>(
        &self,
        name: &str,
        version: &str,
        rule: R,
        inputs: Option<Value>,
    ) -> Result<TriggerInfo<R>> {
        self.agent.caller.require(Scope::RunsExecute)?;
        let (_, program) = self.program(name, version).await?;
        let given = inputs.clone().or((R::KIND == Schedule::KIND).then(|| json!({})));
        if let Some(given) = given {
            check_value("the input", &given)?;
            let template = Template::parse(&given).map_err(|fault| invalid(fault, "correct the inputs"))?;
            match template.uses().iter().map(|(name, _)| name).max_by_key(|name| *name != "event") {
                None => drop(program.definition.admit(template.fill(&Names::default())?)?),
                Some(name) if name != "event" => {
                    return Err(invalid(format!("there is no variable `{name}` in a trigger's inputs"), "use `event`"));
                }
                Some(_) => {}
            }
        }
        let (id, now, rule) = (TriggerId::generate(), Timestamp::now(), self.armed(rule).await?);
        let info = TriggerInfo {
            id,
            name: name.into(),
            version: version.into(),
            inputs,
            rule,
            enabled: true,
            last_error: None,
            created_at: now,
            updated_at: now,
        };
        self.agent.add(info, self.agent.caller.grant()).await
    }

    /// What happened while it was disabled never fires it.
    pub async fn switch_trigger<R: Rule>(&self, id: TriggerId, enabled: bool) -> Result<TriggerInfo<R>> {
        self.agent.caller.require(if enabled { Scope::RunsExecute } else { Scope::RunsControl })?;
        let armed = self.armed(self.agent.hold::<TriggerInfo<R>>(&id).await?.info.rule).await?;
        let switch = |trigger: &mut TriggerInfo<R>| {
            Ok((std::mem::replace(&mut trigger.enabled, enabled) != enabled).then(|| {
                trigger.rule = armed.clone();
                if enabled { "enabled" } else { "disabled" }
            }))
        };
        self.agent.change(&id, switch).await
    }

    async fn armed<R: Rule>(&self, mut rule: R) -> Result<R> {
        self.agent.probing(move |probe| rule.arm(probe.view).map(|()| rule)).await
    }

    /// The run for one occasion, and the change that records it. `plain` is the input where the trigger states none.
    pub(super) async fn firing<R: Rule>(
        &self,
        trigger: &Held<TriggerInfo<R>>,
        occasion: &str,
        (event, plain): (Value, Option<Value>),
        causes: Vec<TriggerId>,
    ) -> Result<(WorkflowRunInfo, Rider)> {
        let (engine, TriggerInfo { id, name, version, inputs, .. }) = (self.acting_for(&trigger.terms), &trigger.info);
        check_value("the event", &event)?;
        let inputs = match inputs {
            Some(inputs) => Template::parse(inputs)
                .map_err(|fault| invalid(fault, "create the trigger again"))?
                .fill(&Names([("event".into(), Datum::new(event))].into()))?,
            None => plain.unwrap_or(event),
        };
        let (workflow, definition) = engine.definition(name, version).await?;
        let mut run = engine.new_run(&workflow, definition.admit(inputs)?, Some(format!("{id}/{occasion}")), causes);
        let rider = self.agent.runtime.revise(&mut run, "queued")?.caused_by(run.terms.remit.cause().as_ref());
        Ok((run.info, rider))
    }

    /// Commits a trigger's progress with the runs that it starts. Returns none if another process was first.
    pub(super) async fn fire<R: Rule>(
        &self,
        mut trigger: Held<TriggerInfo<R>>,
        firings: Vec<Result<(WorkflowRunInfo, Rider)>>,
    ) -> Result<Vec<WorkflowRunInfo>> {
        let (mut runs, mut riders) = (Vec::new(), Vec::new());
        for firing in firings {
            trigger.info.last_error = match firing {
                Ok((run, rider)) => {
                    runs.push(run);
                    riders.push(rider);
                    None
                }
                Err(misfit) if misfit.kind() == ErrorKind::InvalidInput => Some(misfit),
                Err(error) => return Err(error),
            };
        }
        riders.push(self.agent.runtime.revise(&mut trigger, if runs.is_empty() { "advanced" } else { "fired" })?);
        match self.agent.commit(riders).await {
            Err(beaten) if beaten.kind() == ErrorKind::Conflict => Ok(Vec::new()),
            outcome => outcome.map(|()| runs),
        }
    }

    /// The open records of this caller and of those within it. In the queue of due ones, only those whose time has come.
    pub(super) async fn pending<T: Work>(&self, queue: &'static str) -> Result<Vec<Held<T>>> {
        let (caller, until) =
            (self.agent.caller.clone(), (queue == DUE).then(|| format!("{}~", due_at(Timestamp::now()))));
        let all = self.agent.probing(move |probe| {
            probe.view.roll::<T>(Roll::Open(queue), (None, until.as_deref()), Order::Ascending, usize::MAX)
        });
        Ok(all.await?.into_iter().filter(|held| caller.covers(&held.actor)).collect())
    }
}
