//! The tool `filesystem.write`.

use std::sync::Arc;

use colossus_core::contracts::Result;
use colossus_core::domain::ActionClass;
use schemars::JsonSchema;
use serde::Deserialize;

use super::boundary::Boundary;
use super::change::Change;
use super::edit::{self, Plan};
use super::failure::tool_error;
use super::line_ends::{uses_crlf, with_crlf};
use super::target::Target;
use super::{encoding, notebook};
use crate::base::{Tool, blocking};
use crate::config::Mode;

const NAME: &str = "filesystem.write";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    path: String,
    content: String,
    /// Default overwrite. With create, the file must not exist.
    mode: Option<WriteMode>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum WriteMode {
    Overwrite,
    Create,
    Append,
}

pub(super) fn tool(boundary: Arc<Boundary>) -> Tool {
    let description = "Write a text file, creating its folders.";
    let prepare = move |caller: String, arguments: Arguments| {
        blocking(move || {
            let target = boundary.resolve_for(&caller, &arguments.path, Mode::Write)?;
            Ok(edit::operation(vec![target], move |targets| {
                plan(&targets[0], &arguments)
            }))
        })
    };
    Tool::staged_for_caller(ActionClass::Mutation, NAME, NAME, description, prepare)
}

fn plan(target: &Target, arguments: &Arguments) -> Result<Plan> {
    let name = target.display();
    let content = &arguments.content;
    let mode = arguments.mode.unwrap_or(WriteMode::Overwrite);

    let mut change = Change::starting_from(target)?;
    change.discards_all = mode == WriteMode::Overwrite;
    match (&change.before, mode) {
        (Some(before), WriteMode::Append) => encoding::check_is_editable(&name, before)?,
        (Some(before), WriteMode::Overwrite) => notebook::check_stays_one(target, before, content)?,
        _ => {}
    }
    let after = match (&change.before, mode) {
        (Some(_), WriteMode::Create) => {
            let error = tool_error(format!("{name} exists already"));
            return Err(error.with_remedy("use another path, or the mode overwrite"));
        }
        (Some(before), WriteMode::Append) if uses_crlf(before) => {
            [before, with_crlf(content).as_bytes()].concat()
        }
        (Some(before), WriteMode::Append) => [before, content.as_bytes()].concat(),
        _ => content.clone().into_bytes(),
    };
    change.after = Some(after);

    let verb = match mode {
        WriteMode::Append => "appended",
        WriteMode::Overwrite | WriteMode::Create => "wrote",
    };
    Ok(Plan {
        changes: vec![change],
        summary: format!("{verb} {} bytes to {name}", content.len()),
    })
}
