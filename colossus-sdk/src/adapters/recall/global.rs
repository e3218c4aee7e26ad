//! A caller's global memories, which are kept in the home.
//!
//! Workspaces with different storage keys cannot share a journal. So each set of keys has a journal
//! of its own, and workspaces without keys have another.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use colossus_core::contracts::{Error, ErrorKind, Result};
use colossus_core::journal::Journal;
use colossus_core::ports::Protection;

use super::index::Index;
use crate::adapters::gitignore::keep_out_of_git;
use crate::adapters::{file_store, index_folder};
use crate::base::blocking;
use crate::config::Sharing;

/// Finds and opens the global journal that fits one workspace's keys.
pub(super) struct GlobalMemories {
    /// The first journal. The others are beside it, with a number in their names.
    first_path: PathBuf,
    read_only: bool,
    search: tokio::sync::Mutex<Search>,
}

/// How far the search for the workspace's journal has come.
#[derive(Default)]
struct Search {
    opened: Option<GlobalJournal>,

    with_other_keys: HashSet<PathBuf>,
}

/// An open global journal, with its index.
#[derive(Clone)]
pub(super) struct GlobalJournal {
    pub journal: Arc<Journal>,
    pub index: Arc<Index>,
}

impl GlobalMemories {
    pub fn new(first_path: PathBuf, read_only: bool) -> Self {
        Self {
            first_path,
            read_only,
            search: Default::default(),
        }
    }

    /// Opens the journal that `keys_for` has the keys of. Only with `create` is a new one made.
    pub async fn open(
        &self,
        keys_for: impl Fn(&Path) -> Option<Box<dyn Protection>>,
        create: bool,
    ) -> Result<Option<GlobalJournal>> {
        let mut search = self.search.lock().await;
        if search.opened.is_some() {
            return Ok(search.opened.clone());
        }
        let first_path = self.first_path.clone();
        let listed = blocking(move || Ok(journals_beside(&first_path))).await?;
        let mut paths = listed.map_err(|cause| cannot_list(&self.first_path, cause))?;
        if create {
            paths.extend(self.first_unused_path(&paths));
        }
        paths.retain(|path| !search.with_other_keys.contains(path));

        for path in paths {
            match self.open_at(&path, keys_for(&path)).await {
                Ok(opened) => {
                    search.opened = Some(opened);
                    break;
                }
                Err(error) if error.kind() == ErrorKind::WrongKey => {
                    search.with_other_keys.insert(path);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(search.opened.clone())
    }

    fn first_unused_path(&self, used: &[PathBuf]) -> Option<PathBuf> {
        let numbered = (2..).map(|number| self.first_path.with_extension(format!("{number}.redb")));
        let mut paths = std::iter::once(self.first_path.clone()).chain(numbered);
        paths.find(|path| !used.contains(path))
    }

    async fn open_at(
        &self,
        path: &Path,
        keys: Option<Box<dyn Protection>>,
    ) -> Result<GlobalJournal> {
        let read_only = self.read_only;
        let file = path.to_owned();
        let store = blocking(move || {
            if !read_only {
                keep_out_of_git(&file, None)?;
            }
            file_store(&file, Sharing::Shared, read_only)
        });
        let journal = Journal::open(store.await?, keys, false).await?;
        Ok(GlobalJournal {
            journal,
            index: Arc::new(Index::new(Some(index_folder(path)), read_only)),
        })
    }
}

/// Lists the journals in an order that a new one does not change, so that a workspace keeps to the
/// one that it first fitted.
fn journals_beside(first_path: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = match std::fs::read_dir(first_path.parent().unwrap_or(first_path)) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut paths = entries
        .map(|entry| Ok(entry?.path()))
        .collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension() == first_path.extension());
    paths.sort_by_key(|path| (path.as_os_str().len(), path.clone()));
    Ok(paths)
}

fn cannot_list(first_path: &Path, cause: io::Error) -> Error {
    let path = first_path.display();
    let message = format!("cannot look for global memories beside {path}");
    Error::new(ErrorKind::Storage, message)
        .with_source(cause)
        .with_remedy("check the folder's permissions")
}
