//! Lets the person look at a web page beside their work. No agent can do so.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use url::{Origin, Url};

use super::{Host, lock};
use crate::problem::{Problem, Result};
use crate::settings::Workspace;

/// The protocols by which Tauri serves the app's page and its commands.
const OWN_PROTOCOLS: [&str; 2] = ["tauri", "ipc"];

/// The loopback origins that the person has confirmed in a Workspace.
pub(super) type Origins = Arc<Mutex<HashSet<Origin>>>;

/// A front's windows for previews.
pub trait PreviewWindows: Sync {
    /// Shows a page, which can then go only where `may_visit` allows.
    fn open(
        &self,
        workspace: &str,
        url: &Url,
        may_visit: Box<dyn Fn(&Url) -> bool + Send>,
    ) -> Result<()>;
    fn close_all(&self);
}

impl Host {
    pub(super) async fn allow_previews(&self, is_allowed: bool) -> Result<()> {
        if is_allowed {
            let details =
                ["A page runs outside the agent's sandbox, as it would in a browser.".into()];
            self.confirm("Turn on previews of web pages?", &details)
                .await?;
        } else if let Some(windows) = self.dialogs.preview_windows() {
            windows.close_all();
            lock(&self.preview_origins).clear();
        }
        self.change_settings(|settings| settings.allows_previews = is_allowed)
    }

    /// Opens a preview. If the front has no windows, this returns the URL to open in a tab.
    pub(super) async fn preview(
        &self,
        workspace: &Workspace,
        address: &str,
    ) -> Result<Option<String>> {
        if !self.settings().allows_previews {
            return Err(Problem::new("denied", "previews are off", "turn them on"));
        }
        let is_plain = |url: &Url| is_web_page(url) && !url.authority().contains('@');
        let Some(url) = Url::parse(address).ok().filter(is_plain) else {
            let remedy = "write it like http://localhost:3000, with no password";
            return Err(Problem::invalid("the address is not a plain URL", remedy));
        };
        let Some(windows) = self.dialogs.preview_windows() else {
            return Ok(Some(url.into()));
        };

        let origins = lock(&self.preview_origins)
            .entry(workspace.id.clone())
            .or_default()
            .clone();
        if !may_visit(&url, &lock(&origins)) {
            let question = format!("Preview {}?", url.origin().ascii_serialization());
            self.confirm(&question, &["That is a server on this computer.".into()])
                .await?;
            lock(&origins).insert(url.origin());
        }
        let rule = move |url: &Url| may_visit(url, &lock(&origins));
        windows.open(&workspace.id, &url, Box::new(rule))?;
        Ok(None)
    }
}

fn may_visit(url: &Url, confirmed: &HashSet<Origin>) -> bool {
    let is_empty_frame = matches!(url.as_str(), "about:blank" | "about:srcdoc");
    is_empty_frame || (is_web_page(url) && (!is_loopback(url) || confirmed.contains(&url.origin())))
}

fn is_web_page(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https") && !is_served_by_tauri(url)
}

/// On Windows, a protocol is at `http://PROTOCOL.localhost`. But the web view hands Tauri every
/// request that starts with `http://PROTOCOL.`, whatever follows.
fn is_served_by_tauri(url: &Url) -> bool {
    let name = url.domain().unwrap_or_default();
    name.split_once('.').is_some_and(|(first, rest)| {
        let is_local = rest.trim_end_matches('.') == "localhost";
        OWN_PROTOCOLS.contains(&first) && (url.scheme() == "http" || is_local)
    })
}

fn is_loopback(url: &Url) -> bool {
    let address = match url.host() {
        Some(url::Host::Ipv4(address)) => address.into(),
        Some(url::Host::Ipv6(address)) => address.to_canonical(),
        Some(url::Host::Domain(name)) => {
            return name.trim_end_matches('.').rsplit('.').next() == Some("localhost");
        }
        None => return false,
    };
    address.is_loopback() || address.is_unspecified()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_preview_visits_the_web_and_only_the_loopback_origins_that_were_opened() {
        let opened = ["http://127.0.0.1:3000", "http://tauri.localhost"];
        let opened = opened.map(|url| Url::parse(url).unwrap().origin()).into();
        let is_allowed = |url| may_visit(&Url::parse(url).unwrap(), &opened);
        for url in [
            "https://example.com/",
            "https://tauri.example.com/",
            "http://127.0.0.1:3000/a",
            "about:blank",
        ] {
            assert!(is_allowed(url), "{url}");
        }
        for url in [
            "http://127.0.0.1:3001/",
            "http://2130706433/",
            "http://0.0.0.0:3000/",
            "http://[::ffff:127.0.0.1]:3000/",
            "http://LOCALHOST.:3000/",
            "http://a.localhost/",
            "http://tauri.localhost/",
            "http://ipc.localhost/execute",
            "http://tauri.example.com/",
            "tauri://localhost/",
            "file:///etc/hostname",
        ] {
            assert!(!is_allowed(url), "{url}");
        }
    }
}
