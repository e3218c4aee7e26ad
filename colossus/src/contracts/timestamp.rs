//! The time of an event.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::{Error, ErrorKind};

const DAY_MILLIS: i64 = 24 * 60 * 60 * 1000;

/// An instant, to the millisecond. It prints and serializes as RFC 3339 in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timestamp(jiff::Timestamp);

impl Timestamp {
    /// The present time.
    pub fn now() -> Self {
        Self::from_millis(jiff::Timestamp::now().as_millisecond())
    }

    /// The time this many milliseconds after 1970 began.
    ///
    /// A value out of range gives that start. Only a damaged record has one, and its hash fails.
    pub(crate) fn from_millis(millis: i64) -> Self {
        Self(jiff::Timestamp::from_millisecond(millis).unwrap_or(jiff::Timestamp::UNIX_EPOCH))
    }

    pub(crate) fn millis(self) -> i64 {
        self.0.as_millisecond()
    }

    /// The start of this time's day, in UTC.
    #[must_use]
    pub fn start_of_day(self) -> Self {
        Self::of_day(self.day())
    }

    /// The start of this time's month, in UTC.
    #[must_use]
    pub fn start_of_month(self) -> Self {
        let day_of_month = jiff::tz::Offset::UTC
            .to_datetime(self.0)
            .day()
            .unsigned_abs();
        Self::of_day(self.day().saturating_sub(u32::from(day_of_month) - 1))
    }

    /// The number of whole days since 1970 began, in UTC.
    pub(crate) fn day(self) -> u32 {
        (self.millis() / DAY_MILLIS).try_into().unwrap_or(0)
    }

    pub(crate) fn of_day(day: u32) -> Self {
        Self::from_millis(i64::from(day) * DAY_MILLIS)
    }

    /// The time this much later, or the latest that there is.
    pub(crate) fn after(self, duration: Duration) -> Self {
        let later = self.0.checked_add(duration).unwrap_or(jiff::Timestamp::MAX);
        Self::from_millis(
            later
                .as_millisecond()
                .min(jiff::Timestamp::MAX.as_second() * 1000),
        )
    }

    pub(crate) fn has_passed(self) -> bool {
        self <= Self::now()
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        let since_1970 = time.duration_since(SystemTime::UNIX_EPOCH);
        Self::from_millis(0).after(since_1970.unwrap_or_default())
    }
}

impl From<Timestamp> for SystemTime {
    fn from(time: Timestamp) -> Self {
        let millis = time.millis().try_into().unwrap_or(0);
        SystemTime::UNIX_EPOCH + Duration::from_millis(millis)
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
        String::deserialize(deserializer)?
            .parse()
            .map_err(serde::de::Error::custom)
    }
}

impl JsonSchema for Timestamp {
    fn schema_name() -> Cow<'static, str> {
        "Timestamp".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "format": "date-time"})
    }
}

impl FromStr for Timestamp {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let time: jiff::Timestamp = text.trim().parse().map_err(|_| {
            Error::new(ErrorKind::InvalidInput, format!("{text:?} is not a time"))
                .with_remedy("write it like 2027-01-31T09:00:00Z")
        })?;
        Ok(Self::from_millis(time.as_millisecond()))
    }
}
