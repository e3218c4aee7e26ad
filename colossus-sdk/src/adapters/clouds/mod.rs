//! Signs in to AWS, Google Cloud and Azure with the identity that their own tools would use.

#[cfg(feature = "aws")]
mod aws;
mod context;
#[cfg(any(feature = "aws", feature = "google"))]
mod crypto;
#[cfg(feature = "azure")]
mod entra;
#[cfg(feature = "google")]
mod google;
mod sign_in;

pub(crate) use sign_in::{CloudSignIns, Service};
