//! `hushsum share`

use std::path::PathBuf;

use hushsum::workflow::shares::{self, Split};
use hushsum_console::options::{self, KernelArgs, SharingArgs};
use hushsum_console::{Console, count};
use serde_json::json;

/// Split a file of tensors into a share file for each party
///
/// Without all the others, a share shows only names, shapes, types, metadata and any bound that is stated.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hushsum share model.safetensors --parties 3 -o shares")]
pub struct Args {
    /// Safetensors, .pt, .npy or .npz
    #[arg(value_name = "FILE")]
    file: PathBuf,
    /// The folder for NAME.share0.safetensors and so on
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    out: PathBuf,
    #[command(flatten)]
    sharing: SharingArgs,
    /// A public bound on all magnitudes; it makes work on the shares cheaper
    #[arg(long, value_name = "C", value_parser = options::bound, allow_negative_numbers = true)]
    bound: Option<f32>,
    #[command(flatten)]
    kernels: KernelArgs,
}

pub fn run(args: Args, console: &'static Console) -> anyhow::Result<serde_json::Value> {
    let SharingArgs { parties, frac_bits } = args.sharing;
    let options = args.sharing.options(args.bound.into_iter().collect(), console);
    let Split { paths, tensors, max_error, warnings, .. } =
        shares::share(&args.file, &args.out, &options, &args.kernels.open()?)?;
    console.warn_all(warnings);

    let paths: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
    console.say(format_args!("{} shared among {parties} parties", count(tensors, "tensor")));
    console.row("worst error", format_args!("{max_error:.2e}"));
    paths.iter().for_each(|path| console.row("wrote", path));
    Ok(
        json!({ "parties": parties, "frac_bits": frac_bits, "max_error": max_error, "files": paths }),
    )
}
