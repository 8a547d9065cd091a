//! Long bytes on their way into the store: in memory while they are few, and else in a file.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rand::RngExt;

/// Up to here, a row is cheaper than a file and its two syncs.
const MAX_INLINE: usize = 64 << 10;

pub struct Spool {
    folder: Arc<Path>,
    buffer: Vec<u8>,
    file: Option<(File, Provisional)>,
    len: u64,
}

/// Bytes that are ready to be attached. A file is durable by now.
pub enum Staged {
    Inline(Vec<u8>),
    File(Provisional, u64),
}

/// A file that is removed again unless it is kept.
pub struct Provisional(Option<PathBuf>);

impl Spool {
    pub(super) fn new(folder: Arc<Path>) -> Self {
        Self { folder, buffer: Vec::new(), file: None, len: 0 }
    }

    /// Whether so many bytes in all would make it wait for the disk.
    pub fn blocks_at(len: u64) -> bool {
        len > MAX_INLINE as u64
    }

    pub fn push(&mut self, bytes: &[u8]) -> super::Result<()> {
        self.len += bytes.len() as u64;
        let (file, _) = match &mut self.file {
            Some(file) => file,
            None if !Self::blocks_at(self.len) => {
                self.buffer.extend_from_slice(bytes);
                return Ok(());
            }
            None => {
                let path = self.folder.join(hex::encode(rand::rng().random::<[u8; 16]>()));
                self.file.insert((File::create_new(&path)?, Provisional(Some(path))))
            }
        };
        file.write_all(&std::mem::take(&mut self.buffer))?;
        Ok(file.write_all(bytes)?)
    }

    pub fn finish(self) -> super::Result<Staged> {
        let Some((file, path)) = self.file else { return Ok(Staged::Inline(self.buffer)) };
        file.sync_all()?;
        sync_folder(&self.folder)?;
        Ok(Staged::File(path, self.len))
    }
}

impl Provisional {
    pub(super) fn name(&self) -> Option<&str> {
        self.0.as_ref()?.file_name()?.to_str()
    }

    pub(super) fn keep(mut self) {
        self.0 = None;
    }
}

impl Drop for Provisional {
    fn drop(&mut self) {
        // One that stays is swept up at the next start.
        _ = self.0.as_ref().map(fs::remove_file);
    }
}

/// Makes a new name in `folder` durable. Windows has no such call.
pub(super) fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}
