//! The window on Linux, with GTK and WebKitGTK.

use std::cell::Cell;

use gtk::prelude::*;
use gtk::{ButtonsType, DialogFlags, Entry, MessageDialog, MessageType, ResponseType, Window};
use zeroize::Zeroizing;

use super::{SECRET_NOTE, SECRET_TITLE, SecretAnswer};

/// Where Tauri serves the page.
pub const PAGE_URL: &str = "tauri://localhost";
/// Whether a web view can keep its cookies and its storage in a folder that Desktop chooses.
pub const HAS_PROFILE_FOLDERS: bool = true;

/// Shows why the window cannot start, on a system where nobody would see the standard error.
pub fn show_failure(_: &str) {}

/// Asks for a secret in a masked field, so that it never passes through the page.
/// It must be called on the main thread.
pub fn ask_secret(question: &str, answer: SecretAnswer) {
    let dialog = MessageDialog::new(
        None::<&Window>,
        DialogFlags::MODAL,
        MessageType::Question,
        ButtonsType::OkCancel,
        question,
    );
    dialog.set_title(SECRET_TITLE);
    dialog.set_secondary_text(Some(SECRET_NOTE));
    dialog.set_default_response(ResponseType::Ok);
    let field = Entry::builder()
        .visibility(false)
        .activates_default(true)
        .margin(12)
        .build();
    dialog.content_area().add(&field);

    let answer = Cell::new(Some(answer));
    dialog.connect_response(move |dialog, response| {
        if let Some(answer) = answer.take().filter(|_| response == ResponseType::Ok) {
            let _ = answer.send(Zeroizing::new(field.text().into()));
        }
        field.set_text("");
        dialog.close();
    });
    dialog.show_all();
}
