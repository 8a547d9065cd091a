//! `hushsum strip`

use std::path::PathBuf;

use anyhow::Context;
use hushsum::onnx::Model;
use hushsum_console::{Console, count};
use hushsum_engine::files;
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
    let model = Model::read(&args.model).with_context(|| args.model.display().to_string())?;
    // A side file may be the only copy of the weights too.
    let side_files = model.side_files().iter();
    let inputs = [&args.model].into_iter().chain(side_files);
    files::check_out(&args.out, inputs, "model without weights", |path| {
        Model::read(path)
            .is_ok_and(|earlier| !earlier.has_weights() || earlier.weights().count() == 0)
    })?;
    let (bytes, weights) = (model.without_weights().to_bytes(), Vec::from_iter(model.weights()));
    files::write(&args.out, &bytes)?;
    console.row("left out", count(weights.len(), "tensor"));
    console.row("wrote", format_args!("{}, {}", args.out.display(), count(bytes.len(), "byte")));
    Ok(json!({ "withheld": weights, "bytes": bytes.len(), "out": args.out.display().to_string() }))
}
