//! A model's file, and the side files that hold its weights.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use super::error::{Error, Result, require};
use super::proto;

/// Protobuf's own limit.
const MAX_FILE: u64 = 2 << 30;

pub fn read(path: &Path) -> Result<Vec<u8>> {
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    if file.metadata()?.len() < MAX_FILE {
        (&file).take(MAX_FILE).read_to_end(&mut bytes)?;
    }
    require!(
        file.metadata()?.len().max(bytes.len() as u64) < MAX_FILE,
        "the file has 2 GiB or more; export its weights to a side file"
    );
    Ok(bytes)
}

/// Tied weights may share their bytes, but a small file must not fill the memory.
const MAX_READINGS: u64 = 4;

/// Moves the values of `tensor` in from its side file, if it has one, which must lie within `folder`.
/// `loaded` has the bytes that each file has given so far.
pub fn load_side_file(
    tensor: &mut proto::Tensor,
    folder: Option<&Path>,
    loaded: &mut BTreeMap<PathBuf, u64>,
) -> Result<()> {
    if tensor.location != 1 {
        return Ok(());
    }
    let entry = |key| {
        tensor.external.iter().find(|entry| entry.key == key).map(|entry| entry.value.as_str())
    };
    // A model that was exported on Windows may have its separators.
    let (location, (_, _, len)) =
        (entry("location").unwrap_or_default().replace('\\', "/"), tensor.outline()?);
    let number = |key, default| entry(key).map_or(Ok(default), |text| text.trim().parse::<u64>());
    let mut read = || {
        let (Ok(offset), Ok(true)) =
            (number("offset", 0), number("length", len as u64).map(|stated| stated == len as u64))
        else {
            return Err(io::Error::other(format!(
                "the place of {:?} in it does not fit that tensor",
                tensor.name
            )));
        };
        let path = find_within(folder, location.as_ref())?;
        let (mut file, mut bytes, loaded) =
            (File::open(&path)?, Vec::new(), loaded.entry(path).or_default());
        let size = file.metadata()?.len();
        if offset.saturating_add(len as u64) <= size {
            *loaded += len as u64;
            if *loaded / MAX_READINGS > size {
                return Err(io::Error::other("too many tensors overlap in it"));
            }
            file.seek(SeekFrom::Start(offset))?;
            bytes.reserve_exact(len);
            file.take(len as u64).read_to_end(&mut bytes)?;
        }
        (bytes.len() == len)
            .then_some(bytes)
            .ok_or_else(|| io::Error::other("it is cut short, or belongs to another export"))
    };
    let bytes = read()
        .map_err(|error| Error::SideFile { path: (&location).into(), cause: error.to_string() })?;
    (tensor.raw, tensor.location, tensor.external) = (bytes.into(), 0, Vec::new());
    Ok(())
}

fn find_within(folder: Option<&Path>, location: &Path) -> io::Result<PathBuf> {
    let outside =
        || io::Error::other("it is outside the model's folder, or a link that leads out of it");
    let folder =
        folder.ok_or_else(|| io::Error::other("a model that is given as bytes has no folder"))?;
    if !location.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        return Err(outside());
    }
    let folder = folder.join(".").canonicalize()?;
    let path = folder.join(location).canonicalize().map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => {
            io::Error::other("it is missing; keep it beside the model, under this name")
        }
        _ => error,
    })?;
    match (path.starts_with(&folder), path.is_file()) {
        (false, _) => Err(outside()),
        (_, false) => Err(io::Error::other("it is no file")),
        _ => Ok(path),
    }
}
