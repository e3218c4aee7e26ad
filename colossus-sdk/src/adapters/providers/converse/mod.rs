//! Amazon Bedrock's Converse API, which all of its models have.

mod reply;
mod request;

pub(super) use reply::Converse;
