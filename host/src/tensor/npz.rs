//! NumPy's `.npz` format: a zip archive of `.npy` files, stored or deflated.

use std::io::{Read, Seek, Write};

use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::{Error, Tensors, npy};

pub const PICKLE_ADVICE: &str = "it is a pickle, as from torch.save, and loading one runs code; \
    save the state dict with safetensors.torch.save_file";

pub fn read(reader: impl Read + Seek) -> Result<Tensors, Error> {
    let mut archive = ZipArchive::new(reader).map_err(|error| {
        Error::damaged(format_args!("it is cut short or no sound archive ({error})"))
    })?;
    let names = archive
        .file_names()
        .map(|name| name.map(String::from))
        .collect::<Result<Vec<_>, _>>()
        .map_err(convert)?;
    if names.iter().any(|name| name.ends_with("data.pkl")) {
        return Err(Error::Foreign(PICKLE_ADVICE));
    }
    let mut tensors = Tensors::new();
    for (index, entry) in names.iter().enumerate() {
        // What a file manager adds when it zips a folder.
        if entry.ends_with('/') || entry.starts_with("__MACOSX/") || entry.ends_with(".DS_Store") {
            continue;
        }
        let name = entry
            .strip_suffix(".npy")
            .ok_or(Error::Foreign("it is a zip archive of other files"))?;
        let tensor = archive.by_index(index).map_err(convert).and_then(npy::read);
        tensors.insert(name.into(), tensor.map_err(|error| error.in_tensor(name))?);
    }
    Ok(tensors)
}

pub fn write(tensors: &Tensors, writer: impl Write + Seek) -> Result<(), Error> {
    let mut archive = ZipWriter::new(writer);
    let options =
        SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    for (name, tensor) in tensors {
        archive.start_file(format!("{name}.npy"), options).map_err(convert)?;
        npy::write(tensor, &mut archive)?;
    }
    archive.finish().map_err(convert)?;
    Ok(())
}

/// Not a `From`, which would make the zip crate part of the public API.
fn convert(error: ZipError) -> Error {
    match error {
        ZipError::Io(error) => error.into(),
        other => Error::damaged(other),
    }
}
