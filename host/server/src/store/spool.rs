//! Long bytes on their way into the store: in memory while they are few, and else in a file.

use std::io::Write;
use std::sync::Arc;

use super::Result;
use super::sqlite::Provisional;

/// Up to here, bytes are cheaper in a row, or in an object with others, than by themselves.
const MAX_INLINE: usize = 64 << 10;

pub struct Spool {
    place: Arc<dyn Place>,
    buffer: Vec<u8>,
    file: Option<Box<dyn Overflow>>,
    len: u64,
    checksum: crc32fast::Hasher,
}

/// Bytes that are ready to be attached. A file or an object is durable by now.
pub struct Staged {
    pub(super) held: Held,
    pub(super) len: u64,
    pub(super) checksum: u32,
}

pub(super) enum Held {
    Inline(Vec<u8>),
    File(Provisional),
    #[cfg(feature = "replicas")]
    Object(i64),
}

/// Where a store has its spools overflow.
pub(super) trait Place: Send + Sync {
    fn create(self: Arc<Self>) -> Result<Box<dyn Overflow>>;
}

pub(super) trait Overflow: Send {
    fn file(&mut self) -> &mut std::fs::File;
    fn finish(self: Box<Self>, len: u64) -> Result<Held>;
}

impl Spool {
    pub(super) fn new(place: Arc<dyn Place>) -> Self {
        Self { place, buffer: Vec::new(), file: None, len: 0, checksum: crc32fast::Hasher::new() }
    }

    /// Whether so many bytes in all would make it wait for the disk.
    pub fn blocks_at(len: u64) -> bool {
        len > MAX_INLINE as u64
    }

    pub fn push(&mut self, bytes: &[u8]) -> Result<()> {
        self.len += bytes.len() as u64;
        self.checksum.update(bytes);
        let overflow = match &mut self.file {
            Some(overflow) => overflow,
            None if !Self::blocks_at(self.len) => {
                self.buffer.extend_from_slice(bytes);
                return Ok(());
            }
            None => self.file.insert(self.place.clone().create()?),
        };
        overflow.file().write_all(&std::mem::take(&mut self.buffer))?;
        Ok(overflow.file().write_all(bytes)?)
    }

    pub fn finish(self) -> Result<Staged> {
        let held = self.file.map_or(Ok(Held::Inline(self.buffer)), |file| file.finish(self.len))?;
        Ok(Staged { held, len: self.len, checksum: self.checksum.finalize() })
    }
}
