//! Reads Git's configuration files, in the syntax of git-config(1).
//!
//! Git itself is not asked. That would cost every command a process for each repository. A
//! container may also lack Git, while the machine that shares the workspace has it.

use std::io::Read;
use std::iter::Peekable;

use crate::platform;

use std::path::{Path, PathBuf};

const MAX_FILE_BYTES: u64 = 16 << 20;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// The settings whose value is a program that Git starts, as each section with its names. Aliases
/// are left out, because one runs only when the user asks for it by name, as a build script does.
const PROGRAM_SETTINGS: [(&str, &[&str]); 16] = [
    ("core", &["fsmonitor", "editor", "pager", "askpass"]),
    ("core", &["sshcommand", "gitproxy", "alternaterefscommand"]),
    ("credential", &["helper"]),
    ("diff", &["textconv", "command", "external"]),
    ("difftool", &["cmd", "path"]),
    ("filter", &["clean", "smudge", "process"]),
    ("gc", &["recentobjectshook"]),
    ("gpg", &["program", "defaultkeycommand"]),
    ("hook", &["command"]),
    ("interactive", &["difffilter"]),
    ("merge", &["driver"]),
    ("mergetool", &["cmd", "path"]),
    ("remote", &["uploadpack", "receivepack"]),
    ("sequence", &["editor"]),
    ("submodule", &["update"]),
    ("trailer", &["cmd", "command"]),
];

/// One `name = value` line. The names are in lower case, and the section has no subsection.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Setting {
    section: String,
    name: String,
    value: Vec<u8>,
}

impl Setting {
    pub fn is(&self, section: &str, name: &str) -> bool {
        self.section == section && self.name == name
    }

    /// The value as a path. A relative one starts at `folder`.
    pub fn path_from(&self, folder: &Path) -> Option<PathBuf> {
        expand_path(&self.value, folder)
    }

    /// The file that this setting includes, if it is an include in a file of `folder`.
    pub fn included_file(&self, folder: &Path) -> Option<PathBuf> {
        if self.is("include", "path") || self.is("includeif", "path") {
            return self.path_from(folder);
        }
        None
    }

    /// The value, if this setting names a program that Git starts.
    pub fn command_line(&self) -> Option<&[u8]> {
        let is_listed = PROGRAM_SETTINGS
            .iter()
            .any(|(section, names)| self.section == *section && names.contains(&&*self.name));
        // In this section every name is a Git command, and every value its pager.
        if !is_listed && self.section != "pager" {
            return None;
        }
        Some(self.value.strip_prefix(b"!").unwrap_or(&self.value))
    }
}

/// Reads text as a path, in which `~` is the user's home. A relative one starts at `folder`.
pub(super) fn expand_path(text: &[u8], folder: &Path) -> Option<PathBuf> {
    if text.is_empty() {
        return None;
    }
    let path = platform::path_from_bytes(text);
    if platform::is_elsewhere(&path, folder) {
        return None;
    }
    match path.strip_prefix("~") {
        Ok(below_home) => Some(std::env::home_dir()?.join(below_home)),
        Err(_) => Some(folder.join(&path)),
    }
}

/// The configuration files that apply to every repository.
pub(super) fn system_and_user_files() -> Vec<PathBuf> {
    let path_in = |variable| std::env::var_os(variable).map(PathBuf::from);
    let home = std::env::home_dir().unwrap_or_default();
    let config_home = path_in("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config"));
    let mut files = vec![
        "/etc/gitconfig".into(),
        config_home.join("git/config"),
        home.join(".gitconfig"),
    ];
    files.extend(path_in("GIT_CONFIG_SYSTEM"));
    files.extend(path_in("GIT_CONFIG_GLOBAL"));
    files.retain(|file| file.is_absolute());
    files
}

/// The settings of one file, without those that it includes. A file that cannot be read has none.
pub(super) fn read(file: &Path) -> Vec<Setting> {
    parse(&read_bytes(file, MAX_FILE_BYTES).unwrap_or_default())
}

