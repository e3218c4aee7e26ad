//! Keeps a value from becoming code in a command, or another parameter in a request.

mod commands;
mod http;
mod interpreters;
mod programs;

pub(super) use commands::check_command;
pub(super) use http::{check_request, escape_request, percent_encoded};
