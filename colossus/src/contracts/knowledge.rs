//! Documents, the chunks that they are stored in, and the passages that a search finds.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DocumentId, Timestamp, Work, sha256_hex};

/// A stored document, without its text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct DocumentInfo {
    /// Its id. A document that replaces another has a new one.
    pub id: DocumentId,
    /// The id of the caller who added it.
    pub owner: String,
    /// Its title.
    pub title: String,
    /// Where it comes from.
    pub source: Option<String>,
    /// Whether the callers within its owner can find it.
    pub shared: bool,
    /// The length of its text.
    pub bytes: u64,
    /// The SHA-256 of its text.
    pub sha256: String,
    /// How many chunks it was split into.
    pub chunks: u32,
    /// What made its vectors, if it has any.
    pub embedded_with: Option<EmbeddedWith>,
    /// When it was added.
    pub created_at: Timestamp,
}

impl DocumentInfo {
    /// Names the list in which to look for an owner's document with this source.
    ///
    /// The name is part of the evidence, which is neither encrypted nor erased. So it holds only
    /// one byte of the source's hash, which is too little to confirm a guess.
    pub(crate) fn source_list(owner: &str, source: &str) -> String {
        format!("{:.32}-{:.2}", sha256_hex(owner), sha256_hex(source))
    }
}

impl Work for DocumentInfo {
    const KIND: &'static str = "document";
    const HAS_FEED: bool = true;
    type Id = DocumentId;
    type Terms = ();

    fn id(&self) -> DocumentId {
        self.id
    }

    fn scope(&self) -> Option<String> {
        Some(Self::source_list(&self.owner, self.source.as_ref()?))
    }
}

/// The embedding model that made some vectors. Only vectors that agree in it can be compared.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct EmbeddedWith {
    /// The model's name.
    pub model: String,
    /// How many numbers each vector has.
    pub dimensions: usize,
    /// What was put before each chunk.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub document_prefix: String,
}

impl fmt::Display for EmbeddedWith {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {} dimensions", self.model, self.dimensions)?;
        if !self.document_prefix.is_empty() {
            write!(f, " after the prefix {:?}", self.document_prefix)?;
        }
        Ok(())
    }
}

/// One piece of a document, with its vector. Each is a record of its own, so that a search reads
/// only what it has found.
#[derive(Clone, Serialize, Deserialize)]
pub struct Chunk {
    pub document_id: DocumentId,
    /// Its place among the document's chunks, from 0.
    pub position: u32,
    /// The line of the document on which it starts, from 1.
    pub first_line: u32,
    pub text: String,
    /// Empty if the document has no vectors.
    #[serde(with = "signed_base64")]
    pub vector: Vec<i8>,
}

impl Chunk {
    /// The id of a document's chunk. Ids sort in the order of the text.
    pub(crate) fn id_of(document: DocumentId, position: u32) -> String {
        format!("{document}-{position:06}")
    }
}

impl Work for Chunk {
    const KIND: &'static str = "document_chunk";
    type Id = String;
    type Terms = ();

    fn id(&self) -> String {
        Self::id_of(self.document_id, self.position)
    }

    fn scope(&self) -> Option<String> {
        Some(self.document_id.to_string())
    }
}

/// Tells the indexes of all processes that a document is gone. Its erasure cannot, because that
/// leaves nothing in the feed.
#[derive(Clone, Serialize, Deserialize)]
pub struct DocumentRemoval {
    pub id: DocumentId,
}

impl Work for DocumentRemoval {
    const KIND: &'static str = "document_removal";
    const HAS_FEED: bool = true;
    type Id = DocumentId;
    type Terms = ();

    fn id(&self) -> DocumentId {
        self.id
    }
}

/// A chunk that a search has found, with all that is needed to cite it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Passage {
    /// The document that it is from.
    pub document_id: DocumentId,
    /// That document's title.
    pub title: String,
    /// That document's source.
    pub source: Option<String>,
    /// Its place among the document's chunks, from 0.
    pub position: u32,
    /// The line of the document on which it starts, from 1.
    pub first_line: u32,
    /// The line on which it ends.
    pub last_line: u32,
    /// Its text.
    pub text: String,
}

impl Passage {
    pub(crate) fn new(document: DocumentInfo, chunk: Chunk) -> Self {
        let line_ends = chunk.text.matches('\n').count() as u32;
        Self {
            document_id: document.id,
            title: document.title,
            source: document.source,
            position: chunk.position,
            first_line: chunk.first_line,
            last_line: chunk.first_line.saturating_add(line_ends),
            text: chunk.text,
        }
    }
}

/// Stores signed bytes as Base64, which takes a third of the room of a JSON array.
mod signed_base64 {
    use base64::Engine;
    use base64::engine::general_purpose::STANDARD;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(numbers: &[i8], serializer: S) -> Result<S::Ok, S::Error> {
        let bytes: Vec<u8> = numbers.iter().map(|number| *number as u8).collect();
        serializer.serialize_str(&STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<i8>, D::Error> {
        let text = String::deserialize(deserializer)?;
        let bytes = STANDARD.decode(text).map_err(D::Error::custom)?;
        Ok(bytes.into_iter().map(|byte| byte as i8).collect())
    }
}
