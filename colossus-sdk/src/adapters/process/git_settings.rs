//! The part of the user's Git configuration that commands need to work as they do outside. The rest
//! is left out, because it may hold credentials.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cap_std::fs::Dir;
use ignore::gitignore::gitconfig_excludes_path;

use crate::home::{Links, read_text};

const KEYS: &str =
    r"^(user\.(name|email)|core\.(autocrlf|eol)|init\.defaultbranch|filter\.lfs\.[a-z]+)$";
const MAX_IGNORE_BYTES: u64 = 1 << 20;

/// What was read of the user's configuration.
pub(super) struct GitSettings {
    /// Each key with its value. Of two with one key, the later counts.
    values: Vec<(String, String)>,
    /// The file of the user's own ignore rules.
    ignore_file: Option<PathBuf>,
    read_at: SystemTime,
}

impl GitSettings {
    /// Asks Git, which knows the includes that apply to the workspace. Without Git there are none.
    pub fn read(workspace: &Path, trusted_path: &OsStr) -> Self {
        let read_at = SystemTime::now();
        let output = std::process::Command::new("git")
            .args([
                "config",
                "--global",
                "--includes",
                "--null",
                "--get-regexp",
                KEYS,
            ])
            .env("PATH", trusted_path)
            .current_dir(workspace)
            .output();
        let printed = output.map(|output| output.stdout).unwrap_or_default();
        let printed = String::from_utf8_lossy(&printed);
        // A key without a value is true.
        let entries = printed
            .split_terminator('\0')
            .map(|entry| entry.split_once('\n').unwrap_or((entry, "true")));
        Self {
            values: entries
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
            ignore_file: gitconfig_excludes_path().filter(|file| file.is_file()),
            read_at,
        }
    }

    pub fn uses_lfs(&self) -> bool {
        self.values
            .iter()
            .any(|(key, _)| key.starts_with("filter.lfs."))
    }

    /// The settings that decide which files count as changed. An isolated command finds the ignore
    /// rules in its home instead.
    pub fn for_status(&self, is_isolated: bool) -> Vec<(String, String)> {
        let mut settings = self.values.clone();
        settings.retain(|(key, _)| key.starts_with("core."));
        if let Some(file) = self.ignore_file.as_ref().filter(|_| !is_isolated) {
            settings.push(("core.excludesfile".into(), file.to_string_lossy().into()));
        }
        settings
    }

    /// Puts the settings in a private home, unless they are there. The user's name and address are
    /// only for a command that `may_commit`.
    pub fn write_to(&self, home: &Path, may_commit: bool) {
        // A command can spoil its own home, and then does without.
        let _ = self.try_write_to(home, may_commit);
    }

    fn try_write_to(&self, home: &Path, may_commit: bool) -> io::Result<()> {
        let config = self.config_text(may_commit);
        // The handle keeps a link that a command has made from leading out of the home.
        let home = Dir::open_ambient_dir(home, cap_std::ambient_authority())?;
        let is_current = match home.symlink_metadata(".config/git/config") {
            Ok(file) => {
                file.len() == config.len() as u64 && file.modified()?.into_std() >= self.read_at
            }
            Err(_) => config.is_empty() && self.ignore_file.is_none(),
        };
        if is_current {
            return Ok(());
        }
        let read_rules = |file: &PathBuf| read_text(file, MAX_IGNORE_BYTES, Links::Follow).ok()?;
        let rules = self
            .ignore_file
            .as_ref()
            .and_then(read_rules)
            .unwrap_or_default();
        home.create_dir_all(".config/git")?;
        let folder = home.open_dir(".config/git")?;
        for (name, text) in [("ignore", rules), ("config", config)] {
            let mut file = cap_tempfile::TempFile::new(&folder)?;
            file.write_all(text.as_bytes())?;
            file.replace(name)?;
        }
        Ok(())
    }

    fn config_text(&self, has_identity: bool) -> String {
        let mut text = String::new();
        for (key, value) in &self.values {
            let Some((section, name)) = key.rsplit_once('.') else {
                continue;
            };
            if has_identity || section != "user" {
                let escaped = value
                    .replace('\\', "\\\\")
                    .replace('"', "\\\"")
                    .replace('\n', "\\n");
                text += &format!("[{section}]\n\t{name} = \"{escaped}\"\n");
            }
        }
        text
    }
}
