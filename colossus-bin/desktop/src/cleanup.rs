//! Deletes Desktop's default home, for Windows's uninstaller. The page cannot ask for this.
//!
//! The whole home is examined first, so a refusal leaves all of it.
//!
//! The keyring is left alone, because the home has no entry of its own there. Its journals have no
//! keys, and the one entry that opens its vault also opens the user's other vaults.

use std::fs::Metadata;
use std::io;
use std::path::Path;

use crate::platform;
use crate::problem::{Problem, Result};

/// Deletes the default home, whatever `COLOSSUS_HOME` says.
pub fn remove_default_home() -> Result<()> {
    let home = platform::default_home().filter(|home| home.is_absolute());
    let Some(home) = home.filter(|_| !platform::SHARES_DEFAULT_HOME) else {
        let cause = "Desktop has no default home of its own here";
        return Err(Problem::invalid(cause, "delete its files yourself"));
    };
    remove(&home)
}

/// Deletes a home, unless it has a link, a file that is in use, or another program's data.
fn remove(home: &Path) -> Result<()> {
    match home.symlink_metadata() {
        Err(absent) if absent.kind() == io::ErrorKind::NotFound => return Ok(()),
        _ => {}
    }
    for above in home.ancestors().skip(1) {
        refuse_link(above)?;
    }
    examine(home, home)?;
    std::fs::remove_dir_all(home).map_err(|cause| {
        let cause = format!("{} is not wholly deleted: {cause}", home.display());
        Problem::new("storage", cause, "delete the rest yourself")
    })
}

/// Fails unless a path, and all that is below it, may be deleted.
fn examine(home: &Path, path: &Path) -> Result<()> {
    let metadata = refuse_link(path)?;
    if !path.strip_prefix(home).is_ok_and(belongs_to_desktop) {
        let cause = format!("{} is not Desktop's", path.display());
        return Err(Problem::new("shared", cause, "move it, or keep the home"));
    }
    if metadata.is_dir() {
        for entry in path.read_dir().map_err(|cause| unreadable(path, &cause))? {
            let entry = entry.map_err(|cause| unreadable(path, &cause))?;
            examine(home, &entry.path())?;
        }
    } else if metadata.is_file() {
        examine_file(path)?;
    }
    Ok(())
}

/// Whether Desktop or its sidecars make this path of a home. Whatever is not known is kept.
fn belongs_to_desktop(inside: &Path) -> bool {
    let names: Vec<_> = inside.iter().map(|name| name.to_str()).collect();
    match names[..] {
        [] | [Some("desktop" | "folders"), ..] => true,
        [Some("workspaces" | "memories")] | [Some("workspaces"), _] => true,
        [Some("workspaces"), _, program, ..] | [Some("memories"), program, ..] => {
            program == Some("desktop")
        }
        _ => false,
    }
}

fn examine_file(path: &Path) -> Result<()> {
    let file = platform::open_unshared(path).map_err(|cause| {
        let cause = format!("{} is in use, or cannot be opened: {cause}", path.display());
        Problem::new("busy", cause, "close Colossus, and try again")
    })?;
    match platform::count_names(&file).map_err(|cause| unreadable(path, &cause))? {
        0 | 1 => Ok(()),
        _ => Err(linked(path)),
    }
}

/// Returns a path's metadata, unless it is a link.
fn refuse_link(path: &Path) -> Result<Metadata> {
    let metadata = path.symlink_metadata();
    let metadata = metadata.map_err(|cause| unreadable(path, &cause))?;
    if platform::is_link(&metadata) {
        return Err(linked(path));
    }
    Ok(metadata)
}

fn linked(path: &Path) -> Problem {
    let cause = format!("{} is a link", path.display());
    Problem::new("link", cause, "delete the home yourself")
}

fn unreadable(path: &Path, cause: &io::Error) -> Problem {
    let cause = format!("{} cannot be examined: {cause}", path.display());
    Problem::new("storage", cause, "check its permissions")
}

#[cfg(test)]
mod tests {
    use std::path::PathBuf;

    use tempfile::TempDir;

    use super::*;
    use crate::home::Home;

    const OWN_FILES: [&str; 5] = [
        "desktop/settings.json",
        "desktop/credentials-v1.redb",
        "folders/0a1b",
        "memories/desktop/state.redb",
        "workspaces/0a1b/desktop/state.redb",
    ];

    /// A home that only Desktop has used, in a folder that also has the file `beside`.
    struct UsedHome {
        top: PathBuf,
        home: PathBuf,
        _folder: TempDir,
    }

    impl UsedHome {
        fn new() -> Self {
            let folder = tempfile::tempdir().unwrap();
            let top = folder.path().canonicalize().unwrap();
            let home = top.join("home");
            write(&top.join("beside"));
            for name in OWN_FILES {
                write(&home.join(name));
            }
            Self {
                top,
                home,
                _folder: folder,
            }
        }

        fn assert_refused(&self, path: &Path, kind: &str) {
            let problem = remove(path).unwrap_err();
            assert_eq!(problem.kind, kind, "{}", problem.message);
            for name in OWN_FILES {
                assert!(self.home.join(name).exists(), "{name}");
            }
        }
    }

    fn write(path: &Path) {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, "data").unwrap();
    }

    #[test]
    fn a_home_that_only_desktop_has_used_is_deleted_and_nothing_beside_it() {
        let used = UsedHome::new();
        remove(&used.home).unwrap();
        assert!(!used.home.exists());
        assert!(used.top.join("beside").exists());
        assert!(remove(&used.home).is_ok(), "a missing home is no failure");
    }

    #[test]
    fn the_data_of_the_command_line_or_of_an_app_keeps_the_whole_home() {
        for name in [
            "config.yaml",
            "credentials-v1.redb",
            "memories/cli/state.redb",
            "plugins/installed.json",
            "workspaces/0a1b/cli/state.redb",
            "workspaces/2c3d/apps/com.example.support/state.redb",
        ] {
            let used = UsedHome::new();
            write(&used.home.join(name));
            used.assert_refused(&used.home, "shared");
        }
    }

    #[test]
    fn a_running_desktop_keeps_the_whole_home() {
        let used = UsedHome::new();
        let home = Home {
            top: used.home.clone(),
            own: used.home.join("desktop"),
        };
        let _running = home.lock().unwrap();
        used.assert_refused(&used.home, "busy");
    }

    #[test]
    fn a_hard_link_keeps_the_whole_home() {
        let used = UsedHome::new();
        std::fs::hard_link(used.top.join("beside"), used.home.join("desktop/alias")).unwrap();
        used.assert_refused(&used.home, "link");
    }

    #[test]
    #[cfg(unix)]
    fn a_link_to_the_home_above_it_or_in_it_keeps_the_whole_home() {
        use std::os::unix::fs::symlink;

        let used = UsedHome::new();
        symlink(&used.home, used.top.join("to-home")).unwrap();
        used.assert_refused(&used.top.join("to-home"), "link");

        symlink(&used.top, used.top.join("to-top")).unwrap();
        used.assert_refused(&used.top.join("to-top/home"), "link");

        symlink(&used.top, used.home.join("desktop/out")).unwrap();
        used.assert_refused(&used.home, "link");
    }
}
