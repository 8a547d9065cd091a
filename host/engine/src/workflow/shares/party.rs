//! One party's part in an operation between hosts.

use std::path::{Path, PathBuf};

use super::encoding::{Form, Stated};
use super::files::{self, ShareFile};
use super::job::{Job, MOST_BITS, Operand, Operation, Outline, Reveal};
use super::plan::Plan;
use crate::kernel::Kernels;
use crate::mpc::{self, Seat, Value, Values};
use crate::tensor::{DType, Tensor, UNNAMED};
use crate::text::count;
use crate::{Context, Result, Warning, bail, ensure};

/// An operation, as a session's config has it.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "docs/computing.md has the config")]
pub struct OperationConfig {
    pub operation: Operation,
    pub frac_bits: Option<u8>,
    pub reveal: Reveal,
    pub operands: Vec<OperandConfig>,
}

/// One operand of it.
#[derive(Clone, Debug)]
pub struct OperandConfig {
    /// Picks one from a file of several.
    pub tensor: Option<String>,
    /// `None` for shares, whose files say all that.
    pub private: Option<Private>,
}

/// What is public about an operand that one party has whole.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the names say it")]
pub struct Private {
    pub owner: usize,
    pub shape: Vec<usize>,
    pub bound: Option<f64>,
    pub integers: bool,
}

/// A party that has read and checked its files, and has yet to connect.
pub struct Part<'a> {
    /// What every party runs.
    pub plan: Plan,
    /// This party's own.
    pub inputs: Values,
    /// What the user should know.
    pub warnings: Vec<Warning>,
    /// Where its result goes; `None` if it gets none.
    pub out: Option<&'a Path>,
    share_file: Option<ShareFile<'a>>,
}

impl<'a> Part<'a> {
    /// `paths` has a file for each operand that the party owns or has a share of. `place` is what errors
    /// call the `config`.
    pub fn new(
        (config, place): (&OperationConfig, &Path),
        seat: Seat,
        paths: &[PathBuf],
        out: Option<&'a Path>,
        kernels: &Kernels,
    ) -> Result<Self> {
        let wanted = config.operation.operands();
        ensure!(Options, config.operands.len() == wanted, "it takes {}", count(wanted, "operand"));
        let mut loader = Loader {
            config,
            seat,
            kernels,
            warnings: Vec::new(),
            inputs: Values::new(),
            own: Vec::new(),
        };
        let plan = loader.job(paths)?.plan().at(place.display())?;
        let (Loader { inputs, mut warnings, .. }, party, mut share_file) =
            (loader, seat.index(), None);
        warnings.extend(plan.warnings());
        out.iter().try_for_each(|out| crate::files::check_out_tensors(out, paths))?;
        let gets_output = !matches!(config.reveal, Reveal::To(other) if other != party);
        match (out, gets_output) {
            (Some(out), true) if config.reveal == Reveal::None => {
                share_file = Some(ShareFile::create(out)?)
            }
            (Some(out), true) => plan.check_writable(out)?,
            (Some(_), false) => warnings.push(Warning::NoResult { party }),
            (None, true) => {
                bail!(Options, "party {party} gets a result; say with option `out` where it goes")
            }
            (None, false) => (),
        }
        Ok(Self { plan, inputs, warnings, out: out.filter(|_| gets_output), share_file })
    }

    /// Writes what the [plan](Plan::run) has given this party.
    pub fn finish(self, outputs: Values) -> Result<()> {
        match (self.share_file, self.out) {
            (Some(file), _) => file.write(files::records_of(outputs))?.commit(),
            (None, Some(out)) => files::write_plain(files::records_of(outputs), out),
            (None, None) => Ok(()),
        }
    }
}

struct Loader<'a> {
    config: &'a OperationConfig,
    seat: Seat,
    kernels: &'a Kernels,
    warnings: Vec<Warning>,
    inputs: Values,
    /// The tensors that it has whole: their operands, names and places.
    own: Vec<(usize, String, String, Tensor)>,
}

