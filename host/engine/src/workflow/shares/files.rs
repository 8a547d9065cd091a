//! Reading and writing tensors and shares, with errors that name the file.

use std::io::Write;
use std::path::Path;

use zeroize::Zeroizing;

use crate::mpc::{Record, RecordFile, Value, Values};
use crate::tensor::{OutputFile, TensorFile};
use crate::{Context, Result, ensure};

pub fn read_records(path: &Path) -> Result<RecordFile> {
    let file = RecordFile::try_from(TensorFile::read(path)?);
    let file = file.at(path.display())?;
    ensure!(Input, !file.records.is_empty(), "{}: the file holds no tensor", path.display());
    Ok(file)
}

/// Says where an error is.
pub fn place(path: &Path, name: &str) -> String {
    format!("{}: tensor {name:?}", path.display())
}

/// A file of shares, which only its owner can read. Nothing is in place until it is committed.
pub struct ShareFile<'a> {
    path: &'a Path,
    file: OutputFile,
}

impl<'a> ShareFile<'a> {
    pub fn create(path: &'a Path) -> Result<Self> {
        ensure!(
            Options,
            !TensorFile::is_numpy(path),
            "{}: only safetensors can hold a share",
            path.display()
        );
        Ok(Self { path, file: OutputFile::create_private(path).at(path.display())? })
    }

    pub fn write(mut self, shares: RecordFile) -> Result<Self> {
        let bytes = Zeroizing::new(TensorFile::try_from(shares)?.to_safetensors()?);
        self.file.write_all(&bytes).at(self.path.display())?;
        Ok(self)
    }

    pub fn commit(self) -> Result<()> {
        self.file.commit().at(self.path.display())
    }
}

pub fn records_of(values: Values) -> RecordFile {
    let records = values.into_iter().map(|(name, value)| (name, Record::new(value))).collect();
    RecordFile { records, ..RecordFile::default() }
}

/// Decodes every value and gradient, and writes them.
pub fn write_plain(mut file: RecordFile, path: &Path) -> Result<()> {
    for (name, record) in &mut file.records {
        for value in [&mut record.value].into_iter().chain(&mut record.gradient) {
            *value = Value::Plain(value.to_tensor().at(place(path, name))?);
        }
    }
    Ok(TensorFile::try_from(file)?.write(path)?)
}
