//! Contents and folders on disk, each in a file that is named by its hash. They are compressed
//! and, where the journal is encrypted, encrypted with its key.

use std::collections::HashSet;
use std::fs;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::sync::OnceLock;

use colossus_core::ports::Protection;
use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;
use tempfile::TempDir;

use super::tree::{Content, Folder, Hash, hash_of, parse_hash};
use crate::platform::{sync_files, sync_folder};

const ENCRYPTION_CONTEXT: &[u8] = b"colossus.undo.v1";

/// The folder of copies, in which each is named by its hash.
pub(super) struct Objects {
    pub folder: PathBuf,
    /// The journal's keys, which are known only once the state is open.
    pub keys: OnceLock<Box<dyn Protection>>,
}

impl Objects {
    pub fn has(&self, hash: Hash) -> bool {
        self.path(hash).exists()
    }

    /// Reads an object. It fails if the object does not match its hash.
    pub fn read(&self, hash: Hash) -> io::Result<Vec<u8>> {
        let compressed = self.unseal(fs::read(self.path(hash))?)?;
        let mut bytes = Vec::new();
        DeflateDecoder::new(&compressed[..]).read_to_end(&mut bytes)?;
        if hash_of(&bytes) != hash {
            return Err(damaged("a copy does not match its hash"));
        }
        Ok(bytes)
    }

    pub fn read_folder(&self, hash: Hash) -> io::Result<Folder> {
        postcard::from_bytes(&self.read(hash)?).map_err(|_| damaged("a copy is no folder"))
    }

    /// Begins to add objects. None of them exists before [`Batch::commit`].
    pub fn batch(&self) -> Batch<'_> {
        Batch {
            objects: self,
            staging: None,
            added: HashSet::new(),
        }
    }

    /// Removes every object but these files, and these folders with all that is below them.
    pub fn keep_only(&self, files: HashSet<Hash>, folders: Vec<Hash>) -> io::Result<()> {
        let mut needed = self.reachable_from(folders)?;
        needed.extend(files);
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            match entry.file_name().to_str().and_then(parse_hash) {
                Some(hash) if needed.contains(&hash) => {}
                Some(_) => fs::remove_file(entry.path())?,
                // The batch of a process that died.
                None => fs::remove_dir_all(entry.path())?,
            }
        }
        sync_folder(&self.folder)
    }

    /// Returns the hashes of these folders, and of all that is below them.
    fn reachable_from(&self, mut folders: Vec<Hash>) -> io::Result<HashSet<Hash>> {
        let mut reachable = HashSet::new();
        let mut visited_folders = HashSet::new();
        while let Some(folder) = folders.pop() {
            if !visited_folders.insert(folder) || !self.has(folder) {
                continue;
            }
            reachable.insert(folder);
            for entry in self.read_folder(folder)?.entries {
                match entry.content {
                    Content::File(hash) | Content::Link(hash) => {
                        reachable.insert(hash);
                    }
                    Content::Folder(hash) => folders.push(hash),
                    Content::NotCopied | Content::LeftOut { .. } => {}
                }
            }
        }
        Ok(reachable)
    }

    /// Encrypts bytes for the disk, if there is a key.
    ///
    /// The result is the key's id, which is empty without a key, a line break, and then the bytes.
    pub fn seal(&self, bytes: &[u8]) -> io::Result<Vec<u8>> {
        let Some((keys, key_id)) = self.encryption() else {
            return Ok([b"\n", bytes].concat());
        };
        let encrypted = keys
            .encrypt(ENCRYPTION_CONTEXT, bytes)
            .map_err(io::Error::other)?;
        Ok([key_id.as_bytes(), b"\n", &encrypted].concat())
    }

    /// Reverses [`seal`](Self::seal). It fails if the bytes were sealed with other keys.
    pub fn unseal(&self, mut sealed: Vec<u8>) -> io::Result<Vec<u8>> {
        let key_end =
            memchr::memchr(b'\n', &sealed).ok_or_else(|| damaged("a copy is cut short"))?;
        let key_id = String::from_utf8_lossy(&sealed[..key_end]).into_owned();
        sealed.drain(..=key_end);
        let unsealed = match self.encryption() {
            Some((keys, _)) => keys.decrypt(&key_id, ENCRYPTION_CONTEXT, &sealed),
            None => key_id.is_empty().then_some(sealed),
        };
        unsealed.ok_or_else(|| {
            damaged("its copies were made for a state with other keys, so remove that folder")
        })
    }

    /// Returns the keys and the id of the one that encrypts, if the journal is encrypted.
    fn encryption(&self) -> Option<(&dyn Protection, &str)> {
        let keys = self.keys.get()?;
        Some((&**keys, keys.key_id()?))
    }

    fn path(&self, hash: Hash) -> PathBuf {
        self.folder.join(hex::encode(hash))
    }
}

/// New objects that are being written. They get their names only once they are durable, because a
/// name must never stand for a torn file.
pub(super) struct Batch<'a> {
    objects: &'a Objects,
    staging: Option<TempDir>,
    added: HashSet<Hash>,
}

impl Batch<'_> {
    /// Adds an object, unless the store has it already, and returns its hash.
    pub fn add(&mut self, bytes: &[u8]) -> io::Result<Hash> {
        let hash = hash_of(bytes);
        if self.objects.has(hash) || !self.added.insert(hash) {
            return Ok(hash);
        }
        let staging = match &self.staging {
            Some(staging) => staging,
            None => self.staging.insert(TempDir::new_in(&self.objects.folder)?),
        };
        let mut encoder = DeflateEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(bytes)?;
        let sealed = self.objects.seal(&encoder.finish()?)?;
        fs::write(staging.path().join(hex::encode(hash)), sealed)?;
        Ok(hash)
    }

    /// Makes the new objects durable, and then gives them their names.
    pub fn commit(self) -> io::Result<()> {
        let Some(staging) = &self.staging else {
            return Ok(());
        };
        let staged = |hash: &Hash| staging.path().join(hex::encode(hash));
        sync_files(
            staging.path(),
            &self.added.iter().map(staged).collect::<Vec<_>>(),
        )?;
        for hash in &self.added {
            fs::rename(staged(hash), self.objects.path(*hash))?;
        }
        sync_folder(&self.objects.folder)
    }
}

fn damaged(cause: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause)
}
