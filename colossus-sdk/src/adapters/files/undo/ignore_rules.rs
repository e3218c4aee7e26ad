//! Git's ignore rules. Each file of rules is read only when a scan lists a folder below it, which
//! it does only for folders that have changed.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder, gitconfig_excludes_path};

pub(super) const IGNORE_FILE: &str = ".gitignore";

/// One file of rules, which is read when it is first needed.
pub(crate) struct IgnoreFile {
    /// The folder at which its patterns start.
    root: PathBuf,
    pub path: PathBuf,
    patterns: OnceCell<Gitignore>,
}

impl IgnoreFile {
    /// Names the `.gitignore` of a folder, which need not exist.
    pub fn in_folder(folder: &Path) -> Self {
        Self::new(folder, folder.join(IGNORE_FILE))
    }

    fn new(root: &Path, path: PathBuf) -> Self {
        Self {
            root: root.into(),
            path,
            patterns: OnceCell::new(),
        }
    }

    fn patterns(&self) -> &Gitignore {
        self.patterns.get_or_init(|| {
            let mut builder = GitignoreBuilder::new(&self.root);
            // Opening a named pipe would wait for ever.
            if self.path.is_file() {
                // As in Git, a line that is no pattern is skipped.
                let _ = builder.add(&self.path);
            }
            builder.build().unwrap_or_else(|_| Gitignore::empty())
        })
    }
}

/// Whether a path is ignored by these files, of which a later one overrides an earlier one.
pub(super) fn is_ignored(files: &[IgnoreFile], path: &Path, is_folder: bool) -> bool {
    let mut verdicts = files
        .iter()
        .rev()
        .map(|file| file.patterns().matched(path, is_folder));
    verdicts
        .find(|verdict| !verdict.is_none())
        .is_some_and(|verdict| verdict.is_ignore())
}

/// Returns the rules from outside the workspace: the user's, the repository's, and those of the
/// folders above it. There are none outside a repository, or if that ignores the workspace.
pub(crate) fn outer_rules(workspace: &Path) -> Vec<IgnoreFile> {
    let mut folders_above = workspace.ancestors();
    let Some(top) = folders_above.find(|folder| folder.join(".git").exists()) else {
        return Vec::new();
    };
    let mut files = Vec::new();
    files.extend(gitconfig_excludes_path().map(|path| IgnoreFile::new(top, path)));
    files.push(IgnoreFile::new(top, top.join(".git/info/exclude")));

    let below_top: Vec<&Path> = workspace
        .ancestors()
        .take_while(|folder| *folder != top)
        .collect();
    for folder in below_top.into_iter().rev() {
        files.extend(folder.parent().map(IgnoreFile::in_folder));
        // A repository may ignore the workspace, as one for a home's dotfiles does. Its rules
        // then do not apply.
        if is_ignored(&files, folder, true) {
            return Vec::new();
        }
    }
    files
}
