//! What a host implements to bring its own provider, embedder, store or policy. Mark each async
//! `impl` with [`macro@async_trait`].

pub use async_trait::async_trait;
pub use colossus_core::contracts::{Opaque, provider_name};
#[cfg(feature = "knowledge")]
pub use colossus_core::ports::{Embedder, EmbeddingRequest, Embeddings};
pub use colossus_core::ports::{
    Entry, ModelRequest, Order, Permit, Policy, Presence, Provider, Reply, Scan, Snapshot, Store,
    Transaction, Write,
};
