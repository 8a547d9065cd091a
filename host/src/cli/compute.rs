//! `hushsum compute`

use std::path::PathBuf;
use std::time::Instant;

use clap::builder::{PossibleValue, TypedValueParser};
use hushsum::workflow::shares::{Computation, Operation};
use hushsum_console::options::{self, KernelArgs, SharingArgs};
use hushsum_console::{Console, count};
use indicatif::HumanCount;
use serde_json::{Value, json};

use super::local::LocalHosts;
use super::local::child::{self, Duty};

/// Multiply or compare tensors on shares, with a process for each party and the dealer
///
/// Party 0 has A and gets the result, and party 1 has B. The processes talk TLS on loopback.
/// Files with several tensors are matched by name.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hushsum compute matmul a.npy b.npy -o product.npy --parties 3")]
pub struct Args {
    #[arg(value_parser = operation(), ignore_case = true)]
    operation: Operation,
    /// Safetensors, .pt, .npy or .npz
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
    /// A public bound on magnitudes: one, or one for each file; it makes the work cheaper
    #[arg(long, value_name = "C[,C]", value_delimiter = ',', value_parser = options::bound, allow_negative_numbers = true)]
    bound: Vec<f32>,
    #[command(flatten)]
    kernels: KernelArgs,
}

fn operation() -> impl TypedValueParser<Value = Operation> {
    options::one_of([
        PossibleValue::new("matmul").help("The matrix product of A and B, batched as in NumPy"),
        PossibleValue::new("mul").help("A times B, value by value, broadcast as in NumPy"),
        PossibleValue::new("relu").help("A, with 0 for each negative value"),
    ])
}

pub fn run(args: Args, console: &'static Console) -> anyhow::Result<Value> {
    let Args { operation, sharing: sharing @ SharingArgs { parties, frac_bits }, .. } = args;
    let (paths, options) =
        (Vec::from_iter([args.a].into_iter().chain(args.b)), sharing.options(args.bound, console));
    let mut computation =
        Computation::new(operation, &paths, &args.out, &options, &args.kernels.open()?)?;
    console.warn_all(&computation.warnings);

    let (started, spinner) = (Instant::now(), console.spinner("computing"));
    let mut inputs = std::mem::take(&mut computation.inputs).into_iter().map(child::pack);
    let duty = |_| Duty::Compute {
        job: computation.job.clone(),
        inputs: inputs.next().unwrap_or_default(),
    };
    let mut reports =
        LocalHosts::start((0..parties).map(duty).collect(), &args.kernels)?.finish(console)?;
    let seconds = started.elapsed().as_secs_f64();
    spinner.finish_and_clear();
    let records = child::unpack(std::mem::take(&mut reports[0].outputs))?;
    let shapes: serde_json::Map<_, _> =
        records.iter().map(|(name, value)| (name.clone(), json!(value.shape()))).collect();
    computation.finish(records)?;

    let bytes: u64 = reports.iter().map(|report| report.bytes_sent).sum();
    let cpu_seconds: f64 = reports.iter().map(|report| report.cpu_seconds).sum();
    let (round_trips, dealer_bytes) =
        (reports[0].round_trips, reports[usize::from(parties)].bytes_sent);
    console.say(format_args!(
        "{} of {}, by {} parties and a dealer",
        operation.name(),
        count(shapes.len(), "tensor"),
        parties
    ));
    let (all, dealt) = (HumanCount(bytes), HumanCount(dealer_bytes));
    console.row("sent", format_args!("{all} bytes, of which the dealer {dealt}"));
    console.row("round trips", format_args!("{round_trips}, with the one that reveals the result"));
    console.row("time", format_args!("{seconds:.3} s; all hosts used {cpu_seconds:.3} s of CPU"));
    console.row("wrote", args.out.display());
    Ok(json!({
        "operation": operation.name(),
        "parties": parties,
        "frac_bits": frac_bits,
        "shapes": shapes,
        "bytes_sent": bytes,
        "dealer_bytes": dealer_bytes,
        "round_trips": round_trips,
        "seconds": seconds,
        "cpu_seconds": cpu_seconds,
        "out": args.out.display().to_string(),
    }))
}
