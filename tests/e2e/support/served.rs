//! A worker in this process, with applications enrolled in it.

use std::sync::{Arc, Mutex};

use colossus_sdk::worker::{BearerStore, Connect, Enrolled, Enrollment, Worker, WorkerPin};
use colossus_sdk::{Colossus, Error, ErrorKind, Result, Scope, Underway};

use super::World;

/// The scopes to execute, read and control runs, and to answer their questions and approvals.
pub const ALL_SCOPES: [Scope; 5] = [
    Scope::RunsExecute,
    Scope::RunsRead,
    Scope::RunsControl,
    Scope::PromptsRespond,
    Scope::ApprovalsRespond,
];

/// A bearer store that keeps every bearer it is given. If `broken` is set, the next write is kept
/// and then reported as a failure.
#[derive(Clone, Default)]
pub struct Slot {
    pub history: Arc<Mutex<Vec<Option<String>>>>,
    pub broken: Arc<Mutex<bool>>,
}

impl BearerStore for Slot {
    fn read(&self) -> Result<Option<String>> {
        Ok(self.history.lock().unwrap().last().cloned().flatten())
    }

    fn write(&self, bearer: Option<&str>) -> Result<()> {
        self.history.lock().unwrap().push(bearer.map(Into::into));
        if std::mem::take(&mut *self.broken.lock().unwrap()) {
            Err(Error::new(
                ErrorKind::Credential,
                format!("cannot keep {bearer:?}"),
            ))
        } else {
            Ok(())
        }
    }
}

/// An enrolled application and its bearer.
pub struct App {
    pub enrolled: Enrolled,
    pub bearer: String,
}

impl App {
    /// Enrolls an application with these scopes and tools, and the model role `primary`.
    pub async fn enroll(worker: &Worker, name: &str, scopes: &[Scope], tools: &[&str]) -> Self {
        let slot = Slot::default();
        let enrollment = Enrollment::new(name)
            .roles(["primary"])
            .scopes(scopes.to_vec());
        let enrolled = worker
            .enroll(enrollment.tools(tools.to_vec()), slot.clone())
            .await
            .unwrap();
        Self {
            enrolled,
            bearer: slot.read().unwrap().unwrap(),
        }
    }

    /// Begins to connect as this application to the worker whose public API is in `api`.
    pub fn connect(&self, world: &World) -> Connect {
        Colossus::connect(
            world.path("api"),
            WorkerPin::new(
                &self.enrolled.instance_id,
                &self.enrolled.certificate_sha256,
            ),
            &self.bearer,
        )
    }
}

/// Starts serving, and returns once the worker is ready.
pub async fn serve(worker: &Worker) -> Underway<()> {
    let mut serving = worker.clone().serve();
    if serving.next().await.is_none() {
        panic!("{:?}", serving.await);
    }
    serving
}
