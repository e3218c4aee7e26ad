//! Tests of the journal as a whole, on a store in memory.

mod chain;
mod commits;
mod erasure;
mod helpers;
mod listings;
mod threads;
