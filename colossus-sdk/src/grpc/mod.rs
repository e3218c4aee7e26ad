//! The worker's gRPC API as both sides know it, and the client's side of it.

pub(crate) mod convert;
pub(crate) mod errors;
pub(crate) mod metadata;
mod owner;
pub(crate) mod pb;
pub(crate) mod tls;
mod transport;

pub(crate) use owner::OwnerClient;
pub(crate) use transport::{GrpcTransport, endpoint};
