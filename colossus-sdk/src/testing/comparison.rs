//! Compares an evaluation's results with those of the last time.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::path::Path;

use colossus_core::contracts::{Result, Usage};

use super::results::{CaseResult, Results, describe};

/// How results differ from saved ones. It prints as a report for people.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Comparison {
    /// Whether there were no saved results. Every case is then in `added`.
    pub is_first_time: bool,
    /// The cases in which something fails that passed last time, as they are now.
    pub regressions: Vec<CaseResult>,
    /// The names of the cases that failed last time, and pass now.
    pub fixed: Vec<String>,
    /// The names of the cases that are new.
    pub added: Vec<String>,
    /// The names of the cases that are gone.
    pub removed: Vec<String>,
    /// What the cases that ran both times used last time.
    pub usage_before: Usage,
    /// What the same cases used now.
    pub usage_now: Usage,
}

impl Results {
    /// Compares the results with those that [`save`](Self::save) wrote to a file. A file that does
    /// not exist means a first time.
    ///
    /// Fails with `InvalidInput` if the file cannot be read or is damaged. It is never changed.
    pub async fn compare_with(&self, path: impl AsRef<Path>) -> Result<Comparison> {
        let saved = Self::load(path.as_ref()).await?;
        let is_first_time = saved.is_none();
        let saved_cases = saved.map(|saved| saved.cases).unwrap_or_default();
        Ok(Comparison {
            is_first_time,
            ..Comparison::between(&saved_cases, &self.cases)
        })
    }
}

impl Comparison {
    fn between(saved: &[CaseResult], current: &[CaseResult]) -> Self {
        let mut comparison = Self::default();
        let saved_by_name: HashMap<_, _> = saved.iter().map(|case| (&case.name, case)).collect();
        for now in current {
            let Some(before) = saved_by_name.get(&now.name) else {
                comparison.added.push(now.name.clone());
                continue;
            };
            comparison.usage_before += before.usage;
            comparison.usage_now += now.usage;
            if has_regressed(before, now) {
                comparison.regressions.push(now.clone());
            } else if now.passed() && !before.passed() {
                comparison.fixed.push(now.name.clone());
            }
        }

        let current_names: HashSet<_> = current.iter().map(|case| &case.name).collect();
        let gone = saved
            .iter()
            .filter(|case| !current_names.contains(&case.name));
        comparison.removed = gone.map(|case| case.name.clone()).collect();
        comparison
    }
}

/// Whether the case, its run or one of its checks passed before and fails now. So a case that was
/// already failing can still get worse.
fn has_regressed(before: &CaseResult, now: &CaseResult) -> bool {
    let passed_before = |name: &str| {
        let mut checks = before.checks.iter();
        checks.any(|check| check.name == name && check.passed)
    };
    let mut failed_checks = now.checks.iter().filter(|check| !check.passed);
    let case_fails_now = before.passed() && !now.passed();
    let run_fails_now = before.error.is_none() && now.error.is_some();
    case_fails_now || run_fails_now || failed_checks.any(|check| passed_before(&check.name))
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_first_time {
            return f.write_str("There are no earlier results to compare with.");
        }
        writeln!(f, "Regressions: {}", self.regressions.len())?;
        for case in &self.regressions {
            writeln!(f, "{case}")?;
        }
        let lists = [
            ("Fixed", &self.fixed),
            ("Added", &self.added),
            ("Removed", &self.removed),
        ];
        for (title, names) in lists {
            if !names.is_empty() {
                writeln!(f, "{title}: {names:?}")?;
            }
        }
        let now = describe(self.usage_now);
        let before = describe(self.usage_before);
        write!(f, "The same cases took {now}, and last time {before}")
    }
}
