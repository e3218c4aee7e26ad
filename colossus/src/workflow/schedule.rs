use std::time::Duration;

use croner::parser::{CronParser, Seconds, Year};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Engine, Rule, TriggerInfo, invalid};
use crate::contracts::{DUE, Result, Scope, Timestamp, WorkflowRunInfo, due_at, serde_by_name};
use crate::domain::named;
use crate::journal::View;

const INTERVAL_SECONDS: std::ops::RangeInclusive<u64> = 60..=31 * 86_400;
/// A time counts as missed once it is this long past.
const GRACE_MILLIS: i64 = 60_000;

named! {
    /// What a schedule does about times that passed while nothing ticked it.
    pub enum Missed {
        /// It fires once, for the latest of them.
        Once = "once",
        /// It does not fire for a time that is over a minute past.
        Skip = "skip",
    }
}

serde_by_name!(Missed);

/// Fires by the clock.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Schedule {
    /// The interval.
    pub every_seconds: Option<u64>,
    /// Or a cron expression of five fields.
    pub cron: Option<String>,
    /// The IANA time zone of that.
    pub time_zone: Option<String>,
    /// What becomes of times that were missed.
    pub missed: Missed,
    /// When it is due, if ever again.
    pub next_at: Option<Timestamp>,
    /// It has been armed, so `next_at` is no longer the start that was asked for.
    #[serde(skip, default = "yes")]
    is_armed: bool,
}

fn yes() -> bool {
    true
}

impl Schedule {
    /// At an interval of 60 seconds to 31 days. The first time is one interval from now.
    pub fn every(interval: Duration) -> Self {
        Self {
            every_seconds: Some(interval.as_secs()),
            cron: None,
            time_zone: None,
            missed: Missed::Once,
            next_at: None,
            is_armed: false,
        }
    }

    /// By a cron expression of five fields, in a time zone such as `Europe/Paris`.
    pub fn cron(expression: &str, time_zone: &str) -> Self {
        Self {
            every_seconds: None,
            cron: Some(expression.into()),
            time_zone: Some(time_zone.into()),
            ..Self::every(Duration::ZERO)
        }
    }

    /// The default is `Once`.
    pub fn missed(self, missed: Missed) -> Self {
        Self { missed, ..self }
    }

    /// The first time is this one or, for cron, the first match from it. It may be past.
    pub fn starting_at(self, time: Timestamp) -> Self {
        Self { next_at: Some(time), ..self }
    }

    /// The latest of its times up to `now`, and the first after it. An interval counts from `due`.
    fn around(&self, due: Timestamp, now: Timestamp) -> Result<(Option<Timestamp>, Option<Timestamp>)> {
        if let Some(step) = self.every_seconds.map(|seconds| seconds as i64 * 1000) {
            let latest = due.millis() + (now.millis() - due.millis()).div_euclid(step) * step;
            return Ok((Some(Timestamp::from_millis(latest)), Some(Timestamp::from_millis(latest + step))));
        }
        let (expression, zone) =
            (self.cron.as_deref().unwrap_or_default(), self.time_zone.as_deref().unwrap_or_default());
        let cron = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).build().parse(expression);
        let cron = cron.map_err(|fault| {
            invalid(
                format!("{expression:?} is not a cron expression: {fault}"),
                "write minute, hour, day, month and weekday, like 30 9 * * MON-FRI",
            )
        })?;
        let zone = jiff::tz::TimeZoneDatabase::bundled()
            .get(zone)
            .map_err(|_| invalid(format!("there is no time zone {zone:?}"), "name one like Europe/Paris, or UTC"))?;
        let now =
            jiff::Timestamp::from_second(now.millis().div_euclid(1000)).unwrap_or_default().to_zoned_datetime(zone);
        let time = |found: Result<jiff::ZonedDateTime, _>| {
            found.ok().map(|found| Timestamp::from_millis(found.timestamp().as_millisecond()))
        };
        Ok((time(cron.find_previous_occurrence(&now, true)), time(cron.find_next_occurrence(&now, false))))
    }
}

impl Rule for Schedule {
    const KIND: &'static str = "schedule";

    fn arm(&mut self, _: &View<'_>) -> Result<()> {
        if let Some(seconds) = self.every_seconds.filter(|seconds| !INTERVAL_SECONDS.contains(seconds)) {
            return Err(invalid(
                format!("a schedule cannot fire every {seconds} seconds"),
                "use 60 seconds to 31 days",
            ));
        }
        let now = Timestamp::now();
        let after = self.next_at.map_or(now, |at| {
            if self.is_armed {
                now.max(Timestamp::from_millis(at.millis() - 1))
            } else {
                Timestamp::from_millis(at.millis() - 1)
            }
        });
        self.next_at = self.around(self.next_at.unwrap_or(now), after)?.1;
        self.next_at.map(drop).ok_or_else(|| invalid("that cron expression matches no time", "check its day and month"))
    }

    fn queue(&self) -> Option<String> {
        self.next_at.map(|at| format!("{DUE}/{}", due_at(at)))
    }
}

impl Engine {
    /// Queues a run for each schedule that is due.
    pub async fn tick_schedules(&self) -> Result<Vec<WorkflowRunInfo>> {
        self.agent.caller.require(Scope::RunsExecute)?;
        let mut runs = Vec::new();
        for mut trigger in self.pending::<TriggerInfo<Schedule>>(DUE).await? {
            let (now, schedule) = (Timestamp::now(), &mut trigger.info.rule);
            let due = schedule.next_at.unwrap_or(now);
            let (latest, next) = schedule.around(due, now)?;
            let (time, mut firings) = (latest.map_or(due, |latest| latest.max(due)), Vec::new());
            schedule.next_at = next;
            if schedule.missed == Missed::Once || now.millis() - time.millis() <= GRACE_MILLIS {
                firings.push(
                    self.firing(&trigger, &time.to_string(), (json!({"time": time}), Some(json!({}))), Vec::new())
                        .await,
                );
            }
            runs.extend(self.fire(trigger, firings).await?);
        }
        Ok(runs)
    }
}

#[test]
fn a_time_that_the_clocks_skip_or_repeat_comes_once() {
    let times = |from: &str| {
        let (schedule, from) = (Schedule::cron("30 2 * * *", "Europe/Paris"), from.parse().unwrap());
        std::iter::successors(Some(from), |at| schedule.around(*at, *at).unwrap().1)
            .skip(1)
            .take(2)
            .map(|at| at.to_string())
            .collect::<Vec<_>>()
    };
    assert_eq!(times("2027-03-27T12:00:00Z"), ["2027-03-28T01:00:00.000Z", "2027-03-29T00:30:00.000Z"]);
    assert_eq!(times("2027-10-30T12:00:00Z"), ["2027-10-31T00:30:00.000Z", "2027-11-01T01:30:00.000Z"]);
}
