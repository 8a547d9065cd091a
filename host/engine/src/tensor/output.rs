//! Files that appear whole or not at all.

use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, is_separator};
use std::sync::{Arc, Weak};

use atomic_write_file::{AtomicWriteFile, OpenOptions};
use parking_lot::Mutex;

/// `None` once it is committed.
type Shared = Mutex<Option<AtomicWriteFile>>;

static UNDER_WAY: Mutex<Vec<Weak<Shared>>> = Mutex::new(Vec::new());

/// The most bytes for which [`OutputFile::discard_all`] has to wait.
const PIECE: usize = 16 << 20;

/// A file that replaces its path when it is committed. Dropped before that, it leaves no trace.
#[derive(Debug)]
pub struct OutputFile(Arc<Shared>);

impl OutputFile {
    /// Starts the file. A symbolic link is followed, and an existing file's mode is kept.
    pub fn create(path: &Path) -> io::Result<Self> {
        Self::open(path, &OpenOptions::new())
    }

    /// The same for a secret: on Unix, only its owner can read it.
    pub fn create_private(path: &Path) -> io::Result<Self> {
        let options = &mut OpenOptions::new();
        #[cfg(unix)]
        {
            use std::os::unix::fs::OpenOptionsExt as _;

            use atomic_write_file::unix::OpenOptionsExt as _;
            options.preserve_mode(false).preserve_owner(false).mode(0o600);
        }
        Self::open(path, options)
    }

    fn open(path: &Path, options: &OpenOptions) -> io::Result<Self> {
        if path == Path::new("-") || path.to_string_lossy().ends_with(is_separator) {
            return Err(io::Error::other("this is not the name of a file"));
        }
        if !path.exists() && !path.is_symlink() {
            return Self::start(path, options);
        }
        // The rename would replace a link, a device or a pipe instead of writing to it.
        let target = path.canonicalize()?;
        if !target.is_file() {
            return Err(io::Error::other("this exists and is not a regular file"));
        }
        Self::start(&target, options)
    }

    fn start(path: &Path, options: &OpenOptions) -> io::Result<Self> {
        let mut all = UNDER_WAY.lock();
        let file = Arc::new(Mutex::new(Some(options.open(path)?)));
        all.retain(|file| file.strong_count() != 0);
        all.push(Arc::downgrade(&file));
        Ok(Self(file))
    }

    /// For a process that a signal is about to end: lets commits finish, and removes what is not
    /// committed. Whoever uses a file after that waits for good.
    pub fn discard_all() {
        let all = UNDER_WAY.lock();
        for file in all.iter().filter_map(Weak::upgrade) {
            let mut file = file.lock();
            *file = None;
            std::mem::forget(file);
        }
        std::mem::forget(all);
    }

    fn with<T>(&self, work: impl FnOnce(&mut AtomicWriteFile) -> io::Result<T>) -> io::Result<T> {
        work(self.0.lock().as_mut().expect("only the commit takes it"))
    }

    /// Makes the contents durable, and puts them in place.
    pub fn commit(self) -> io::Result<()> {
        self.0.lock().take().map_or(Ok(()), AtomicWriteFile::commit)
    }

    /// Writes `bytes`, and commits.
    pub fn finish(mut self, bytes: &[u8]) -> io::Result<()> {
        self.write_all(bytes)?;
        self.commit()
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.with(|file| file.write(&bytes[..bytes.len().min(PIECE)]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.with(Write::flush)
    }
}

impl Seek for OutputFile {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.with(|file| file.seek(position))
    }
}
