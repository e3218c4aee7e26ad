//! From YAML to a definition, and from its faults back to lines.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use colossus_core::workflow::Fault;
use serde::de::{DeserializeOwned, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_saphyr::Spanned;

use super::Workflow;
use crate::config::invalid;
use crate::home::{Links, read_text};
use crate::{Error, Result};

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
#[derive(Clone, Debug, Serialize)]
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

pub(super) struct Parsed {
    pub definition: Workflow,
    name: String,
    yaml: Option<String>,
}

impl WorkflowSource {
    /// A YAML file of up to 1 MiB.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self(Form::File(path.into()))
    }

    /// The same as text.
    pub fn yaml(text: impl Into<String>) -> Self {
        Self(Form::Text(text.into()))
    }

    /// It blocks.
    pub(super) fn parse(self) -> Result<Parsed> {
        let (name, text) = match self.0 {
            Form::Built(definition) => {
                return Ok(Parsed { name: definition.name().into(), definition: *definition, yaml: None });
            }
            Form::Text(text) if text.len() > MAX_BYTES => {
                return Err(invalid("the workflow is over the limit of 1 MiB").with_remedy("split it"));
            }
            Form::Text(text) => ("the workflow".into(), text),
            Form::File(path) => {
                let absent = || {
                    invalid(format!("there is no file {}", path.display())).with_remedy("name a workflow's YAML file")
                };
                (path.display().to_string(), read_text(&path, MAX_BYTES as u64, Links::Follow)?.ok_or_else(absent)?)
            }
        };
        let definition = from_yaml(&text).map_err(|fault| {
            crate::config::explain(&fault, &name, "correct it; it needs apiVersion, kind, metadata and steps")
        })?;
        Ok(Parsed { definition, name, yaml: Some(text) })
    }
}

impl From<Workflow> for WorkflowSource {
    fn from(definition: Workflow) -> Self {
        Self(Form::Built(Box::new(definition)))
    }
}

fn from_yaml<T: DeserializeOwned>(text: &str) -> Result<T, serde_saphyr::Error> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! { max_depth: 48, max_nodes: 100_000, max_aliases: 1000, max_total_scalar_bytes: 4 * MAX_BYTES },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: 50_000 },
        strict_booleans: true,
    };
    serde_saphyr::from_str_with_options(text, options)
}

impl Parsed {
    pub fn explain(&self, faults: &[Fault]) -> Error {
        let lines = self.yaml.as_ref().and_then(|text| from_yaml::<Lines>(text).ok());
        let describe = |Fault { at, message }: &Fault| match &lines {
            Some(lines) => format!("{}, line {}: {message}", self.name, lines.find(at)),
            None => format!("{}, at {at}: {message}", self.name),
        };
        invalid(faults.iter().map(describe).collect::<Vec<_>>().join("\n"))
    }
}

impl WorkflowFile {
    pub(super) fn new(path: PathBuf, parsed: Result<Workflow>) -> Self {
        let found = |part: fn(&Workflow) -> String| parsed.as_ref().ok().map(part);
        Self {
            path,
            name: found(|one| one.name().into()),
            version: found(|one| one.version().into()),
            sha256: found(Workflow::sha256),
            error: parsed.clone().err(),
        }
    }
}

pub(super) fn read_folder(folder: &Path) -> Vec<(PathBuf, Result<Workflow>)> {
    let paths = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut paths: Vec<_> = paths
        .filter(|path| path.extension().is_some_and(|end| end == "yaml" || end == "yml"))
        .take(MAX_FILES)
        .collect();
    paths.sort();
    paths
        .into_iter()
        .map(|path| (path.clone(), WorkflowSource::file(path).parse().map(|parsed| parsed.definition)))
        .collect()
}

/// The line of each field or item of a YAML value.
#[derive(Default)]
struct Lines(BTreeMap<String, (u64, Lines)>);

impl Lines {
    /// Of a JSON pointer, or of as much of it as there is.
    fn find(&self, pointer: &str) -> u64 {
        let found = pointer.split('/').skip(1).scan(self, |lines, part| {
            let (line, inside) = lines.0.get(part)?;
            *lines = inside;
            Some(*line)
        });
        found.last().unwrap_or(1)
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
            self.0.insert(self.0.len().to_string(), (item.referenced.line(), item.value));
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
