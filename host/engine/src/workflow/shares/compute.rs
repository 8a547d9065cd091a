//! An operation whose operands are all at hand.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::encoding::Stated;
use super::job::{Job, MOST_BITS, Operand, Operation, Outline, Reveal};
use super::{ShareOptions, files};
use crate::kernel::Kernels;
use crate::mpc::{Record, RecordFile, Values};
use crate::text::count;
use crate::{Context, Result, Warning, ensure};

/// An operation in which party 0 has A and gets the result, and party 1 has B.
pub struct Computation<'a> {
    /// What every party runs.
    pub job: Job,
    /// The inputs of each party that has any.
    pub inputs: Vec<Values>,
    /// What the user should know.
    pub warnings: Vec<Warning>,
    metadata: BTreeMap<String, String>,
    out: &'a Path,
}

impl<'a> Computation<'a> {
    /// Reads a file for each operand, and checks that the result can be computed and written to `out`.
    pub fn new(
        operation: Operation,
        paths: &[PathBuf],
        out: &'a Path,
        options: &ShareOptions,
        kernels: &Kernels,
    ) -> Result<Self> {
        let takes = count(operation.operands(), "file");
        ensure!(Options, paths.len() == operation.operands(), "{} takes {takes}", operation.name());
        ensure!(
            Options,
            options.bound.len() <= paths.len(),
            "option `bound` has more numbers than there are files"
        );

        let (mut operands, mut tensors, mut warnings, mut kept) =
            (Vec::new(), Vec::new(), Vec::new(), None);
        for (index, path) in paths.iter().enumerate() {
            let mut operand = Operand {
                label: path.display().to_string(),
                owner: Some(index),
                tensors: BTreeMap::new(),
            };
            let RecordFile { records, metadata } = files::read_records(path)?;
            kept.get_or_insert(metadata);
            for (name, Record { value, .. }) in records {
                let tensor = value.to_tensor().at(files::place(path, &name))?;
                let form = options.precision(index).form(tensor.dtype(), MOST_BITS);
                operand.tensors.insert(
                    name.clone(),
                    Outline { dtype: tensor.dtype(), shape: tensor.shape().into(), form },
                );
                tensors.push((index, name, tensor));
            }
            operands.push(operand);
        }
        let (parties, frac_bits) = (options.parties.into(), options.frac_bits);
        let job = Job::new(operation, parties, frac_bits, Reveal::To(0), operands)?;
        let mut inputs = vec![Values::new(); paths.len()];
        for (index, name, tensor) in tensors {
            let (place, form) =
                (files::place(&paths[index], &name), job.operands[index].tensors[&name].form);
            let stated =
                Stated { is_summed: operation == Operation::Matmul, ..options.precision(index) };
            let value = stated.encode(tensor, form, &place, kernels, &mut warnings)?;
            inputs[index].insert(Job::input_name(index, &name), value);
        }
        let plan = job.plan()?;
        crate::files::check_out_tensors(out, paths)?;
        plan.check_writable(out)?;
        warnings.extend(plan.warnings());
        Ok(Self { job, inputs, warnings, metadata: kept.unwrap_or_default(), out })
    }

    /// Writes party 0's `outputs`, with the first file's metadata and order.
    pub fn finish(self, outputs: Values) -> Result<()> {
        files::write_plain(
            RecordFile { metadata: self.metadata, ..files::records_of(outputs) },
            self.out,
        )
    }
}
