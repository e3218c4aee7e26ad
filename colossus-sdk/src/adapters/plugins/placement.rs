//! Finds an installed plugin's files, and gives its servers their folders.

use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use colossus_core::contracts::{Error, ErrorKind, Result};

use super::failure::cannot_write;
use super::folder::Audience;
use super::info::{Installation, PluginInfo};
use super::package::Package;
use crate::adapters::process::server::Program;
use crate::config::variables::expand_known;
use crate::home::{InstalledRecords, create_private_dir};

/// Where an installed plugin is, and where one of its servers starts.
#[derive(Clone)]
pub(crate) struct Placement {
    /// The plugin's folder in the home, which holds its files and its data.
    pub(super) folder: PathBuf,
    digest: String,
    /// The server's working folder, as the plugin declares it.
    pub cwd: Option<String>,
    /// The host's variables that the plugin's servers may be given.
    pub variables: Vec<String>,
}

impl Placement {
    pub fn of(installed: &InstalledRecords<Installation>, info: &PluginInfo) -> Result<Self> {
        Ok(Self {
            folder: installed.folder(&info.id)?,
            digest: info.digest.clone(),
            cwd: None,
            variables: Vec::new(),
        })
    }

    /// Returns the folder of the plugin's own files, which is named after their digest.
    pub fn root(&self) -> PathBuf {
        self.folder.join(self.digest.replace(':', "-"))
    }

    /// Reads the plugin's files. It fails unless they are still those that were installed.
    pub fn package(&self) -> Result<Package> {
        let root = self.root();
        match Package::read(&root, Audience::Local) {
            Ok(package) if package.digest() == self.digest => Ok(package),
            _ => {
                let root = root.display();
                let cause = format!("the files in {root} are not those that were installed");
                Err(Error::new(ErrorKind::Tool, cause).with_remedy("install the plugin again"))
            }
        }
    }

    /// Fills in a declared command's variables, and gives it the plugin's folders.
    ///
    /// It blocks while it checks the plugin's files, and fails if they have changed.
    pub fn prepare_program(&self, mut program: Program, workspace: &Path) -> Result<Program> {
        self.package()?;
        let root = self.root();
        let data = self.folder.join("data");
        let root_text = root.to_string_lossy().into_owned();
        let data_text = data.to_string_lossy().into_owned();
        let workspace_text = workspace.to_string_lossy().into_owned();
        let folders = [
            ("PLUGIN_ROOT", &root_text),
            ("PLUGIN_DATA", &data_text),
            ("CLAUDE_PLUGIN_ROOT", &root_text),
            ("CLAUDE_PLUGIN_DATA", &data_text),
            ("CLAUDE_PROJECT_DIR", &workspace_text),
        ];
        let expand = |text: &str| {
            expand_known(text, |variable| {
                let (_, folder) = folders.iter().find(|(name, _)| *name == variable.name)?;
                Some(folder.to_string())
            })
        };

        let cwd = root.join(expand(self.cwd.as_deref().unwrap_or_default()));
        create_private_dir(&data).map_err(|cause| cannot_write(&data, cause))?;
        create_if_inside(&data, &cwd).map_err(|cause| cannot_write(&cwd, cause))?;
        program.cwd = Some(cwd);

        if let Some(command) = program.argv.first_mut()
            && let Some(inside) = command.strip_prefix("./")
        {
            *command = root.join(inside).to_string_lossy().into_owned();
        }
        for text in program.argv.iter_mut().chain(program.env.values_mut()) {
            *text = expand(text);
        }
        program
            .env
            .extend(folders.map(|(name, folder)| (name.into(), folder.clone())));
        program.paths = vec![(root, false), (data, true)];
        Ok(program)
    }
}

/// Creates `folder`, if it is below the plugin's `data`.
fn create_if_inside(data: &Path, folder: &Path) -> io::Result<()> {
    match folder.strip_prefix(data) {
        // The server itself may have put links in its data, so this goes through a handle on that.
        Ok(relative) if !relative.as_os_str().is_empty() => {
            Dir::open_ambient_dir(data, cap_std::ambient_authority())?.create_dir_all(relative)
        }
        _ => Ok(()),
    }
}
