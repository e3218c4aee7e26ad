//! Fires the schedules whose time has come.

use serde_json::json;

use super::firing::Occasion;
use super::schedule::Schedule;
use super::trigger::TriggerInfo;
use crate::contracts::{DUE, Result, Scope, Timestamp, WorkflowRunInfo};
use crate::journal::Versioned;
use crate::workflow::engine::Engine;

type ScheduleRecord = Versioned<TriggerInfo<Schedule>>;

impl Engine {
    /// Queues a run for each schedule that is due.
    ///
    /// It looks at the other schedules too, in case the clock has been set back.
    pub async fn tick_schedules(&self) -> Result<Vec<WorkflowRunInfo>> {
        self.agent.caller.require(Scope::RunsExecute)?;
        let records = self.agent.records();
        let enabled = records.read(|reader| reader.view.open::<TriggerInfo<Schedule>>(DUE));
        let mut schedules = enabled.await?;
        schedules.retain(|schedule| self.agent.caller.covers(&schedule.actor));
        self.tick_each(schedules).await
    }

    /// Queues a run for each schedule that is due, and looks at no other.
    pub(crate) async fn tick_due_schedules(&self) -> Result<Vec<WorkflowRunInfo>> {
        self.tick_each(self.pending(DUE).await?).await
    }

    async fn tick_each(&self, schedules: Vec<ScheduleRecord>) -> Result<Vec<WorkflowRunInfo>> {
        let mut runs = Vec::new();
        for schedule in schedules {
            runs.extend(self.tick_schedule(schedule).await?);
        }
        Ok(runs)
    }

    async fn tick_schedule(&self, mut trigger: ScheduleRecord) -> Result<Vec<WorkflowRunInfo>> {
        let now = Timestamp::now();
        let info = &mut trigger.info;
        let planned = info.rule.next_at;
        let latest = info.rule.advance(info.created_at, info.updated_at, now)?;
        if latest.is_none() && info.rule.next_at == planned {
            return Ok(Vec::new());
        }

        let mut occasions = Vec::new();
        if let Some(time) = latest
            && info.rule.fires_for(time, now)
        {
            // A time comes a second time after the clock is set back.
            let name = time.to_string();
            if self.run_for(&trigger, &name).await?.is_none() {
                occasions.push(Occasion::new(name, json!({"time": time}).into()));
            }
        }
        let runs = self.fire(&mut trigger, occasions).await?;
        Ok(runs.unwrap_or_default())
    }
}
