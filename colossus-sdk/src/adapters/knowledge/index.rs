//! The index of the documents that one caller keeps for itself, or of those that it shares.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use colossus_core::contracts::{
    Chunk, DocumentId, DocumentInfo, EmbeddedWith, Error, ErrorKind, Result,
};
use colossus_core::journal::View;
use colossus_core::work::{ChunkAddress, Vectors};

use super::vector_index::VectorIndex;
use super::word_index::{WordIndex, WordQuery};

/// The words and the vectors of some of one owner's documents.
pub(super) struct Index {
    owner: Arc<str>,
    pub words: WordIndex,
    vectors: HashMap<EmbeddedWith, VectorIndex>,
    documents: BTreeMap<DocumentId, IndexedDocument>,
    /// How many documents each model has embedded. `None` counts those without vectors.
    embedded: HashMap<Option<EmbeddedWith>, usize>,
    /// The document and the position of each chunk, by its key. A removed one leaves a gap.
    chunks: Vec<Option<(DocumentId, u32)>>,
    gaps: usize,
}

struct IndexedDocument {
    keys: Range<usize>,
    embedded_with: Option<EmbeddedWith>,
}

/// A chunk that matches a query. A higher score is a better match.
pub(super) type Hit = (f32, ChunkAddress);

impl Index {
    pub fn new(owner: Arc<str>) -> Result<Self> {
        Ok(Self {
            owner,
            words: WordIndex::new().map_err(unusable)?,
            vectors: HashMap::new(),
            documents: BTreeMap::new(),
            embedded: HashMap::new(),
            chunks: Vec::new(),
            gaps: 0,
        })
    }

    /// Reads a document's chunks and adds them. They are found after the next commit.
    pub fn add(&mut self, view: &View<'_>, document: DocumentInfo) -> Result<()> {
        let first_key = self.chunks.len();
        for chunk in view.within::<Chunk>(&document.id.to_string())? {
            self.add_chunk(&document, &chunk.info)?;
        }
        let embedded_with = document.embedded_with;
        *self.embedded.entry(embedded_with.clone()).or_default() += 1;
        let indexed = IndexedDocument {
            keys: first_key..self.chunks.len(),
            embedded_with,
        };
        self.documents.insert(document.id, indexed);
        Ok(())
    }

    /// Removes a document, if it is here.
    pub fn remove(&mut self, id: DocumentId) -> Result<()> {
        let Some(document) = self.documents.remove(&id) else {
            return Ok(());
        };
        if let Some(count) = self.embedded.get_mut(&document.embedded_with) {
            *count -= 1;
        }
        self.embedded.retain(|_, count| *count > 0);
        for key in document.keys {
            self.words.remove(key as u64).map_err(unusable)?;
            self.chunks[key] = None;
            self.gaps += 1;
        }
        Ok(())
    }

    pub fn commit(&mut self) -> Result<()> {
        self.words.commit().map_err(unusable)
    }

    /// The oldest document, unless there is none.
    pub fn oldest(&self) -> Option<DocumentId> {
        self.documents.keys().next().copied()
    }

    /// Whether most of its chunks are removed ones, which slow a search down.
    pub fn is_mostly_gaps(&self) -> bool {
        self.gaps > self.chunks.len() / 2
    }

    /// Returns the chunks whose words match best.
    pub fn search_words(&self, query: &WordQuery<'_>, limit: usize) -> Result<Vec<Hit>> {
        let keys = self.words.search(query, limit).map_err(unusable)?;
        Ok(self.hits(keys))
    }

    /// Returns the chunks that are nearest to a query. Fails if any document's vectors cannot be
    /// compared with it, since that document could then be missed.
    pub fn search_vectors(&self, query: &Vectors, limit: usize) -> Result<Vec<Hit>> {
        self.check_comparable(&query.embedded_with)?;
        let index = self.vectors.get(&query.embedded_with);
        let (Some(index), Some(vector)) = (index, query.vectors.first()) else {
            return Ok(Vec::new());
        };
        let is_present = |key| self.chunk(key).is_some();
        let keys = index.search(vector, limit, is_present).map_err(unusable)?;
        Ok(self.hits(keys))
    }

    fn add_chunk(&mut self, document: &DocumentInfo, chunk: &Chunk) -> Result<()> {
        let key = self.chunks.len() as u64;
        self.chunks.push(Some((document.id, chunk.position)));
        let added = self.words.add(key, &document.title, &chunk.text);
        added.map_err(unusable)?;
        let Some(embedded_with) = &document.embedded_with else {
            return Ok(());
        };
        let vectors = match self.vectors.entry(embedded_with.clone()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                entry.insert(VectorIndex::new(embedded_with.dimensions).map_err(unusable)?)
            }
        };
        vectors.add(key, &chunk.vector).map_err(unusable)
    }

    fn check_comparable(&self, query: &EmbeddedWith) -> Result<()> {
        let mut all = self.embedded.keys();
        let fault = match all.find(|other| other.as_ref() != Some(query)) {
            None => return Ok(()),
            Some(None) => "have no vectors".into(),
            Some(Some(other)) => format!("were embedded with {other}"),
        };
        let owner = &self.owner;
        let cause = format!("documents of {owner} {fault}, and the model is now {query}");
        Err(Error::new(ErrorKind::Config, cause)
            .with_remedy("have that caller reembed its documents, or go back to the earlier model"))
    }

    fn chunk(&self, key: u64) -> Option<(DocumentId, u32)> {
        *self.chunks.get(key as usize)?
    }

    fn hits(&self, keys: Vec<(f32, u64)>) -> Vec<Hit> {
        let hit = |(score, key)| {
            let (document, position) = self.chunk(key)?;
            let address = ChunkAddress {
                document,
                position,
                owner: self.owner.clone(),
            };
            Some((score, address))
        };
        keys.into_iter().filter_map(hit).collect()
    }
}

fn unusable(cause: impl std::fmt::Display) -> Error {
    let cause = format!("the index of documents cannot be used: {cause}");
    Error::new(ErrorKind::Storage, cause).with_remedy("check that memory is free, and try again")
}
