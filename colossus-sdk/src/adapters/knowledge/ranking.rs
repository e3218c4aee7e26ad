//! Makes one order of the chunks that match by their words and those that match by their vectors.

use std::collections::BTreeMap;

use colossus_core::contracts::Result;
use colossus_core::work::{ChunkAddress, Vectors};

use super::index::{Hit, Index};
use super::word_index::WordQuery;

/// The fewest chunks that each kind of search puts forward.
const MIN_CANDIDATES: usize = 30;
/// The usual constant of reciprocal rank fusion. The larger it is, the less a first place counts.
const RANK_OFFSET: f64 = 60.0;

/// Returns the chunks that match a query, best first. There may be more than `limit`.
pub(super) fn best_chunks(
    indexes: &[&Index],
    text: &str,
    vector: Option<&Vectors>,
    limit: usize,
) -> Result<Vec<ChunkAddress>> {
    let candidates = (2 * limit).max(MIN_CANDIDATES);
    let query = WordQuery::new(text, indexes.iter().map(|index| &index.words));
    let mut by_words = Vec::new();
    let mut by_vectors = Vec::new();
    for index in indexes {
        by_words.extend(index.search_words(&query, candidates)?);
        if let Some(vector) = vector {
            by_vectors.extend(index.search_vectors(vector, candidates)?);
        }
    }
    Ok(fuse([by_words, by_vectors], candidates))
}

/// Orders chunks by their ranks in both lists, since the lists' scores are not of one scale.
/// Chunks with the same score share a rank.
fn fuse(lists: [Vec<Hit>; 2], candidates: usize) -> Vec<ChunkAddress> {
    let mut scores = BTreeMap::<ChunkAddress, f64>::new();
    for mut hits in lists {
        hits.sort_by(|one, other| other.0.total_cmp(&one.0).then(one.1.cmp(&other.1)));
        hits.truncate(candidates);
        let mut rank = 1;
        for equals in hits.chunk_by(|one, next| one.0 == next.0) {
            for (_, address) in equals {
                *scores.entry(address.clone()).or_default() += 1.0 / (RANK_OFFSET + rank as f64);
            }
            rank += equals.len();
        }
    }
    let mut ranked = Vec::from_iter(scores);
    ranked.sort_by(|one, other| other.1.total_cmp(&one.1));
    ranked.into_iter().map(|(address, _)| address).collect()
}
