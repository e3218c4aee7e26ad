//! What differs between the systems' windows. Each system's file has the same items, and `linux`
//! documents them.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

pub use system::{HAS_PROFILE_FOLDERS, PAGE_URL, ask_secret, show_failure};

/// Where the key dialog sends the key. If the person declines, it is dropped.
pub type SecretAnswer = tokio::sync::oneshot::Sender<zeroize::Zeroizing<String>>;

const SECRET_TITLE: &str = "Secret";
const SECRET_NOTE: &str = "It is never stored as plain text, and is used for nothing else.";
