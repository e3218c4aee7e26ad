//! A plugin's files, in memory and within bounds, whichever way they came.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Component, Path};

use colossus_core::contracts::{Result, sha256_hex};
use colossus_core::ports::Signature;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

use super::failure::{cannot_read, invalid_input, too_large};
use super::folder::{self, Audience};
use super::limits::{MAX_BYTES, MAX_FILES};
use crate::adapters::keys::{Keys, is_genuine};
use crate::home::{create_private_dir, decode_text};
use crate::platform;
use crate::platform::RealPath;
use crate::platform::private_file;

/// Where a plugin keeps its signature: in our extension folder, outside the digest that it signs.
const SIGNATURE_PATH: &str = "dev.colossus/signature.json";
/// The manifest of a Claude Code plugin.
pub(super) const CLAUDE_MANIFEST: &str = ".claude-plugin/plugin.json";
const MAX_PATH_BYTES: usize = 1024;
/// The permission bit by which a file's owner may run it.
const EXECUTABLE: u32 = 0o100;

/// All the files of one plugin.
#[derive(Default)]
pub(crate) struct Package {
    /// The files by their paths, which have `/` between their parts.
    files: BTreeMap<String, PackedFile>,
    total_bytes: usize,
}

struct PackedFile {
    is_executable: bool,
    contents: Vec<u8>,
}

impl PackedFile {
    /// Returns the permissions that the file has in an archive and in the digest.
    fn mode(&self) -> u32 {
        if self.is_executable { 0o755 } else { 0o644 }
    }
}

/// The content of the signature's file. Both fields are in hex.
#[derive(Serialize, Deserialize)]
struct SignatureFile {
    public_key: String,
    signature: String,
}

impl Package {
    /// Reads a folder, or a gzipped tar archive.
    ///
    /// An archive is the same for every audience, so that its signature holds.
    pub fn read(path: &Path, audience: Audience) -> Result<Self> {
        let unreadable = |cause| cannot_read(path, cause);
        let root = path.real_path().map_err(unreadable)?;
        if root.is_file() {
            return Self::unpack(File::open(&root).map_err(unreadable)?);
        }
        let mut package = Self::default();
        for name in folder::files(&root, audience)? {
            let file = File::open(root.join(&name)).map_err(unreadable)?;
            package.add(&name, is_executable(&file), file)?;
        }
        if audience == Audience::Public {
            let files = &mut package.files;
            files.retain(|_, file| !folder::is_private_key(&file.contents));
        }
        package.add_missing_manifest(&root)?;
        Ok(package)
    }

    /// Names a Claude Code plugin after its folder if it has no manifest, as that format allows.
    fn add_missing_manifest(&mut self, folder: &Path) -> Result<()> {
        let is_manifest = |name: &str| name == "plugin.json" || name.starts_with(".claude-plugin/");
        let is_prompt = |name: &str| {
            let (top, _) = name.split_once('/').unwrap_or_default();
            ["skills", "commands", "agents"].contains(&top) && name.ends_with(".md")
        };
        if self.names().any(is_manifest) || !self.names().any(is_prompt) {
            return Ok(());
        }
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        let manifest = serde_json::json!({"name": name}).to_string();
        self.add(Path::new(CLAUDE_MANIFEST), false, manifest.as_bytes())
    }

