//! Hands a second start of the window to the Desktop that has the same home.
//!
//! This is only a convenience, and on Linux it needs D-Bus. The home's lock is what keeps a second
//! Desktop out.

use std::path::{Path, PathBuf};

use clap::Parser;
use sha2::{Digest, Sha256};
use tauri::Wry;
use tauri::plugin::TauriPlugin;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::Arguments;
use crate::home::Home;
use crate::platform::default_home;

pub struct SecondStart {
    /// The folder that its command line names.
    pub folder: Option<PathBuf>,
}

/// They wait here until the window is ready.
pub type SecondStarts = UnboundedReceiver<SecondStart>;

/// Gives the app another identifier for each home, since two starts find each other by that.
///
/// The default home keeps the plain one, by which the system knows the app's notifications.
pub fn name_after_home(identifier: &mut String, home: &Home) {
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
    let top = real(&home.top);
    if default_home().is_some_and(|default| real(&default) == top) {
        return;
    }
    let hash = Sha256::digest(top.as_os_str().as_encoded_bytes());
    identifier.push_str(&format!(".home{}", hex::encode(&hash[..8])));
}

/// Returns the plugin that ends this process if it is a second start, and else reports those.
pub fn listen() -> (TauriPlugin<Wry>, SecondStarts) {
    let (sender, starts) = unbounded_channel();
    let plugin = tauri_plugin_single_instance::init(move |_, words, current_folder| {
        let arguments = Arguments::try_parse_from(words).ok();
        let named = arguments.and_then(|arguments| arguments.folder);
        let folder = named.map(|named| Path::new(&current_folder).join(named));
        // Desktop may be ending.
        let _ = sender.send(SecondStart { folder });
    });
    (plugin, starts)
}
