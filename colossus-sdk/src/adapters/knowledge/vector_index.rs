//! A USearch index that finds the chunks whose vectors point the same way as a query's.

use std::error::Error;

use usearch::{IndexOptions, MetricKind, ScalarKind};

/// How many neighbours each vector is linked to.
const CONNECTIVITY: usize = 16;
/// How many candidates are kept in view while a vector is added, and during a search.
const EXPANSION_ADD: usize = 64;
const EXPANSION_SEARCH: usize = 128;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// A graph of vectors of one length, each of which has a number as its key.
///
/// Nothing is taken out of it, because the paths to other vectors lead through each one.
pub(super) struct VectorIndex(usearch::Index);

impl VectorIndex {
    pub fn new(dimensions: usize) -> Result<Self> {
        let options = IndexOptions {
            dimensions,
            metric: MetricKind::Cos,
            quantization: ScalarKind::I8,
            connectivity: CONNECTIVITY,
            expansion_add: EXPANSION_ADD,
            expansion_search: EXPANSION_SEARCH,
            multi: false,
        };
        Ok(Self(usearch::Index::new(&options)?))
    }

    pub fn add(&mut self, key: u64, vector: &[i8]) -> Result<()> {
        let size = self.0.size();
        if size == self.0.capacity() {
            self.0.reserve_capacity_and_threads((2 * size).max(16), 1)?;
        }
        Ok(self.0.add(key, vector)?)
    }

    /// Returns the nearest keys that `is_wanted` accepts, each with the cosine of its angle.
    pub fn search(
        &self,
        query: &[i8],
        limit: usize,
        is_wanted: impl Fn(u64) -> bool,
    ) -> Result<Vec<(f32, u64)>> {
        let nearest = self.0.filtered_search(query, limit, is_wanted)?;
        let cosines = nearest.distances.iter().map(|distance| 1.0 - distance);
        Ok(cosines.zip(nearest.keys).collect())
    }
}
