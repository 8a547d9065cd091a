//! Files that appear whole or not at all.

use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, is_separator};

use atomic_write_file::{AtomicWriteFile, OpenOptions};

/// A file that replaces its path when it is committed. Dropped before that, it leaves no trace.
#[derive(Debug)]
pub struct OutputFile(AtomicWriteFile);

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
            return options.open(path).map(Self);
        }
        // The rename would replace a link, a device or a pipe instead of writing to it.
        let target = path.canonicalize()?;
        if !target.is_file() {
            return Err(io::Error::other("this exists and is not a regular file"));
        }
        options.open(target).map(Self)
    }

    /// Makes the contents durable, and puts them in place.
    pub fn commit(self) -> io::Result<()> {
        self.0.commit()
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl Seek for OutputFile {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.0.seek(position)
    }
}
