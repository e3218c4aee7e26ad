//! Lists and shows every kind of record in the same way.

use colossus_sdk::{List, Result, SessionId};
use serde::Serialize;

use crate::args::{Page, RecordId};
use crate::output::{Exit, Output, fields, shorten};

/// A name and its value, as a `show` command prints them.
pub type Field = (&'static str, String);

/// A record that `list` and `show` commands can print.
pub trait Record: Serialize {
    /// The headings of a listing. The first is `id`.
    const HEADINGS: &[&str];

    /// Returns a cell for each heading. The last may be long, and only a listing shows it.
    fn cells(&self) -> Vec<String>;

    /// Returns the fields that `show` adds to the cells.
    fn details(&self) -> Vec<Field>;

    /// Returns the text that `show` prints in full, after the fields.
    fn body(&self) -> &str;

    /// Returns all that `show` prints.
    fn describe(&self) -> String {
        let mut all: Vec<_> = Self::HEADINGS.iter().copied().zip(self.cells()).collect();
        all.pop();
        all.extend(self.details());
        fields(all) + "\n" + self.body()
    }
}

impl Output {
    /// Prints one record.
    pub fn record<T: Record>(self, record: &T) -> Result<Exit> {
        self.show(record, T::describe)
    }

    /// Prints a listing of records.
    pub fn records<T: Record>(self, records: &[T]) -> Result<Exit> {
        self.table(records, T::HEADINGS.iter().copied(), |record| {
            let cells = record.cells();
            cells
                .iter()
                .map(|cell| shorten(cell, 70))
                .collect::<Vec<_>>()
        })
    }
}

/// The options of a listing of records that belong to sessions.
#[derive(clap::Args)]
pub struct Listing<Id: RecordId> {
    /// Only this session's
    #[arg(long, value_name = "ID")]
    session: Option<SessionId>,
    #[command(flatten)]
    page: Page<Id>,
}

impl<Id: RecordId + ToString> Listing<Id> {
    /// Prints a page of `all` or, if a session is named, of the list that `in_session` makes.
    pub async fn show<T: Record + Send + 'static>(
        self,
        all: List<T, Id>,
        in_session: impl FnOnce(SessionId) -> List<T, Id>,
        output: Output,
    ) -> Result<Exit> {
        let list = self.session.map_or(all, in_session);
        output.records(&self.page.apply(list).await?)
    }
}
