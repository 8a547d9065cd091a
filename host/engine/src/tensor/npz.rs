//! NumPy's `.npz` format: a zip archive of `.npy` files, stored or deflated.

use std::io::{Read, Seek, Write};

use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::file::expect_end;
use super::{Error, TensorFile, npy};

pub fn open<R: Read + Seek>(reader: R) -> Result<ZipArchive<R>, Error> {
    ZipArchive::new(reader).map_err(|error| {
        Error::damaged(format_args!("it is cut short or no sound archive ({error})"))
    })
}

/// The place and the name of each array.
pub fn members(archive: &ZipArchive<impl Read + Seek>) -> Result<Vec<(usize, String)>, Error> {
    let names = archive
        .file_names()
        .map(|name| name.map(String::from))
        .collect::<Result<Vec<_>, _>>()
        .map_err(convert)?;
    let mut arrays = Vec::new();
    for (index, entry) in names.iter().enumerate() {
        // What a file manager adds when it zips a folder.
        if entry.ends_with('/') || entry.starts_with("__MACOSX/") || entry.ends_with(".DS_Store") {
            continue;
        }
        let name = entry
            .strip_suffix(".npy")
            .ok_or(Error::Foreign("it is a zip archive of other files"))?;
        arrays.push((index, name.into()));
    }
    Ok(arrays)
}

pub fn read(mut archive: ZipArchive<impl Read + Seek>) -> Result<TensorFile, Error> {
    let (arrays, mut file) = (members(&archive)?, TensorFile::default());
    for (index, name) in &arrays {
        let tensor = archive.by_index(*index).map_err(convert).and_then(|mut member| {
            let tensor = npy::read(&mut member)?;
            // Only its end shows whether its checksum is right.
            expect_end(member).map(|()| tensor)
        });
        file.tensors.insert(name.clone(), tensor.map_err(|error| error.in_tensor(name))?);
    }
    let order = Vec::from_iter(arrays.iter().map(|(_, name)| name.as_str()));
    if order != file.names() || !order.is_sorted() {
        file.set_order(&order);
    }
    Ok(file)
}

pub fn write(file: &TensorFile, writer: impl Write + Seek) -> Result<(), Error> {
    let mut archive = ZipWriter::new(writer);
    let options =
        SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    for name in file.names() {
        archive.start_file(format!("{name}.npy"), options).map_err(convert)?;
        npy::write(&file.tensors[name], &mut archive)?;
    }
    archive.finish().map_err(convert)?;
    Ok(())
}

/// Not a `From`, which would make the zip crate part of the public API.
pub fn convert(error: ZipError) -> Error {
    match error {
        ZipError::Io(error) => error.into(),
        other => Error::damaged(other),
    }
}
