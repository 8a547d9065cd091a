//! `hushsum compute`

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, ensure};
use hushsum::mpc::{Record, RecordFile};
use indicatif::HumanCount;
use serde_json::{Value, json};

use super::console::{Console, count};
use super::local::LocalHosts;
use super::local::child::{self, Duty, Records};
use super::options::{self, KernelArgs, SharingArgs};
use super::overwriting;
use super::session::files;
use super::session::job::{Job, Operand, Operation, Outline, Reveal};

/// Multiply or compare tensors on shares, with a process for each party and the dealer
///
/// Party 0 has A and gets the result, and party 1 has B. The processes talk TLS on loopback.
/// Files with several tensors are matched by name.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hushsum compute matmul a.npy b.npy -o product.npy --parties 3")]
pub struct Args {
    #[arg(value_enum, ignore_case = true)]
    operation: Operation,
    /// Safetensors, .npy or .npz
    #[arg(value_name = "A")]
    a: PathBuf,
    /// The second factor
    #[arg(value_name = "B")]
    b: Option<PathBuf>,
    /// The result: .npy, .npz, or else safetensors
    #[arg(short, long, value_name = "OUT")]
    out: PathBuf,
    #[command(flatten)]
    sharing: SharingArgs,
    /// A public bound on magnitudes: one, or one for each file [default: the next power of two above each tensor]
    #[arg(long, value_name = "C[,C]", value_delimiter = ',', value_parser = options::bound, allow_negative_numbers = true)]
    bound: Vec<f32>,
    #[command(flatten)]
    kernels: KernelArgs,
}

type Metadata = std::collections::BTreeMap<String, String>;

pub fn run(args: Args, console: &Console) -> anyhow::Result<Value> {
    let (job, inputs, metadata) = args.load(console)?;
    let plan = job.plan()?;
    overwriting::check_tensors(&args.out, [&args.a].into_iter().chain(&args.b))?;
    plan.check_writable(&args.out)?;
    plan.warn_if_coarse(console);

    let (started, spinner) = (Instant::now(), console.spinner("computing"));
    let mut inputs = inputs.into_iter();
    let duty = |_| Duty::Compute { job: job.clone(), inputs: inputs.next().unwrap_or_default() };
    let mut reports =
        LocalHosts::start((0..job.parties).map(duty).collect(), &args.kernels)?.finish()?;
    let seconds = started.elapsed().as_secs_f64();
    spinner.finish_and_clear();
    let records = child::unpack(std::mem::take(&mut reports[0].outputs))?;
    let shapes: serde_json::Map<_, _> =
        records.iter().map(|(name, value)| (name.clone(), json!(value.shape()))).collect();
    files::write_plain(RecordFile { metadata, ..files::records_of(records) }, &args.out)?;

    let bytes: u64 = reports.iter().map(|report| report.bytes_sent).sum();
    let cpu_seconds: f64 = reports.iter().map(|report| report.cpu_seconds).sum();
    let (round_trips, dealer_bytes) = (reports[0].round_trips, reports[job.parties].bytes_sent);
    console.say(format_args!(
        "{} of {}, by {} parties and a dealer",
        job.operation.name(),
        count(shapes.len() as u64, "tensor"),
        job.parties
    ));
    let (all, dealt) = (HumanCount(bytes), HumanCount(dealer_bytes));
    console.row("sent", format_args!("{all} bytes, of which the dealer {dealt}"));
    console.row("round trips", format_args!("{round_trips}, with the one that reveals the result"));
    console.row("time", format_args!("{seconds:.3} s; all hosts used {cpu_seconds:.3} s of CPU"));
    console.row("wrote", args.out.display());
    Ok(json!({
        "operation": job.operation.name(),
        "parties": job.parties,
        "frac_bits": job.frac_bits,
        "shapes": shapes,
        "bytes_sent": bytes,
        "dealer_bytes": dealer_bytes,
        "round_trips": round_trips,
        "seconds": seconds,
        "cpu_seconds": cpu_seconds,
        "out": args.out.display().to_string(),
    }))
}

impl Args {
    /// The job, the inputs of each party that has any, and the first file's metadata and order.
    fn load(&self, console: &Console) -> anyhow::Result<(Job, Vec<Records>, Metadata)> {
        let Self { operation, sharing: SharingArgs { parties, frac_bits }, .. } = *self;
        let paths: Vec<_> = [&self.a].into_iter().chain(&self.b).collect();
        let takes = count(operation.operands() as u64, "file");
        ensure!(paths.len() == operation.operands(), "{} takes {takes}", operation.name());
        ensure!(self.bound.len() <= paths.len(), "--bound has more numbers than there are files");

        let (kernels, mut operands, mut inputs) = (self.kernels.open()?, Vec::new(), Vec::new());
        let mut kept = None;
        for (index, path) in paths.into_iter().enumerate() {
            let precision = (
                frac_bits,
                self.bound.get(index).or(self.bound.first()).map(|&bound| bound.into()),
            );
            let label = path.display().to_string();
            let mut operand = Operand { label, owner: Some(index), tensors: Default::default() };
            let (RecordFile { records, metadata }, mut packed) =
                (files::read_records(path)?, Records::new());
            kept.get_or_insert(metadata);
            for (name, Record { value, .. }) in records {
                let place = files::place(path, &name);
                let tensor = value.to_tensor().context(place.clone())?;
                let fixed = files::encode(&tensor, &place, precision, &kernels, console)?;
                let outline = Outline {
                    dtype: fixed.dtype(),
                    shape: fixed.shape().into(),
                    bound: fixed.bound(),
                };
                packed.push(child::pack(Job::input_name(index, &name), fixed.into()));
                operand.tensors.insert(name, outline);
            }
            operands.push(operand);
            inputs.push(packed);
        }
        let (parties, reveal) = (parties.into(), Reveal::To(0));
        Ok((
            Job { operation, parties, frac_bits, reveal, operands },
            inputs,
            kept.unwrap_or_default(),
        ))
    }
}
