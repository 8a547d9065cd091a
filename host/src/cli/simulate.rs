//! `hushsum simulate`

use std::path::PathBuf;

use hushsum::Warning;
use hushsum::round::{Ring, Scales};
use hushsum::workflow::{self, Average, AverageOptions, Finding, Of, Source};
use hushsum_console::options::{self, KernelArgs, NoiseArgs, SchemeArgs};
use hushsum_console::{Console, count, explain};
use hushsum_engine::text::name_of;
use serde_json::{Value, json};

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
    /// Safetensors, .pt, .npy or .npz files with the same tensors, or Hugging Face folders
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The result: .npy, .npz, or else safetensors
    #[arg(short, long, value_name = "OUT")]
    out: PathBuf,
    /// How to combine the files; both ways are weighted
    #[arg(long, default_value = name_of(&Of::default()), value_parser = options::one_of::<Of>(["mean", "sum"]), ignore_case = true)]
    rule: Of,
    /// A whole number for each file, such as its number of examples; a file with 0 stays out
    #[arg(long, value_name = "W,W,..", value_delimiter = ',', value_parser = weight, allow_hyphen_values = true)]
    weights: Option<Vec<u32>>,
    /// Clip every float to this magnitude [default: scale each tensor so that nothing is clipped]
    #[arg(long, value_name = "C", value_parser = options::bound, allow_negative_numbers = true)]
    clip: Option<f32>,
    /// Use a task of format 1, whose scales have room for --max-devices of the greatest weight
    #[arg(long)]
    fixed_scales: bool,
    /// Bits in a ring word [default: 32, or 64 if a tensor needs it]
    #[arg(long, value_name = "BITS", value_parser = options::ring())]
    ring: Option<Ring>,
    #[command(flatten)]
    scheme: SchemeArgs,
    /// Servers for shares, 2 to 4 [default: 2]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=4))]
    aggregators: Option<u8>,
    /// Send only so many bits of each float, from 4 to 32; the error has no bias
    #[arg(long, value_name = "B", default_value_t = AverageOptions::default().bits, value_parser = options::bits())]
    bits: u8,
    /// Leave room in the ring for this many devices [default: the number of files]
    #[arg(long, value_name = "N", value_parser = options::at_least_one())]
    max_devices: Option<u32>,
    /// Bytes of a report under one tag
    #[arg(long, value_name = "BYTES", default_value_t = AverageOptions::default().segment_size, value_parser = options::segment_size)]
    segment_size: u32,
    /// Scale a longer file down to this Euclidean norm, and have the aggregators check that
    #[arg(long, value_name = "B", value_parser = options::norm_bound, allow_negative_numbers = true, conflicts_with_all = ["clip", "weights", "ring"])]
    norm_bound: Option<f64>,
    /// Send the last N files as they are, as hostile devices would
    #[arg(long, value_name = "N", requires = "norm_bound", value_parser = options::at_least_one())]
    hostile: Option<u32>,
    #[command(flatten)]
    noise: NoiseArgs,
    #[command(flatten)]
    kernels: KernelArgs,
}

fn weight(text: &str) -> Result<u32, &'static str> {
    text.trim()
        .parse()
        .map_err(|_| "a weight is a whole number from 0 to 4294967295; write 0.25,0.75 as 1,3")
}

pub fn run(args: Args, console: &'static Console) -> anyhow::Result<Value> {
    let Args { rule, weights, clip, ring, max_devices, segment_size, norm_bound, .. } = args;
    let options = AverageOptions {
        out: Some(args.out.clone()),
        rule,
        weights,
        clip,
        ring,
        max_devices,
        segment_size,
        norm_bound,
        bits: args.bits,
        fixed_scales: args.fixed_scales,
        hostile: args.hostile.unwrap_or(0),
        noise: args.noise.noise(),
        servers: args.scheme.options(args.aggregators),
        kernels: args.kernels.options(),
        progress: console.stages(),
    };
    let Average {
        fleet,
        counted,
        findings,
        uploaded,
        scaled,
        rejected,
        warnings,
        value_bits,
        compact_error,
        ..
    } = workflow::average(&Vec::from_iter(args.files.into_iter().map(Source::File)), &options)?;
    warn(&warnings, console);

    let (task, devices) = (fleet.task(), u64::from(counted) + rejected.len() as u64);
    let (fields, values) = (task.fields(), u64::from(task.layout().values()));
    let per_value = (uploaded / devices) as f64 / values as f64;
    let rule = name_of(&rule);
    let clipped: u64 = findings.iter().map(|finding| finding.clipped).sum();
    console.say(format_args!(
        "Wrote the {rule} of {} to {}",
        count(counted, "file"),
        args.out.display()
    ));
    console.row(
        "model",
        format_args!("{} in {}", count(values, "value"), count(findings.len(), "tensor")),
    );
    console.row(
        "task",
        format_args!(
            "{}, {}-bit ring, room for {}",
            explain::servers(task),
            fields.ring.bits(),
            count(fields.max_devices, "device"),
        ),
    );
    let of = if task.core().scales() == Some(Scales::Following) {
        "a tensor's largest value, at least"
    } else {
        "a value at the clip bound"
    };
    console.row("precision", format_args!("{value_bits:.1} bits for {of}"));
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
    if let Some(error) = compact_error {
        console.row(
            "error",
            format_args!(
                "{} times the norm of the {rule}, from {} bits a value",
                explain::short(error),
                args.bits
            ),
        );
    }
    console.row("clipped", count(clipped, "value"));
    let safeguards = explain::safeguards(task, counted, console);
    if args.norm_bound.is_some() {
        console.row("scaled down", count(scaled, "file"));
        console
            .row("rejected", if rejected.is_empty() { "none".into() } else { rejected.join(", ") });
    }
    let worst = |measure: fn(&Finding) -> f64| {
        findings
            .iter()
            .max_by(|a, b| measure(a).total_cmp(&measure(b)))
            .expect("a layout has a tensor")
    };
    let (absolute, relative) = (worst(|it| it.max_error), worst(|it| it.max_relative_error));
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
        "scheme": explain::scheme(task),
        "aggregator_count": fields.aggregators.len(),
        "ring": fields.ring.bits(),
        "frac_bits": fields.frac_bits,
        "value_bits": value_bits,
        "compact_error": compact_error,
        "max_devices": fields.max_devices,
        "bytes_sent": uploaded,
        "bytes_per_value": per_value,
        "server_bytes": fleet.server_bytes(),
        "clipped": clipped,
        "max_error": absolute.max_error,
        "max_relative_error": relative.max_relative_error,
        "backend": options::backend_used(fleet.kernels()).0,
        "tensors": findings,
    }))
}

/// Of one kind, only the first five are shown.
fn warn(warnings: &[Warning], console: &Console) {
    for alike in warnings.chunk_by(|a, b| std::mem::discriminant(a) == std::mem::discriminant(b)) {
        console.warn_all(alike.iter().take(5));
        if let Some(more @ [first, ..]) = alike.get(5..) {
            let what = if let Warning::Clipped { .. } = first {
                "had values clipped"
            } else {
                "lose precision in the same way"
            };
            console.warn(format_args!(
                "{} more of the tensors {what}; --json lists them all",
                more.len()
            ));
        }
    }
}
