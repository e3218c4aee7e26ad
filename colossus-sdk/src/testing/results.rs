//! The results of an evaluation, and the file that keeps them.

use std::fmt;
use std::io::Write;
use std::path::Path;

use colossus_core::contracts::{Error, ErrorKind, Result, RunId, RunInfo, Usage};
use serde::{Deserialize, Serialize};

use crate::base::blocking;
use crate::home::{Links, read_text};

const MAX_FILE_BYTES: u64 = 256 << 20;

/// What came of an [`Evaluation`](super::Evaluation). It prints as a report for people.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Results {
    /// One for each case, in the order of the cases.
    pub cases: Vec<CaseResult>,
}

/// What came of one case.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CaseResult {
    /// The case's name.
    pub name: String,
    /// Its run, unless that could not start. It is not saved.
    #[serde(skip)]
    pub run_id: Option<RunId>,
    /// The model's answer.
    pub output: String,
    /// Why the run did not complete. No check is made then.
    pub error: Option<String>,
    /// What came of each check.
    pub checks: Vec<CheckResult>,
    /// What the run used, also if it failed.
    pub usage: Usage,
}

/// What came of one check.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CheckResult {
    /// The check's name.
    pub name: String,
    /// From 0 to 1.
    pub score: f64,
    /// Whether the score is high enough.
    pub passed: bool,
    /// Why the check gave no score.
    pub error: Option<String>,
}

impl Results {
    /// Whether every case passed.
    pub fn passed(&self) -> bool {
        self.cases.iter().all(CaseResult::passed)
    }

    /// What all the runs used.
    pub fn usage(&self) -> Usage {
        let mut total = Usage::default();
        for case in &self.cases {
            total += case.usage;
        }
        total
    }

    /// Writes the results to a JSON file, and creates its folder. The file is replaced whole or not
    /// at all.
    pub async fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref().to_owned();
        let results = self.clone();
        blocking(move || {
            results.write(&path).map_err(|cause| {
                let message = format!("cannot save the results to {}", path.display());
                Error::new(ErrorKind::InvalidInput, message)
                    .with_source(cause)
                    .with_remedy("name a file in a folder that this user can write")
            })
        })
        .await
    }

    fn write(&self, path: &Path) -> std::io::Result<()> {
        let path = std::path::absolute(path)?;
        let folder = path.parent().unwrap_or(&path);
        std::fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        writeln!(file, "{}", serde_json::to_string_pretty(self)?)?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
        Ok(())
    }

    /// Reads saved results. Returns `None` if the file does not exist.
    pub(super) async fn load(path: &Path) -> Result<Option<Self>> {
        let path = path.to_owned();
        blocking(move || {
            let damaged = |cause: &str| {
                let message = format!("{} holds no results: {cause}", path.display());
                Error::new(ErrorKind::InvalidInput, message)
                    .with_remedy("restore the file, or delete it to start afresh")
            };
            let text = read_text(&path, MAX_FILE_BYTES, Links::Follow)
                .map_err(|unreadable| damaged(unreadable.message()))?;
            let Some(text) = text else { return Ok(None) };
            let json = text.trim_start_matches('\u{feff}');
            serde_json::from_str(json)
                .map(Some)
                .map_err(|cause| damaged(&cause.to_string()))
        })
        .await
    }
}

impl CaseResult {
    pub(super) fn new(name: &str, run: Option<&RunInfo>) -> Self {
        Self {
            name: name.into(),
            run_id: run.map(|run| run.id),
            output: run.map(|run| run.output.clone()).unwrap_or_default(),
            error: None,
            checks: Vec::new(),
            usage: run.map(|run| run.usage).unwrap_or_default(),
        }
    }

    /// Whether the run completed, and every check passed.
    pub fn passed(&self) -> bool {
        self.error.is_none() && self.checks.iter().all(|check| check.passed)
    }
}

impl fmt::Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for case in &self.cases {
            writeln!(f, "{case}")?;
        }
        let passed = self.cases.iter().filter(|case| case.passed()).count();
        let cost = describe(self.usage());
        write!(f, "{passed} of {} passed, for {cost}", self.cases.len())
    }
}

/// Names and errors are quoted, so that what a model or a provider wrote stays text in a terminal.
impl fmt::Display for CaseResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = if self.passed() { "pass" } else { "FAIL" };
        write!(f, "{verdict} {:?}", self.name)?;
        if let Some(error) = &self.error {
            write!(f, "\n  the run failed: {error:?}")?;
        }
        for check in self.checks.iter().filter(|check| !check.passed) {
            match &check.error {
                Some(error) => write!(f, "\n  {:?} gave no score: {error:?}", check.name)?,
                None => write!(f, "\n  {:?} scored {}", check.name, check.score)?,
            }
        }
        Ok(())
    }
}

/// Returns the tokens of a usage, and its cost if that is known.
pub(super) fn describe(usage: Usage) -> String {
    let tokens = usage.input_tokens.saturating_add(usage.output_tokens);
    match usage.cost_usd {
        Some(cost) => format!("{tokens} tokens (${cost:.4})"),
        None => format!("{tokens} tokens"),
    }
}
