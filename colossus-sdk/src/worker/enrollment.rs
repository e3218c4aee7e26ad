//! Gives an application its bearer, and takes it away, while no worker is running.

use std::sync::Arc;

use colossus_core::agent::{Agent, Credential, CredentialState, Page, new_id};
use colossus_core::contracts::DELEGATE_TOOL;
use colossus_core::domain::MARKER;
use serde::Serialize;
use zeroize::Zeroizing;

use super::identity::Directory;
use super::private::Private;
use super::{Worker, random_hex};
use crate::adapters::blocking;
use crate::{Caller, Error, ErrorKind, Result, RunStatus, Scope};

const PREFIX: &str = "colossus1";
const SCOPES: [Scope; 5] =
    [Scope::RunsExecute, Scope::RunsRead, Scope::RunsControl, Scope::PromptsRespond, Scope::ApprovalsRespond];

/// Where an application's bearer is put, so that it is never shown. Its methods may block.
pub trait BearerStore: Send + Sync + 'static {
    /// The bearer that is there.
    fn read(&self) -> Result<Option<String>>;
    /// Replaces it, or with `None` removes it.
    fn write(&self, bearer: Option<&str>) -> Result<()>;
}

/// An entry of the platform's keyring.
#[cfg(feature = "keyring")]
#[derive(Clone, Debug)]
pub struct KeyringEntry {
    service: String,
    account: String,
}

#[cfg(feature = "keyring")]
impl KeyringEntry {
    /// Nothing is reached yet.
    pub fn new(service: impl Into<String>, account: impl Into<String>) -> Self {
        Self { service: service.into(), account: account.into() }
    }
}

#[cfg(feature = "keyring")]
impl BearerStore for KeyringEntry {
    fn read(&self) -> Result<Option<String>> {
        Ok(crate::adapters::keys::platform::Keyring::open(&self.service)?
            .read(&self.account)?
            .map(|bearer| bearer.to_string()))
    }

    fn write(&self, bearer: Option<&str>) -> Result<()> {
        let keyring = crate::adapters::keys::platform::Keyring::open(&self.service)?;
        bearer.map_or_else(|| keyring.remove(&self.account), |bearer| keyring.write(&self.account, bearer))
    }
}

/// What an application is to be granted. It starts with no scope, no role and no tool.
#[derive(Clone, Debug)]
pub struct Enrollment {
    application: String,
    scopes: Vec<Scope>,
    roles: Vec<String>,
    tools: Vec<String>,
    replaces: bool,
}

/// What an application must be told by a way that it trusts. None of it is secret.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Enrolled {
    /// Such as `app:example-desktop`.
    pub application_id: String,
    /// Names the credential, for revoking it.
    pub credential_id: String,
    /// The one that it replaced, which is now revoked.
    pub replaced_credential_id: Option<String>,
    /// The worker's lasting id.
    pub instance_id: String,
    /// The hash of its certificate, in hex.
    pub certificate_sha256: String,
}

impl Enrollment {
    /// For an id like `app:example-desktop`.
    pub fn new(application: &str) -> Self {
        Self {
            application: application.strip_prefix("app:").unwrap_or(application).into(),
            scopes: Vec::new(),
            roles: Vec::new(),
            tools: Vec::new(),
            replaces: false,
        }
    }

    /// Adds scopes. It needs at least one, and cannot have `AuditRead`.
    pub fn scopes(mut self, scopes: impl IntoIterator<Item = Scope>) -> Self {
        self.scopes.extend(scopes);
        self
    }

    /// Adds model roles. It needs at least one.
    pub fn roles(mut self, roles: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.roles.extend(roles.into_iter().map(Into::into));
        self
    }

    /// Adds tools, by their exact names.
    pub fn tools(mut self, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.tools.extend(tools.into_iter().map(Into::into));
        self
    }

    /// Takes the place of the same application's active bearer in the store, and revokes that.
    pub fn replacing(self) -> Self {
        Self { replaces: true, ..self }
    }

    fn check(&self) -> Result<()> {
        let faults = [
            (
                !crate::config::is_credential_id(&self.application),
                "that is no application's id",
                "write it like app:example-desktop",
            ),
            (
                self.scopes.is_empty() || self.roles.is_empty(),
                "an application needs a scope and a role",
                "give it at least one of each",
            ),
            (
                self.scopes.iter().any(|scope| !SCOPES.contains(scope)),
                "an application cannot read the audit",
                "leave that scope out",
            ),
            (
                self.tools.iter().any(|tool| tool == DELEGATE_TOOL),
                "an application cannot be granted agent.delegate",
                "leave it out",
            ),
        ];
        faults
            .into_iter()
            .find(|(holds, ..)| *holds)
            .map_or(Ok(()), |(_, cause, remedy)| Err(Error::new(ErrorKind::InvalidInput, cause).with_remedy(remedy)))
    }
}

