//! `hushsum share`

use std::path::PathBuf;

use anyhow::{Context, bail};
use hushsum::mpc::{RecordFile, Share, Value};
use hushsum_core::MAX_PARTIES;
use serde_json::json;

use super::console::{Console, count};
use super::options::{self, KernelArgs, SharingArgs};
use super::session::files::{self, ShareFile};

/// Split a file of tensors into a share file for each party
///
/// Without all the others, a share shows only names, shapes, types, metadata and each tensor's bound.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hushsum share model.safetensors --parties 3 -o shares")]
pub struct Args {
    /// Safetensors, .npy or .npz
    #[arg(value_name = "FILE")]
    file: PathBuf,
    /// The folder for NAME.share0.safetensors and so on
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    out: PathBuf,
    #[command(flatten)]
    sharing: SharingArgs,
    /// A public bound on all magnitudes [default: the next power of two above each tensor]
    #[arg(long, value_name = "C", value_parser = options::bound, allow_negative_numbers = true)]
    bound: Option<f32>,
    #[command(flatten)]
    kernels: KernelArgs,
}

pub fn run(args: Args, console: &Console) -> anyhow::Result<serde_json::Value> {
    let (SharingArgs { parties, frac_bits }, kernels) = (args.sharing, args.kernels.open()?);
    let stem = args.file.file_stem().unwrap_or_default().display();
    let path = |party| args.out.join(format!("{stem}.share{party}.safetensors"));
    if let Some(taken) = (0..MAX_PARTIES).map(path).find(|path| path.exists()) {
        bail!("{}: a share is never overwritten; remove it, or choose another -o", taken.display());
    }
    let RecordFile { records, metadata } = files::read_records(&args.file)?;
    let (tensors, mut max_error) = (records.len(), 0f64);
    let mut split = |value: &Value, place: String| {
        let tensor = value.to_tensor().context(place.clone())?;
        let fixed = files::encode(
            &tensor,
            &place,
            (frac_bits, args.bound.map(f64::from)),
            &kernels,
            console,
        )?;
        let decoded = fixed.decode().context(place)?;
        let errors = tensor.values().zip(decoded.values()).map(|(x, y)| (x - y).abs());
        max_error = errors.fold(max_error, f64::max);
        anyhow::Ok(Share::split(fixed, parties.into(), &kernels, &mut rand::rng())?)
    };

    let mut shares = vec![RecordFile { metadata, ..RecordFile::default() }; parties.into()];
    let progress = console.progress("sharing", tensors as u64 + u64::from(parties));
    for (name, mut record) in records {
        let place = files::place(&args.file, &name);
        let gradient =
            record.gradient.take().map(|value| split(&value, format!("{place}, gradient")));
        let mut gradients = gradient.transpose()?.into_iter().flatten();
        for (file, value) in shares.iter_mut().zip(split(&record.value, place)?) {
            (record.value, record.gradient) = (value.into(), gradients.next().map(Value::from));
            file.records.insert(name.clone(), record.clone());
        }
        progress.inc(1);
    }

    std::fs::create_dir_all(&args.out).with_context(|| args.out.display().to_string())?;
    let paths: Vec<_> = (0..parties.into()).map(path).collect();
    // All are written before any is put in place, so that a full disk leaves no mixed set.
    let written = paths
        .iter()
        .zip(shares)
        .map(|(path, shares)| ShareFile::create(path)?.write(shares).inspect(|_| progress.inc(1)));
    written.collect::<Result<Vec<_>, _>>()?.into_iter().try_for_each(ShareFile::commit)?;
    progress.finish_and_clear();

    let paths: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
    console.say(format_args!("{} shared among {parties} parties", count(tensors as u64, "tensor")));
    console.row("worst error", format_args!("{max_error:.2e}, with {frac_bits} fractional bits"));
    paths.iter().for_each(|path| console.row("wrote", path));
    Ok(
        json!({ "parties": parties, "frac_bits": frac_bits, "max_error": max_error, "files": paths }),
    )
}
