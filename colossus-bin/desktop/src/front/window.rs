//! Shows the page in a window of its own, with the system's dialogs.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use tauri::async_runtime::{block_on, spawn};
use tauri::ipc::{Channel, Invoke};
use tauri::{
    AppHandle, Manager, RunEvent, State, Url, WebviewUrl, WebviewWindowBuilder, WindowEvent,
};
use tauri_plugin_dialog::{DialogExt, MessageDialogButtons, MessageDialogKind};
use tauri_plugin_notification::NotificationExt;
use tokio::sync::oneshot;
use zeroize::Zeroizing;

use super::previews::Previews;
use crate::home::Home;
use crate::host::{Dialogs, Host, PreviewWindows, Update};
use crate::problem::{Problem, Result};
use crate::program::Program;

const WINDOW: &str = "main";

struct SystemDialogs(AppHandle);

pub fn show_window(folder: Option<PathBuf>) -> Result<()> {
    let no_window = |cause| {
        Problem::new(
            "config",
            format!("no window can be shown: {cause}"),
            "pass --web",
        )
    };
    let commands: fn(Invoke) -> bool = tauri::generate_handler![execute, send_updates];
    let app = tauri::Builder::default()
        .plugin(tauri_plugin_dialog::init())
        .plugin(tauri_plugin_notification::init())
        .invoke_handler(move |call| call.message.webview_ref().label() == WINDOW && commands(call))
        .build(tauri::generate_context!())
        .map_err(no_window)?;

    let host = Host::open(
        block_on(Program::find(false)),
        SystemDialogs(app.handle().clone()),
    )?;
    if let Some(folder) = folder
        && let Err(problem) = block_on(host.add_workspace(folder))
    {
        app.dialog()
            .message(problem.message)
            .kind(MessageDialogKind::Warning)
            .show(drop);
    }
    app.manage(host);

    // These are left by a crash. No other Desktop can be using them, since the host has its lock.
    let profiles = Home::open()?.own.join("previews");
    let _ = std::fs::remove_dir_all(&profiles);
    app.manage(Previews {
        app: app.handle().clone(),
        profiles: profiles.clone(),
    });
    WebviewWindowBuilder::new(&app, WINDOW, WebviewUrl::default())
        .title("Colossus")
        .inner_size(1280.0, 820.0)
        .min_inner_size(720.0, 480.0)
        .disable_drag_drop_handler()
        .on_navigation(stays_in_window)
        .on_new_window(|url, _| {
            open_in_browser(&url);
            tauri::webview::NewWindowResponse::Deny
        })
        .build()
        .map_err(no_window)?;
    app.run(move |app, event| match event {
        RunEvent::WindowEvent {
            label,
            event: WindowEvent::Destroyed,
            ..
        } if label == WINDOW => app.exit(0),
        RunEvent::Exit => drop(std::fs::remove_dir_all(&profiles)),
        _ => {}
    });
    Ok(())
}

/// No other page gets into the window, where it could call commands.
fn stays_in_window(url: &Url) -> bool {
    let is_own = url.scheme() == "tauri";
    if !is_own {
        open_in_browser(url);
    }
    is_own
}

fn open_in_browser(url: &Url) {
    if matches!(url.scheme(), "http" | "https") {
        // A link that does not open can still be copied.
        let _ = tauri_plugin_opener::open_url(url, None::<&str>);
    }
}

#[tauri::command]
async fn execute(host: State<'_, Arc<Host>>, command: Value) -> Result<Value> {
    host.execute(command).await
}

#[tauri::command]
fn send_updates(host: State<'_, Arc<Host>>, channel: Channel<Update>) {
    let mut updates = host.updates();
    spawn(async move {
        let mut next = Some(Update::Everything);
        while next.is_some_and(|update| channel.send(update).is_ok()) {
            next = updates.next().await;
        }
    });
}

#[async_trait]
impl Dialogs for SystemDialogs {
    fn is_terminal(&self) -> bool {
        false
    }

    async fn pick_folder(&self) -> Option<PathBuf> {
        let (sender, picked) = oneshot::channel();
        let dialog = self.0.dialog().file().set_title("Choose a folder");
        dialog.pick_folder(|folder| drop(sender.send(folder)));
        picked.await.ok()??.into_path().ok()
    }

    async fn pick_package(&self) -> Option<PathBuf> {
        let (sender, picked) = oneshot::channel();
        let dialog = self.0.dialog().file().set_title("Choose a setup package");
        dialog
            .add_filter("Setup packages", &["colossus-setup"])
            .pick_file(|file| drop(sender.send(file)));
        picked.await.ok()??.into_path().ok()
    }

    async fn confirm(&self, question: &str, details: &[String]) -> bool {
        let (sender, answer) = oneshot::channel();
        self.0
            .dialog()
            .message(format!("{question}\n\n{}", details.join("\n")))
            .title("Confirm")
            .kind(MessageDialogKind::Warning)
            .buttons(MessageDialogButtons::OkCancel)
            .show(|is_yes| sender.send(is_yes).unwrap_or_default());
        answer.await.unwrap_or(false)
    }

    async fn ask_key(&self, address: &str) -> Option<Zeroizing<String>> {
        let (sender, key) = oneshot::channel();
        let address = address.to_owned();
        self.0
            .run_on_main_thread(move || super::key_dialog::show(&address, sender))
            .ok()?;
        key.await.ok()
    }

    fn preview_windows(&self) -> Option<&dyn PreviewWindows> {
        Some(self.0.state::<Previews>().inner())
    }

    fn notify(&self, text: &str) {
        let window = self.0.get_webview_window(WINDOW);
        if !window.is_some_and(|window| window.is_focused().unwrap_or(false)) {
            // The page shows a badge in any case.
            let _ = self
                .0
                .notification()
                .builder()
                .title("Colossus")
                .body(text)
                .show();
        }
    }
}
