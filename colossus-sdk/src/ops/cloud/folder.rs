//! The connector's private files, by which other processes also see it and stop it.

use std::path::PathBuf;
use std::time::Duration;

use colossus_core::contracts::{Error, ErrorKind, Result, Timestamp};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::enrollment::{CloudGrant, Enrollment};
use crate::adapters::local_worker::folder::{FileLock, try_lock, unusable};
use crate::base::{blocking, to_json};
use crate::call::Local;
use crate::home::{Links, create_private_dir, read_text, replace_file};

pub(super) const ENROLLMENT: &str = "enrollment.json";
/// A key for which a certificate is being requested.
pub(super) const NEXT_KEY: &str = "next-key.json";
pub(super) const COMMANDS: &str = "commands.json";
pub(super) const ACTIVITY: &str = "activity.json";
/// Its presence asks the connector to stop.
pub(super) const STOP: &str = "stop";
const LOCK: &str = "lock";

const MAX_FILE_BYTES: u64 = 1 << 20;
const LOCK_RETRY: Duration = Duration::from_millis(50);

/// A workspace's enrollment, and what its connector is doing.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct CloudStatus {
    /// How far it is from being connected.
    pub state: CloudState,
    /// Why it is not connected, or why the enrollment has ended.
    pub problem: Option<String>,

    /// The host and the port that it dials.
    pub server: Option<String>,
    /// The project's name.
    pub project: Option<String>,
    /// The agent's name in the project.
    pub name: Option<String>,
    /// The agent's id in the project.
    pub agent_id: Option<String>,
    /// What the server can do here.
    pub grant: Option<CloudGrant>,
    /// When the certificate ends, unless the connector renews it.
    pub expires_at: Option<Timestamp>,
}

/// How far a workspace is from being connected.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CloudState {
    /// It has no enrollment.
    #[default]
    NotEnrolled,
    /// Its enrollment was revoked, or has expired.
    Ended,
    /// It is enrolled, and no connector is running.
    Disconnected,
    /// A connector is trying to reach the server.
    Connecting,
    /// A connector has its link.
    Connected,
}

/// What a running connector says of itself.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Activity {
    pub is_connected: bool,
    pub problem: Option<String>,
}

/// The folder `cloud`, in that of the workspace's worker. No tool can reach it.
#[derive(Clone)]
pub(super) struct CloudFolder(PathBuf);

impl CloudFolder {
    pub fn of(local: &Local) -> Result<Self> {
        local.require_owner()?;
        let parent = local.setup.worker_folder.as_ref().ok_or_else(|| {
            let cause = "a connector needs a folder of its own, and this state has none";
            Error::new(ErrorKind::Config, cause).with_remedy("keep the state in a file")
        })?;
        Ok(Self(parent.join("cloud")))
    }

    pub async fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let path = self.0.join(name);
        let damage = format!("{} is damaged", path.display());
        let text = blocking(move || read_text(&path, MAX_FILE_BYTES, Links::Refuse)).await?;
        let parsed = text.map(|text| serde_json::from_str(&text)).transpose();
        parsed.map_err(|_| {
            Error::new(ErrorKind::Config, damage)
                .with_remedy("run `colossus cloud disconnect --forget`, and enroll again")
        })
    }

    pub async fn write(&self, name: &str, content: &(impl Serialize + Sync)) -> Result<()> {
        let path = self.0.join(name);
        let text = to_json(content)?;
        blocking(move || replace_file(&path, text.as_bytes())).await
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.join(name).exists()
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        let path = self.0.join(name);
        match std::fs::remove_file(&path) {
            Err(absent) if absent.kind() == std::io::ErrorKind::NotFound => Ok(()),
            removed => removed.map_err(unusable("the file", &path)),
        }
    }

    pub async fn enrollment(&self) -> Result<Enrollment> {
        self.read(ENROLLMENT).await?.ok_or_else(|| {
            Error::new(
                ErrorKind::Config,
                "this workspace is not enrolled with a cloud",
            )
            .with_remedy("give an invitation to `colossus cloud connect`")
        })
    }

    /// Removes the enrollment, with all that belongs to it.
    pub fn forget(&self) -> Result<()> {
        [ENROLLMENT, NEXT_KEY, COMMANDS]
            .iter()
            .try_for_each(|name| self.remove(name))
    }

    /// Takes the lock that a connector holds, and whoever changes the enrollment.
    pub async fn lock(&self) -> Result<FileLock> {
        // A look at the status holds it for an instant.
        self.lock_within(Duration::from_secs(1), async || Ok(()))
            .await
    }

    /// Stops any connector, and takes its lock.
    pub async fn stop_connector(&self) -> Result<FileLock> {
        self.lock_within(Duration::from_secs(20), async || {
            self.write(STOP, &()).await
        })
        .await
    }

    async fn lock_within<F: Future<Output = Result<()>>>(
        &self,
        patience: Duration,
        while_held: impl Fn() -> F,
    ) -> Result<FileLock> {
        create_private_dir(&self.0).map_err(unusable("the connector's folder", &self.0))?;
        for _ in 0..patience.as_millis() / LOCK_RETRY.as_millis() {
            if let Some(lock) = try_lock(&self.0.join(LOCK))? {
                // These were of an earlier connector.
                self.remove(STOP)?;
                self.remove(ACTIVITY)?;
                return Ok(lock);
            }
            while_held().await?;
            tokio::time::sleep(LOCK_RETRY).await;
        }
        Err(Error::new(
            ErrorKind::Busy,
            "this workspace's connector is running already",
        )
        .with_remedy("stop it with `colossus cloud disconnect`"))
    }

    pub async fn status(&self) -> Result<CloudStatus> {
        let Some(enrollment) = self.read::<Enrollment>(ENROLLMENT).await? else {
            return Ok(CloudStatus::default());
        };
        let is_running = try_lock(&self.0.join(LOCK))?.is_none();
        let activity: Activity = match is_running {
            true => self.read(ACTIVITY).await?.unwrap_or_default(),
            false => Activity::default(),
        };
        let ending = enrollment.ending();
        let state = match (&ending, is_running, activity.is_connected) {
            (Some(_), ..) => CloudState::Ended,
            (None, false, _) => CloudState::Disconnected,
            (None, true, false) => CloudState::Connecting,
            (None, true, true) => CloudState::Connected,
        };
        Ok(CloudStatus {
            state,
            problem: ending.or(activity.problem),

            server: Some(enrollment.server.address),
            project: Some(enrollment.project),
            name: Some(enrollment.name),
            agent_id: Some(enrollment.agent_id),
            grant: Some(enrollment.grant),
            expires_at: Some(enrollment.expires_at),
        })
    }
}
