//! The messages and the client that are generated from the connector's proto file.
#![allow(clippy::all, reason = "generated")]

tonic::include_proto!("colossus.cloud.v1");
