//! Keeps a link to the control plane, until it is stopped or its enrollment ends.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use colossus_core::contracts::{Error, ErrorKind, Result};
use colossus_core::domain::lock;
use colossus_core::gateway::notify;
use colossus_core::journal::random;
use tokio::time::sleep;

use super::commands::Commands;
use super::driver::Drivers;
use super::enrollment::Enrollment;
use super::folder::{ACTIVITY, Activity, CloudFolder, ENROLLMENT, STOP};
use super::link::Link;
use super::server;
use crate::call::Local;

const FIRST_DELAY: Duration = Duration::from_millis(500);
const MAX_DELAY: Duration = Duration::from_secs(30);
/// How often it looks for a request to stop, and writes what has changed of its activity.
const FOLDER_INTERVAL: Duration = Duration::from_millis(500);

struct Connector<'a> {
    /// The owner's. Nothing that the server says reaches it.
    local: &'a Local,
    folder: &'a CloudFolder,
    drivers: Arc<Drivers>,
    commands: Commands,
    activity: Mutex<Activity>,
}

/// Runs the connector. It returns `Ok` when it is stopped or disconnected.
pub(super) async fn run(local: &Local, folder: &CloudFolder) -> Result<()> {
    let _lock = folder.lock().await?;
    let enrollment = folder.enrollment().await?;
    enrollment.grant.check_sandbox(local)?;
    local.begin_work().await?;

    let drivers = Drivers::new(local.for_caller(&enrollment.caller()));
    let connector = Connector {
        local,
        folder,
        commands: Commands::start(drivers.clone(), folder.clone()).await?,
        drivers,
        activity: Mutex::default(),
    };
    let outcome = tokio::select! {
        error = connector.stay_connected(enrollment) => Err(error),
        outcome = connector.until_disconnected() => outcome,
        () = local.follower.halt.stopped() => Ok(()),
        () = local.agent.runtime.leases.closing().stopped() => {
            Err(Error::new(ErrorKind::Interrupted, "the workspace is closing"))
        }
    };
    // In a worker, they would otherwise outlast a revocation.
    local
        .setup
        .stop_background(connector.drivers.local.agent.caller.id(), None)
        .await;
    outcome
}

impl Connector<'_> {
    /// Returns only what no further try can mend.
    async fn stay_connected(&self, mut enrollment: Enrollment) -> Error {
        let mut delay = FIRST_DELAY;
        loop {
            if let Some(ending) = enrollment.ending() {
                return Error::new(ErrorKind::Authentication, ending)
                    .with_remedy("enroll with a new invitation");
            }
            let began = Instant::now();
            let Err(error) = self.connect_once(&mut enrollment).await else {
                continue;
            };
            if error.kind() == ErrorKind::Authentication {
                enrollment.ending = Some(error.message().into());
                let stored = self.folder.write(ENROLLMENT, &enrollment).await;
                return stored.err().unwrap_or(error);
            }
            if lock(&self.activity).is_connected && began.elapsed() > delay {
                delay = FIRST_DELAY;
            }
            self.note_link(Some(error.message()));
            sleep(with_jitter(delay)).await;
            delay = MAX_DELAY.min(delay * 2);
        }
    }

    /// Serves one link. It returns `Ok` when the certificate is due for renewal.
    async fn connect_once(&self, enrollment: &mut Enrollment) -> Result<()> {
        if enrollment.is_due_for_renewal() {
            // The old certificate still works, and the renewal is tried again within an hour.
            if let Err(error) = server::renew(self.folder, enrollment).await {
                notify(
                    self.local.follower.events.as_ref(),
                    format!("the certificate was not renewed: {}", error.message()),
                );
            }
        }
        let link = Link::open(enrollment, &self.commands).await?;
        self.note_link(None);

        // A timer does not count the time for which a laptop sleeps, so the clock is read again.
        let renewal_is_due = async {
            loop {
                sleep(Duration::from_secs(60 * 60)).await;
                if enrollment.is_due_for_renewal() {
                    break;
                }
            }
        };
        tokio::select! {
            error = link.serve(&self.drivers, &self.commands) => Err(error),
            () = renewal_is_due => Ok(()),
        }
    }

    /// Notes that the link is up, or why it is not.
    fn note_link(&self, problem: Option<&str>) {
        let mut activity = lock(&self.activity);
        activity.is_connected = problem.is_none();
        activity.problem = problem.map(Into::into);
    }

    /// Writes its activity down, and then tells the follower of any change in the link.
    async fn publish(&self, activity: &Activity, earlier: &Activity) -> Result<()> {
        self.folder.write(ACTIVITY, activity).await?;
        let notice = match &activity.problem {
            None if activity.is_connected && !earlier.is_connected => "connected".into(),
            Some(problem) if earlier.problem.as_ref() != Some(problem) => {
                format!("{problem}; trying again")
            }
            _ => return Ok(()),
        };
        notify(self.local.follower.events.as_ref(), notice);
        Ok(())
    }

    async fn until_disconnected(&self) -> Result<()> {
        let mut written = Activity::default();
        while !self.folder.has(STOP) {
            let activity = lock(&self.activity).clone();
            if activity != written {
                self.publish(&activity, &written).await?;
                written = activity;
            }
            sleep(FOLDER_INTERVAL).await;
        }
        Ok(())
    }
}

impl Drop for Connector<'_> {
    fn drop(&mut self) {
        self.drivers.close();
    }
}

/// Returns from half of a delay to all of it, so that the agents of one server do not dial together.
fn with_jitter(delay: Duration) -> Duration {
    let [byte] = random::<1>().unwrap_or_default();
    delay.mul_f64(0.5 + f64::from(byte) / 510.0)
}
