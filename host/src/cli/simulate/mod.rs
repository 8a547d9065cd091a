//! `hushsum simulate`

mod audit;
mod infinities;
mod inputs;
mod round;

use std::path::PathBuf;

use anyhow::{bail, ensure};
use hushsum::round::Error;
use hushsum_core::ring::Ring;
use serde_json::{Value, json};

use self::inputs::Inputs;
use self::round::{Outcome, Round};
use super::console::{Console, count};
use super::options::{self, KernelArgs};
use super::safeguards::{self, NoiseArgs};
use super::scheme::{self, SchemeArgs};

/// Average model files through one real round, with a file for each device
///
/// All roles run in this process. It prints the bytes sent, the values clipped and the worst error
/// against the exact result, so that you can size a task with it. Integers and bools get the exact
/// mean, with ties rounded to even.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  hushsum simulate a.safetensors b.safetensors --weights 1,3 -o mean.safetensors"
)]
pub struct Args {
    /// Safetensors, .npy or .npz files with the same tensors
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The result: .npy, .npz, or else safetensors
    #[arg(short, long, value_name = "OUT")]
    out: PathBuf,
    /// How to combine the files
    #[arg(long, value_enum, default_value = "mean", ignore_case = true)]
    rule: Rule,
    /// A whole number for each file, such as its number of examples; a file with 0 stays out
    #[arg(long, value_name = "W,W,..", value_delimiter = ',', value_parser = weight, allow_hyphen_values = true)]
    weights: Option<Vec<u32>>,
    /// Clip every float to this magnitude [default: scale each tensor so that nothing is clipped]
    #[arg(long, value_name = "C", value_parser = options::bound, allow_negative_numbers = true)]
    clip: Option<f32>,
    /// Bits in a ring word [default: 32, or 64 if a tensor needs it]
    #[arg(long, value_name = "BITS", value_parser = options::ring())]
    ring: Option<Ring>,
    #[command(flatten)]
    scheme: SchemeArgs,
    /// Servers for shares, 2 to 4 [default: 2]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=4))]
    aggregators: Option<u8>,
    /// Leave room in the ring for this many devices [default: the number of files]
    #[arg(long, value_name = "N", value_parser = options::at_least_one())]
    max_devices: Option<u32>,
    /// Bytes of a report under one tag
    #[arg(long, value_name = "BYTES", default_value = "4096", value_parser = options::segment_size)]
    segment_size: u32,
    /// Scale a longer file down to this Euclidean norm, and have the aggregators check that
    #[arg(long, value_name = "B", value_parser = safeguards::norm_bound, allow_negative_numbers = true, conflicts_with_all = ["clip", "weights", "ring"])]
    norm_bound: Option<f64>,
    /// Send the last N files as they are, as hostile devices would
    #[arg(long, value_name = "N", requires = "norm_bound", value_parser = options::at_least_one())]
    hostile: Option<u32>,
    #[command(flatten)]
    noise: NoiseArgs,
    #[command(flatten)]
    kernels: KernelArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Rule {
    /// The weighted mean
    Mean,
    /// The weighted sum
    Sum,
}

fn weight(text: &str) -> Result<u32, &'static str> {
    text.trim()
        .parse()
        .map_err(|_| "a weight is a whole number from 0 to 4294967295; write 0.25,0.75 as 1,3")
}

pub fn run(args: Args, console: &Console) -> anyhow::Result<Value> {
    let weights = args.checked_weights()?;
    args.scheme.scheme.check_safeguards(args.norm_bound.is_some() || args.noise.is_wanted())?;
    let is_bounded = args.clip.is_some() || args.norm_bound.is_some();
    let inputs = Inputs::survey(&args.files, &args.out, is_bounded, console)?;
    let Outcome { fleet, counted, tensors, findings, uploaded, scaled, rejected } =
        Round::new(&args, &inputs, &weights, console)?.in_a_ring_that_fits()?;
    inputs.file_of(tensors)?.write(&args.out)?;

    let (task, devices) = (fleet.task(), u64::from(counted) + rejected.len() as u64);
    let (fields, values) = (task.fields(), u64::from(task.layout().values()));
    let per_value = (uploaded / devices) as f64 / values as f64;
    let rule = if args.rule == Rule::Mean { "mean" } else { "sum" };
    findings.warn(console);
    console.say(format_args!(
        "Wrote the {rule} of {} to {}",
        count(counted.into(), "file"),
        args.out.display()
    ));
    console.row(
        "model",
        format_args!(
            "{} in {}",
            count(values, "value"),
            count(findings.tensors.len() as u64, "tensor")
        ),
    );
    console.row(
        "task",
        format_args!(
            "{}, {}-bit ring, room for {}",
            scheme::describe(task),
            fields.ring.bits(),
            count(fields.max_devices.into(), "device"),
        ),
    );
    let value_bits = task.value_bits();
    console.row("precision", format_args!("{value_bits:.1} bits for a value at the clip bound"));
    console.row(
        "bytes sent",
        format_args!(
            "{} from each device, or {per_value:.2} a value",
            indicatif::HumanCount(uploaded / devices)
        ),
    );
    console.row(
        "",
        format_args!("{} between the servers", indicatif::HumanCount(fleet.server_bytes())),
    );
    console.row("clipped", count(findings.clipped(), "value"));
    let safeguards = safeguards::explain(task, counted, console);
    if args.norm_bound.is_some() {
        console.row("scaled down", count(scaled, "file"));
        console
            .row("rejected", if rejected.is_empty() { "none".into() } else { rejected.join(", ") });
    }
    let (absolute, relative) =
        (findings.worst(|t| t.max_error), findings.worst(|t| t.max_relative_error));
    console.row("worst error", format_args!("{:.2e}, in {:?}", absolute.max_error, absolute.name));
    console.row(
        "",
        format_args!(
            "{:.2e} of the tensor's largest value, in {:?}",
            relative.max_relative_error, relative.name
        ),
    );
    Ok(json!({
        "out": args.out.to_string_lossy(),
        "rule": rule,
        "counted": counted,
        "scaled": scaled,
        "rejected": rejected.len(),
        "rejected_files": rejected,
        "safeguards": safeguards,
        "values": values,
        "scheme": scheme::name(task),
        "aggregator_count": fields.aggregators.len(),
        "ring": fields.ring.bits(),
        "frac_bits": fields.frac_bits,
        "value_bits": value_bits,
        "max_devices": fields.max_devices,
        "bytes_sent": uploaded,
        "bytes_per_value": per_value,
        "server_bytes": fleet.server_bytes(),
        "clipped": findings.clipped(),
        "max_error": absolute.max_error,
        "max_relative_error": relative.max_relative_error,
        "backend": options::backend_used(fleet.kernels()).0,
        "tensors": findings.tensors,
    }))
}

impl Args {
    /// A weight for each file.
    fn checked_weights(&self) -> anyhow::Result<Vec<u32>> {
        let files = self.files.len();
        let weights = self.weights.clone().unwrap_or_else(|| vec![1; files]);
        let counted = count(files as u64, "file");
        ensure!(
            weights.len() == files,
            "--weights has {} for {counted}",
            count(weights.len() as u64, "number")
        );
        ensure!(weights.iter().any(|&weight| weight != 0), Error::ZeroWeight);
        if let Some(most) = self.max_devices.filter(|&most| (most as usize) < files) {
            bail!("--max-devices {most} leaves no room for {counted}, so the sum could overflow");
        }
        Ok(weights)
    }
}
