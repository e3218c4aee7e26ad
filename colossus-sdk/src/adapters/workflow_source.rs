//! Reads a workflow's definition from YAML, and traces its faults back to their lines.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use colossus_core::contracts::{Error, Result};
use colossus_core::workflow::{Fault, Workflow};
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_saphyr::Spanned;

use crate::base::invalid;
use crate::config::yaml;
use crate::home::{Links, read_text};

const MAX_BYTES: usize = 1 << 20;
const MAX_FILES: usize = 1000;

/// Where a definition comes from. A [`Workflow`] that was built in Rust converts to one.
pub struct WorkflowSource(Form);

enum Form {
    File(PathBuf),
    Text(String),
    Built(Box<Workflow>),
}

/// A file in a folder of workflows.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct WorkflowFile {
    /// The file.
    pub path: PathBuf,
    /// The name that it gives, if it parses.
    pub name: Option<String>,
    /// The version, likewise.
    pub version: Option<String>,
    /// The hash that it would be registered with, likewise.
    pub sha256: Option<String>,
    /// Why it does not parse.
    pub error: Option<Error>,
}

/// A definition, with the name and the text that its faults are reported against.
pub(crate) struct Parsed {
    pub definition: Workflow,
    name: String,
    yaml: Option<String>,
}

impl WorkflowSource {
    /// Takes the definition from a YAML file of up to 1 MiB.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self(Form::File(path.into()))
    }

    /// Takes the definition from YAML text of up to 1 MiB.
    pub fn yaml(text: impl Into<String>) -> Self {
        Self(Form::Text(text.into()))
    }

    /// Reads the file, if it is one. It blocks.
    pub(crate) fn load(self) -> Result<Definition> {
        let mut loaded = Definition::default();
        match self.0 {
            Form::Built(definition) => loaded.definition = Some(definition),
            Form::Text(text) => loaded.yaml = Some(text),
            Form::File(path) => {
                let absent = || {
                    invalid(format!("there is no file {}", path.display()))
                        .with_remedy("name a workflow's YAML file")
                };
                let text = read_text(&path, MAX_BYTES as u64, Links::Follow)?;
                loaded.yaml = Some(text.ok_or_else(absent)?);
                loaded.file_name = Some(path.display().to_string());
            }
        }
        Ok(loaded)
    }
}

/// A workflow's definition, as either YAML or JSON.
#[derive(Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Definition {
    /// The definition as YAML, of up to 1 MiB.
    yaml: Option<String>,
    /// What errors call the YAML.
    file_name: Option<String>,
    /// The definition as an object.
    definition: Option<Box<Workflow>>,
}

impl Definition {
    /// Reads the YAML, if it is that. It blocks.
    pub fn parse(self) -> Result<Parsed> {
        match (self.yaml, self.definition) {
            (None, Some(definition)) => Ok(Parsed {
                name: definition.name().into(),
                definition: *definition,
                yaml: None,
            }),
            (Some(text), None) if text.len() > MAX_BYTES => {
                Err(invalid("the workflow is over the limit of 1 MiB").with_remedy("split it"))
            }
            (Some(text), None) => {
                let name = self.file_name.unwrap_or_else(|| "the workflow".into());
                let definition = yaml::read(&text, &name, yaml::Size::Small)?;
                Ok(Parsed {
                    definition,
                    name,
                    yaml: Some(text),
                })
            }
            _ => Err(invalid(
                "a workflow is given as either `yaml` or `definition`",
            )),
        }
    }
}

impl From<Workflow> for WorkflowSource {
    fn from(definition: Workflow) -> Self {
        Self(Form::Built(Box::new(definition)))
    }
}

impl Parsed {
    /// Makes one error that lists every fault, each with its line if the definition was YAML.
    pub fn explain(&self, faults: &[Fault]) -> Error {
        let lines = self
            .yaml
            .as_ref()
            .and_then(|text| yaml::read::<Lines>(text, &self.name, yaml::Size::Small).ok());
        let describe = |Fault { at, message }: &Fault| match &lines {
            Some(lines) => format!("{}, line {}: {message}", self.name, lines.find(at)),
            None => format!("{}, at {at}: {message}", self.name),
        };
        invalid(faults.iter().map(describe).collect::<Vec<_>>().join("\n"))
    }
}

impl WorkflowFile {
    pub(crate) fn new(path: PathBuf, parsed: Result<Workflow>) -> Self {
        let workflow = parsed.as_ref().ok();
        Self {
            path,
            name: workflow.map(|workflow| workflow.name().into()),
            version: workflow.map(|workflow| workflow.version().into()),
            sha256: workflow.map(Workflow::sha256),
            error: parsed.err(),
        }
    }
}

/// Reads the YAML files in a folder, sorted by path. A folder that cannot be read has none.
pub(crate) fn read_folder(folder: &Path) -> Vec<(PathBuf, Result<Workflow>)> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let is_yaml = |path: &PathBuf| {
        path.extension()
            .is_some_and(|end| end == "yaml" || end == "yml")
    };
    let mut paths: Vec<_> = entries
        .map(|entry| entry.path())
        .filter(is_yaml)
        .take(MAX_FILES)
        .collect();
    paths.sort();
    paths
        .into_iter()
        .map(|path| (path.clone(), read_file(path)))
        .collect()
}

fn read_file(path: PathBuf) -> Result<Workflow> {
    let parsed = WorkflowSource::file(path).load()?.parse()?;
    Ok(parsed.definition)
}

/// The line of each field or item of a YAML value.
#[derive(Default)]
struct Lines(BTreeMap<String, (u64, Lines)>);

impl Lines {
    /// Gives the line of a JSON pointer, or of as much of the pointer as exists.
    fn find(&self, pointer: &str) -> u64 {
        let mut line = 1;
        let mut lines = self;
        for part in pointer.split('/').skip(1) {
            let Some((line_of_part, inside)) = lines.0.get(part) else {
                break;
            };
            line = *line_of_part;
            lines = inside;
        }
        line
    }
}

impl<'de> Deserialize<'de> for Lines {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

macro_rules! scalars {
    ($($visit:ident($($type:ty)?)),+) => {$(
        fn $visit<E>(self $(, _: $type)?) -> Result<Self, E> {
            Ok(self)
        }
    )+};
}

impl<'de> Visitor<'de> for Lines {
    type Value = Self;

    scalars!(
        visit_unit(),
        visit_none(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("any value")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element::<Spanned<Self>>()? {
            self.0.insert(
                self.0.len().to_string(),
                (item.referenced.line(), item.value),
            );
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = fields.next_entry::<Spanned<String>, Self>()? {
            self.0.insert(key.value, (key.referenced.line(), value));
        }
        Ok(self)
    }
}
