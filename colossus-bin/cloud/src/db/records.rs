//! The rows that several parts read. Their JSON is what the API replies with.

use chrono::{DateTime, Utc};
use diesel::prelude::*;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use uuid::Uuid;

use super::schema::{agents, commands, tasks, threads, users};

/// Declares an enum that is stored as the text which its JSON has.
macro_rules! text_enum {
    ($(#[$attribute:meta])* pub enum $name:ident $variants:tt) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[derive(diesel::expression::AsExpression, diesel::deserialize::FromSqlRow)]
        #[diesel(sql_type = diesel::sql_types::Text)]
        #[serde(rename_all = "snake_case")]
        $(#[$attribute])*
        pub enum $name $variants

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, f)
            }
        }

        impl std::str::FromStr for $name {
            type Err = serde::de::value::Error;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                serde::Deserialize::deserialize(serde::de::value::StrDeserializer::new(text))
            }
        }

        impl diesel::serialize::ToSql<diesel::sql_types::Text, diesel::pg::Pg> for $name {
            fn to_sql(&self, out: &mut diesel::serialize::Output<diesel::pg::Pg>) -> diesel::serialize::Result {
                std::io::Write::write_all(out, self.to_string().as_bytes())?;
                Ok(diesel::serialize::IsNull::No)
            }
        }

        impl diesel::deserialize::FromSql<diesel::sql_types::Text, diesel::pg::Pg> for $name {
            fn from_sql(value: diesel::pg::PgValue<'_>) -> diesel::deserialize::Result<Self> {
                Ok(str::from_utf8(value.as_bytes())?.parse()?)
            }
        }
    };
}
pub(crate) use text_enum;

text_enum! {
    pub enum TaskStatus {
        /// The agent has given no receipt for its start.
        Queued,
        /// The agent has its run, and is not driving it at this moment.
        Accepted,
        Running,
        /// Its run is parked for an approval.
        Waiting,
        Completed,
        Failed,
        Cancelled,
        /// It was taken back before it reached the agent.
        Withdrawn,
        /// Something may or may not have happened. It is never tried again.
        OutcomeUnknown,
    }
}

text_enum! {
    pub enum CommandState {
        /// It has no receipt yet.
        Queued,
        Done,
        /// It has not been carried out, and will not be.
        Refused,
        /// Its receipt was lost, and it is not safe to repeat.
        Unknown,
    }
}

impl TaskStatus {
    pub fn is_active(self) -> bool {
        matches!(
            self,
            Self::Queued | Self::Accepted | Self::Running | Self::Waiting
        )
    }
}

/// An issuer and a subject.
#[derive(Clone, Queryable, Selectable, Insertable, Serialize, JsonSchema)]
pub struct User {
    pub id: Uuid,
    pub issuer: String,
    pub subject: String,
    /// What the provider calls them. It decides nothing.
    pub name: String,
}

/// One enrolled connector.
#[derive(Queryable, Selectable, Insertable, Serialize, JsonSchema)]
pub struct Agent {
    pub id: Uuid,
    pub project_id: Uuid,
    pub name: String,
    /// Its machine's name, as the machine gave it.
    pub host: String,
    pub workspace: String,
    /// What the machine's owner has granted.
    pub scopes: Vec<String>,
    pub tools: Vec<String>,
    /// Why its workspace cannot take work.
    pub problem: Option<String>,
    pub is_revoked: bool,
}

/// One session on one agent.
#[derive(Queryable, Selectable, Serialize, JsonSchema)]
pub struct Thread {
    pub id: Uuid,
    pub agent_id: Uuid,
    pub title: String,
    pub session_id: Option<String>,
    pub is_archived: bool,
    /// Lists of threads are ordered and paged by this.
    pub last_task_id: Uuid,
    pub updated_at: DateTime<Utc>,
}

/// One turn of a thread, with at most one run.
#[derive(Queryable, Selectable, Serialize, JsonSchema)]
pub struct Task {
    pub id: Uuid,
    pub agent_id: Uuid,
    pub thread_id: Uuid,
    /// Orders the tasks of one agent.
    pub position: i64,
    pub author: String,
    pub prompt: String,
    pub status: TaskStatus,
    pub problem: Option<String>,
    pub run_id: Option<String>,
    /// The `id` and the `request_hash` of each approval that its run is parked for.
    pub approvals: Value,
    /// The `id` and the `text` of what its model asks.
    pub question: Option<Value>,
    /// It has had more events than are kept.
    pub is_cut: bool,
    pub created_at: DateTime<Utc>,
}

/// An operation that was requested of an agent, with its receipt.
#[derive(Queryable, Selectable, Serialize, JsonSchema)]
pub struct Command {
    pub id: Uuid,
    pub agent_id: Uuid,
    pub task_id: Option<Uuid>,
    pub operation: crate::work::Operation,
    /// The id of the approval or the question that it answers.
    pub answers: Option<String>,
    pub state: CommandState,
    /// What kind of refusal it had, such as `grant` or `policy`.
    pub problem_kind: Option<String>,
    pub problem: Option<String>,
}
