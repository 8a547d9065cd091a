//! Tensors and parameters in files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use hushsum::mpc::{Record, RecordFile};
use hushsum::tensor::{self, TensorFile};
use hushsum_engine::files::check_out_tensors;
use hushsum_engine::{Context, ensure};
use pyo3::prelude::*;

use crate::calling::call;
use crate::tensors::{Tensors, file};

/// A record's id, tags and description, and whether it is trained.
type Labels = BTreeMap<String, (String, BTreeSet<String>, String, bool)>;

/// Returns the values, the gradients and the labels.
#[pyfunction]
pub fn load(py: Python<'_>, path: PathBuf) -> PyResult<(Tensors, Tensors, Labels)> {
    call(py, "loading", move |_| {
        let RecordFile { records, metadata } =
            RecordFile::try_from(TensorFile::read(&path)?).at(path.display())?;
        let (mut values, mut gradients) =
            (TensorFile { metadata, ..TensorFile::default() }, tensor::Tensors::new());
        let mut labels = Labels::new();
        for (name, Record { id, tags, description, requires_grad, value, gradient, .. }) in records
        {
            for (value, into) in [(Some(value), &mut values.tensors), (gradient, &mut gradients)] {
                let tensor =
                    value.map(|value| value.to_tensor().map_err(|error| error.in_tensor(&name)));
                into.extend(
                    tensor.transpose().at(path.display())?.map(|tensor| (name.clone(), tensor)),
                );
            }
            labels.insert(name, (id, tags, description, requires_grad));
        }
        Ok((Tensors(values), gradients.into(), labels))
    })
}

#[pyfunction]
pub fn save(
    py: Python<'_>,
    path: PathBuf,
    values: &Bound<'_, PyAny>,
    gradients: &Bound<'_, PyAny>,
    mut labels: Labels,
) -> PyResult<()> {
    let (TensorFile { tensors, metadata }, mut gradients) =
        (file(values)?, file(gradients)?.tensors);
    call(py, "saving", move |_| {
        let record = |(name, tensor): (String, tensor::Tensor)| {
            let mut record = Record::new(tensor);
            (record.id, record.tags, record.description, record.requires_grad) =
                labels.remove(&name).unwrap_or_default();
            record.gradient = gradients.remove(&name).map(Into::into);
            (name, record)
        };
        let bare = metadata.len();
        let file = TensorFile::try_from(RecordFile {
            records: tensors.into_iter().map(record).collect(),
            metadata,
        })?;
        ensure!(
            Options,
            file.metadata.len() == bare || !TensorFile::is_numpy(&path),
            "{}: only safetensors can hold gradients, labels and requires_grad",
            path.display()
        );
        check_out_tensors(&path, [])?;
        Ok(file.write(&path)?)
    })
}
