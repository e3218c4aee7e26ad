//! The questions that the page cannot answer.

use std::path::PathBuf;

use async_trait::async_trait;

use zeroize::Zeroizing;

use super::{Host, PreviewWindows, Update};
use crate::problem::{Problem, Result};

/// A front's own dialogs. `None` and `false` mean that the person has declined.
#[async_trait]
pub trait Dialogs: Send + Sync + 'static {
    /// Whether they are in a terminal, to which the page must send the person.
    fn is_terminal(&self) -> bool;
    async fn pick_folder(&self) -> Option<PathBuf>;
    async fn pick_package(&self) -> Option<PathBuf>;
    async fn confirm(&self, question: &str, details: &[String]) -> bool;
    /// Asks for a secret, without showing what is typed.
    async fn ask_secret(&self, question: &str) -> Option<Zeroizing<String>>;
    /// Says that a run waits for the person.
    fn notify(&self, text: &str);
    fn preview_windows(&self) -> Option<&dyn PreviewWindows>;
}

impl Host {
    /// Shows a dialog, unless another is open. A page could otherwise line up a dangerous question
    /// behind a harmless one.
    pub(super) async fn show<T>(&self, dialog: impl Future<Output = Option<T>>) -> Result<T> {
        let turn = self.dialog_turn.try_lock();
        let turn =
            turn.map_err(|_| Problem::new("busy", "another question is open", "answer it first"))?;
        self.tell(Update::State);
        let answer = dialog.await;
        drop(turn);
        self.tell(Update::State);
        answer.ok_or_else(Problem::declined)
    }

    /// Fails unless the person says yes.
    pub(super) async fn confirm(&self, question: &str, details: &[String]) -> Result<()> {
        self.show(async { self.dialogs.confirm(question, details).await.then_some(()) })
            .await
    }
}