/// Reads up to `limit` bytes of a regular file. Any other kind gives `None`, since a command may
/// have put a FIFO or a link to a device in the file's place.
pub(super) fn read_bytes(file: &Path, limit: u64) -> Option<Vec<u8>> {
    if !file.is_file() {
        return None;
    }
    let opened = platform::reading(true).open(file).ok()?;
    let mut bytes = Vec::new();
    opened.take(limit).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

/// Parses a file's text. What Git would refuse is skipped, because Git then runs nothing at all.
fn parse(text: &[u8]) -> Vec<Setting> {
    let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
    let is_return_before_newline = |at: usize| text[at..].starts_with(b"\r\n");
    let mut bytes = (0..text.len())
        .filter(|&at| !is_return_before_newline(at))
        .map(|at| text[at])
        .peekable();

    let mut section = String::new();
    let mut settings = Vec::new();
    while let Some(&byte) = bytes.peek() {
        match byte {
            b'#' | b';' => skip_line(&mut bytes),
            b'[' => section = read_section(&mut bytes),
            _ if byte.is_ascii_alphabetic() => settings.push(read_setting(&section, &mut bytes)),
            _ => drop(bytes.next()),
        }
    }
    settings
}

fn skip_line(bytes: &mut impl Iterator<Item = u8>) {
    bytes.find(|&byte| byte == b'\n');
}

/// Reads `name = value`, or a name alone.
fn read_setting(section: &str, bytes: &mut Peekable<impl Iterator<Item = u8>>) -> Setting {
    let name = read_name(bytes);
    while bytes.next_if(|byte| b" \t".contains(byte)).is_some() {}
    let value = match bytes.next_if_eq(&b'=') {
        Some(_) => read_value(bytes),
        None => Vec::new(),
    };
    Setting {
        section: section.into(),
        name,
        value,
    }
}

/// Reads the name of a section or a setting, and returns it in lower case.
fn read_name(bytes: &mut Peekable<impl Iterator<Item = u8>>) -> String {
    let mut name = String::new();
    while let Some(byte) = bytes.next_if(|byte| byte.is_ascii_alphanumeric() || *byte == b'-') {
        name.push(char::from(byte.to_ascii_lowercase()));
    }
    name
}

/// Reads `[name]` or `[name "subsection"]`, and returns the name.
fn read_section(bytes: &mut Peekable<impl Iterator<Item = u8>>) -> String {
    bytes.next();
    let name = read_name(bytes);
    let mut is_quoted = false;
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_quoted = !is_quoted,
            b'\\' => drop(bytes.next()),
            b']' if !is_quoted => break,
            _ => {}
        }
    }
    name
}

/// Reads a value to the end of its line, without its quotes, escapes and comment.
fn read_value(bytes: &mut impl Iterator<Item = u8>) -> Vec<u8> {
    let mut value = Vec::new();
    // Outside quotes, white space counts only where something follows it.
    let mut spaces = Vec::new();
    let mut is_quoted = false;
    while let Some(byte) = bytes.next().filter(|&byte| byte != b'\n') {
        if !is_quoted && byte.is_ascii_whitespace() {
            if !value.is_empty() {
                spaces.push(byte);
            }
            continue;
        }
        if !is_quoted && matches!(byte, b'#' | b';') {
            skip_line(bytes);
            break;
        }
        value.append(&mut spaces);
        match byte {
            b'"' => is_quoted = !is_quoted,
            b'\\' => match bytes.next() {
                None | Some(b'\n') => {}
                Some(b'n') => value.push(b'\n'),
                Some(b't') => value.push(b'\t'),
                Some(b'b') => value.push(0x08),
                Some(escaped) => value.push(escaped),
            },
            _ => value.push(byte),
        }
    }
    value
}

#[cfg(all(test, unix))]
mod tests {
    use super::read;

    #[test]
    fn a_file_is_read_as_git_reads_it() {
        let text = "\u{feff}# [core] hooksPath = no\r\n\
                    [CORE] HooksPath = \"a #b\" c\\\r\n d\\t ; comment \\\n\tbare\n\
                    [includeIf \"gitdir:x]\\\"/\"]\n  path=../one\\\\\n\
                    [include]path = ~/two  \n;path = no\n\
                    [alias]\n x = \"[include] path = no\"\n y = last";
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let mut git = std::process::Command::new("git");
        let listed = git
            .args(["config", "--list", "-z", "--file"])
            .arg(file.path())
            .output()
            .unwrap()
            .stdout;
        let listed = String::from_utf8(listed).unwrap();
        let settings = read(file.path());
        assert_eq!((settings.len(), listed.matches('\0').count()), (6, 6));
        for (ours, theirs) in settings.iter().zip(listed.split('\0')) {
            let (key, value) = theirs.split_once('\n').unwrap_or((theirs, ""));
            assert!(
                ours.is(
                    key.split('.').next().unwrap(),
                    key.rsplit('.').next().unwrap()
                ),
                "{ours:?} is not {key}"
            );
            assert_eq!(String::from_utf8_lossy(&ours.value), value);
        }
    }
}