impl Worker {
    /// Issues a bearer as pending, stores it, activates it, and then revokes any that it replaces. No worker may be
    /// running; open the workspace with [`offline`](crate::Open::offline) to be sure that nothing else is.
    pub async fn enroll(&self, enrollment: Enrollment, store: impl BearerStore) -> Result<Enrolled> {
        enrollment.check()?;
        let ((_lock, directory), agent, store) = (self.offline().await?, &self.colossus.agent, Arc::new(store));
        let (Enrollment { application, scopes, roles, tools, replaces }, instance_id) =
            (enrollment, directory.identity.instance_id.clone());
        let put = async |bearer: Option<Zeroizing<String>>| {
            let store = store.clone();
            blocking(move || store.write(bearer.as_deref().map(|bearer| &**bearer))).await
        };

        let reading = store.clone();
        let earlier = blocking(move || reading.read()).await?.map(Zeroizing::new);
        let refuse = |cause: &str, remedy: &str| Error::new(ErrorKind::Conflict, cause).with_remedy(remedy);
        let prior = match &earlier {
            None => None,
            Some(_) if !replaces => {
                return Err(refuse("the destination holds a credential already", "replace it, or name another"));
            }
            Some(bearer) => {
                let found =
                    authenticate(agent, &instance_id, bearer).await?.filter(|found| found.application == application);
                Some(
                    found
                        .ok_or_else(|| {
                            refuse(
                                "the destination holds no active credential of this application and this directory",
                                "name another, or remove that entry",
                            )
                        })?
                        .id,
                )
            }
        };

        let id = new_id();
        let bearer = Zeroizing::new(format!("{PREFIX}.{id}.{}", *Zeroizing::new(random_hex()?)));
        let application_id = format!("app:{application}");
        agent
            .issue(
                Credential {
                    id: id.clone(),
                    instance_id: instance_id.clone(),
                    application,
                    scopes,
                    roles,
                    tools,
                    state: CredentialState::Pending,
                },
                &bearer,
            )
            .await?;
        let mark = async |id: &str, state| agent.mark_credential(id, &instance_id, state).await;
        if let Err(cause) = async {
            put(Some(bearer.clone())).await?;
            mark(&id, CredentialState::Active).await
        }
        .await
        {
            let undone = [
                ("revoked", mark(&id, CredentialState::Revoked).await),
                ("taken out of the destination", put(earlier).await),
            ];
            let left: String = undone
                .iter()
                .filter(|(_, outcome)| outcome.is_err())
                .map(|(what, _)| format!("; it could not be {what}"))
                .collect();
            return Err(Error::new(
                cause.kind(),
                format!("the credential {id} was not enrolled: {}{left}", cause.message().replace(&**bearer, MARKER)),
            ));
        }
        if let Some(prior) = &prior
            && mark(prior, CredentialState::Revoked).await.is_err()
        {
            return Err(Error::new(
                ErrorKind::Storage,
                format!("the credential {id} is active and stored, but the prior one, {prior}, may still be too"),
            )
            .with_remedy(format!("check the store, and then revoke {prior}")));
        }
        Ok(Enrolled {
            application_id,
            credential_id: id,
            replaced_credential_id: prior,
            certificate_sha256: directory.identity.certificate_sha256.clone(),
            instance_id,
        })
    }

    /// Revokes a credential for good and, if that was its application's last, cancels the application's queued and parked
    /// runs. Doing so again changes nothing. No worker may be running.
    pub async fn revoke(&self, credential_id: &str) -> Result<()> {
        let (_lock, directory) = self.offline().await?;
        let (agent, id) = (&self.colossus.agent, credential_id.trim().to_owned());
        let marked = agent.mark_credential(&id, &directory.identity.instance_id, CredentialState::Revoked).await;
        marked.map_err(|cause| match cause.kind() {
            ErrorKind::NotFound => cause.with_remedy("give the id and the directory of its enrollment"),
            _ => cause,
        })?;
        let (application, all) = (
            agent.get::<Credential>(&id).await?.application,
            agent.all::<Credential>(None, Page { before: None, limit: usize::MAX }).await?,
        );
        if all.iter().any(|other| other.application == application && other.state == CredentialState::Active) {
            return Ok(());
        }
        let runs = self.colossus.for_caller(Caller::app(&application)).runs();
        for run in runs
            .list()
            .limit(usize::MAX)
            .await?
            .iter()
            .filter(|run| matches!(run.status, RunStatus::Queued | RunStatus::Waiting))
        {
            runs.cancel(run.id).await?;
        }
        Ok(())
    }

    async fn offline(&self) -> Result<(std::fs::File, Directory)> {
        let busy = |cause| Error::new(ErrorKind::Busy, cause).with_remedy("stop it first");
        if self.colossus.agent.open_runs().await?.0 > 0 {
            return Err(busy("something is writing to the journal"));
        }
        let (setup, path) = (self.colossus.setup.clone(), self.directory.clone());
        blocking(move || {
            let path = path.ok_or_else(|| {
                Error::new(ErrorKind::InvalidInput, "a credential is for one public API directory")
                    .with_remedy("name it")
            })?;
            let private = Private::of(&setup)?;
            Ok((
                private.lock()?.ok_or_else(|| busy("the workspace's worker is running"))?,
                Directory::claim(&path, &private)?,
            ))
        })
        .await
    }
}

pub(super) async fn authenticate(agent: &Agent, instance_id: &str, bearer: &str) -> Result<Option<Credential>> {
    match bearer.splitn(3, '.').collect::<Vec<_>>()[..] {
        [PREFIX, id, _] if id.len() == 36 => agent.credential(id, instance_id, bearer).await,
        _ => Ok(None),
    }
}
