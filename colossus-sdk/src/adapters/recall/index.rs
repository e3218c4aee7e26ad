//! A tantivy index of one journal's active memories. It can be thrown away: it follows the journal from a cursor, and
//! every hit is read from the journal again.
//!
//! Each word is indexed with a tag of who may recall it. A search is then a plain union, which tantivy can cut short,
//! and one caller's memories cannot crowd out another's.

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use colossus_core::contracts::sha256_hex;
use colossus_core::domain::lock;
use colossus_core::journal::{Held, View};
use tantivy::collector::TopDocs;
use tantivy::directory::MmapDirectory;
use tantivy::query::BooleanQuery;
use tantivy::schema::{Field, IndexRecordOption, STORED, STRING, Schema, TextFieldIndexing, TextOptions, Value as _};
use tantivy::{IndexWriter, ReloadPolicy, Searcher, TantivyDocument, TantivyError, Term};

use super::words::Words;
use crate::adapters::patience::lock_patiently;
use crate::home::{create_private_dir, private_file};
use crate::{Error, ErrorKind, MemoryId, MemoryInfo, NoteStatus, Result, SessionId};

/// Changes with the schema or the words, so that an older index is made again.
const LAYOUT: u32 = 1;
const ID: Field = Field::from_field_id(0);
const WORDS: Field = Field::from_field_id(1);
/// The least that tantivy takes.
const WRITER_BYTES: usize = 15_000_000;
const MAX_QUERY_WORDS: usize = 64;

pub(crate) struct Index {
    folder: Option<PathBuf>,
    read_only: bool,
    current: Mutex<Option<Current>>,
}

#[derive(Clone)]
struct Current {
    searcher: Searcher,
    /// The sequence of the last change that it holds.
    cursor: u64,
}

impl Index {
    pub fn new(folder: Option<PathBuf>, read_only: bool) -> Self {
        Self { folder, read_only, current: Mutex::new(None) }
    }

