//! Starts a trigger's runs. Each is named after its occasion, so none is started twice.

use super::trigger::{Rule, TriggerInfo, inputs_hold_secret};
use crate::contracts::{
    DUE, ErrorKind, Result, Timestamp, TriggerId, Work, WorkflowRunInfo, WorkflowStatus, due_at,
};
use crate::journal::{RecordChange, RecordIndex, Versioned};
use crate::ports::Order;
use crate::workflow::definitions::Workflow;
use crate::workflow::engine::Engine;
use crate::workflow::expressions::Variables;
use crate::workflow::templates::Template;
use crate::workflow::values::{Data, check_value, count_markers, invalid};

/// A time, a delivery or an event that fires a trigger.
pub(super) struct Occasion {
    /// No other occasion of the same trigger has this name.
    pub name: String,
    /// What the expressions in the trigger's inputs can use.
    pub variables: Variables,
    /// The subscriptions that led to it.
    pub causes: Vec<TriggerId>,
}

impl Occasion {
    pub fn new(name: String, event: Data) -> Self {
        let mut variables = Variables::default();
        variables.set("event", event);
        Self {
            name,
            variables,
            causes: Vec::new(),
        }
    }

    fn event(&self) -> Data {
        self.variables.get("event").cloned().unwrap_or_default()
    }
}

impl Engine {
    /// Commits a trigger's progress together with the runs that it starts.
    ///
    /// Returns `None`, and starts nothing, if someone else has changed the trigger first.
    pub(super) async fn fire<R: Rule>(
        &self,
        trigger: &mut Versioned<TriggerInfo<R>>,
        occasions: Vec<Occasion>,
    ) -> Result<Option<Vec<WorkflowRunInfo>>> {
        if !occasions.is_empty() {
            self.refresh_secrets().await;
        }
        let mut runs = Vec::new();
        let mut changes = Vec::new();
        for occasion in occasions {
            let (run, change) = self.new_triggered_run(trigger, occasion).await?;
            trigger.info.last_error.clone_from(&run.error);
            runs.push(run);
            changes.push(change);
        }

        let verb = if runs.is_empty() { "advanced" } else { "fired" };
        let records = self.agent.records();
        changes.push(records.revise(trigger, verb)?);
        match records.commit(changes).await {
            Ok(()) => Ok(Some(runs)),
            Err(conflict) if conflict.kind() == ErrorKind::Conflict => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Returns the run for one occasion, and the change that records it.
    ///
    /// A run whose inputs do not fit has already failed. It shows the event as its inputs, so that
    /// a person can start it by hand.
    pub(super) async fn new_triggered_run<R: Rule>(
        &self,
        trigger: &Versioned<TriggerInfo<R>>,
        occasion: Occasion,
    ) -> Result<(WorkflowRunInfo, RecordChange)> {
        let TriggerInfo {
            id, name, version, ..
        } = &trigger.info;
        let owner = self.acting_for(&trigger.terms);
        let (workflow, definition) = owner.definition(name, version).await?;
        let inputs = self.inputs_for(&trigger.info, &definition, &occasion).await;
        let new_run = |inputs: &Data| {
            let name = run_name(*id, &occasion.name);
            owner.new_run(&workflow, inputs, Some(name), occasion.causes.clone())
        };

        let mut run = match inputs {
            Ok(inputs) => new_run(&inputs),
            Err(error) if error.kind() == ErrorKind::InvalidInput => {
                let event = occasion.event();
                let can_be_stored = check_value("the event", &event.json).is_ok();
                let mut run = new_run(&if can_be_stored {
                    event
                } else {
                    Data::default()
                });
                run.info.status = WorkflowStatus::Failed;
                run.info.error = Some(error);
                self.forget_originals(run.info.id);
                run
            }
            Err(error) => return Err(error),
        };
        let verb = run.info.status.as_str();
        let change = self.agent.records().revise(&mut run, verb)?;
        let cause = run.terms.origin.cause();
        Ok((run.info, change.caused_by(cause.as_ref())))
    }

    /// Returns the run that a trigger has started for an occasion, if it has.
    pub(super) async fn run_for<R: Rule>(
        &self,
        trigger: &Versioned<TriggerInfo<R>>,
        occasion: &str,
    ) -> Result<Option<WorkflowRunInfo>> {
        let owner = trigger.actor.clone();
        let name = run_name(trigger.info.id, occasion);
        let records = self.agent.records();
        let run = records.read(move |reader| {
            let record = reader.view.named(&owner, &name)?;
            record.map(|record| reader.describe(record)).transpose()
        });
        run.await
    }

    /// Returns the records in a queue that belong to this caller or to those within it.
    ///
    /// Of the queue `DUE`, it returns only those whose time has come.
    pub(crate) async fn pending<T: Work>(&self, queue: &'static str) -> Result<Vec<Versioned<T>>> {
        // `~` sorts after any id, so the range takes in all that is due at this very moment.
        let until = (queue == DUE).then(|| format!("{}~", due_at(Timestamp::now())));
        let records = self.agent.records();
        let listing = records.read(move |reader| {
            let range = (None, until.as_deref());
            reader.view.read_index::<T>(
                RecordIndex::Open(queue),
                range,
                Order::Ascending,
                usize::MAX,
            )
        });
        let mut pending = listing.await?;
        pending.retain(|record| self.agent.caller.covers(&record.actor));
        Ok(pending)
    }

    /// Returns a run's inputs for an occasion. Fails with `InvalidInput` if they do not fit.
    async fn inputs_for<R: Rule>(
        &self,
        trigger: &TriggerInfo<R>,
        definition: &Workflow,
        occasion: &Occasion,
    ) -> Result<Data> {
        let inputs = match &trigger.inputs {
            Some(stated) if count_markers(stated) > 0 => return Err(inputs_hold_secret()),
            Some(stated) => {
                let template = Template::parse(stated)
                    .map_err(|fault| invalid(fault, "create the trigger again"))?;
                self.fill(&template, &occasion.variables).await?.into()
            }
            None => R::default_inputs().map_or_else(|| occasion.event(), Data::from),
        };
        Ok(Data {
            json: definition.complete_inputs(inputs.json)?,
            gaps: inputs.gaps,
        })
    }
}

fn run_name(trigger: TriggerId, occasion: &str) -> String {
    format!("{trigger}/{occasion}")
}
