//! `hushsum reveal`

use std::path::PathBuf;

use hushsum::workflow::shares;
use hushsum_console::{Console, count};
use serde_json::json;

/// Join the share files of one sharing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hushsum reveal shares/*.safetensors -o model.safetensors")]
pub struct Args {
    /// Every party's file, in any order
    #[arg(value_name = "SHARE", required = true)]
    files: Vec<PathBuf>,
    /// The result: .npy, .npz, or else safetensors
    #[arg(short, long, value_name = "OUT")]
    out: PathBuf,
}

pub fn run(
    Args { files: paths, out }: Args,
    console: &'static Console,
) -> anyhow::Result<serde_json::Value> {
    let tensors = shares::reveal(&paths, &out, &console.stages())?;
    console.say(format_args!("{} revealed from {} shares", count(tensors, "tensor"), paths.len()));
    console.row("wrote", out.display());
    Ok(json!({ "parties": paths.len(), "tensor_count": tensors, "out": out.display().to_string() }))
}
