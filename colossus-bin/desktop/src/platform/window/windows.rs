//! The window on Windows, with WebView2. The file `linux` documents each public item.
//!
//! The key dialog is Desktop's own, because the system's takes only 256 characters.

#![allow(unsafe_code, reason = "it calls Windows")]

use std::cell::Cell;
use std::ptr::{null, null_mut};

use windows_sys::Win32::Foundation::{HWND, LPARAM, WPARAM};
use windows_sys::Win32::System::LibraryLoader::GetModuleHandleW;
use windows_sys::Win32::UI::Controls::EM_SETLIMITTEXT;
use windows_sys::Win32::UI::Input::KeyboardAndMouse::GetActiveWindow;
use windows_sys::Win32::UI::WindowsAndMessaging::{
    DialogBoxParamW, EndDialog, GWLP_USERDATA, GetDlgItem, GetWindowLongPtrW, GetWindowTextLengthW,
    GetWindowTextW, IDCANCEL, IDOK, MB_ICONERROR, MessageBoxW, SendDlgItemMessageW,
    SetDlgItemTextW, SetWindowLongPtrW, SetWindowTextW, WM_COMMAND, WM_INITDIALOG,
};
use zeroize::Zeroizing;

use super::{SECRET_NOTE, SECRET_TITLE, SecretAnswer};
use crate::platform::system::wide;

pub const PAGE_URL: &str = "http://tauri.localhost";
pub const HAS_PROFILE_FOLDERS: bool = true;

// The numbers of the dialog and its parts in `windows.rc`.
const KEY_DIALOG: usize = 100;
const QUESTION: i32 = 101;
const NOTE: i32 = 102;
const FIELD: i32 = 103;

/// What an open key dialog shows, and where it puts the key.
struct KeyRequest {
    question: String,
    answer: Cell<Option<SecretAnswer>>,
}

pub fn show_failure(message: &str) {
    let title = wide("Colossus cannot start");
    let message = wide(message);
    // SAFETY: Both texts end with a zero, and the box needs no owner.
    unsafe { MessageBoxW(null_mut(), message.as_ptr(), title.as_ptr(), MB_ICONERROR) };
}

pub fn ask_secret(question: &str, answer: SecretAnswer) {
    // SAFETY: The call takes no argument.
    let owner = unsafe { GetActiveWindow() } as usize;
    let request = KeyRequest {
        question: question.into(),
        answer: Cell::new(Some(answer)),
    };
    // A dialog runs a loop of messages until it closes, which must not be inside Tauri's own.
    std::thread::spawn(move || {
        // SAFETY: A resource's number can stand for its name, and Windows checks the owner's
        // handle. The call returns only when the dialog is gone, so `request` outlives that.
        unsafe {
            DialogBoxParamW(
                GetModuleHandleW(null()),
                std::ptr::without_provenance(KEY_DIALOG),
                owner as HWND,
                Some(handle_message),
                &raw const request as LPARAM,
            )
        };
    });
}

/// Handles a message to the key dialog. Returns 0 for one that is left to Windows.
///
/// # Safety
///
/// The dialog's parameter must point to a [`KeyRequest`] that outlives it.
unsafe extern "system" fn handle_message(
    dialog: HWND,
    message: u32,
    word: WPARAM,
    parameter: LPARAM,
) -> isize {
    // The lower half says which part of the dialog has sent a command.
    let sender = i32::from(word as u16);
    match (message, sender) {
        (WM_INITDIALOG, _) => {
            // SAFETY: The dialog exists, and this value of a window is for its program's use.
            unsafe { SetWindowLongPtrW(dialog, GWLP_USERDATA, parameter) };
            // SAFETY: This message carries the dialog's parameter.
            let request = unsafe { &*(parameter as *const KeyRequest) };
            prepare(dialog, &request.question);
        }
        (WM_COMMAND, IDOK) => {
            // SAFETY: The value is the dialog's parameter, which was stored above.
            let request =
                unsafe { &*(GetWindowLongPtrW(dialog, GWLP_USERDATA) as *const KeyRequest) };
            if let Some(answer) = request.answer.take() {
                let _ = answer.send(read_key(dialog));
            }
            close(dialog);
        }
        (WM_COMMAND, IDCANCEL) => close(dialog),
        _ => return 0,
    }
    1
}

