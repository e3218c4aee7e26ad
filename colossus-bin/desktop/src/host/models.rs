//! Sets up models, with sidecars that belong to no Workspace.

use colossus_client::{Builder, Error};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::Host;
use crate::home::{create_private_folder, random_id, unwritable};
use crate::problem::{Problem, Result};
use crate::settings::{Choices, Endpoint, Model, Preset};

const SELF_TEST_PROMPT: &str = "Colossus self-test";

/// An endpoint as the page names it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Address {
    preset: String,
    base_url: String,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CodexStatus {
    SignedIn,
    SignedOut,
    Unavailable,
}

#[derive(Deserialize)]
struct Outcome {
    ok: bool,
}

#[derive(Deserialize)]
struct Report {
    checks: Vec<Check>,
}

#[derive(Serialize, Deserialize)]
pub struct Check {
    name: String,
    ok: bool,
}

impl Host {
    pub(super) async fn presets(&self) -> Result<Vec<Preset>> {
        self.presets
            .get_or_try_init(|| self.read_presets())
            .await
            .cloned()
    }

    async fn read_presets(&self) -> Result<Vec<Preset>> {
        let mut presets: Vec<Preset> = self
            .program
            .run(&self.home.top, &["provider", "presets"], "")
            .await?;
        presets.retain(|preset| !preset.is_cloud());
        Ok(presets)
    }

    /// Asks an endpoint for its models.
    pub(super) async fn discover(&self, address: &Address) -> Result<Value> {
        let endpoint = self.confirmed_endpoint(address).await?;
        let settings = self.settings();
        let mut document = settings.document_without_models(&Choices::default());
        document["providers"]["profiles"]["main"] = endpoint.profile(&settings.keys);
        let (builder, _folder) = self.disposable(&document)?;
        let sidecar = builder.setting("in_memory", true).start().await?;
        Ok(sidecar
            .call("provider.discover", json!({"profile": "main"}))
            .await?)
    }

    pub(super) async fn add_model(
        &self,
        address: &Address,
        name: &str,
        context_window: Option<u32>,
    ) -> Result<()> {
        let endpoint = self.confirmed_endpoint(address).await?;
        let model = Model {
            id: random_id()?,
            endpoint,
            name: name.trim().into(),
            context_window,
        };
        self.check_models(&self.settings().defaults, std::slice::from_ref(&model))
            .await?;
        self.change_settings(|settings| settings.models.push(model))
    }

    pub(super) async fn codex_status(&self) -> CodexStatus {
        match self
            .program
            .run(&self.home.top, &["codex", "status"], "")
            .await
        {
            Ok(Outcome { ok: true }) => CodexStatus::SignedIn,
            Ok(Outcome { ok: false }) => CodexStatus::SignedOut,
            Err(_) => CodexStatus::Unavailable,
        }
    }

    pub(super) async fn sign_codex(&self, is_in: bool) -> Result<CodexStatus> {
        let (question, command) = match is_in {
            true => ("Sign in to ChatGPT through Codex?", "login"),
            false => ("Sign Codex out of ChatGPT?", "logout"),
        };
        self.confirm(
            question,
            &["This also holds for the Codex program itself.".into()],
        )
        .await?;
        self.program
            .run::<IgnoredAny>(&self.home.top, &["codex", command], "")
            .await?;
        Ok(self.codex_status().await)
    }

