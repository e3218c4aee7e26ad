//! The index of one journal's active memories.
//!
//! Each word is indexed with a tag of who may recall it. A search is then a plain union, which
//! tantivy can cut short, and one caller's memories cannot crowd out another's.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use colossus_core::contracts::{
    ErrorKind, MemoryId, MemoryInfo, NoteStatus, Result, SessionId, sha256_hex,
};
use colossus_core::journal::{Versioned, View};
use tantivy::collector::TopDocs;
use tantivy::query::BooleanQuery;
use tantivy::schema::{
    Field, IndexRecordOption, STORED, STRING, Schema, TextFieldIndexing, TextOptions, Value as _,
};
use tantivy::{IndexWriter, Searcher, TantivyDocument, TantivyError, Term};

use crate::adapters::text_index::{Contents, TextIndex};
use crate::adapters::words::Words;

const ID: Field = Field::from_field_id(0);
const WORDS: Field = Field::from_field_id(1);
const MAX_QUERY_WORDS: usize = 128;
const MAX_HITS: usize = 1000;

pub(crate) type Index = TextIndex<Memories>;

/// The contents of an index of memories.
pub(crate) struct Memories;

/// A search among one caller's memories.
pub(super) struct Query {
    /// The caller's id.
    pub actor: String,
    /// The session whose own memories count too.
    pub session: Option<SessionId>,
    pub text: String,
    pub limit: usize,
}

/// A memory that matches a query. A higher score is a better match.
pub(super) struct Hit {
    pub score: f32,
    pub memory: MemoryInfo,
}

impl Index {
    /// Finds the active memories that match a query best.
    pub(super) fn search(
        &self,
        view: &View<'_>,
        is_encrypted: bool,
        query: &Query,
    ) -> Result<Vec<Hit>> {
        let best = self.with_searcher(view, is_encrypted, |searcher| best_ids(searcher, query))?;
        let mut hits = Vec::new();
        for (score, id) in best.unwrap_or_default() {
            let memory = match view.versioned::<MemoryInfo>(&query.actor, &id) {
                Ok(record) => record.info,
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                Err(error) => return Err(error),
            };
            let is_in_scope = memory.session_id.is_none() || memory.session_id == query.session;
            if memory.status == NoteStatus::Active && is_in_scope {
                hits.push(Hit { score, memory });
            }
        }
        Ok(hits)
    }

    /// Catches up with the journal, and returns the index's folder and how many memories it has.
    pub fn status(&self, view: &View<'_>, is_encrypted: bool) -> Result<(Option<PathBuf>, u64)> {
        let count = self.with_searcher(view, is_encrypted, |searcher| Ok(searcher.num_docs()))?;
        let folder = self.folder_on_disk(is_encrypted).map(Path::to_owned);
        Ok((folder, count.unwrap_or(0)))
    }
}

impl Contents for Memories {
    const NAME: &'static str = "memories";
    const REMEDY: &'static str = "check the disk, or set memory.indexEnabled to false";
    const LAYOUT_VERSION: u32 = 2;

    fn schema() -> Schema {
        let indexing = TextFieldIndexing::default()
            .set_tokenizer("whitespace")
            .set_index_option(IndexRecordOption::WithFreqs);
        let words = TextOptions::default().set_indexing_options(indexing);
        // In the order of `ID` and `WORDS`.
        let mut schema = Schema::builder();
        schema.add_text_field("id", STRING | STORED);
        schema.add_text_field("words", words);
        schema.build()
    }

    fn end(view: &View<'_>) -> Result<u64> {
        view.feed_end::<MemoryInfo>()
    }

    fn add_changes(writer: &IndexWriter, view: &View<'_>, cursor: u64) -> Result<()> {
        let mut words = Words::new();
        view.follow::<MemoryInfo>(cursor, |Versioned { info, actor, .. }| {
            let id = info.id.to_string();
            if info.status != NoteStatus::Active {
                writer.delete_term(Term::from_field_text(ID, &id));
                return Ok(());
            }
            let tag = audience_tag(&actor, info.session_id);
            let terms = words.of_text(&info.text);
            let text: String = terms.iter().map(|term| format!("{tag}{term} ")).collect();
            let document = tantivy::doc!(ID => id, WORDS => text);
            writer.add_document(document).map_err(Self::unusable)?;
            Ok(())
        })
    }
}

/// Returns the scores and ids of the memories that match a query best.
fn best_ids(searcher: &Searcher, query: &Query) -> Result<Vec<(f32, MemoryId)>, TantivyError> {
    let mut words = Words::new().of_query(&query.text);
    let mut seen = HashSet::new();
    words.retain(|word| seen.insert(word.clone()));
    words.truncate(MAX_QUERY_WORDS);

    let mut tags = vec![audience_tag(&query.actor, None)];
    if query.session.is_some() {
        tags.push(audience_tag(&query.actor, query.session));
    }
    let mut terms = Vec::new();
    for tag in &tags {
        for word in &words {
            terms.push(Term::from_field_text(WORDS, &format!("{tag}{word}")));
        }
    }

    let any_term = BooleanQuery::new_multiterms_query(terms);
    let collector = TopDocs::with_limit(query.limit.clamp(1, MAX_HITS)).order_by_score();
    let mut best = Vec::new();
    for (score, address) in searcher.search(&any_term, &collector)? {
        let document: TantivyDocument = searcher.doc(address)?;
        let id = document.get_first(ID).and_then(|id| id.as_str());
        if let Some(Ok(id)) = id.map(str::parse::<MemoryId>) {
            best.push((score, id));
        }
    }
    Ok(best)
}

/// Makes the prefix of the words that a caller may recall, in one session or in all of them.
fn audience_tag(actor: &str, session: Option<SessionId>) -> String {
    let session = session.map(|id| id.to_string()).unwrap_or_default();
    sha256_hex(format!("{actor}\n{session}"))[..12].into()
}
