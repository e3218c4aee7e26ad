//! Checks values against JSON Schemas, in bounded time.
//!
//! With the feature `json-schema`, every keyword can be used. Without it, only those that are
//! derived from ordinary Rust types can, and a schema with any other is refused.

#[cfg(feature = "json-schema")]
mod cost;
#[cfg(any(test, not(feature = "json-schema")))]
mod derived;
#[cfg(test)]
mod derived_tests;
#[cfg(feature = "json-schema")]
mod full;
#[cfg(any(test, not(feature = "json-schema")))]
mod keywords;
#[cfg(feature = "json-schema")]
mod pattern;

#[cfg(not(feature = "json-schema"))]
pub use derived::{Validator, compile, faults};
#[cfg(feature = "json-schema")]
pub use full::{Validator, compile, faults};
#[cfg(feature = "workflow")]
pub(crate) use {cost::size, full::describe, pattern::PatternCost};
