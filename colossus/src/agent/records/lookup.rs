//! Finds and lists what lives in a stream: sessions, runs, approvals, snapshots and effects.

use std::fmt::Display;

use super::store::{Page, RecordStore};
use crate::contracts::{ErrorKind, Result, Scope};
use crate::journal::{Kind, Located, Record, View, misplaced};

/// The fewest entries that are read at once when items were left out of the first page.
const LEAST_FURTHER_PAGE: usize = 64;

impl RecordStore {
    /// Finds one of the caller's items, and gives `read` its location and its first record. No
    /// scope is checked.
    pub(crate) async fn find<T: Send + 'static>(
        &self,
        kind: Kind,
        id: impl Display,
        read: impl FnOnce(&View<'_>, Located, Record) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let id = id.to_string();
        self.read(move |reader| {
            let (located, first) = reader.view.find(kind, reader.actor, &id)?;
            read(reader.view, located, first)
        })
        .await
    }

    /// Returns the id of the caller within this one that has an item, if one does.
    pub(crate) async fn owner_below(&self, kind: Kind, id: impl Display) -> Result<Option<String>> {
        let id = id.to_string();
        self.read(move |reader| {
            let is_own = reader.view.find(kind, reader.actor, &id).is_ok();
            if is_own {
                return Ok(None);
            }
            reader.view.owner_below(kind, reader.actor, &id)
        })
        .await
    }

    /// Lists the caller's items of a kind, each as `read` describes it.
    pub(super) async fn list_own<T: Send + 'static>(
        &self,
        kind: Kind,
        page: Page,
        read: impl Fn(&View<'_>, Located, Record) -> Result<T> + Send + 'static,
    ) -> Result<Vec<T>> {
        let read = move |view: &View<'_>, located, first| read(view, located, first).map(Some);
        self.list_owned_by(kind, self.caller.id().into(), page, read)
            .await
    }

    /// Lists the items of `owner`, which is the caller or a stream that is known to be the
    /// caller's. An item for which `read` returns `None` is left out, and does not count.
    pub(super) async fn list_owned_by<T: Send + 'static>(
        &self,
        kind: Kind,
        owner: String,
        page: Page,
        read: impl Fn(&View<'_>, Located, Record) -> Result<Option<T>> + Send + 'static,
    ) -> Result<Vec<T>> {
        self.caller.require(Scope::RunsRead)?;
        // Once the damage is known, what it spares can still be listed.
        let skips_damage = self.journal().damage().is_some();
        let list = move |view: &View<'_>| {
            let mut items = Vec::new();
            let mut page = page;
            let wanted = page.limit;
            while items.len() < wanted {
                let entries = read_page(view, kind, &owner, &page, skips_damage)?;
                let Some((oldest, ..)) = entries.last() else {
                    break;
                };
                page.before = Some(oldest.clone());
                let is_last_page = entries.len() < page.limit;
                page.limit = page.limit.max(LEAST_FURTHER_PAGE);
                for (_, located, first) in entries {
                    if items.len() == wanted {
                        break;
                    }
                    match read(view, located, first) {
                        Err(error) if skips_damage && error.kind() == ErrorKind::Damaged => {}
                        item => items.extend(item?),
                    }
                }
                if is_last_page {
                    break;
                }
            }
            Ok(items)
        };
        self.journal().read(list).await
    }
}

/// Reads one page of an index, newest first: each item's id, location and first record.
fn read_page(
    view: &View<'_>,
    kind: Kind,
    owner: &str,
    page: &Page,
    skips_damage: bool,
) -> Result<Vec<(String, Located, Record)>> {
    let before = page.before.as_deref();
    let mut listed = view.list(kind, owner, before, page.limit)?;
    if page.within {
        listed.extend(view.list_below(kind, owner, before, page.limit)?);
    }
    let mut entries = Vec::new();
    for entry in listed {
        match entry {
            Ok((located, first)) => {
                entries.push((
                    first.id::<String>(kind).ok_or_else(misplaced)?,
                    located,
                    first,
                ));
            }
            Err(error) if skips_damage && error.kind() == ErrorKind::Damaged => {}
            Err(error) => return Err(error),
        }
    }
    entries.sort_by(|(one, ..), (other, ..)| other.cmp(one));
    entries.truncate(page.limit);
    Ok(entries)
}
