//! The names of files that usually hold credentials.

use std::ffi::OsStr;

/// Files and folders in which tools keep credentials or history.
const SECRET_NAMES: [&str; 16] = [
    ".aws",
    ".colossus",
    ".dev.vars",
    ".docker",
    ".git-credentials",
    ".gnupg",
    ".hg",
    ".kube",
    ".netrc",
    ".npmrc",
    ".pgpass",
    ".pypirc",
    ".ssh",
    ".svn",
    ".yarnrc.yml",
    "_netrc",
];
const SECRET_ENDINGS: [&str; 4] = [".env", ".jks", ".p12", ".pfx"];

/// Whether a file or a folder with this name usually holds credentials.
pub(crate) fn is_secret_name(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_lowercase();
    name.starts_with(".env")
        || SECRET_NAMES.contains(&&*name)
        || SECRET_ENDINGS.iter().any(|end| name.ends_with(end))
}
