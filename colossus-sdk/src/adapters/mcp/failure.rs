//! The errors that are about one MCP server.

use std::fmt::Display;

use colossus_core::contracts::{Error, ErrorKind};
use colossus_core::domain::clip;

/// Makes the error "the MCP server NAME `what`".
pub(super) fn server_error(name: &str, kind: ErrorKind, what: impl Display) -> Error {
    Error::new(kind, format!("the MCP server {name} {what}"))
}

/// Makes the error for a server that wants credentials. `challenge` is its `WWW-Authenticate`.
pub(super) fn unauthorised(name: &str, challenge: Option<&str>) -> Error {
    match challenge.and_then(missing_scopes) {
        Some(scopes) => {
            let what = format!("needs the scopes [{}]", clip(scopes, 300));
            server_error(name, ErrorKind::Credential, what)
                .with_remedy("sign in to it again, and ask for those")
        }
        None => server_error(name, ErrorKind::Credential, "needs authorisation")
            .with_remedy("sign in to it, or give it credentialHeaders"),
    }
}

fn missing_scopes(challenge: &str) -> Option<&str> {
    if !challenge.contains("insufficient_scope") {
        return None;
    }
    let (_, scopes) = challenge.split_once("scope=\"")?;
    scopes.split('"').next()
}

/// Joins the messages of an error and of its sources, without those that only repeat.
pub(super) fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let message = cause.to_string();
        if !text.contains(&message) {
            text += &format!(": {message}");
        }
    }
    clip(&text, 1000).into_owned()
}
