//! The messages and services that are generated from the proto file.
#![allow(clippy::all, reason = "generated")]

tonic::include_proto!("colossus.api.v1alpha1");
