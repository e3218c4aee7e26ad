//! Plugins in OCI registries, each as an artifact with one layer.
//!
//! The crate oci-client would need a process-wide TLS provider, so this speaks the little of the
//! distribution API that it takes.

mod address;
mod artifact;
mod challenge;
mod client;

pub(crate) use address::SCHEME;
pub(crate) use artifact::Registry;
