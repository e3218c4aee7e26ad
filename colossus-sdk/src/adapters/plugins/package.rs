//! A plugin's files, in memory and within bounds, whichever way they came.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::path::{Component, Path};

use colossus_core::contracts::sha256_hex;
use colossus_core::ports::Signature;
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::{Deserialize, Serialize};

use crate::adapters::keys::is_genuine;
use crate::{Error, ErrorKind, Keys, Result};

pub(super) const MAX_BYTES: usize = 128 << 20;
const MAX_FILES: usize = 20_000;
/// In our extension folder, and no part of the digest that it signs.
const SIGNATURE: &str = "dev.colossus/signature.json";

#[derive(Default)]
pub(crate) struct Package {
    /// By path, with whether each is executable.
    files: BTreeMap<String, (bool, Vec<u8>)>,
    bytes: usize,
}

#[derive(Serialize, Deserialize)]
struct Signed {
    public_key: String,
    signature: String,
}

pub(super) fn refused(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, cause)
}

impl Package {
    /// A folder, or a gzipped tar archive.
    pub fn read(path: &Path) -> Result<Self> {
        let unreadable = |cause| {
            refused(format!("cannot read the plugin {}", path.display()))
                .with_source(cause)
                .with_remedy("name its folder, a .tar.gz archive of that, or oci://HOST/REPOSITORY:TAG")
        };
        let root = path.canonicalize().map_err(unreadable)?;
        if root.is_file() {
            return Self::unpack(std::fs::File::open(root).map_err(unreadable)?);
        }
        let mut package = Self::default();
        // A link is followed, if it stays inside.
        for entry in ignore::WalkBuilder::new(&root)
            .standard_filters(false)
            .follow_links(true)
            .filter_entry(|entry| !is_local_only(entry.file_name()))
            .build()
            .take(10 * MAX_FILES)
        {
            let entry = entry.map_err(|cause| unreadable(io::Error::other(cause)))?;
            let name = entry.path().strip_prefix(&root).unwrap_or(entry.path());
            if !entry.path().canonicalize().map_err(unreadable)?.starts_with(&root) {
                return Err(refused(format!("{} leads out of the plugin", name.display()))
                    .with_remedy("copy what it points to instead"));
            } else if entry.file_type().is_some_and(|kind| kind.is_file()) {
                let file = std::fs::File::open(entry.path()).map_err(unreadable)?;
                package.add(name, is_executable(&file), file)?;
            }
        }
        Ok(package)
    }

