//! What a command's result may take the place of: only an earlier result of its kind.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use hushsum::mpc::RecordFile;
use hushsum::service::TrainingFolder;
use hushsum::tensor::TensorFile;

/// Refuses an `out` that is one of the `inputs`, belongs to a training, or holds anything but plain
/// tensors.
pub fn check_tensors<'a>(
    out: &Path,
    inputs: impl IntoIterator<Item = &'a PathBuf>,
) -> anyhow::Result<()> {
    check(out, inputs, "file of plain tensors", |path| {
        TensorFile::read_metadata(path).is_ok_and(|metadata| !RecordFile::has_shares(&metadata))
    })
}

/// The same for a result of any `kind`.
pub fn check<'a>(
    out: &Path,
    inputs: impl IntoIterator<Item = &'a PathBuf>,
    kind: &str,
    is_of_kind: impl FnOnce(&Path) -> bool,
) -> anyhow::Result<()> {
    let Ok(target) = out.canonicalize() else { return Ok(()) };
    let name = out.display();
    if inputs.into_iter().any(|input| input.canonicalize().is_ok_and(|path| path == target)) {
        bail!("{name}: the result would overwrite this input");
    }
    ensure!(!TrainingFolder::owns(&target), "{name}: this belongs to a training; write elsewhere");
    let found = target.metadata().with_context(|| name.to_string())?;
    ensure!(
        !found.is_file() || found.len() == 0 || is_of_kind(&target),
        "{name}: this exists and is no {kind}, so it is never overwritten"
    );
    Ok(())
}
