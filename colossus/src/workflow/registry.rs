//! Registered definitions. A narrower caller can use those of the callers that it is within.

use serde::Deserialize;

use super::compile::Compiler;
use super::program::Program;
use super::{Engine, Fault, Workflow, check_value, invalid};
use crate::contracts::{Error, ErrorKind, Result, Scope, Timestamp, WorkflowId, WorkflowInfo};
use crate::journal::{Held, View};

pub(super) fn registered(view: &View<'_>, actor: &str, name: &str, version: &str) -> Result<(WorkflowInfo, Workflow)> {
    for end in [actor.len()].into_iter().chain(actor.rmatch_indices('/').map(|(at, _)| at)) {
        if let Some(Held { info, terms, .. }) =
            view.named::<WorkflowInfo>(&actor[..end], &format!("{name}@{version}"))?
        {
            let newer =
                |cause| Error::new(ErrorKind::Storage, format!("cannot read the workflow {name}")).with_source(cause);
            return Ok((info, Workflow::deserialize(&terms).map_err(newer)?));
        }
    }
    Err(Error::new(ErrorKind::NotFound, format!("the workflow {name} has no registered version {version}"))
        .with_remedy("register it first"))
}

impl Engine {
    /// What is wrong with a definition. It may call those that are registered, and `others`.
    pub async fn faults(&self, definition: Workflow, others: Vec<Workflow>) -> Result<Vec<Fault>> {
        let agent = self.agent.clone();
        self.agent
            .probing(move |probe| {
                let find = |name: &str, version: &str| {
                    let other = others.iter().find(|other| (other.name(), other.version()) == (name, version));
                    registered(probe.view, probe.actor, name, version)
                        .map(|(_, found)| found)
                        .or_else(|absent| other.cloned().ok_or(absent))
                };
                Ok(Compiler::new(&agent, &find).compile(definition).err().unwrap_or_default())
            })
            .await
    }

    /// For a definition that has no faults. Registering the very same one again changes nothing.
    pub async fn register(&self, definition: &Workflow) -> Result<WorkflowInfo> {
        self.agent.caller.require(Scope::RunsExecute)?;
        let document = serde_json::to_value(definition).unwrap_or_default();
        check_value("the definition", &document)?;
        let (name, version, sha256) = (definition.name(), definition.version(), definition.sha256());
        let description = definition.metadata.description.clone();
        let new = WorkflowInfo {
            id: WorkflowId::generate(),
            name: name.into(),
            version: version.into(),
            description,
            sha256: sha256.clone(),
            created_at: Timestamp::now(),
        };
        if self.agent.runtime.gateway.redactor.holds_credential(&document.to_string()) {
            return Err(invalid("the definition holds a credential", "take it out"));
        }
        let standing = match self.definition(name, version).await {
            Err(absent) if absent.kind() == ErrorKind::NotFound => match self.agent.add(new, document).await {
                Err(twin) if twin.kind() == ErrorKind::Conflict => self.definition(name, version).await?.0,
                added => added?,
            },
            found => found?.0,
        };
        (standing.sha256 == sha256).then_some(standing).ok_or_else(|| {
            Error::new(
                ErrorKind::Conflict,
                format!("{name} {version} is registered with other content, and a version never changes"),
            )
            .with_remedy("give this one a new version")
        })
    }

    pub async fn definition(&self, name: &str, version: &str) -> Result<(WorkflowInfo, Workflow)> {
        let (name, version) = (name.to_owned(), version.to_owned());
        self.agent.probing(move |probe| registered(probe.view, probe.actor, &name, &version)).await
    }

    /// Fails if this process, or this caller, lacks what the workflow needs.
    pub(super) async fn program(&self, name: &str, version: &str) -> Result<(WorkflowInfo, Program)> {
        let (agent, (info, definition)) = (self.agent.clone(), self.definition(name, version).await?);
        self.agent
            .probing(move |probe| {
                let find = |name: &str, version: &str| {
                    registered(probe.view, probe.actor, name, version).map(|(_, found)| found)
                };
                match Compiler::new(&agent, &find).compile(definition) {
                    Ok(program) => Ok((info, program)),
                    Err(faults) => Err(Error::new(
                        ErrorKind::Config,
                        format!("{} {} cannot run here: {}", info.name, info.version, faults[0].message),
                    )
                    .with_remedy("run it in a program that has its tools and models")),
                }
            })
            .await
    }
}
