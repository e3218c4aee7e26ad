//! What the services need from the outside. Adapters, and hosts, implement these.

mod permit;
mod policy;
mod protection;
mod provider;
mod store;

pub use permit::Permit;
pub use policy::{Approver, Attendant, Policy};
pub use protection::{Anchor, Protection, Signature};
pub(crate) use provider::EncodedHistory;
pub use provider::{ModelRequest, Provider, Reply, Route};
pub use store::{Entry, Order, Presence, Snapshot, Store, Transaction, Write};

/// The SHA-256 of a file now, or `Some(None)` if there is no file. `None` if that cannot be told. It blocks.
pub type FileHash = fn(&str) -> Option<Option<String>>;
