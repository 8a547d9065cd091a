//! An operation whose operands are all at hand.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::job::{Job, Operand, Operation, Outline, Reveal};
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

        let (mut operands, mut inputs, mut warnings, mut kept) =
            (Vec::new(), Vec::new(), Vec::new(), None);
        for (index, path) in paths.iter().enumerate() {
            let label = path.display().to_string();
            let mut operand = Operand { label, owner: Some(index), tensors: BTreeMap::new() };
            let (RecordFile { records, metadata }, mut own) =
                (files::read_records(path)?, Values::new());
            kept.get_or_insert(metadata);
            for (name, Record { value, .. }) in records {
                let place = files::place(path, &name);
                let tensor = value.to_tensor().at(&place)?;
                let fixed = files::encode(
                    &tensor,
                    &place,
                    options.precision(index),
                    kernels,
                    &mut warnings,
                )?;
                let (dtype, shape, bound) = (fixed.dtype(), fixed.shape().into(), fixed.bound());
                own.insert(Job::input_name(index, &name), fixed.into());
                operand.tensors.insert(name, Outline { dtype, shape, bound });
            }
            operands.push(operand);
            inputs.push(own);
        }
        let (parties, frac_bits) = (options.parties.into(), options.frac_bits);
        let job = Job { operation, parties, frac_bits, reveal: Reveal::To(0), operands };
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
