//! The `colossus` program, as a sidecar and for the few things that are no operation.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use colossus_client::{Builder, Sidecar};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::platform;
use crate::problem::{Problem, Result};

const SHELL_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Program {
    path: PathBuf,
    /// The `PATH` on which the agent finds programs.
    search_path: OsString,
}

impl Program {
    /// Finds it by `COLOSSUS_BIN`, beside Desktop, or else on the `PATH`.
    pub async fn find(is_from_terminal: bool) -> Self {
        let name = format!("colossus{}", std::env::consts::EXE_SUFFIX);
        let chosen = std::env::var_os("COLOSSUS_BIN").filter(|path| !path.is_empty());
        let beside = std::env::current_exe()
            .ok()
            .map(|own| own.with_file_name(&name));
        let path = chosen
            .map(PathBuf::from)
            .or(beside.filter(|path| path.exists()));
        let of_shell = if is_from_terminal {
            None
        } else {
            login_shells_path().await
        };
        Self {
            path: path.unwrap_or_else(|| name.into()),
            search_path: of_shell.or(std::env::var_os("PATH")).unwrap_or_default(),
        }
    }

    /// Describes a sidecar that has Desktop's state and vault, and only this document.
    pub fn sidecar(&self, home: &Path, folder: &Path, document: &Value) -> Builder {
        Sidecar::builder()
            .program(&self.path)
            .workspace(folder)
            .env("COLOSSUS_HOME", home)
            .env("PATH", &self.search_path)
            .document(document.to_string())
            .setting("version", env!("CARGO_PKG_VERSION"))
            .setting("desktop", true)
    }

    /// Runs a command with this home and this text on its stdin, and returns its JSON.
    pub async fn run<T: DeserializeOwned>(
        &self,
        home: &Path,
        arguments: &[&str],
        input: &str,
    ) -> Result<T> {
        let not_run = |cause| {
            let cause = format!("{} cannot be run: {cause}", self.path.display());
            Problem::new("sidecar", cause, "install it again, or set COLOSSUS_BIN")
        };
        let mut child = Command::new(&self.path)
            .args(["--output", "json"])
            .args(arguments)
            .env("COLOSSUS_HOME", home)
            .env("PATH", &self.search_path)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(not_run)?;
        if let Some(mut stdin) = child.stdin.take() {
            // If it does not read, its reply says why.
            let _ = stdin.write_all(input.as_bytes()).await;
        }
        let output = child.wait_with_output().await.map_err(not_run)?;

        let reply: Value = serde_json::from_slice(&output.stdout)?;
        let error = &reply["error"];
        if let (Some(kind), Some(message)) = (error["kind"].as_str(), error["message"].as_str()) {
            return Err(Problem {
                kind: kind.into(),
                message: message.into(),
            });
        }
        Ok(serde_json::from_value(reply)?)
    }
}

/// A program that is started from a menu lacks what the user's profile adds to the `PATH`.
async fn login_shells_path() -> Option<OsString> {
    let mut shell = Command::new(platform::login_shell()?);
    shell
        .args(["-l", "-c", "echo; /usr/bin/printenv PATH"])
        .stdin(Stdio::null())
        .kill_on_drop(true);
    let output = tokio::time::timeout(SHELL_TIMEOUT, shell.output())
        .await
        .ok()?
        .ok()?;
    let printed = String::from_utf8(output.stdout).ok()?;
    let path = printed.lines().last().filter(|_| output.status.success())?;
    Some(path.into())
}
