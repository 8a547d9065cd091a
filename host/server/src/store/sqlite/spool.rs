//! The files of long bytes.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rand::RngExt;

use crate::store::Result;
use crate::store::spool::{Held, Overflow, Place};

pub struct Folder(pub PathBuf);

/// A file that is removed again unless it is kept.
pub struct Provisional(Option<PathBuf>);

struct Growing {
    file: File,
    path: Provisional,
    folder: Arc<Folder>,
}

impl Place for Folder {
    fn create(self: Arc<Self>) -> Result<Box<dyn Overflow>> {
        let path = self.0.join(hex::encode(rand::rng().random::<[u8; 16]>()));
        let file = File::create_new(&path)?;
        Ok(Box::new(Growing { file, path: Provisional(Some(path)), folder: self }))
    }
}

impl Overflow for Growing {
    fn file(&mut self) -> &mut File {
        &mut self.file
    }

    fn finish(self: Box<Self>, _: u64) -> Result<Held> {
        self.file.sync_all()?;
        sync_folder(&self.folder.0)?;
        Ok(Held::File(self.path))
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
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}
