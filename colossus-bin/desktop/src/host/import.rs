//! Reviews a repository's configuration, and takes it into a Workspace's settings.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Host;
use crate::browse::Folder;
use crate::import::{FILE, Offer, Resolution};
use crate::problem::{Problem, Result};
use crate::settings::{Choices, Model, Workspace};

impl Host {
    /// Says what an import would change. Returns `None` if the Workspace has no such file.
    pub(super) async fn review_import(
        self: &Arc<Self>,
        workspace: &Workspace,
    ) -> Result<Option<Offer>> {
        // That checks that the folder is the one which was picked.
        self.sidecar(workspace).await?;
        let Some(bytes) = Folder::open(&workspace.path, &[], false)?.read_whole(FILE)? else {
            return Ok(None);
        };
        let presets = self.presets().await?;
        Offer::new(&bytes, self.settings().choices_of(workspace), &presets).map(Some)
    }

    /// Imports all of the file that has this hash, or nothing.
    pub(super) async fn import(
        self: &Arc<Self>,
        workspace: &Workspace,
        hash: &str,
        resolutions: &BTreeMap<String, Resolution>,
    ) -> Result<()> {
        let offer = self.review_import(workspace).await?;
        let offer = offer.filter(|offer| offer.hash == hash).ok_or_else(|| {
            let cause = format!("{FILE} has changed since you reviewed it");
            Problem::new("changed", cause, "review it again")
        })?;
        let settings = self.settings();
        let earlier = settings.choices_of(workspace);
        let mut choices = offer.added_to(earlier, resolutions)?;
        let models = take_models(&offer, &settings.models, &mut choices)?;

        self.check_models(&choices, &models).await?;

        let mut addresses = BTreeSet::new();
        for model in &models {
            if !self.is_trusted(&model.endpoint.base_url).await? {
                addresses.insert(model.endpoint.base_url.clone());
            }
        }
        let mut details = choices.widenings(earlier);
        let sending = |url| format!("Its model at {url} gets your prompts and files.");
        details.extend(addresses.iter().map(sending));
        if !details.is_empty() {
            let question = format!(
                "Import settings that give the agent more access in {:?}?",
                workspace.name()
            );
            self.confirm(&question, &details).await?;
        }

        self.change_choices(Some(workspace), earlier, |settings| {
            settings.confirmed.extend(addresses);
            for model in models {
                match settings
                    .models
                    .iter_mut()
                    .find(|known| known.id == model.id)
                {
                    Some(known) => *known = model,
                    None => settings.models.push(model),
                }
            }
            if let Some(own) = settings.workspace_mut(&workspace.id) {
                own.choices = Some(choices);
                own.imported_hash = Some(offer.hash);
            }
        })
        .await
    }
}

/// Returns the offered models, and chooses the primary one. One of the `known` takes only its
/// window from the offer.
fn take_models(offer: &Offer, known: &[Model], choices: &mut Choices) -> Result<Vec<Model>> {
    let mut models: Vec<Model> = Vec::new();
    for offered in &offer.models {
        let same = known.iter().chain(&models).find(|model| offered.is(model));
        let mut model = match same {
            Some(same) => same.clone(),
            None => offered.to_model()?,
        };
        model.context_window = offered.context_window.or(model.context_window);
        if offered.is_primary {
            choices.model = Some(model.id.clone());
        }
        models.push(model);
    }
    Ok(models)
}
