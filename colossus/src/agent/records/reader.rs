//! Reads one caller's records as they are at one instant.

use super::run_info::read_run;
use crate::contracts::{ErrorKind, Probe, Result, RunId, RunInfo, Work};
use crate::gateway::Storage;
use crate::journal::{Kind, Versioned, View};

/// The journal at one instant, for one caller.
#[derive(Clone, Copy)]
pub(crate) struct Reader<'a> {
    pub view: &'a View<'a>,
    /// The id of the caller.
    pub actor: &'a str,
    pub(super) storage: &'a Storage,
}

impl<'a> Reader<'a> {
    /// Returns a reader of another caller's records, at the same instant.
    pub fn for_actor(&self, actor: &'a str) -> Self {
        Self { actor, ..*self }
    }

    /// Returns a record as it is shown, with the fields that are read from elsewhere filled in.
    pub fn describe<T: Work>(&self, mut record: Versioned<T>) -> Result<T> {
        let owner = self.for_actor(&record.actor);
        record.info.fill_in(&record.terms, &owner)?;
        Ok(record.info)
    }
}

impl Probe for Reader<'_> {
    fn run(&self, id: RunId) -> Result<Option<RunInfo>> {
        match self.view.find(Kind::Run, self.actor, &id.to_string()) {
            Ok((located, first)) => read_run(self.view, self.storage, &located, first).map(Some),
            Err(absent) if absent.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn is_driven(&self, stream: &str) -> Result<bool> {
        self.storage.is_driven(self.view, stream)
    }
}
