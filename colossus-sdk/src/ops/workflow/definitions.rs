//! Operations on workflows' definitions.

use std::path::PathBuf;

use colossus_core::contracts::{Result, Scope, StepNode, WorkflowId, WorkflowInfo};
use colossus_core::workflow::Workflow;

use super::engine::engine;
use super::replies::{ListedWorkflow, RegisteredWorkflow, ValidWorkflow};
use crate::adapters::workflow_source::{Definition, WorkflowFile, read_folder};
use crate::base::blocking;
use crate::call::{Local, operations};
use crate::ops::records;

operations!(
    /// Checks a definition against the caller's tools and models. The error names every fault.
    #[operation("workflow.validate", Owner, Read)]
    #[serde(transparent)]
    async fn validate(local: &Local, definition: Definition) -> Result<ValidWorkflow> {
        let files = read_files(local).await?;
        let others = files
            .into_iter()
            .filter_map(|(_, parsed)| parsed.ok())
            .collect();
        Ok(check(local, definition, others).await?.into())
    }

    /// Checks a definition, and stores it for good under its name and version.
    #[operation("workflow.register", Owner, Write)]
    #[serde(transparent)]
    async fn register(local: &Local, definition: Definition) -> Result<WorkflowInfo> {
        let valid = check(local, definition, Vec::new()).await?;
        engine(local).register(&valid).await
    }

    /// Lists the versions that the caller has registered, newest first.
    #[operation("workflow.versions", Owner, Read)]
    async fn versions(
        local: &Local,
        /// The most to return. The default is 100.
        limit: Option<usize>,
        /// The last id of the page before.
        before: Option<WorkflowId>,
    ) -> Result<Vec<WorkflowInfo>> {
        records::list(local, None, limit, before).await
    }

    /// Lists the YAML files in `workflows.repository` and `workflows.user`.
    #[operation("workflow.files", Owner, Read)]
    async fn files(local: &Local) -> Result<Vec<WorkflowFile>> {
        let files = read_files(local).await?.into_iter();
        Ok(files
            .map(|(path, parsed)| WorkflowFile::new(path, parsed))
            .collect())
    }

    /// Lists the registered versions and, on the first page, the files that are not registered.
    #[operation("workflow.list", Owner, Read)]
    async fn list(
        local: &Local,
        /// The most to return. The default is 100.
        limit: Option<usize>,
        /// The last id of the page before.
        before: Option<WorkflowId>,
    ) -> Result<Vec<ListedWorkflow>> {
        let versions = Self::versions(local, limit, before).await?.into_iter();
        let mut listed: Vec<_> = versions
            .map(|info| ListedWorkflow::Version {
                info,
                registered: true,
            })
            .collect();
        if before.is_none() {
            for file in Self::files(local).await? {
                if !is_registered(local, &file).await {
                    let id = file.path.clone();
                    listed.push(ListedWorkflow::File {
                        id,
                        file,
                        registered: false,
                    });
                }
            }
        }
        Ok(listed)
    }

    /// Describes a registered version, with its definition and its steps.
    #[operation("workflow.show", Owner, Read)]
    async fn show(local: &Local, name: String, version: String) -> Result<RegisteredWorkflow> {
        local.agent.caller.require(Scope::RunsRead)?;
        let engine = engine(local);
        let (info, definition) = engine.definition(&name, &version).await?;
        let steps: Vec<StepNode> = engine.outline(&name, &version).await?;
        Ok(RegisteredWorkflow {
            info,
            definition,
            steps,
        })
    }
);

/// Parses a definition and checks it. The workflows that it calls are registered, or in `others`.
async fn check(local: &Local, definition: Definition, others: Vec<Workflow>) -> Result<Workflow> {
    let parsed = blocking(|| definition.parse()).await?;
    let faults = engine(local)
        .faults(parsed.definition.clone(), others)
        .await?;
    if faults.is_empty() {
        Ok(parsed.definition)
    } else {
        Err(parsed.explain(&faults))
    }
}

/// Whether a file's definition is registered exactly as it is.
async fn is_registered(local: &Local, file: &WorkflowFile) -> bool {
    let (Some(name), Some(version)) = (&file.name, &file.version) else {
        return false;
    };
    let registered = engine(local).definition(name, version).await;
    registered.is_ok_and(|(info, _)| Some(info.sha256) == file.sha256)
}

/// Reads the workspace's folder of workflows and then the home's, if discovery is on.
async fn read_files(local: &Local) -> Result<Vec<(PathBuf, Result<Workflow>)>> {
    let setup = local.setup.clone();
    blocking(move || {
        let settings = &setup.config.0.workflows;
        let mut files = Vec::new();
        for (label, base) in setup.instructions.folders.iter().rev() {
            let folder = match *label {
                "home" => &settings.user,
                "workspace" => &settings.repository,
                _ => continue,
            };
            files.extend(read_folder(&base.join(folder)));
        }
        Ok(files)
    })
    .await
}
