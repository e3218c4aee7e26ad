//! The `sandbox` block.

use std::path::PathBuf;

use colossus_core::contracts::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::checks::{MAX_TIMEOUT_MS, ensure, ensure_in_range};
use super::urls::web_url;
use crate::base::{invalid, is_variable_name};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Sandbox {
    backend: Option<Backend>,
    acknowledge_danger_full_access: bool,
    // What the document says, from which `fill_defaults` works out `profile`.
    #[serde(rename = "profile", skip_serializing)]
    written_profile: Option<SandboxProfile>,
    #[serde(skip_deserializing)]
    pub profile: SandboxProfile,
    pub filesystem: Vec<Grant>,
    /// Where each narrower caller gets a folder of its own, in place of the workspace.
    pub caller_folders: Option<PathBuf>,
    pub executables: Vec<PathBuf>,
    pub environment: Vec<String>,
    pub network_destinations: Vec<String>,
    /// Whether tools may read the Git repository of which the workspace is one folder.
    pub read_repository: bool,
    pub git_write: bool,
    pub timeout_ms: u64,
    /// The longest that a command may run in the background.
    pub background_timeout_ms: u64,
    pub max_output_bytes: u64,
    pub max_processes: u32,
    pub max_memory_bytes: u64,
    pub max_concurrency: u32,
    pub oci: Oci,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self {
            backend: None,
            acknowledge_danger_full_access: false,
            written_profile: None,
            profile: SandboxProfile::WorkspaceDevelopment,
            filesystem: Vec::new(),
            caller_folders: None,
            executables: Vec::new(),
            environment: Vec::new(),
            network_destinations: Vec::new(),
            git_write: false,
            timeout_ms: 600_000,
            background_timeout_ms: 4 * 3_600_000,
            read_repository: true,
            max_output_bytes: 4 << 20,
            max_processes: 512,
            max_memory_bytes: 4 << 30,
            max_concurrency: 8,
            oci: Oci::default(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Oci {
    pub engine: String,
    pub image: String,
}

impl Default for Oci {
    fn default() -> Self {
        Self {
            engine: "podman".into(),
            image: String::new(),
        }
    }
}

impl Sandbox {
    pub fn backend(&self) -> Backend {
        self.backend.unwrap_or(Backend::Native)
    }

    /// Fills in the back end and the profile. Full access is refused unless it is both named and
    /// acknowledged.
    pub fn fill_defaults(&mut self) -> Result<()> {
        let fault = match (self.backend, self.acknowledge_danger_full_access) {
            (Some(Backend::DangerFullAccess), false) => {
                Some("sandbox.backend is danger_full_access, and that is not acknowledged")
            }
            (None, true) => Some(
                "sandbox.acknowledgeDangerFullAccess is true, and sandbox.backend is not named",
            ),
            _ => None,
        };
        if let Some(fault) = fault {
            return Err(invalid(fault).with_remedy(
                "for full access, write both `backend: danger_full_access` and \
                 `acknowledgeDangerFullAccess: true`; for isolation, write neither",
            ));
        }
        let default_profile = match self.backend {
            None => SandboxProfile::WorkspaceDevelopment,
            Some(_) => SandboxProfile::OfflineDefault,
        };
        self.profile = self.written_profile.unwrap_or(default_profile);
        self.backend = Some(self.backend());
        Ok(())
    }

    /// Switches to the native back end, with this profile.
    pub fn isolate(&mut self, profile: SandboxProfile) {
        self.backend = Some(Backend::Native);
        self.acknowledge_danger_full_access = false;
        self.profile = profile;
    }

    /// Turns the sandbox off, and acknowledges that.
    pub fn grant_full_access(&mut self) {
        self.backend = Some(Backend::DangerFullAccess);
        self.acknowledge_danger_full_access = true;
    }

    /// Checks the destinations, the limits, the variables and the image.
    pub(super) fn check_settings(&self) -> Result<()> {
        let is_valid = |entry: &String| entry == "*" || is_origin(entry);
        ensure(
            self.network_destinations.iter().all(is_valid),
            "an entry of sandbox.networkDestinations is not an origin",
            "write it like https://example.com:8443, or as \"*\"",
        )?;

        ensure_in_range("sandbox.timeoutMs", self.timeout_ms, 1..=MAX_TIMEOUT_MS)?;
        ensure_in_range(
            "sandbox.backgroundTimeoutMs",
            self.background_timeout_ms,
            1..=MAX_TIMEOUT_MS,
        )?;
        ensure_in_range(
            "sandbox.maxOutputBytes",
            self.max_output_bytes,
            1024..=(4 << 20),
        )?;
        ensure_in_range("sandbox.maxProcesses", self.max_processes, 1..=(1 << 20))?;
        ensure_in_range(
            "sandbox.maxMemoryBytes",
            self.max_memory_bytes,
            (1 << 20)..=(1 << 50),
        )?;
        ensure_in_range("sandbox.maxConcurrency", self.max_concurrency, 1..=256)?;

        ensure(
            self.environment.iter().all(|name| is_variable_name(name)),
            "an entry of sandbox.environment is not a variable's name",
            "list names such as CI, never values",
        )?;
        let image = &self.oci.image;
        let has_image = image.starts_with(|first: char| first.is_ascii_alphanumeric());
        ensure(
            self.backend() != Backend::Oci || has_image,
            "the oci back end has no image",
            "set sandbox.oci.image to one that has been pulled and has /bin/sh",
        )
    }

    /// Fails for a blank path. YAML reads a value that was left blank as an empty path, which
    /// would grant the whole workspace.
    pub(super) fn check_paths(&self) -> Result<()> {
        let roots = self.filesystem.iter().map(|grant| &grant.root);
        let mut paths = roots.chain(&self.executables);
        ensure(
            paths.all(|path| !path.as_os_str().is_empty()),
            "a path in sandbox.filesystem or sandbox.executables is blank",
            "name a path, or write . for the workspace",
        )
    }
}

/// Whether a text is a scheme, a host and perhaps a port, with no wildcard.
fn is_origin(text: &str) -> bool {
    !text.contains('*')
        && web_url(text).is_some_and(|url| url.path() == "/" && url.query().is_none())
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Backend {
    DangerFullAccess,
    Native,
    Oci,
    External,
}

impl Backend {
    pub fn name(self) -> &'static str {
        match self {
            Self::DangerFullAccess => "danger_full_access",
            Self::Native => "native",
            Self::Oci => "oci",
            Self::External => "external",
        }
    }
}

/// What isolated tools may do in the workspace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum SandboxProfile {
    /// Read it.
    OfflineDefault,
    /// Read and write it.
    WorkspaceDevelopment,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Grant {
    pub root: PathBuf,
    pub mode: Mode,
}

/// Each mode includes those before it.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Mode {
    Metadata,
    Read,
    Execute,
    Write,
}