fn prepare(dialog: HWND, question: &str) {
    // SAFETY: The text ends with a zero, and is copied.
    unsafe { SetWindowTextW(dialog, wide(SECRET_TITLE).as_ptr()) };
    set_text(dialog, QUESTION, question);
    set_text(dialog, NOTE, SECRET_NOTE);
    // The usual limit would cut a long key short in silence. The vault refuses one instead.
    // SAFETY: This message takes no pointer.
    unsafe { SendDlgItemMessageW(dialog, FIELD, EM_SETLIMITTEXT, 0, 0) };
}

fn set_text(dialog: HWND, part: i32, text: &str) {
    // SAFETY: The text ends with a zero, and is copied.
    unsafe { SetDlgItemTextW(dialog, part, wide(text).as_ptr()) };
}

fn read_key(dialog: HWND) -> Zeroizing<String> {
    // SAFETY: Windows checks a window's handle.
    let field = unsafe { GetDlgItem(dialog, FIELD) };
    // SAFETY: Windows checks a window's handle.
    let capacity = unsafe { GetWindowTextLengthW(field) } + 1;
    let mut units = Zeroizing::new(vec![0; capacity as usize]);
    // SAFETY: The buffer has the capacity that is given.
    let length = unsafe { GetWindowTextW(field, units.as_mut_ptr(), capacity) };
    Zeroizing::new(String::from_utf16_lossy(&units[..length as usize]))
}

fn close(dialog: HWND) {
    set_text(dialog, FIELD, "");
    // SAFETY: This is called while the dialog handles a message.
    unsafe { EndDialog(dialog, 0) };
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::sync::oneshot;
    use windows_sys::Win32::UI::Controls::{EM_GETPASSWORDCHAR, EM_REPLACESEL};
    use windows_sys::Win32::UI::WindowsAndMessaging::{
        FindWindowW, GetDlgItemTextW, IsWindowVisible, SendMessageW,
    };

    use super::*;

    const ADDRESS: &str = "https://models.example.com/v1";

    fn wait_for_dialog() -> HWND {
        for _ in 0..600 {
            std::thread::sleep(Duration::from_millis(100));
            // SAFETY: The title ends with a zero, and the class may be null.
            let dialog = unsafe { FindWindowW(null(), wide(SECRET_TITLE).as_ptr()) };
            // SAFETY: Windows checks a window's handle.
            if unsafe { IsWindowVisible(dialog) } != 0 {
                return dialog;
            }
        }
        panic!("no dialog has opened");
    }

    /// Pastes a key into a new dialog, presses a button, and returns the answer.
    fn enter(key: &str, button: i32) -> Option<Zeroizing<String>> {
        let (sender, answer) = oneshot::channel();
        ask_secret(ADDRESS, sender);
        let dialog = wait_for_dialog();

        let mut question = [0; 100];
        // SAFETY: The buffer has the capacity that is given.
        unsafe { GetDlgItemTextW(dialog, QUESTION, question.as_mut_ptr(), 100) };
        assert!(String::from_utf16_lossy(&question).contains(ADDRESS));
        // SAFETY: This message takes no pointer.
        let mask = unsafe { SendDlgItemMessageW(dialog, FIELD, EM_GETPASSWORDCHAR, 0, 0) };
        assert_ne!(mask, 0);

        let key = wide(key);
        // SAFETY: This message takes a text that ends with a zero.
        unsafe { SendDlgItemMessageW(dialog, FIELD, EM_REPLACESEL, 0, key.as_ptr() as LPARAM) };
        // SAFETY: This message takes no pointer.
        unsafe { SendMessageW(dialog, WM_COMMAND, button as WPARAM, 0) };
        answer.blocking_recv().ok()
    }

    #[test]
    fn the_key_dialog_shows_the_address_and_takes_a_masked_key_of_64_kib() {
        assert!(enter("unsent", IDCANCEL).is_none());
        let key = "k".repeat(64 << 10);
        assert!(enter(&key, IDOK).is_some_and(|entered| *entered == key));
    }
}
