//! `hushsum strip`

use std::path::PathBuf;

use hushsum::workflow::inference;
use hushsum_console::{Console, count};
use serde_json::{Value, json};

/// Copy an ONNX model without its weights, for the other parties and the clients
///
/// The copy shows the operators, all names and shapes, and settings such as the limits of a Clip.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hushsum strip decoder.onnx -o public.onnx")]
pub struct Args {
    /// An ONNX file
    model: PathBuf,
    /// The copy
    #[arg(short, long, value_name = "OUT")]
    out: PathBuf,
}

pub fn run(args: Args, console: &Console) -> anyhow::Result<Value> {
    let (weights, bytes) = inference::strip(&args.model, &args.out)?;
    console.row("left out", count(weights.len(), "tensor"));
    console.row("wrote", format_args!("{}, {}", args.out.display(), count(bytes, "byte")));
    Ok(json!({ "withheld": weights, "bytes": bytes, "out": args.out.display().to_string() }))
}
