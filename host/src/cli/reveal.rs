//! `hushsum reveal`

use std::path::PathBuf;

use anyhow::{Context, bail};
use hushsum::mpc::{Error, RecordFile, Share, Value};
use serde_json::json;

use super::console::{Console, count};
use super::overwriting;
use super::session::files;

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
    console: &Console,
) -> anyhow::Result<serde_json::Value> {
    overwriting::check_tensors(&out, &paths)?;
    let progress = console.progress("joining", paths.len() as u64 + 1);
    let shares = paths.iter().map(|path| files::read_records(path).inspect(|_| progress.inc(1)));
    let shares: Vec<RecordFile> = shares.collect::<Result<_, _>>()?;
    for (file, path) in shares.iter().zip(&paths) {
        let mut names = shares.iter().flat_map(|file| file.records.keys());
        if let Some(name) = names.find(|name| !file.records.contains_key(*name)) {
            bail!(
                "{} is missing, so the files are from different sharings",
                files::place(path, name)
            );
        }
    }

    let all = paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ");
    let mut result = shares[0].clone();
    for (name, record) in &mut result.records {
        let join = |values: Vec<Option<&Value>>| {
            let shares = values.into_iter().zip(&paths).map(|(value, path)| match value {
                Some(Value::Share(share)) => Ok(share),
                _ => Err(Error::NotShare).with_context(|| files::place(path, name)),
            });
            let joined = Share::join(shares.collect::<Result<Vec<_>, _>>()?);
            joined.map(Value::Fixed).with_context(|| format!("{all}: tensor {name:?}"))
        };
        let records = || shares.iter().map(|file| &file.records[name]);
        record.value = join(records().map(|record| Some(&record.value)).collect())?;
        if records().any(|record| record.gradient.is_some()) {
            record.gradient =
                Some(join(records().map(|record| record.gradient.as_ref()).collect())?);
        }
    }
    drop(shares);
    let tensors = result.records.len();
    files::write_plain(result, &out)?;
    progress.finish_and_clear();

    console.say(format_args!(
        "{} revealed from {} shares",
        count(tensors as u64, "tensor"),
        paths.len()
    ));
    console.row("wrote", out.display());
    Ok(json!({ "parties": paths.len(), "tensor_count": tensors, "out": out.display().to_string() }))
}
