//! Shows web pages in windows of their own, which can call no command.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use tauri::webview::{NewWindowResponse, PermissionResponse};
use tauri::{AppHandle, Manager, WebviewUrl, WebviewWindowBuilder};
use url::{Host, Origin, Url};

use crate::home::{create_private_folder, random_id};
use crate::host::lock;
use crate::problem::{Problem, Result};

const MAX_PREVIEWS: usize = 8;
/// Where Tauri serves the app's page and its commands, on some systems.
const OWN_HOSTS: [&str; 2] = ["tauri.localhost", "ipc.localhost"];

type Origins = Arc<Mutex<HashSet<Origin>>>;

pub struct Previews {
    app: AppHandle,
    /// The folder of the profiles, which has one for each Workspace.
    profiles: PathBuf,
    /// The origins that the person has opened, by the id of a Workspace.
    opened: Mutex<HashMap<String, Origins>>,
}

impl Previews {
    pub fn new(app: AppHandle, profiles: PathBuf) -> Self {
        Self {
            app,
            profiles,
            opened: Default::default(),
        }
    }

    pub fn open(&self, workspace: &str, url: &Url) -> Result<()> {
        // The lock also keeps two from taking the last place.
        let mut opened = lock(&self.opened);
        // One window is the app's.
        if self.app.webview_windows().len() > MAX_PREVIEWS {
            return Err(Problem::new("busy", "eight previews are open", "close one"));
        }
        let origins = opened.entry(workspace.into()).or_default().clone();
        lock(&origins).insert(url.origin());
        if !may_visit(url, &lock(&origins)) {
            return Err(Problem::invalid(
                "that address is Desktop's own",
                "enter another",
            ));
        }
        let profile = self.profiles.join(workspace);
        create_private_folder(&profile)?;

        let label = format!("preview-{}", random_id()?);
        let window = WebviewWindowBuilder::new(&self.app, label, WebviewUrl::External(url.clone()))
            .title(title_of(url))
            .inner_size(1100.0, 760.0)
            .data_directory(profile)
            .on_navigation(move |url| may_visit(url, &lock(&origins)))
            .on_page_load(|window, page| drop(window.set_title(&title_of(page.url()))))
            .on_new_window(|_, _| NewWindowResponse::Deny)
            .on_download(|_, _| false)
            .on_permission_request(|_, _| PermissionResponse::Deny)
            .build();
        window
            .map(drop)
            .map_err(|cause| Problem::new("failed", cause, "try again"))
    }
}

/// A page cannot choose its title, so it cannot pose as the app.
fn title_of(url: &Url) -> String {
    format!("Preview of {}", url.origin().ascii_serialization())
}

fn may_visit(url: &Url, opened: &HashSet<Origin>) -> bool {
    let is_loopback = match url.host() {
        Some(Host::Domain(name)) => {
            let name = name.trim_end_matches('.');
            if OWN_HOSTS.contains(&name) {
                return false;
            }
            name == "localhost" || name.ends_with(".localhost")
        }
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => {
            let address = address.to_canonical();
            address.is_loopback() || address.is_unspecified()
        }
        // Frames start out so.
        None => return matches!(url.as_str(), "about:blank" | "about:srcdoc"),
    };
    matches!(url.scheme(), "http" | "https") && (!is_loopback || opened.contains(&url.origin()))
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
            "tauri://localhost/",
            "file:///etc/hostname",
        ] {
            assert!(!is_allowed(url), "{url}");
        }
    }
}
