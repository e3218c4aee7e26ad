//! The tools `patch.preview`, `patch.apply` and `patch.reverse`.

use std::sync::Arc;

use colossus_core::contracts::Result;
use colossus_core::domain::ActionClass;
use colossus_core::gateway::Operation;
use schemars::JsonSchema;
use serde::Deserialize;

use super::model::FilePatch;
use super::parse::parse;
use super::plan::{plan, resolve};
use crate::adapters::files::boundary::Boundary;
use crate::adapters::files::edit;
use crate::adapters::files::failure::tool_error;
use crate::adapters::files::target::Target;
use crate::base::{Tool, blocking};
use crate::config::Mode;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    /// A unified diff, or a `*** Begin Patch` block.
    patch: String,
}

pub(crate) fn preview(boundary: Arc<Boundary>) -> Tool {
    let name = "patch.preview";
    let description = "Show what a patch would change.";
    let prepare = move |caller: String, Arguments { patch }| {
        blocking(move || prepare_preview(&boundary, &caller, parse(&patch)?))
    };
    Tool::staged_for_caller(ActionClass::Read, name, name, description, prepare)
}

pub(crate) fn apply(boundary: Arc<Boundary>) -> Tool {
    let name = "patch.apply";
    let description = "Apply a patch, to all its files or none.";
    let prepare = move |caller: String, Arguments { patch }| {
        blocking(move || prepare_edit(&boundary, &caller, parse(&patch)?))
    };
    Tool::staged_for_caller(ActionClass::Mutation, name, name, description, prepare)
}

pub(crate) fn reverse(boundary: Arc<Boundary>) -> Tool {
    let name = "patch.reverse";
    let description = "Undo a patch that was applied.";
    let prepare = move |caller: String, Arguments { patch }| {
        blocking(move || {
            let mut files = parse(&patch)?;
            if files.iter().any(|file| file.deletes_unseen) {
                let error = tool_error(
                    "`*** Delete File` does not say what the file held, so it cannot be reversed",
                );
                return Err(error.with_remedy("write the file again"));
            }
            files.reverse();
            files.iter_mut().for_each(FilePatch::reverse);
            prepare_edit(&boundary, &caller, files)
        })
    };
    Tool::staged_for_caller(ActionClass::Mutation, name, name, description, prepare)
}

fn prepare_preview(
    boundary: &Arc<Boundary>,
    caller: &str,
    files: Vec<FilePatch>,
) -> Result<Operation> {
    let targets = resolve(boundary, caller, &files, Mode::Read)?;
    let resources: Vec<_> = targets.iter().map(Target::resource).collect();
    let operation = Operation::new(targets, |permit, _| {
        blocking(move || Ok(plan(&permit.into_request(), &files)?.diff()))
    });
    Ok(operation.touching(resources))
}

fn prepare_edit(
    boundary: &Arc<Boundary>,
    caller: &str,
    files: Vec<FilePatch>,
) -> Result<Operation> {
    let targets = resolve(boundary, caller, &files, Mode::Write)?;
    Ok(edit::operation(targets, move |targets| {
        plan(targets, &files)
    }))
}
