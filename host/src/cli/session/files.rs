//! Reading and writing for these commands, with errors that name the file.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use hushsum::kernel::Kernels;
use hushsum::mpc::{Fixed, Record, RecordFile, Value, Values};
use hushsum::onnx::Model;
use hushsum::tensor::{OutputFile, Tensor, TensorFile};
use zeroize::Zeroizing;

use crate::cli::console::Console;

pub fn read_records(path: &Path) -> anyhow::Result<RecordFile> {
    let file = RecordFile::try_from(TensorFile::read(path)?);
    let file = file.with_context(|| path.display().to_string())?;
    ensure!(!file.records.is_empty(), "{}: the file holds no tensor", path.display());
    Ok(file)
}

/// Says where an error is.
pub fn place(path: &Path, name: &str) -> String {
    format!("{}: tensor {name:?}", path.display())
}

/// Encodes within `bound`, or else within the default one. Warns if that loses most of the tensor.
pub fn encode(
    tensor: &Tensor,
    place: &str,
    (frac_bits, bound): (u8, Option<f64>),
    kernels: &Kernels,
    console: &Console,
) -> anyhow::Result<Fixed> {
    let bound = bound.map_or_else(|| Fixed::bound_for(tensor), Ok);
    let fixed = bound.and_then(|bound| Fixed::encode(tensor, frac_bits, bound, kernels));
    let fixed = fixed.with_context(|| place.to_owned())?;
    let half_unit = 0.5f64.powi(i32::from(frac_bits) + 1);
    let (nonzero, kept) = tensor.values().fold((0, 0), |(nonzero, kept), x| {
        (nonzero + u64::from(x != 0.0), kept + u64::from(x.abs() > half_unit))
    });
    if 2 * kept < nonzero {
        console.warn(format_args!(
            "{place}: {} of its {nonzero} nonzero values round to 0 with {frac_bits} fractional bits",
            nonzero - kept
        ));
    }
    Ok(fixed)
}

/// A file of shares, which only its owner can read. Nothing is in place until it is committed.
pub struct ShareFile<'a> {
    path: &'a Path,
    file: OutputFile,
}

impl<'a> ShareFile<'a> {
    pub fn create(path: &'a Path) -> anyhow::Result<Self> {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let file = match extension.to_str() {
            Some("npy" | "npz") => Err(anyhow!("only safetensors can hold a share")),
            _ => OutputFile::create_private(path).map_err(Into::into),
        };
        Ok(Self { path, file: file.with_context(|| path.display().to_string())? })
    }

    pub fn write(mut self, shares: RecordFile) -> anyhow::Result<Self> {
        let bytes = Zeroizing::new(TensorFile::try_from(shares)?.to_safetensors()?);
        self.file.write_all(&bytes).with_context(|| self.path.display().to_string())?;
        Ok(self)
    }

    pub fn commit(self) -> anyhow::Result<()> {
        self.file.commit().with_context(|| self.path.display().to_string())
    }
}

pub fn records_of(values: Values) -> RecordFile {
    let records = values.into_iter().map(|(name, value)| (name, Record::new(value))).collect();
    RecordFile { records, ..RecordFile::default() }
}

/// Decodes every value and gradient, and writes them.
pub fn write_plain(mut file: RecordFile, path: &Path) -> anyhow::Result<()> {
    for (name, record) in &mut file.records {
        for value in [&mut record.value].into_iter().chain(&mut record.gradient) {
            *value = Value::Plain(value.to_tensor().with_context(|| place(path, name))?);
        }
    }
    Ok(TensorFile::try_from(file)?.write(path)?)
}

pub fn read_model(path: &Path) -> anyhow::Result<Model> {
    Model::read(path).with_context(|| path.display().to_string())
}
