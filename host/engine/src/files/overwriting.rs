//! What a result may take the place of: only an earlier result of its kind.

use std::path::{Path, PathBuf};

use crate::mpc::RecordFile;
use crate::tensor::{TensorFile, files_of};
use crate::{Context, Result, bail, ensure};

/// Refuses an `out` that is one of the `inputs`, belongs to a training, or holds anything but plain
/// tensors.
pub fn check_out_tensors<'a>(
    out: &Path,
    inputs: impl IntoIterator<Item = &'a PathBuf>,
) -> Result<()> {
    check_out(out, inputs, "file of plain tensors", |path| {
        TensorFile::read_metadata(path).is_ok_and(|metadata| !RecordFile::has_shares(&metadata))
    })
}

/// The same for a result of any `kind`.
pub fn check_out<'a>(
    out: &Path,
    inputs: impl IntoIterator<Item = &'a PathBuf>,
    kind: &str,
    is_of_kind: impl FnOnce(&Path) -> bool,
) -> Result<()> {
    let Ok(target) = out.canonicalize() else { return Ok(()) };
    let name = out.display();
    if inputs
        .into_iter()
        .flat_map(|input| files_of(input))
        .any(|input| input.canonicalize().is_ok_and(|path| path == target))
    {
        bail!(Input, "{name}: the result would overwrite this input");
    }
    ensure!(
        Input,
        !is_of_a_training(&target),
        "{name}: this belongs to a training; write elsewhere"
    );
    let found = target.metadata().at(&name)?;
    ensure!(
        Input,
        !found.is_file() || found.len() == 0 || is_of_kind(&target),
        "{name}: this exists and is no {kind}, so it is never overwritten"
    );
    Ok(())
}

/// The files in a training's folder.
#[allow(missing_docs, reason = "the names say it")]
pub mod training {
    pub const CHECKPOINT: &str = "checkpoint.safetensors";
    pub const PREVIOUS: &str = "previous-checkpoint.safetensors";
    pub const PLANNED: &str = "planned.json";
    pub const RESULTS: [&str; 3] = ["model.safetensors", "rounds.csv", "rounds.svg"];
    /// The key in a checkpoint's metadata.
    pub const KEY: &str = "hushsum.training";
}

/// Whether `file` is a checkpoint, or lies beside one and is written with it.
pub fn is_of_a_training(file: &Path) -> bool {
    use training::*;
    let is_named =
        RESULTS.iter().chain(&[CHECKPOINT, PREVIOUS, PLANNED]).any(|name| file.ends_with(name));
    (is_named && [CHECKPOINT, PREVIOUS].iter().any(|name| file.with_file_name(name).exists()))
        || (file.is_file()
            && TensorFile::read_metadata(file).is_ok_and(|text| text.contains_key(KEY)))
}
