//! HTTP for providers: requests with deadlines, errors and event streams.

mod authorizer;
mod body;
mod classify;
mod endpoint;
mod failure;
#[cfg(feature = "aws")]
mod frames;
mod limits;

pub(crate) use body::{Body, Shape};
pub(crate) use classify::{reported, window_in};
pub(crate) use endpoint::Endpoint;
pub(crate) use failure::{incomplete, nothing, unexpected};
#[cfg(feature = "aws")]
pub(crate) use frames::frames;
