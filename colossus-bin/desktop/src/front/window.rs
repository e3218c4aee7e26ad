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
use url::Position;
use zeroize::Zeroizing;

use super::previews::Previews;
use super::second_start::{self, SecondStarts};
use crate::home::Home;
use crate::host::{Dialogs, Host, PreviewWindows, Update};
use crate::platform::window::{PAGE_URL, ask_secret, show_failure};
use crate::problem::{Problem, Result};
use crate::program::Program;

const WINDOW: &str = "main";

struct SystemDialogs(AppHandle);

pub fn show_window(folder: Option<PathBuf>) -> Result<()> {
    run(folder).inspect_err(|problem| show_failure(&problem.message))
}

fn run(folder: Option<PathBuf>) -> Result<()> {
    let no_window = |cause| {
        Problem::new(
            "config",
            format!("no window can be shown: {cause}"),
            "pass --web",
        )
    };
    let home = Home::open()?;
    let mut context = tauri::generate_context!();
    second_start::name_after_home(&mut context.config_mut().identifier, &home);
    let (single_instance, second_starts) = second_start::listen();

    let commands: fn(Invoke) -> bool = tauri::generate_handler![execute, send_updates];
    let app = tauri::Builder::default()
        .plugin(single_instance)
        .plugin(tauri_plugin_dialog::init())
        .plugin(tauri_plugin_notification::init())
        .invoke_handler(move |call| call.message.webview_ref().label() == WINDOW && commands(call))
        .build(context)
        .map_err(no_window)?;

    let host = Host::open(
        block_on(Program::find(false)),
        SystemDialogs(app.handle().clone()),
    )?;
    block_on(async { host.start_connectors() });
    app.manage(host);
    if let Some(folder) = folder {
        block_on(add_workspace(app.handle(), folder));
    }

    // These are left by a crash. No other Desktop can be using them, since the host has its lock.
    let profiles = home.own.join("previews");
    let _ = std::fs::remove_dir_all(&profiles);
    app.manage(Previews {
        app: app.handle().clone(),
        profiles: profiles.clone(),
    });
    WebviewWindowBuilder::new(&app, WINDOW, WebviewUrl::default())
        .title("Colossus")
        .inner_size(1280.0, 820.0)
        .min_inner_size(720.0, 480.0)
        .data_directory(home.own.join("window"))
        .disable_drag_drop_handler()
        .on_navigation(stays_in_window)
        .on_new_window(|url, _| {
            open_in_browser(&url);
            tauri::webview::NewWindowResponse::Deny
        })
        .build()
        .map_err(no_window)?;
    spawn(answer_second_starts(app.handle().clone(), second_starts));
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

/// Adds a folder that the command line names, or says why it cannot.
async fn add_workspace(app: &AppHandle, folder: PathBuf) {
    if let Err(problem) = app.state::<Arc<Host>>().add_workspace(folder).await {
        app.dialog()
            .message(problem.message)
            .kind(MessageDialogKind::Warning)
            .show(drop);
    }
}

async fn answer_second_starts(app: AppHandle, mut starts: SecondStarts) {
    while let Some(start) = starts.recv().await {
        if let Some(window) = app.get_webview_window(WINDOW) {
            // The system may refuse to move the focus.
            let _ = window.unminimize();
            let _ = window.set_focus();
        }
        if let Some(folder) = start.folder {
            add_workspace(&app, folder).await;
        }
    }
}

/// No other page gets into the window, where it could call commands.
fn stays_in_window(url: &Url) -> bool {
    let is_own = is_own_page(url);
    if !is_own {
        open_in_browser(url);
    }
    is_own
}

fn is_own_page(url: &Url) -> bool {
    // `Url::origin` would not do: it is opaque for a scheme such as `tauri`.
    &url[..Position::BeforePath] == PAGE_URL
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

    async fn ask_secret(&self, question: &str) -> Option<Zeroizing<String>> {
        let (sender, key) = oneshot::channel();
        let question = question.to_owned();
        self.0
            .run_on_main_thread(move || ask_secret(&question, sender))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_exact_origin_of_the_page_is_its_own() {
        let is_own = |rest| is_own_page(&Url::parse(&format!("{PAGE_URL}{rest}")).unwrap());
        for rest in ["", "/", "/index.html#top"] {
            assert!(is_own(rest), "{rest}");
        }
        for rest in [":3000/", ".example.com/", "@example.com/"] {
            assert!(!is_own(rest), "{rest}");
        }
    }
}
