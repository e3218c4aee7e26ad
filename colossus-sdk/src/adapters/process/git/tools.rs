//! The arguments and definitions of the `git.*` tools.

use std::sync::Arc;

use colossus_core::contracts::{Error, ErrorKind, Result};
use colossus_core::domain::ActionClass;
use colossus_core::gateway::Operation;
use schemars::JsonSchema;
use serde::Deserialize;

use super::client::Git;
use crate::adapters::process::runner::Runner;
use crate::base::{Tool, blocking};
use crate::config::Mode;

// A doc comment on these three types or their fields is sent to the model, as part of the schema.

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Status {
    path: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Diff {
    /// A commit, or a range such as main..HEAD.
    revision: Option<String>,
    path: Option<String>,
    staged: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Show {
    /// Default HEAD.
    revision: Option<String>,
    path: Option<String>,
}

pub(in crate::adapters::process) fn status(runner: Arc<Runner>) -> Tool {
    let description = "Show the branch and the changed files.";
    let stage = move |Status { path }| operation(runner, path, async |git| git.status().await);
    Tool::staged(
        ActionClass::Read,
        "git.status",
        "git.status",
        description,
        stage,
    )
}

pub(in crate::adapters::process) fn diff(runner: Arc<Runner>) -> Tool {
    let description = "Show changes as a unified diff.";
    let stage = move |Diff {
                          revision,
                          path,
                          staged,
                      }| {
        operation(runner, path, async move |git| {
            let mut arguments = vec!["diff".into()];
            if staged == Some(true) {
                arguments.push("--cached".into());
            }
            if let Some(revision) = revision.filter(|revision| !revision.is_empty()) {
                arguments.push(peel_to_commits(&revision)?);
            }
            git.changes(arguments, None).await
        })
    };
    Tool::staged(
        ActionClass::Read,
        "git.diff",
        "git.diff",
        description,
        stage,
    )
}

pub(in crate::adapters::process) fn show(runner: Arc<Runner>) -> Tool {
    let description = "Show a commit and its changes.";
    let stage = move |Show { revision, path }| {
        operation(runner, path, async move |git| {
            let arguments = vec![
                "show".into(),
                "--diff-merges=first-parent".into(),
                "--format=".into(),
                peel_to_commits(&revision.unwrap_or_default())?,
            ];
            git.changes(arguments, Some("--format=medium")).await
        })
    };
    Tool::staged(
        ActionClass::Read,
        "git.show",
        "git.show",
        description,
        stage,
    )
}

/// The effect that runs `body` on `path`, or on the whole workspace. Fails if tools may not read
/// that path.
async fn operation<F>(
    runner: Arc<Runner>,
    path: Option<String>,
    body: impl FnOnce(Git) -> F + Send + 'static,
) -> Result<Operation>
where
    F: Future<Output = Result<String>> + Send + 'static,
{
    let boundary = runner.bounds.boundary.clone();
    let resolve = move || boundary.resolve(path.as_deref().unwrap_or("."), Mode::Read);
    let target = blocking(resolve).await?;
    let operation = Operation::new(target.path.clone(), async move |permit, call| {
        let git = Git::new(runner, call, permit.into_request()).await?;
        body(git).await
    });
    Ok(operation.touching([target.resource()]))
}

/// Makes each end of a revision name a commit, so that it can name neither an option nor a file's
/// contents. An empty end is `HEAD`.
fn peel_to_commits(revision: &str) -> Result<String> {
    if revision.starts_with('-') || revision.contains([':', '\0']) {
        return Err(
            Error::new(ErrorKind::Tool, format!("{revision:?} is not a commit"))
                .with_remedy("name a commit or a range, and give a file as path"),
        );
    }
    let peel = |end: &str| {
        let name = if end.is_empty() { "HEAD" } else { end };
        format!("{name}^{{commit}}")
    };
    for dots in ["...", ".."] {
        if let Some((from, to)) = revision.split_once(dots) {
            return Ok([peel(from), peel(to)].join(dots));
        }
    }
    Ok(peel(revision))
}
