//! A tantivy index that finds chunks by their words.

use tantivy::collector::TopDocs;
use tantivy::query::{Bm25StatisticsProvider, BooleanQuery};
use tantivy::schema::{
    FAST, Field, INDEXED, IndexRecordOption, Schema, TextFieldIndexing, TextOptions,
};
use tantivy::{IndexReader, IndexWriter, ReloadPolicy, Searcher, Term};

use crate::adapters::words::Words;

const KEY: Field = Field::from_field_id(0);
const KEY_NAME: &str = "key";
const WORDS: Field = Field::from_field_id(1);
const WRITER_BYTES: usize = 50_000_000;
const MAX_QUERY_WORDS: usize = 128;

/// The words of some chunks, each of which has a number as its key.
pub(super) struct WordIndex {
    index: tantivy::Index,
    searcher: Searcher,
    /// It has threads, and so is kept only until the next commit.
    writer: Option<IndexWriter>,
    words: Words,
}

impl WordIndex {
    pub fn new() -> tantivy::Result<Self> {
        let index = tantivy::Index::create_in_ram(schema());
        Ok(Self {
            searcher: searcher_of(&index)?,
            index,
            writer: None,
            words: Words::new(),
        })
    }

    /// Adds a chunk, which is found after the next commit.
    pub fn add(&mut self, key: u64, title: &str, text: &str) -> tantivy::Result<()> {
        let terms = self.words.of_text(&format!("{title}\n{text}")).join(" ");
        let document = tantivy::doc!(KEY => key, WORDS => terms);
        self.writer()?.add_document(document).map(drop)
    }

    /// Removes a chunk at the next commit.
    pub fn remove(&mut self, key: u64) -> tantivy::Result<()> {
        self.writer()?.delete_term(Term::from_field_u64(KEY, key));
        Ok(())
    }

    pub fn commit(&mut self) -> tantivy::Result<()> {
        if let Some(mut writer) = self.writer.take() {
            writer.commit()?;
            writer.wait_merging_threads()?;
            self.searcher = searcher_of(&self.index)?;
        }
        Ok(())
    }

    /// Returns the keys of the chunks that match best, with their scores.
    pub fn search(&self, query: &WordQuery<'_>, limit: usize) -> tantivy::Result<Vec<(f32, u64)>> {
        let collector = TopDocs::with_limit(limit).order_by_score();
        let searcher = &self.searcher;
        let best = searcher.search_with_statistics_provider(&query.any_word, &collector, query)?;
        let mut keys = Vec::new();
        for (score, address) in best {
            let segment = searcher.segment_reader(address.segment_ord);
            let key = segment.fast_fields().u64(KEY_NAME)?.first(address.doc_id);
            keys.extend(key.map(|key| (score, key)));
        }
        Ok(keys)
    }

    fn writer(&mut self) -> tantivy::Result<&mut IndexWriter> {
        let writer = match self.writer.take() {
            Some(writer) => writer,
            None => self.index.writer_with_num_threads(1, WRITER_BYTES)?,
        };
        Ok(self.writer.insert(writer))
    }
}

/// A query for several indexes. A word weighs by how rare it is in all of them, so that their
/// scores can be compared.
pub(super) struct WordQuery<'a> {
    any_word: BooleanQuery,
    searchers: Vec<&'a Searcher>,
}

impl<'a> WordQuery<'a> {
    pub fn new(text: &str, indexes: impl Iterator<Item = &'a WordIndex>) -> Self {
        let mut words = Words::new().of_query(text);
        words.truncate(MAX_QUERY_WORDS);
        words.sort();
        words.dedup();
        let terms = words.iter().map(|word| Term::from_field_text(WORDS, word));
        Self {
            any_word: BooleanQuery::new_multiterms_query(terms.collect()),
            searchers: indexes.map(|index| &index.searcher).collect(),
        }
    }

    fn sum(&self, count: impl Fn(&Searcher) -> tantivy::Result<u64>) -> tantivy::Result<u64> {
        self.searchers.iter().copied().map(count).sum()
    }
}

impl Bm25StatisticsProvider for WordQuery<'_> {
    fn total_num_tokens(&self, field: Field) -> tantivy::Result<u64> {
        self.sum(|searcher| searcher.total_num_tokens(field))
    }

    fn total_num_docs(&self) -> tantivy::Result<u64> {
        self.sum(Searcher::total_num_docs)
    }

    fn doc_freq(&self, term: &Term) -> tantivy::Result<u64> {
        self.sum(|searcher| searcher.doc_freq(term))
    }
}

fn searcher_of(index: &tantivy::Index) -> tantivy::Result<Searcher> {
    let builder = index.reader_builder().reload_policy(ReloadPolicy::Manual);
    let reader: IndexReader = builder.try_into()?;
    Ok(reader.searcher())
}

fn schema() -> Schema {
    let indexing = TextFieldIndexing::default()
        .set_tokenizer("whitespace")
        .set_index_option(IndexRecordOption::WithFreqs);
    // In the order of `KEY` and `WORDS`.
    let mut schema = Schema::builder();
    schema.add_u64_field(KEY_NAME, INDEXED | FAST);
    schema.add_text_field(
        "words",
        TextOptions::default().set_indexing_options(indexing),
    );
    schema.build()
}
