use std::fmt;
use std::str::FromStr;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Error, ErrorKind};

macro_rules! ids {
    ($($(#[$doc:meta])* $type:ident = $noun:literal,)+) => {$(
        $(#[$doc])*
        ///
        /// A version 7 UUID, so a later id sorts after an earlier one.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $type(Uuid);

        impl $type {
            #[cfg_attr(not(feature = "workflow"), allow(dead_code))]
            pub(crate) fn generate() -> Self {
                Self(Uuid::now_v7())
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl FromStr for $type {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self, Error> {
                text.trim().parse().map(Self).map_err(|_| {
                    Error::new(ErrorKind::InvalidInput, format!("{text:?} is not {} id", $noun))
                        .with_remedy("use a whole id, as a listing shows it")
                })
            }
        }
    )+};
}

ids! {
    /// Names a conversation.
    SessionId = "a session",
    /// Names one prompt and all that the agent did about it.
    RunId = "a run",
    /// Names one request for approval.
    ApprovalId = "an approval",
    /// Names one pass through the gateway.
    EffectId = "an effect",
    /// Names one compaction of a session.
    SnapshotId = "a snapshot",
    /// Names a task of a session.
    TaskId = "a task",
    /// Names a decision of a session.
    DecisionId = "a decision",
    /// Names a plan.
    PlanId = "a plan",
    /// Names a goal.
    GoalId = "a goal",
    /// Names the job of one child agent.
    JobId = "a job",
    /// Names a memory.
    MemoryId = "a memory",
    /// Names one piece of research.
    ResearchId = "a research",
    /// Names a source that research stored.
    SourceId = "a source",
    /// Names one registered version of a workflow.
    WorkflowId = "a workflow",
    /// Names one run of a workflow.
    WorkflowRunId = "a workflow run",
    /// Names a schedule, a webhook or a subscription.
    TriggerId = "a trigger",
}

/// An instant, to the millisecond. It prints and serializes as RFC 3339 in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timestamp(jiff::Timestamp);

impl Timestamp {
    pub(crate) fn now() -> Self {
        Self::from_millis(jiff::Timestamp::now().as_millisecond())
    }

    /// A value out of range can only come from a damaged record, whose hash then fails.
    pub(crate) fn from_millis(millis: i64) -> Self {
        Self(jiff::Timestamp::from_millisecond(millis).unwrap_or(jiff::Timestamp::UNIX_EPOCH))
    }

    pub(crate) fn millis(self) -> i64 {
        self.0.as_millisecond()
    }
}

impl From<Timestamp> for SystemTime {
    fn from(time: Timestamp) -> Self {
        SystemTime::UNIX_EPOCH + std::time::Duration::from_millis(time.millis().try_into().unwrap_or(0))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3}", self.0)
    }
}

impl Serialize for Timestamp {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

impl FromStr for Timestamp {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let misread = |_| {
            Error::new(ErrorKind::InvalidInput, format!("{text:?} is not a time"))
                .with_remedy("write it like 2027-01-31T09:00:00Z")
        };
        text.trim().parse().map(|time: jiff::Timestamp| Self::from_millis(time.as_millisecond())).map_err(misread)
    }
}