    /// Reads a gzipped tar archive. It fails if that holds anything but files and folders.
    pub fn unpack(archive: impl Read) -> Result<Self> {
        let unreadable = |cause| {
            invalid_input("the plugin is not a whole .tar.gz archive of at most 128 MiB")
                .with_source(cause)
        };
        let mut archive = tar::Archive::new(GzDecoder::new(archive).take(2 * MAX_BYTES as u64));
        let mut package = Self::default();
        for entry in archive.entries().map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            let kind = entry.header().entry_type();
            let name = entry.path().map_err(unreadable)?.into_owned();
            if kind.is_file() {
                let mode = entry.header().mode().unwrap_or_default();
                package.add(&name, mode & EXECUTABLE != 0, entry)?;
            } else if !kind.is_dir() && !kind.is_pax_global_extensions() {
                let cause = format!("the archive's {name:?} is a link or a device");
                return Err(invalid_input(cause).with_remedy("package the plugin from its folder"));
            }
        }
        package.strip_top_folder();
        Ok(package)
    }

    /// Removes the folder's name that an archive of a folder has before every path.
    fn strip_top_folder(&mut self) {
        let top = self
            .names()
            .filter_map(|name| name.strip_suffix("plugin.json"))
            .map(|top| top.strip_suffix(".claude-plugin/").unwrap_or(top))
            .find(|top| self.names().all(|name| name.starts_with(top)));
        let Some(length) = top.filter(|top| top.ends_with('/')).map(str::len) else {
            return;
        };
        self.files = std::mem::take(&mut self.files)
            .into_iter()
            .map(|(name, file)| (name[length..].into(), file))
            .collect();
    }

    fn add(&mut self, path: &Path, is_executable: bool, reader: impl Read) -> Result<()> {
        if path.iter().any(folder::is_local_only) {
            return Ok(());
        }
        let Some(name) = name_in_package(path) else {
            let cause = format!("the path {path:?} leads out of the plugin, or is malformed");
            return Err(invalid_input(cause));
        };

        let bytes_left = MAX_BYTES - self.total_bytes;
        let mut contents = Vec::new();
        let read = reader
            .take(bytes_left as u64 + 1)
            .read_to_end(&mut contents);
        self.total_bytes += read.map_err(|cause| {
            invalid_input(format!("cannot read the plugin's {name}")).with_source(cause)
        })?;
        if self.total_bytes > MAX_BYTES || self.files.len() == MAX_FILES {
            return Err(too_large(&format!("128 MiB or {MAX_FILES} files")));
        }
        if self.has(&name) {
            return Err(invalid_input(format!("the archive has {name} twice")));
        }
        let file = PackedFile {
            is_executable,
            contents,
        };
        self.files.insert(name, file);
        Ok(())
    }

    /// Returns the paths of its files, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.files.keys().map(String::as_str)
    }

    pub fn has(&self, name: &str) -> bool {
        self.files.contains_key(name)
    }

    /// Returns a file's text without a byte order mark, or `None` if there is no such file.
    pub fn text(&self, name: &str) -> Option<Result<String>> {
        let file = self.files.get(name)?;
        Some(match decode_text(&file.contents) {
            Some(text) => Ok(text.trim_start_matches('\u{feff}').into()),
            None => Err(invalid_input(format!("{name} is not UTF-8 text"))),
        })
    }

    /// Hashes the files. A folder, its archive and its copy in a registry have the same digest.
    pub fn digest(&self) -> String {
        let lines: String = self
            .files
            .iter()
            .filter(|(name, _)| *name != SIGNATURE_PATH)
            .map(|(name, file)| {
                format!("{} {:o} {name}\n", sha256_hex(&file.contents), file.mode())
            })
            .collect();
        format!("sha256:{}", sha256_hex(lines))
    }

    fn signed_message(&self) -> String {
        format!("colossus.plugin.v1\n{}", self.digest())
    }

    /// Adds a signature of the digest, in place of any that it had.
    pub fn sign(&mut self, keys: &Keys) {
        let Signature { public_key, bytes } = keys.sign(&self.signed_message());
        let signature = SignatureFile {
            public_key: hex::encode(public_key),
            signature: hex::encode(bytes),
        };
        let file = PackedFile {
            is_executable: false,
            contents: serde_json::to_vec(&signature).unwrap_or_default(),
        };
        self.files.insert(SIGNATURE_PATH.into(), file);
    }

    /// Returns the public key that signed it, if any did. It fails if the signature does not fit.
    pub fn signer(&self) -> Result<Option<String>> {
        let Some(file) = self.files.get(SIGNATURE_PATH) else {
            return Ok(None);
        };
        match parse_signature(&file.contents) {
            Some(signature) if is_genuine(&self.signed_message(), &signature) => {
                Ok(Some(hex::encode(signature.public_key)))
            }
            _ => {
                let error = invalid_input("the plugin's signature does not fit its files");
                let remedy = "get it again from its publisher or, if it is yours, sign it again";
                Err(error.with_remedy(remedy))
            }
        }
    }

    /// Makes a gzipped tar archive. The same files always give the same bytes.
    pub fn archive(&self) -> Result<Vec<u8>> {
        let pack = || {
            let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
            for (name, file) in &self.files {
                let mut header = tar::Header::new_gnu();
                header.set_size(file.contents.len() as u64);
                header.set_mode(file.mode());
                archive.append_data(&mut header, name, &file.contents[..])?;
            }
            archive.into_inner()?.finish()
        };
        pack().map_err(|cause| invalid_input("the plugin cannot be archived").with_source(cause))
    }

    /// Writes the files into an empty folder, for this user only, and makes them durable.
    pub fn write(&self, root: &Path) -> io::Result<()> {
        let mut paths = Vec::new();
        for (name, file) in &self.files {
            let path = root.join(name);
            create_private_dir(path.parent().unwrap_or(root))?;
            let mut written = private_file().create_new(true).open(&path)?;
            platform::set_mode(&written, file.mode() & 0o700)?;
            written.write_all(&file.contents)?;
            paths.push(path);
        }
        platform::sync_files(root, &paths)
    }
}

/// Fails if a digest is `wanted`, with or without its `sha256:`, and the package has another.
pub(crate) fn check_digest(package: &Package, wanted: Option<&str>) -> Result<()> {
    let Some(wanted) = wanted else {
        return Ok(());
    };
    let actual = package.digest();
    let actual_hash = actual.trim_start_matches("sha256:");
    if actual_hash.eq_ignore_ascii_case(wanted.trim_start_matches("sha256:")) {
        return Ok(());
    }
    let cause = format!("the plugin's digest is {actual}, and not {wanted}");
    Err(invalid_input(cause).with_remedy("find out from its publisher why it changed"))
}

/// Writes a path with `/` between its parts. It returns `None` unless the path is a plain one
/// that stays inside the plugin on every system.
fn name_in_package(path: &Path) -> Option<String> {
    let mut parts = Vec::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::Normal(part) => parts.push(part.to_str()?),
            _ => return None,
        }
    }
    let name = parts.join("/");
    let is_plain = !name.contains('\\')
        && !name.contains(char::is_control)
        && platform::path_fault(name.as_ref()).is_none();
    (is_plain && (1..=MAX_PATH_BYTES).contains(&name.len())).then_some(name)
}

fn parse_signature(json: &[u8]) -> Option<Signature> {
    let file: SignatureFile = serde_json::from_slice(json).ok()?;
    Some(Signature {
        public_key: hex::decode(file.public_key).ok()?.try_into().ok()?,
        bytes: hex::decode(file.signature).ok()?,
    })
}

fn is_executable(file: &File) -> bool {
    let marks = file.metadata().ok().as_ref().and_then(platform::marks);
    marks.is_some_and(|marks| marks.mode & EXECUTABLE != 0)
}
