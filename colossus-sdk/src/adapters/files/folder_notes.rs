//! Tells a model a subfolder's `AGENTS.md` when it first works there.

use std::path::Path;

use colossus_core::gateway::Call;

use super::target::Target;
use crate::config::Mode;
use crate::home::{INSTRUCTIONS_FILE, Links, read_instructions};

impl Target {
    /// Tells the model the instructions of each folder below the workspace on the way to this path.
    /// The run has those of the workspace and of the folders above it already.
    pub fn tell_instructions(&self, call: &Call) {
        let boundary = &self.boundary;
        let Some(links) = boundary
            .options
            .instruction_links
            .filter(|_| call.is_models())
        else {
            return;
        };
        let workspace = &boundary.workspace;
        let top = boundary.options.repository.as_ref().unwrap_or(workspace);
        let is_below = |folder: &&Path| folder.starts_with(top) && !workspace.starts_with(folder);
        let folders: Vec<_> = self.path.ancestors().take_while(is_below).collect();

        for folder in folders.into_iter().rev() {
            let file = folder.join(INSTRUCTIONS_FILE);
            // A dependency's instructions are for its authors.
            if folder.ends_with("node_modules") {
                return;
            }
            if file != self.path && file.symlink_metadata().is_ok() {
                self.note_for(&file, links)
                    .into_iter()
                    .for_each(|note| call.tell(note));
            }
        }
    }

    /// Returns the note with a file's instructions, unless tools may not read it.
    fn note_for(&self, file: &Path, links: Links) -> Option<String> {
        let name = self.boundary.listed(file, "");
        let allowed = self.boundary.clone().resolve(&name, Mode::Read).ok()?;
        let text = match links {
            Links::Follow => read_instructions(&allowed.path, Links::Refuse),
            Links::Refuse => read_instructions(file, links),
        };
        Some(match text {
            Ok(text) => {
                let text = text.filter(|text| !text.trim().is_empty())?;
                let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
                format!(
                    "[Follow {name} for the files in its folder. It says:]\n{}",
                    text.trim()
                )
            }
            Err(error) => format!("[The instructions in {name} were not read: {error}]"),
        })
    }
}
