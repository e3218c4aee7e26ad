//! What making the state smaller reports.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The result of erasing sessions by their age.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Pruned {
    /// How many conversations were erased or, in a dry run, would be.
    pub erased: u64,
    /// How many were old enough, but have unfinished work or a fork that is still in use.
    pub kept: u64,
}

/// The size of a store before and after it was compacted.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Reclaimed {
    /// The bytes that it took before.
    pub bytes_before: u64,
    /// The bytes that it takes now.
    pub bytes_after: u64,
}

impl Reclaimed {
    /// Makes the report of a store that has been compacted.
    pub fn new(bytes_before: u64, bytes_after: u64) -> Self {
        Self {
            bytes_before,
            bytes_after,
        }
    }
}
