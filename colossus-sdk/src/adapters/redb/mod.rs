//! The durable store: one redb file, which several processes can share.

mod backend;
mod create;
mod errors;
mod handle;
mod overlay;
mod purge;
mod store;
mod table;
#[cfg(test)]
mod tests;
mod transaction;
mod users;

pub(crate) use store::file_store;
