//! How every kind of record is listed and shown.

use std::str::FromStr;

use colossus_sdk::{Colossus, Error, List, Result, SessionId};
use serde::Serialize;

use crate::args::Page;
use crate::output::{Exit, Output, brief, fields};

pub trait Shown: Serialize {
    /// The heads of a listing, after the id.
    const HEADS: &[&str];

    /// The id, and a cell for each head. The last may be long.
    fn cells(&self) -> Vec<String>;

    /// What else `show` has: fields, and then a text in full.
    fn details(&self) -> (Vec<(&'static str, String)>, &str);

    fn describe(&self) -> String {
        let (mut cells, (more, text)) = (self.cells(), self.details());
        cells.pop();
        let named: Vec<_> = ["id"].iter().chain(Self::HEADS).copied().zip(cells).chain(more).collect();
        fields(named) + "\n" + text
    }
}

impl Output {
    pub fn record<T: Shown>(self, record: &T) -> Result<Exit> {
        self.show(record, T::describe)
    }

    pub fn records<T: Shown>(self, records: &[T]) -> Result<Exit> {
        let heads: Vec<_> = ["id"].iter().chain(T::HEADS).copied().collect();
        self.table(records, heads, |record| record.cells().iter().map(|cell| brief(cell, 70)).collect::<Vec<_>>())
    }
}

/// The options of a listing of records that belong to sessions.
#[derive(clap::Args)]
pub struct Listing<Id: Clone + Send + Sync + FromStr<Err = Error> + 'static> {
    /// Only this session's
    #[arg(long, value_name = "ID")]
    session: Option<SessionId>,
    #[command(flatten)]
    page: Page<Id>,
}

impl<Id: Clone + Send + Sync + FromStr<Err = Error> + ToString + 'static> Listing<Id> {
    pub async fn show<T: Shown>(
        self,
        all: List<T, Id>,
        in_session: impl FnOnce(SessionId) -> List<T, Id>,
        output: Output,
    ) -> Result<Exit> {
        output.records(&self.page.of(self.session.map_or(all, in_session)).await?)
    }
}

#[derive(clap::Args)]
pub struct InSession {
    /// [default: the latest session]
    #[arg(long, value_name = "ID")]
    session: Option<SessionId>,
}

impl InSession {
    pub async fn of(self, colossus: &Colossus) -> Result<SessionId> {
        match self.session {
            Some(id) => Ok(id),
            None => super::sessions::latest(colossus).await,
        }
    }
}
