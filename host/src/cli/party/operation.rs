//! A party in one operation on the hosts' own tensors.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use hushsum::kernel::Kernels;
use hushsum::mpc::{self, Party, Seat, Value, Values};
use hushsum::tensor::{DType, UNNAMED};
use serde_json::json;

use super::Args;
use crate::cli::console::{Console, count};
use crate::cli::session::config::{OperandConfig, OperationConfig, Private};
use crate::cli::session::files::{self, ShareFile};
use crate::cli::session::job::{Job, Operand, Outline, Reveal};
use crate::cli::session::{self, Member};

pub fn run(
    args: &Args,
    member: &Member,
    config: &OperationConfig,
    seat: Seat,
    console: &Console,
) -> anyhow::Result<serde_json::Value> {
    ensure!(
        args.max_requests.is_none() && args.max_values.is_none(),
        "--max-requests and --max-values are for a session whose operation is \"infer\""
    );
    let kernels = args.kernels.open()?;
    let mut loader = Loader { config, seat, kernels: &kernels, console, inputs: Values::new() };
    let plan = loader.job(&args.files)?.plan();
    let plan = plan.with_context(|| args.host.config.display().to_string())?;

    plan.warn_if_coarse(console);
    if let Some(out) = &args.out {
        crate::cli::overwriting::check_tensors(
            out,
            args.files.iter().chain([&args.host.identity, &args.host.config]),
        )?;
    }

    let gets_output = !matches!(config.reveal, Reveal::To(other) if other != seat.index());
    let mut share_file = None;
    match (&args.out, gets_output) {
        (Some(out), true) if config.reveal == Reveal::None => {
            share_file = Some(ShareFile::create(out)?);
        }
        (Some(out), true) => plan.check_writable(out)?,
        (Some(_), false) => {
            console.warn(format_args!("{} gets no result, so -o is unused", member.me))
        }
        (None, true) => bail!("{} gets a result; say with -o where it goes", member.me),
        (None, false) => {}
    }

    let party = Party::new(member.connect(console)?, &kernels)?;
    let spinner = console.spinner("computing");
    let (outputs, traffic) =
        plan.run(party, loader.inputs).map_err(|error| member.explain(error))?;
    spinner.finish_and_clear();

    let out = args.out.as_ref().filter(|_| gets_output);
    match (share_file, out) {
        (Some(file), _) => file.write(files::records_of(outputs))?.commit()?,
        (None, Some(out)) => files::write_plain(files::records_of(outputs), out)?,
        (None, None) => {}
    }
    session::say_sent(console, traffic);
    console.row("round trips", traffic.round_trips);
    out.iter().for_each(|out| console.row("wrote", out.display()));
    Ok(json!({
        "party": seat.index(),
        "bytes_sent": traffic.bytes_sent,
        "round_trips": traffic.round_trips,
        "out": out.map(|out| out.display().to_string()),
    }))
}

/// Reads this party's files, and checks them before it connects.
struct Loader<'a> {
    config: &'a OperationConfig,
    seat: Seat,
    kernels: &'a Kernels,
    console: &'a Console,
    inputs: Values,
}

impl Loader<'_> {
    fn job(&mut self, paths: &[PathBuf]) -> anyhow::Result<Job> {
        let OperationConfig { operation, frac_bits, reveal, ref operands } = *self.config;
        let me = self.seat.index();
        let is_mine =
            |operand: &OperandConfig| operand.private.as_ref().is_none_or(|p| p.owner == me);
        let wanted = operands.iter().filter(|operand| is_mine(operand)).count();
        let files = count(wanted as u64, "file");
        ensure!(paths.len() == wanted, "party {me} needs {files}, and not {}", paths.len());

        let mut paths = paths.iter();
        let operands = operands.iter().enumerate().map(|(index, operand)| {
            let path = is_mine(operand).then(|| paths.next()).flatten();
            self.operand(index, operand, path.map(PathBuf::as_path))
        });
        let operands = operands.collect::<Result<_, _>>()?;
        Ok(Job { operation, parties: self.seat.parties(), frac_bits, reveal, operands })
    }

    fn operand(
        &mut self,
        index: usize,
        config: &OperandConfig,
        path: Option<&Path>,
    ) -> anyhow::Result<Operand> {
        let (label, owner) =
            (["[a]", "[b]"][index].into(), config.private.as_ref().map(|p| p.owner));
        let mut operand = Operand { label, owner, tensors: Default::default() };
        let public_name = config.tensor.as_deref().unwrap_or(UNNAMED);
        if let Some(Private { shape, bound, .. }) = &config.private {
            // The others do not know its type, and f64 loses nothing.
            let outline = Outline { dtype: DType::F64, shape: shape.clone(), bound: *bound };
            operand.tensors.insert(public_name.into(), outline);
        }
        let Some(path) = path else { return Ok(operand) };

        for (name, value) in pick(path, config)? {
            let place = files::place(path, &name);
            let (name, value) = match &config.private {
                Some(private) => (public_name, self.encode(&value, private, &place)?),
                None => {
                    let outline = self.check_share(&value).context(place)?;
                    operand.tensors.insert(name.clone(), outline);
                    (&*name, value)
                }
            };
            self.inputs.insert(Job::input_name(index, name), value);
        }
        Ok(operand)
    }

    fn encode(&self, value: &Value, private: &Private, place: &str) -> anyhow::Result<Value> {
        let (tensor, wanted) = (value.to_tensor().context(place.to_owned())?, &private.shape);
        let shape = tensor.shape();
        ensure!(
            shape == wanted,
            "{place}: its shape is {shape:?}, but the session's is {wanted:?}"
        );
        let precision = (self.config.frac_bits, Some(private.bound));
        files::encode(&tensor, place, precision, self.kernels, self.console).map(Value::from)
    }

    fn check_share(&self, value: &Value) -> Result<Outline, mpc::Error> {
        let Value::Share(share) = value else { return Err(mpc::Error::NotShare) };
        share.check_fits(self.seat, self.config.frac_bits)?;
        Ok(Outline { dtype: share.dtype(), shape: share.shape().into(), bound: share.bound() })
    }
}

/// The tensors of the file that the operand means.
fn pick(path: &Path, config: &OperandConfig) -> anyhow::Result<Values> {
    let mut records = files::read_records(path)?.records;
    if let Some(name) = config.tensor.as_ref().filter(|_| records.keys().ne([UNNAMED])) {
        records.retain(|key, _| key == name);
        ensure!(!records.is_empty(), "{} is missing", files::place(path, name));
    }
    ensure!(
        records.len() == 1 || config.private.is_none(),
        "{}: the file has {} tensors; name one in the config, with tensor = \"NAME\"",
        path.display(),
        records.len()
    );
    Ok(records.into_iter().map(|(name, record)| (name, record.value)).collect())
}
