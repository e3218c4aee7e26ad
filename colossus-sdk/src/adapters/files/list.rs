//! The tool `filesystem.list`.

use std::sync::Arc;

use colossus_core::contracts::Result;
use colossus_core::domain::ActionClass;
use colossus_core::gateway::Call;
use schemars::JsonSchema;
use serde::Deserialize;

use super::boundary::Boundary;
use super::inspect::{self, MAX_OUTPUT_BYTES};
use super::names;
use super::target::Target;
use super::walk::walker;
use crate::base::Tool;
use crate::config::Mode;

const NAME: &str = "filesystem.list";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    /// Default: the workspace.
    path: Option<String>,
    /// How many levels to show. Default 1.
    #[schemars(range(min = 1, max = 64))]
    depth: Option<usize>,
}

pub(super) fn tool(boundary: Arc<Boundary>) -> Tool {
    let description = "List a folder. Folders end in / and links in @.";
    let prepare = move |caller, Arguments { path, depth }| {
        inspect::operation(
            boundary,
            caller,
            path,
            Mode::Metadata,
            move |target, call| list(&target, depth.unwrap_or(1), call),
        )
    };
    Tool::staged_for_caller(ActionClass::Read, NAME, NAME, description, prepare)
}

fn list(target: &Target, depth: usize, call: &Call) -> Result<String> {
    let mut output = String::new();
    for entry in walker(target)?.max_depth(Some(depth)).build() {
        if call.cancellation().is_cancelled() {
            break;
        }
        if output.len() > MAX_OUTPUT_BYTES {
            let remedy = "list a smaller folder, or fewer levels";
            call.report_incomplete(None, format!("it is too long; {remedy}"));
            return Ok(format!("{output}[there is more; {remedy}]"));
        }
        let entry = match entry {
            Ok(entry) => entry,
            Err(cause) => {
                call.report_incomplete(None, "a folder in it cannot be read");
                output += &format!("[{}]\n", names::quote(cause.to_string().as_bytes()));
                continue;
            }
        };
        let suffix = match entry.file_type() {
            Some(kind) if kind.is_dir() && entry.depth() == 0 => continue,
            Some(kind) if kind.is_dir() => "/",
            Some(kind) if kind.is_symlink() => "@",
            _ => "",
        };
        output += &format!("{}\n", target.boundary.listed(entry.path(), suffix));
    }

    if output.is_empty() && !call.is_for_program() {
        return Ok("[the folder is empty]".into());
    }
    Ok(output)
}
