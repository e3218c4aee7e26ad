//! Shows web pages in windows of their own, which can call no command.

use std::path::PathBuf;

use tauri::webview::{NewWindowResponse, PermissionResponse};
use tauri::{AppHandle, Manager, WebviewUrl, WebviewWindow, WebviewWindowBuilder};
use url::Url;

use crate::home::{create_private_folder, random_id};
use crate::host::PreviewWindows;
use crate::platform::window::HAS_PROFILE_FOLDERS;
use crate::problem::{Problem, Result};

const MAX_PREVIEWS: usize = 8;
const LABEL_PREFIX: &str = "preview-";

pub struct Previews {
    pub app: AppHandle,
    /// The folder of the profiles, which has one for each Workspace.
    pub profiles: PathBuf,
}

impl Previews {
    fn windows(&self) -> impl Iterator<Item = WebviewWindow> {
        let all = self.app.webview_windows().into_values();
        all.filter(|window| window.label().starts_with(LABEL_PREFIX))
    }
}

impl PreviewWindows for Previews {
    fn open(
        &self,
        workspace: &str,
        url: &Url,
        may_visit: Box<dyn Fn(&Url) -> bool + Send>,
    ) -> Result<()> {
        if self.windows().count() >= MAX_PREVIEWS {
            return Err(Problem::new("busy", "eight previews are open", "close one"));
        }
        let profile = self.profiles.join(workspace);
        create_private_folder(&profile)?;

        let label = format!("{LABEL_PREFIX}{}", random_id()?);
        let window = WebviewWindowBuilder::new(&self.app, label, WebviewUrl::External(url.clone()))
            .title(title_of(url))
            .inner_size(1100.0, 760.0)
            .data_directory(profile)
            // Where the folder has no effect, the preview would get the app's own lasting profile.
            .incognito(!HAS_PROFILE_FOLDERS)
            .on_navigation(may_visit)
            .on_page_load(|window, page| drop(window.set_title(&title_of(page.url()))))
            .on_new_window(|_, _| NewWindowResponse::Deny)
            .on_download(|_, _| false)
            .on_permission_request(|_, _| PermissionResponse::Deny)
            .build();
        window
            .map(drop)
            .map_err(|cause| Problem::new("failed", cause, "try again"))
    }

    fn close_all(&self) {
        for window in self.windows() {
            // It may have been closed meanwhile.
            let _ = window.destroy();
        }
    }
}

/// A page cannot choose its title, so it cannot pose as the app.
fn title_of(url: &Url) -> String {
    format!("Preview of {}", url.origin().ascii_serialization())
}
