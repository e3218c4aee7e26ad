//! The window on Linux, with GTK and WebKitGTK.

use std::cell::Cell;

use gtk::prelude::*;
use gtk::{ButtonsType, DialogFlags, Entry, MessageDialog, MessageType, ResponseType, Window};
use zeroize::Zeroizing;

use super::{KEY_NOTE, KEY_TITLE, KeyAnswer, key_question};

/// Where Tauri serves the page.
pub const PAGE_URL: &str = "tauri://localhost";
/// Whether a web view can keep its cookies and its storage in a folder that Desktop chooses.
pub const HAS_PROFILE_FOLDERS: bool = true;

/// Shows why the window cannot start, on a system where nobody would see the standard error.
pub fn show_failure(_: &str) {}

/// Asks for the key of an address in a masked field, so that it never passes through the page.
/// It must be called on the main thread.
pub fn ask_key(address: &str, answer: KeyAnswer) {
    let dialog = MessageDialog::new(
        None::<&Window>,
        DialogFlags::MODAL,
        MessageType::Question,
        ButtonsType::OkCancel,
        &key_question(address),
    );
    dialog.set_title(KEY_TITLE);
    dialog.set_secondary_text(Some(KEY_NOTE));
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
