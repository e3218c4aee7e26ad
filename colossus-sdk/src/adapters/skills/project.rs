//! A project's own skills, which are inert until the user trusts them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use colossus_core::contracts::{ErrorKind, Result, sha256_hex};
use serde::{Deserialize, Serialize};

use super::folders::{Candidate, SKILL_FOLDERS, candidates};
use super::skill::{Seal, Skill, SkillEntry, SkillOrigin};
use crate::adapters::Boundary;
use crate::base::invalid;
use crate::home::{Home, InstalledRecords};
use crate::platform::RealPath;

/// The home's record of a skill as it was when it was trusted.
#[derive(Serialize, Deserialize)]
struct Trusted {
    entry: SkillEntry,
    sha256: String,
}

/// The skills in one workspace. Every method blocks the thread.
pub(crate) struct Project<'a> {
    workspace: &'a Path,
    records: InstalledRecords<BTreeMap<String, Trusted>>,
    record_name: String,
}

impl<'a> Project<'a> {
    pub fn new(home: &Home, workspace: &'a Path) -> Result<Self> {
        Ok(Self {
            workspace,
            records: InstalledRecords::new(home, "trusted-skill")?,
            record_name: sha256_hex(workspace.as_os_str().as_encoded_bytes()),
        })
    }

    /// Returns the trusted skills as they were recorded, and a warning if there are others. It
    /// reads none of the project's files.
    pub fn trusted(&self) -> Result<(Vec<Skill>, Option<String>)> {
        let candidates = self.candidates();
        let mut record = if candidates.is_empty() {
            BTreeMap::new()
        } else {
            self.record()?
        };
        let mut skills = Vec::new();
        let mut has_untrusted = false;
        for Candidate { name, path } in candidates {
            match record
                .remove(&name)
                .filter(|trusted| trusted.entry.path == path)
            {
                Some(Trusted { entry, sha256 }) => skills.push(Skill {
                    entry,
                    seal: Seal::Text(sha256),
                }),
                None => has_untrusted |= path.exists(),
            }
        }
        let warning = "this project has skills that are not used; see `colossus skills list`, and `colossus skills trust`";
        Ok((skills, has_untrusted.then(|| warning.into())))
    }

    /// Describes the skills that are not trusted as they now are.
    pub fn untrusted(&self, boundary: &Boundary) -> Result<Vec<SkillEntry>> {
        let record = self.record()?;
        let is_trusted = |now: &Trusted| {
            record
                .get(&now.entry.id)
                .is_some_and(|then| then.sha256 == now.sha256 && then.entry.path == now.entry.path)
        };
        let readable = self.read_all(boundary).into_iter().flatten();
        Ok(readable
            .filter(|now| !is_trusted(now))
            .map(|now| SkillEntry {
                is_trusted: false,
                ..now.entry
            })
            .collect())
    }

    /// Trusts the skills as they now are. It returns them, and why any other was left out.
    pub fn trust(&self, boundary: &Boundary) -> Result<(Vec<SkillEntry>, Vec<String>)> {
        let mut record = BTreeMap::new();
        let mut warnings = Vec::new();
        for read in self.read_all(boundary) {
            match read {
                Ok(trusted) => {
                    record.insert(trusted.entry.id.clone(), trusted);
                }
                Err(error) => warnings.push(error.to_string()),
            }
        }
        self.records.put(&self.record_name, &record)?;
        Ok((
            record.into_values().map(|trusted| trusted.entry).collect(),
            warnings,
        ))
    }

    pub fn distrust(&self) -> Result<()> {
        self.records.put(&self.record_name, &BTreeMap::new())
    }

    fn record(&self) -> Result<BTreeMap<String, Trusted>> {
        match self.records.get(&self.record_name) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(BTreeMap::new()),
            record => record,
        }
    }

    /// Lists the files that may be skills, one for each name.
    fn candidates(&self) -> Vec<Candidate> {
        let all = SKILL_FOLDERS
            .iter()
            .flat_map(|folder| candidates(&self.workspace.join(folder)));
        let by_name: BTreeMap<_, _> = all
            .map(|candidate| (candidate.name.clone(), candidate))
            .collect();
        by_name.into_values().collect()
    }

    fn read_all(&self, boundary: &Boundary) -> Vec<Result<Trusted>> {
        let read = |(real, candidate): (PathBuf, Candidate)| {
            let is_inside =
                real.starts_with(self.workspace) && candidate.path.starts_with(self.workspace);
            if !is_inside || boundary.is_denied(&real) || boundary.is_private(&real) {
                return Err(invalid(format!(
                    "the skill {} is skipped: it leads out of the project, or to a denied path",
                    candidate.name
                )));
            }
            let (entry, text) = candidate.describe(SkillOrigin::Project)?;
            Ok(Trusted {
                entry,
                sha256: sha256_hex(text),
            })
        };
        let existing = self
            .candidates()
            .into_iter()
            .filter_map(|candidate| Some((candidate.path.real_path().ok()?, candidate)));
        existing.map(read).collect()
    }
}
