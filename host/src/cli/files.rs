//! The files of a task: its keys and the task itself. Errors name the file.

use std::io::{ErrorKind, Read};
use std::path::Path;

use anyhow::{Context, ensure};
use hushsum::config::read_text;
use hushsum::round::Layout;
pub use hushsum::service::read_task;
use hushsum::service::x25519;
use hushsum::tensor::{OutputFile, Tensors, UNNAMED};
use hushsum_core::keys::PublicKey;

/// A key as it is given on the command line: 64 hexadecimal digits, or a file.
pub fn public_key(argument: &str) -> Result<PublicKey, String> {
    let path = Path::new(argument);
    let digits = argument.trim().bytes().all(|byte| byte.is_ascii_hexdigit());
    let read = || match digits && !path.exists() {
        true => Ok(x25519::public_key(argument)?),
        false => anyhow::Ok(x25519::public_key(&read_text(path)?)?),
    };
    read().map_err(|error| format!("{error:#}"))
}

/// Makes a folder for keys, unless there is an empty one.
pub fn new_folder(path: &Path) -> anyhow::Result<()> {
    expect_empty(path)?;
    std::fs::create_dir_all(path).with_context(|| path.display().to_string())
}

pub fn expect_empty(folder: &Path) -> anyhow::Result<()> {
    let is_empty = match folder.read_dir() {
        Err(error) if error.kind() == ErrorKind::NotFound => true,
        entries => entries.with_context(|| folder.display().to_string())?.next().is_none(),
    };
    ensure!(
        is_empty,
        "{}: this is not empty, and keys are never overwritten; use a new folder",
        folder.display()
    );
    Ok(())
}

/// For what cannot be made again. `noun` says what that is.
pub fn expect_new(path: &Path, noun: &str) -> anyhow::Result<()> {
    let is_new = path.symlink_metadata().is_err();
    ensure!(is_new, "{}: this exists, and {noun} is never overwritten", path.display());
    Ok(())
}

pub fn write(path: &Path, bytes: &[u8]) -> anyhow::Result<()> {
    OutputFile::create(path)
        .and_then(|file| file.finish(bytes))
        .with_context(|| path.display().to_string())
}

/// Only the file's owner can read it.
pub fn write_private(path: &Path, bytes: &[u8]) -> anyhow::Result<()> {
    OutputFile::create_private(path)
        .and_then(|file| file.finish(bytes))
        .with_context(|| path.display().to_string())
}

/// Enough of a file to tell its kind by.
pub fn start_of(path: &Path) -> std::io::Result<Vec<u8>> {
    let mut start = Vec::new();
    std::fs::File::open(path)?.take(64 << 10).read_to_end(&mut start).map(|_| start)
}

/// An unnamed tensor matches a file's only tensor, whatever that is called.
pub fn name_the_only_tensor(tensors: &mut Tensors, layout: &Layout) {
    if let ([only], 1) = (layout.entries(), tensors.len())
        && (only.name == UNNAMED || tensors.contains_key(UNNAMED))
    {
        let tensor = tensors.pop_first().map(|(_, tensor)| (only.name.clone(), tensor));
        tensors.extend(tensor);
    }
}
