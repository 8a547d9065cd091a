//! A job as a program, and a party's run of it.

use std::collections::BTreeMap;
use std::path::Path;

use super::results::Reading;
use crate::mpc::{self, Party, Program, Traffic, Values};
use crate::tensor::{DType, Tensor, TensorFile, Tensors};
use crate::{Context, Result, Warning};

/// A job that has passed its checks.
pub struct Plan {
    pub(super) program: Program,
    /// The type and the shape of each, and how it is read.
    pub(super) results: BTreeMap<String, (DType, Vec<usize>, Reading)>,
}

impl Plan {
    /// Checks, before any work is spent, that the revealed results could be written.
    pub fn check_writable(&self, path: &Path) -> Result<()> {
        let empty = |(name, &(dtype, ..)): (&String, &(DType, _, _))| {
            Tensor::from_bytes(dtype, &[0], Vec::new()).map(|tensor| (name.clone(), tensor))
        };
        let tensors: Tensors = self.results.iter().map(empty).collect::<Result<_, _>>()?;
        Ok(TensorFile::from(tensors).check_writable(path)?)
    }

    /// The results that keep hardly any precision.
    pub fn warnings(&self) -> impl Iterator<Item = Warning> {
        let frac_bits = self.program.frac_bits();
        self.results.iter().filter_map(move |(name, &(dtype, _, reading))| {
            let Reading::Stated { bound } = reading else { return None };
            let is_coarse =
                dtype.is_float() && frac_bits > 0 && bound * 2f64.powi(frac_bits.into()) < 16.0;
            is_coarse.then(|| Warning::CoarseResult { tensor: name.clone(), bound, frac_bits })
        })
    }

    /// Runs the whole session as `party`. The other hosts do not learn whether its result is refused.
    pub fn run(
        &self,
        mut party: Party<'_>,
        inputs: Values,
    ) -> Result<(Result<Values>, Traffic), mpc::Error> {
        let outputs = match party.run(&self.program, inputs) {
            Err(error) if !error.is_verdict() => return Err(error),
            outputs => outputs,
        };
        let read = |(name, value): (String, _)| {
            let (dtype, ref shape, reading) = self.results[&name];
            reading
                .read(value, dtype, shape)
                .at(format!("result {name:?}"))
                .map(|value| (name, value))
        };
        let traffic = party.finish()?;
        Ok((
            outputs
                .map_err(|error| self.explain(error))
                .and_then(|outputs| outputs.into_iter().map(read).collect()),
            traffic,
        ))
    }

    fn explain(&self, verdict: mpc::Error) -> crate::Error {
        let message = match verdict {
            mpc::Error::Overflow { what, limit } => format!(
                "{what} or an operand overflows the range of {limit:.1e}; {}",
                if self.program.frac_bits() == 0 {
                    "give the operands as floats"
                } else {
                    "leave out option `frac_bits`"
                }
            ),
            mpc::Error::Vanished { what, .. } => format!(
                "{what} is too small beside its operands' largest values to be right; treat their small and large values apart"
            ),
            // The program's own name for an operand would mean nothing to the user.
            _ => format!("an operand is refused: {}", mpc::Error::Unsound),
        };
        crate::Error::new(crate::ErrorKind::Input, message)
    }
}