    /// Every method blocks. With `is_secret`, nothing is kept on disk.
    pub fn search(
        &self,
        view: &View<'_>,
        is_secret: bool,
        (actor, session): (&str, Option<SessionId>),
        query: &str,
        limit: usize,
    ) -> Result<Vec<(f32, MemoryInfo)>> {
        let hits = self.using(view, is_secret, |searcher| {
            let (mut words, mut seen) = (Words::new().of(query), HashSet::new());
            words.retain(|word| seen.insert(word.clone()));
            let tags = [Some(tag(actor, None)), session.map(|id| tag(actor, Some(id)))];
            let terms = tags.iter().flatten().flat_map(|tag| {
                words
                    .iter()
                    .take(MAX_QUERY_WORDS)
                    .map(move |word| Term::from_field_text(WORDS, &format!("{tag}{word}")))
            });
            let best = searcher.search(
                &BooleanQuery::new_multiterms_query(terms.collect()),
                &TopDocs::with_limit(limit.clamp(1, 1000)).order_by_score(),
            )?;
            let id = |found: TantivyDocument| found.get_first(ID)?.as_str()?.parse::<MemoryId>().ok();
            best.into_iter()
                .map(|(score, address)| Ok(id(searcher.doc(address)?).map(|id| (score, id))))
                .collect::<Result<Vec<_>, _>>()
        });
        let mut found = Vec::new();
        for (score, id) in hits?.into_iter().flatten().flatten() {
            match view.held::<MemoryInfo>(actor, &id) {
                Ok(held)
                    if held.info.status == NoteStatus::Active
                        && held.info.session_id.is_none_or(|own| Some(own) == session) =>
                {
                    found.push((score, held.info))
                }
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(found)
    }

    /// Catches it up, and returns where it is and how many memories it has.
    pub fn status(&self, view: &View<'_>, is_secret: bool) -> Result<(Option<PathBuf>, u64)> {
        Ok((
            self.place(is_secret).cloned(),
            self.using(view, is_secret, |searcher| Ok(searcher.num_docs()))?.unwrap_or(0),
        ))
    }

    pub fn discard(&self) -> Result<()> {
        *lock(&self.current) = None;
        let Some(folder) = self.place(false).filter(|folder| folder.exists()) else { return Ok(()) };
        let _turn = take_turn(folder)?;
        std::fs::remove_dir_all(folder.join("segments"))
            .or_else(|cause| if cause.kind() == std::io::ErrorKind::NotFound { Ok(()) } else { Err(unusable(cause)) })
    }

    fn place(&self, is_secret: bool) -> Option<&PathBuf> {
        self.folder.as_ref().filter(|_| !is_secret && !self.read_only)
    }

    /// `None` if the journal has no memories. An index that fails is made again, once.
    fn using<T>(
        &self,
        view: &View<'_>,
        is_secret: bool,
        work: impl Fn(&Searcher) -> Result<T, TantivyError>,
    ) -> Result<Option<T>> {
        let end = view.feed_end::<MemoryInfo>()?;
        if end == 0 {
            return Ok(None);
        }
        let attempt = || {
            // tantivy asserts on some kinds of damage.
            let outcome =
                catch_unwind(AssertUnwindSafe(|| work(&self.caught_up(view, is_secret, end)?).map_err(unusable)));
            outcome.unwrap_or_else(|_| Err(unusable(std::io::Error::other("it is damaged"))))
        };
        match attempt() {
            Err(error) if error.kind() == ErrorKind::Storage => self.discard().and_then(|()| attempt()).map(Some),
            outcome => outcome.map(Some),
        }
    }

    fn caught_up(&self, view: &View<'_>, is_secret: bool, end: u64) -> Result<Searcher> {
        let mut current = lock(&self.current);
        if let Some(current) = current.as_ref().filter(|current| current.cursor >= end) {
            return Ok(current.searcher.clone());
        }
        let (index, _turn) = match (self.place(is_secret), &*current) {
            (Some(folder), _) => {
                let (turn, segments) = (take_turn(folder)?, folder.join("segments"));
                create_private_dir(&segments).map_err(unusable)?;
                (
                    tantivy::Index::open_or_create(MmapDirectory::open(segments).map_err(unusable)?, schema())
                        .map_err(unusable)?,
                    Some(turn),
                )
            }
            (None, Some(current)) => (current.searcher.index().clone(), None),
            (None, None) => (tantivy::Index::create_in_ram(schema()), None),
        };
        let noted = index.load_metas().map_err(unusable)?.payload;
        let mut cursor = noted.as_ref().and_then(|noted| noted.split(' ').next()?.parse().ok()).unwrap_or(0);
        if noted.is_some() && noted != Some(mark(view, cursor)?) {
            return Err(unusable(std::io::Error::other("it is of another journal")));
        }
        if cursor < end {
            extend(&index, view, cursor, &mark(view, end)?)?;
            cursor = end;
        }
        let searcher =
            index.reader_builder().reload_policy(ReloadPolicy::Manual).try_into().map_err(unusable)?.searcher();
        Ok(current.insert(Current { searcher, cursor }).searcher.clone())
    }
}

fn extend(index: &tantivy::Index, view: &View<'_>, cursor: u64, mark: &str) -> Result<()> {
    let (mut writer, mut words): (IndexWriter, _) =
        (index.writer_with_num_threads(1, WRITER_BYTES).map_err(unusable)?, Words::new());
    view.follow::<MemoryInfo>(cursor, |Held { info, actor, .. }| {
        let (id, tag) = (info.id.to_string(), tag(&actor, info.session_id));
        if info.status != NoteStatus::Active {
            writer.delete_term(Term::from_field_text(ID, &id));
            return Ok(());
        }
        let text: String = words.of(&info.text).iter().map(|word| format!("{tag}{word} ")).collect();
        writer.add_document(tantivy::doc!(ID => id, WORDS => text)).map(drop).map_err(unusable)
    })?;
    let mut commit = writer.prepare_commit().map_err(unusable)?;
    commit.set_payload(mark);
    commit.commit().and_then(|_| writer.wait_merging_threads()).map_err(unusable)
}

fn schema() -> Schema {
    let (mut schema, indexing) = (
        Schema::builder(),
        TextFieldIndexing::default().set_tokenizer("whitespace").set_index_option(IndexRecordOption::WithFreqs),
    );
    schema.add_text_field("id", STRING | STORED);
    schema.add_text_field("words", TextOptions::default().set_indexing_options(indexing));
    schema.build()
}

/// The cursor, with the hash that tells this journal from a restored or replaced one.
fn mark(view: &View<'_>, sequence: u64) -> Result<String> {
    Ok(format!(
        "{sequence} {LAYOUT} {}",
        view.evidence(sequence, 1)?.pop().map(|record| record.record_hash).unwrap_or_default()
    ))
}

fn tag(actor: &str, session: Option<SessionId>) -> String {
    sha256_hex(format!("{actor}\n{}", session.map(|id| id.to_string()).unwrap_or_default()))[..12].into()
}

/// tantivy admits one writer.
fn take_turn(folder: &Path) -> Result<std::fs::File> {
    let file = create_private_dir(folder)
        .and_then(|()| private_file().create(true).open(folder.join("lock")))
        .map_err(unusable)?;
    let held = || {
        Error::new(ErrorKind::Busy, "another process holds the index of memories")
            .with_remedy("wait for it, or continue or end it")
    };
    lock_patiently(&file).then_some(file).ok_or_else(held)
}

fn unusable(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::new(ErrorKind::Storage, "the index of memories cannot be used")
        .with_source(cause)
        .with_remedy("check the disk, or set memory.indexEnabled to false")
}
