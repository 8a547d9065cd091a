//! Reading and writing files so that none is lost. Errors name the file.

mod overwriting;

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use zeroize::Zeroizing;

pub use self::overwriting::{check_out, check_out_tensors, is_of_a_training, training};
use crate::tensor::OutputFile;
use crate::{Context, Result, ensure};

/// About twenty million devices, with the comments that `hushsum provision` writes.
pub const MAX_ROSTER_MIB: u64 = 2048;

/// A file that is over `mib` MiB is refused before any of it is read, unless it is a stream.
pub fn read_up_to(path: &Path, mib: u64) -> io::Result<Vec<u8>> {
    let (file, limit) = (File::open(path)?, mib << 20);
    let stated = file.metadata()?.len();
    let mut bytes = Vec::new();
    if stated <= limit {
        // Growing would leave copies of a key behind.
        bytes.reserve(stated as usize + 4096);
        file.take(limit + 1).read_to_end(&mut bytes)?;
    }
    match stated.max(bytes.len() as u64) <= limit {
        true => Ok(bytes),
        false => Err(io::Error::other(format!("the file is over {mib} MiB"))),
    }
}

/// Makes a folder for keys, unless there is an empty one.
pub fn new_folder(path: &Path) -> Result<()> {
    expect_empty(path)?;
    std::fs::create_dir_all(path).at(path.display())
}

/// Refuses a folder for keys that holds anything.
pub fn expect_empty(folder: &Path) -> Result<()> {
    let is_empty = match folder.read_dir() {
        Err(error) if error.kind() == ErrorKind::NotFound => true,
        entries => entries.at(folder.display())?.next().is_none(),
    };
    ensure!(
        Input,
        is_empty,
        "{}: this is not empty, and keys are never overwritten; use a new folder",
        folder.display()
    );
    Ok(())
}

/// For what cannot be made again. `noun` says what that is.
pub fn expect_new(path: &Path, noun: &str) -> Result<()> {
    let is_new = path.symlink_metadata().is_err();
    ensure!(Input, is_new, "{}: this exists, and {noun} is never overwritten", path.display());
    Ok(())
}

/// The file appears whole or not at all.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    OutputFile::create(path).and_then(|file| file.finish(bytes)).at(path.display())
}

/// Only the file's owner can read it.
pub fn write_private(path: &Path, bytes: &[u8]) -> Result<()> {
    OutputFile::create_private(path).and_then(|file| file.finish(bytes)).at(path.display())
}

/// As [`write_private`], to a new file.
pub fn write_key(path: &Path, bytes: &[u8]) -> Result<()> {
    expect_new(path, "a key")?;
    write_private(path, bytes)
}

/// Enough of a file to tell its kind by.
pub fn start_of(path: &Path) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    File::open(path)?.take(64 << 10).read_to_end(&mut start).map(|_| start)
}

/// Takes UTF-8, or UTF-16 with a byte-order mark, and any line ends. Another encoding can differ
/// from UTF-8 only in a comment.
pub fn decode_text(bytes: &[u8]) -> io::Result<String> {
    let mut text = Zeroizing::new(encoding_rs::UTF_8.decode(bytes).0.into_owned());
    if text.contains('\0') {
        return Err(io::Error::other("this is not a text file"));
    }
    Ok(match text.contains('\r') {
        true => Zeroizing::new(text.replace("\r\n", "\n")).replace('\r', "\n"),
        false => std::mem::take(&mut text),
    })
}
