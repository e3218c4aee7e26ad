//! The ways in which steps can stop short of completing.

use std::time::Duration;

use crate::contracts::{Error, ErrorKind};
use crate::workflow::values::Data;

/// The output of some steps, or why they did not complete.
pub(crate) type Outcome = Result<Data, Stop>;

/// Why steps did not complete. When branches stop in several ways, the last listed one counts.
pub(crate) enum Stop {
    /// Another branch has failed.
    Skipped,
    /// A step waits for a person.
    Waiting,
    /// A step has failed, with what output it has.
    Failed(Error, Data),
    /// A branch has failed while others were waiting. Another walk has to drop those.
    NeedsAnotherWalk,
    /// A person has to settle whether an effect happened.
    OutcomeUnknown(Error),
    /// The walk was stopped. Nothing is recorded, and the run can go on later.
    Halted(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        match error.kind() {
            ErrorKind::Storage
            | ErrorKind::Busy
            | ErrorKind::Damaged
            | ErrorKind::Interrupted
            | ErrorKind::Cancelled => Self::Halted(error),
            ErrorKind::OutcomeUnknown => Self::OutcomeUnknown(error),
            _ => Self::failed(error),
        }
    }
}

impl Stop {
    /// Returns a failure with no output, whatever the kind of the error.
    pub(super) fn failed(error: Error) -> Self {
        Self::Failed(error, Data::default())
    }

    /// Returns whether this counts before another stop.
    pub(super) fn outranks(&self, other: &Self) -> bool {
        self.rank() > other.rank()
    }

    fn rank(&self) -> u8 {
        match self {
            Self::Skipped => 0,
            Self::Waiting => 1,
            Self::Failed(..) => 2,
            Self::NeedsAnotherWalk => 3,
            Self::OutcomeUnknown(_) => 4,
            Self::Halted(_) => 5,
        }
    }
}

/// Returns the error of a step that has used up its `timeout_ms`.
pub(super) fn timed_out(limit: Duration) -> Error {
    let cause = format!("its {} ms have passed", limit.as_millis());
    Error::new(ErrorKind::Timeout, cause)
}