    pub fn unpack(archive: impl Read) -> Result<Self> {
        let unreadable =
            |cause| refused("the plugin is not a whole .tar.gz archive of at most 128 MiB").with_source(cause);
        let (mut archive, mut package) =
            (tar::Archive::new(GzDecoder::new(archive).take(2 * MAX_BYTES as u64)), Self::default());
        for entry in archive.entries().map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            let (kind, name) = (entry.header().entry_type(), entry.path().map_err(unreadable)?.into_owned());
            if kind.is_file() {
                package.add(&name, entry.header().mode().is_ok_and(|mode| mode & 0o100 != 0), entry)?;
            } else if !kind.is_dir() && !kind.is_pax_global_extensions() {
                return Err(refused(format!("the archive's {name:?} is a link or a device"))
                    .with_remedy("package the plugin from its folder"));
            }
        }
        // An archive of a folder has that folder's name before everything.
        let top = package
            .files
            .keys()
            .filter_map(|name| name.strip_suffix("plugin.json"))
            .find(|top| package.files.keys().all(|name| name.starts_with(top)));
        let skip = top.filter(|top| top.ends_with('/')).map_or(0, str::len);
        Ok(Self {
            files: package.files.into_iter().map(|(name, file)| (name[skip..].into(), file)).collect(),
            ..package
        })
    }

    fn add(&mut self, path: &Path, is_executable: bool, contents: impl Read) -> Result<()> {
        if path.iter().any(is_local_only) {
            return Ok(());
        }
        let parts = path.components().filter(|part| *part != Component::CurDir).map(|part| match part {
            Component::Normal(name) => {
                name.to_str().filter(|name| !name.contains(|c: char| c.is_control() || c == '\\'))
            }
            _ => None,
        });
        let name = parts
            .collect::<Option<Vec<_>>>()
            .map(|parts| parts.join("/"))
            .filter(|name| (1..=1024).contains(&name.len()));
        let name =
            name.ok_or_else(|| refused(format!("the path {path:?} leads out of the plugin, or is malformed")))?;
        let mut bytes = Vec::new();
        self.bytes += contents
            .take((MAX_BYTES - self.bytes + 1) as u64)
            .read_to_end(&mut bytes)
            .map_err(|cause| refused(format!("cannot read the plugin's {name}")).with_source(cause))?;
        if self.bytes > MAX_BYTES || self.files.len() == MAX_FILES {
            return Err(refused(format!("the plugin is over the limit of 128 MiB or {MAX_FILES} files"))
                .with_remedy("have it fetch large parts into PLUGIN_DATA"));
        }
        self.files
            .insert(name.clone(), (is_executable, bytes))
            .map_or(Ok(()), |_| Err(refused(format!("the archive has {name} twice"))))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.files.keys().map(String::as_str)
    }

    /// A file's text, as people save it.
    pub fn text(&self, name: &str) -> Option<Result<&str>> {
        let text =
            std::str::from_utf8(&self.files.get(name)?.1).map_err(|_| refused(format!("{name} is not UTF-8 text")));
        Some(text.map(|text| text.trim_start_matches('\u{feff}')))
    }

    /// The same for a folder, its archive and its copy in a registry.
    pub fn digest(&self) -> String {
        let files = self.files.iter().filter(|(name, _)| *name != SIGNATURE);
        let lines = files.map(|(name, (is_executable, bytes))| {
            format!("{} {} {name}\n", sha256_hex(bytes), if *is_executable { 755 } else { 644 })
        });
        format!("sha256:{}", sha256_hex(lines.collect::<String>()))
    }

    fn message(&self) -> String {
        format!("colossus.plugin.v1\n{}", self.digest())
    }

    pub fn sign(&mut self, keys: &Keys) {
        let Signature { public_key, bytes } = keys.sign(&self.message());
        let signed = Signed { public_key: hex::encode(public_key), signature: hex::encode(bytes) };
        self.files.insert(SIGNATURE.into(), (false, serde_json::to_vec(&signed).unwrap_or_default()));
    }

    /// The public key that signed it, if any did. A signature that does not fit is an error.
    pub fn signer(&self) -> Result<Option<String>> {
        let Some((_, bytes)) = self.files.get(SIGNATURE) else { return Ok(None) };
        let parse = |Signed { public_key, signature }| {
            Some(Signature {
                public_key: hex::decode(public_key).ok()?.try_into().ok()?,
                bytes: hex::decode(signature).ok()?,
            })
        };
        let signature = serde_json::from_slice(bytes)
            .ok()
            .and_then(parse)
            .filter(|signature| is_genuine(&self.message(), signature));
        let altered = || {
            refused("the plugin's signature does not fit its files")
                .with_remedy("get it again from its publisher or, if it is yours, sign it again")
        };
        signature.map(|signature| Some(hex::encode(signature.public_key))).ok_or_else(altered)
    }

    /// The same files always give the same bytes.
    pub fn archive(&self) -> Result<Vec<u8>> {
        let pack = || {
            let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
            for (name, (is_executable, bytes)) in &self.files {
                let mut header = tar::Header::new_gnu();
                header.set_size(bytes.len() as u64);
                header.set_mode(if *is_executable { 0o755 } else { 0o644 });
                archive.append_data(&mut header, name, &bytes[..])?;
            }
            archive.into_inner()?.finish()
        };
        pack().map_err(|cause| refused("the plugin cannot be archived").with_source(cause))
    }

    /// Into an empty folder.
    #[cfg_attr(not(unix), expect(unused_variables, reason = "only Unix has modes"))]
    pub fn write(&self, root: &Path) -> io::Result<()> {
        self.files.iter().try_for_each(|(name, (is_executable, bytes))| {
            let (path, mut options) = (root.join(name), crate::home::private_file());
            #[cfg(unix)]
            std::os::unix::fs::OpenOptionsExt::mode(&mut options, if *is_executable { 0o700 } else { 0o600 });
            crate::home::create_private_dir(path.parent().unwrap_or(root))?;
            options.create_new(true).open(path)?.write_all(bytes)
        })
    }
}

/// These hold an author's history and secrets, and are never a part of a plugin.
fn is_local_only(name: &std::ffi::OsStr) -> bool {
    name == ".git" || name == ".env" || name == ".env.local"
}

#[cfg_attr(not(unix), expect(unused_variables, reason = "only Unix has modes"))]
fn is_executable(file: &std::fs::File) -> bool {
    #[cfg(unix)]
    return file.metadata().is_ok_and(|found| std::os::unix::fs::MetadataExt::mode(&found) & 0o100 != 0);
    #[cfg(not(unix))]
    false
}
