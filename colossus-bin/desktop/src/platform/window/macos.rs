//! The window on macOS, with AppKit and WKWebView. The file `linux` documents each item.

use objc2_app_kit::{NSAlert, NSAlertFirstButtonReturn, NSSecureTextField};
use objc2_foundation::{MainThreadMarker, NSSize, NSString, ns_string};
use zeroize::Zeroizing;

use super::{SECRET_NOTE, SECRET_TITLE, SecretAnswer};

pub const PAGE_URL: &str = "tauri://localhost";
/// WKWebView chooses the place itself.
pub const HAS_PROFILE_FOLDERS: bool = false;

pub fn show_failure(message: &str) {
    let Some(main_thread) = MainThreadMarker::new() else {
        return;
    };
    let alert = NSAlert::new(main_thread);
    alert.setMessageText(ns_string!("Colossus cannot start"));
    alert.setInformativeText(&NSString::from_str(message));
    alert.runModal();
}

pub fn ask_secret(question: &str, answer: SecretAnswer) {
    let Some(main_thread) = MainThreadMarker::new() else {
        return;
    };
    let field = NSSecureTextField::new(main_thread);
    field.setFrameSize(NSSize::new(360.0, 24.0));
    field.setUsesSingleLineMode(true);
    field.setPlaceholderString(Some(&NSString::from_str(SECRET_TITLE)));

    let alert = NSAlert::new(main_thread);
    alert.setMessageText(&NSString::from_str(question));
    alert.setInformativeText(&NSString::from_str(SECRET_NOTE));
    alert.addButtonWithTitle(ns_string!("OK"));
    alert.addButtonWithTitle(ns_string!("Cancel"));
    alert.setAccessoryView(Some(&field));
    alert.layout();
    alert.window().setInitialFirstResponder(Some(&field));

    if alert.runModal() == NSAlertFirstButtonReturn {
        let _ = answer.send(Zeroizing::new(field.stringValue().to_string()));
    }
    field.setStringValue(ns_string!(""));
}
