//! The tool `skill.load`. A model sees each skill's description, and its text only when it asks.

use std::sync::Arc;

use colossus_core::contracts::{Error, ErrorKind, Result};
use colossus_core::domain::ActionClass;
use colossus_core::gateway::Operation;
use schemars::JsonSchema;
use serde::Deserialize;

use super::skill::{Skill, Skills};
use crate::adapters::{Boundary, Offer};
use crate::base::{Tool, blocking};

/// The name of the tool, and of its action.
pub(crate) const ACTION: &str = "skill.load";
/// How much of the prompt the descriptions may take. Names alone may take as much again.
const MAX_LISTED_BYTES: usize = 16 << 10;

/// How much one call returns. A model is not shown the middle of a result that is much longer.
const PART_BYTES: usize = 60 << 10;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    name: String,
    /// One of the skill's other files, instead of its instructions.
    file: Option<String>,
    /// Where to go on in a long text, as its last part said.
    offset: Option<usize>,
}

/// Makes the tool, which is hidden if there are no skills for a model.
pub(crate) fn offer(skills: Arc<Skills>, boundary: Arc<Boundary>) -> Offer {
    let description = tool_description(&skills);
    let lacks = skills
        .values()
        .all(|skill| skill.entry.is_manual)
        .then_some("there is no skill");
    let prepare = async move |arguments| prepare(&skills, boundary, arguments);
    let tool = Tool::staged(ActionClass::Read, ACTION, ACTION, &description, prepare);
    Offer::extension(tool, lacks)
}

fn tool_description(skills: &Skills) -> String {
    let mut text =
        "Load a skill's instructions before doing what it covers. The skills:".to_owned();
    for (name, skill) in skills.iter().filter(|(_, skill)| !skill.entry.is_manual) {
        if text.len() < MAX_LISTED_BYTES {
            let words: Vec<_> = skill.entry.description.split_whitespace().collect();
            text += &format!("\n- {name}: {}", words.join(" "));
        } else if text.len() < 2 * MAX_LISTED_BYTES {
            text += &format!("\n- {name}: ");
        }
    }
    text
}

fn prepare(
    skills: &Skills,
    boundary: Arc<Boundary>,
    Arguments { name, file, offset }: Arguments,
) -> Result<Operation> {
    let Some(skill) = skills.get(&name).filter(|skill| !skill.entry.is_manual) else {
        let cause = format!("there is no skill {name:?}");
        return Err(Error::new(ErrorKind::InvalidToolCall, cause)
            .with_remedy("use a name from this tool's description"));
    };
    let operation = Operation::new(skill.clone(), move |permit, _| {
        blocking(move || {
            let text = load(&permit.into_request(), file, &boundary)?;
            Ok(part_from(&text, offset.unwrap_or_default()))
        })
    });
    Ok(operation.touching([format!("skill:{name}")]))
}

/// Returns one of a skill's files or, without `file`, its instructions and a list of the others.
fn load(skill: &Skill, file: Option<String>, boundary: &Boundary) -> Result<String> {
    // This also checks the skill, before any other file of it is read.
    let instructions = skill.instructions(boundary)?;
    match file {
        Some(file) => skill.read_file(&file, boundary),
        None => Ok(skill.fill_in_folders(&instructions) + &skill.note_on_files(boundary)),
    }
}

/// Returns as much of a text as fits one result, and says how to get the rest.
fn part_from(text: &str, offset: usize) -> String {
    let start = text.floor_char_boundary(offset);
    let end = text.floor_char_boundary(start + PART_BYTES);
    let part = &text[start..end];
    if end == text.len() {
        return part.into();
    }
    format!("{part}\n\n[there is more; call again with offset {end}]")
}

#[test]
fn a_long_text_comes_whole_in_parts() {
    let text = "é".repeat(PART_BYTES - 1);
    let first = part_from(&text, 0);
    let (start, note) = first.split_once("\n\n").unwrap();
    assert_eq!(
        note,
        format!("[there is more; call again with offset {PART_BYTES}]")
    );
    assert_eq!(format!("{start}{}", part_from(&text, PART_BYTES)), text);
    assert_eq!(part_from(&text, usize::MAX), "");
}