    /// Makes a run that needs no model or network, and verifies its journal.
    pub(super) async fn self_test(&self) -> Result<Vec<Check>> {
        let (builder, folder) = self.disposable(&Choices::default().document())?;
        let sidecar = builder
            .state_dir(folder.path().join("state"))
            .start()
            .await?;
        let run: Value = sidecar
            .call("runs.start", json!({"prompt": SELF_TEST_PROMPT}))
            .await?;
        let journal: Outcome = sidecar.call("audit.verify", ()).await?;
        let sandbox: Report = sidecar.call("sandbox.doctor", ()).await?;
        sidecar.close().await?;
        let has_echoed = run["output"]
            .as_str()
            .is_some_and(|text| text.contains(SELF_TEST_PROMPT));
        // That check runs in the workspace, and the sandbox hides this one with the rest of the home.
        let is_confined = sandbox
            .checks
            .iter()
            .all(|check| check.ok || check.name == "commands");
        let checks = [
            ("An offline run", has_echoed),
            ("Its journal", journal.ok),
            ("The sandbox", is_confined),
        ];
        Ok(checks
            .map(|(name, ok)| Check {
                name: name.into(),
                ok,
            })
            .into())
    }

    /// Fails if a sidecar refuses a document. If none can start, settings can still be changed.
    pub(super) async fn check_document(&self, document: &Value) -> Result<()> {
        let (builder, _folder) = self.disposable(document)?;
        match builder.setting("in_memory", true).start().await {
            Err(refusal @ Error::Failed(_)) => Err(refusal.into()),
            _ => Ok(()),
        }
    }

    /// Fails if a sidecar refuses these choices, with the model that they name.
    pub(super) async fn check_choices(&self, choices: &Choices) -> Result<()> {
        let model = self.settings().model_of(choices).cloned();
        self.check_models(choices, model.as_slice()).await
    }

    /// Fails if a sidecar refuses one of these models, with these choices.
    pub(super) async fn check_models(&self, choices: &Choices, models: &[Model]) -> Result<()> {
        let settings = self.settings();
        let mut document = settings.document_without_models(choices);
        // Also the servers that still lack a secret.
        document["mcp"] = choices.document()["mcp"].take();
        for (index, model) in models.iter().enumerate() {
            let name = format!("model-{index}");
            document["providers"]["profiles"][&name] = model.endpoint.profile(&settings.keys);
            document["models"]["profiles"][&name] = model.profile(&name);
            document["models"]["roles"]["primary"] = name.into();
        }
        self.check_document(&document).await
    }

    /// Whether an address is a provider's own, or one that the person has seen in a dialog.
    pub(super) async fn is_trusted(&self, url: &str) -> Result<bool> {
        let settings = self.settings();
        if settings.keys.contains(url) || settings.confirmed.contains(url) {
            return Ok(true);
        }
        Ok(self.presets().await?.iter().any(|preset| preset.is_at(url)))
    }

    /// Has the person confirm an address, unless it is trusted.
    pub(super) async fn confirm_address(&self, url: &str) -> Result<()> {
        if self.is_trusted(url).await? {
            return Ok(());
        }
        let details = ["It gets your prompts, and the files that the agent reads.".into()];
        self.confirm(&format!("Use models at {url}?"), &details)
            .await?;
        self.change_settings(|settings| {
            settings.confirmed.insert(url.into());
        })
    }

    async fn confirmed_endpoint(&self, address: &Address) -> Result<Endpoint> {
        let presets = self.presets().await?;
        let preset = presets.iter().find(|preset| preset.id == address.preset);
        let unknown = || Problem::invalid("there is no such provider", "choose one from the list");
        let preset = preset.ok_or_else(unknown)?;
        let endpoint = Endpoint::new(Some(preset), &preset.kind, &address.base_url)?;
        self.confirm_address(&endpoint.base_url).await?;
        Ok(endpoint)
    }

    /// Describes a sidecar in a new folder, which is removed when it is dropped.
    fn disposable(&self, document: &Value) -> Result<(Builder, TempDir)> {
        let parent = self.home.own.join("self-test");
        create_private_folder(&parent)?;
        let folder = TempDir::new_in(&parent).map_err(|cause| unwritable(&parent, &cause))?;
        let workspace = folder.path().join("workspace");
        create_private_folder(&workspace)?;
        Ok((
            self.program.sidecar(&self.home.top, &workspace, document),
            folder,
        ))
    }
}