impl Loader<'_> {
    fn job(&mut self, paths: &[PathBuf]) -> Result<Job> {
        let OperationConfig { operation, frac_bits, reveal, ref operands } = *self.config;
        let me = self.seat.index();
        let is_mine =
            |operand: &OperandConfig| operand.private.as_ref().is_none_or(|p| p.owner == me);
        let wanted = operands.iter().filter(|operand| is_mine(operand)).count();
        let files = count(wanted, "file");
        ensure!(Input, paths.len() == wanted, "party {me} needs {files}, and not {}", paths.len());

        let mut paths = paths.iter();
        let operands = operands.iter().enumerate().map(|(index, operand)| {
            let path = is_mine(operand).then(|| paths.next()).flatten();
            self.operand(index, operand, path.map(PathBuf::as_path))
        });
        let operands = operands.collect::<Result<_, _>>()?;
        let job = Job::new(operation, self.seat.parties(), frac_bits, reveal, operands)?;
        for (index, name, place, tensor) in std::mem::take(&mut self.own) {
            let (stated, form) = (
                self.stated(&self.config.operands[index]),
                job.operands[index].tensors[&name].form,
            );
            let value = stated.encode(tensor, form, &place, self.kernels, &mut self.warnings)?;
            self.inputs.insert(Job::input_name(index, &name), value);
        }
        Ok(job)
    }

    fn operand(
        &mut self,
        index: usize,
        config: &OperandConfig,
        path: Option<&Path>,
    ) -> Result<Operand> {
        let (label, owner) =
            (["[a]", "[b]"][index].into(), config.private.as_ref().map(|p| p.owner));
        let mut operand = Operand { label, owner, tensors: Default::default() };
        let public_name = config.tensor.as_deref().unwrap_or(UNNAMED);
        if let Some(Private { shape, integers, .. }) = &config.private {
            // The others do not know its type, so it counts as the widest of its kind.
            let dtype = if *integers { DType::I64 } else { DType::F64 };
            let outline = Outline {
                dtype,
                shape: shape.clone(),
                form: self.stated(config).form(dtype, MOST_BITS),
            };
            operand.tensors.insert(public_name.into(), outline);
        }
        let Some(path) = path else { return Ok(operand) };

        for (name, value) in pick(path, config)? {
            let place = files::place(path, &name);
            if let Some(Private { shape: wanted, integers, .. }) = &config.private {
                let tensor = value.to_tensor().at(&place)?;
                let shape = tensor.shape();
                ensure!(
                    Input,
                    shape == wanted,
                    "{place}: its shape is {shape:?}, but the session's is {wanted:?}"
                );
                ensure!(
                    Input,
                    !(*integers && tensor.dtype().is_float()),
                    "{place}: it holds floats, but the session's are integers"
                );
                self.own.push((index, public_name.into(), place, tensor));
            } else {
                operand.tensors.insert(name.clone(), self.check_share(&value).at(place)?);
                self.inputs.insert(Job::input_name(index, &name), value);
            }
        }
        Ok(operand)
    }

    fn stated(&self, operand: &OperandConfig) -> Stated {
        Stated {
            frac_bits: self.config.frac_bits,
            bound: operand.private.as_ref().and_then(|private| private.bound),
            is_summed: self.config.operation == Operation::Matmul,
        }
    }

    fn check_share(&self, value: &Value) -> Result<Outline, mpc::Error> {
        let Value::Share(share) = value else { return Err(mpc::Error::NotShare) };
        share.check_fits(self.seat, self.config.frac_bits.unwrap_or(share.frac_bits()))?;
        Ok(Outline { dtype: share.dtype(), shape: share.shape().into(), form: Form::of(share) })
    }
}

/// The tensors of the file that the operand means.
fn pick(path: &Path, config: &OperandConfig) -> Result<Values> {
    let mut records = files::read_records(path)?.records;
    if let Some(name) = config.tensor.as_ref().filter(|_| records.keys().ne([UNNAMED])) {
        records.retain(|key, _| key == name);
        ensure!(Input, !records.is_empty(), "{} is missing", files::place(path, name));
    }
    ensure!(
        Input,
        records.len() == 1 || config.private.is_none(),
        "{}: the file has {} tensors; name one in the config, with tensor = \"NAME\"",
        path.display(),
        records.len()
    );
    Ok(records.into_iter().map(|(name, record)| (name, record.value)).collect())
}
