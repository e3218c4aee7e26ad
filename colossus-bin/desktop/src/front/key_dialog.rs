//! A masked field of GTK's, so that a key never passes through the page.

use std::cell::Cell;

use gtk::prelude::*;
use gtk::{ButtonsType, DialogFlags, Entry, MessageDialog, MessageType, ResponseType, Window};
use tokio::sync::oneshot;
use zeroize::Zeroizing;

/// Asks for the key of an address. If the person declines, `answer` is dropped.
pub fn show(address: &str, answer: oneshot::Sender<Zeroizing<String>>) {
    let text = format!("The API key for {address}");
    let dialog = MessageDialog::new(
        None::<&Window>,
        DialogFlags::MODAL,
        MessageType::Question,
        ButtonsType::OkCancel,
        &text,
    );
    dialog.set_title("API key");
    dialog.set_secondary_text(Some(
        "It is stored encrypted, and is sent only to that address.",
    ));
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
