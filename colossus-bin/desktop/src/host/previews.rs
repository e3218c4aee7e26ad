//! Lets the person look at a web page beside their work. No agent can do so.

use url::Url;

use super::Host;
use crate::problem::{Problem, Result};
use crate::settings::Workspace;

impl Host {
    pub(super) async fn allow_previews(&self, is_allowed: bool) -> Result<()> {
        if is_allowed {
            let details =
                ["A page runs outside the agent's sandbox, as it would in a browser.".into()];
            self.confirm("Turn on previews of web pages?", &details)
                .await?;
        }
        self.change_settings(|settings| settings.allows_previews = is_allowed)
    }

    /// Opens a preview. If the front has no windows, this returns the URL to open in a tab.
    pub(super) fn preview(&self, workspace: &Workspace, address: &str) -> Result<Option<String>> {
        if !self.settings().allows_previews {
            return Err(Problem::new("denied", "previews are off", "turn them on"));
        }
        let is_plain =
            |url: &Url| matches!(url.scheme(), "http" | "https") && !url.authority().contains('@');
        let Some(url) = Url::parse(address).ok().filter(is_plain) else {
            let remedy = "write it like http://localhost:3000, with no password";
            return Err(Problem::invalid("the address is not a plain URL", remedy));
        };
        let is_shown = self.dialogs.show_preview(&workspace.id, &url)?;
        Ok((!is_shown).then(|| url.into()))
    }
}
