//! From a file of tensors to a file of shares for each party, and back.

use std::path::{Path, PathBuf};

use hushsum_core::MAX_PARTIES;

use super::ShareOptions;
use super::files::{self, ShareFile};
use crate::kernel::Kernels;
use crate::mpc::{self, Fixed, RecordFile, SHARE_BITS, Share, Value};
use crate::workflow::Progress;
use crate::{Context, Error, Result, Warning, bail, ensure};

/// What [`share`] has written.
#[derive(Debug)]
#[non_exhaustive]
pub struct Split {
    /// Each party's file.
    pub paths: Vec<PathBuf>,
    /// How many tensors each holds.
    pub tensors: usize,
    /// The most that a value has lost to rounding.
    pub max_error: f64,
    /// What the user should know.
    pub warnings: Vec<Warning>,
}

/// Splits the file `input` into a new file for each party, in the folder `out`.
pub fn share(input: &Path, out: &Path, options: &ShareOptions, kernels: &Kernels) -> Result<Split> {
    let (parties, mut warnings) = (options.parties, Vec::new());
    let stem = input.file_stem().unwrap_or_default().display();
    let path = |party| out.join(format!("{stem}.share{party}.safetensors"));
    if let Some(taken) = (0..MAX_PARTIES).map(path).find(|path| path.exists()) {
        bail!(
            Input,
            "{}: a share is never overwritten; remove it, or choose another option `out`",
            taken.display()
        );
    }
    let RecordFile { records, metadata } = files::read_records(input)?;
    let (tensors, mut max_error) = (records.len(), 0f64);
    let mut split = |value: &Value, place: String| {
        let tensor = value.to_tensor().at(&place)?;
        let stated = options.precision(0);
        let fixed = match stated.encode(
            tensor.clone(),
            stated.form(tensor.dtype(), SHARE_BITS),
            &place,
            kernels,
            &mut warnings,
        )? {
            Value::Fixed(fixed) => fixed,
            _ => Fixed::floating(&tensor)?,
        };
        let decoded = fixed.decode().at(place)?;
        let errors = tensor.values().zip(decoded.values()).map(|(x, y)| (x - y).abs());
        max_error = errors.fold(max_error, f64::max);
        Ok::<_, Error>(Share::split(fixed, parties.into(), kernels, &mut rand::rng())?)
    };

    let mut shares = vec![RecordFile { metadata, ..RecordFile::default() }; parties.into()];
    let stage = options.progress.stage("sharing", Some(tensors as u64 + u64::from(parties)));
    for (name, mut record) in records {
        let place = files::place(input, &name);
        let gradient =
            record.gradient.take().map(|value| split(&value, format!("{place}, gradient")));
        let mut gradients = gradient.transpose()?.into_iter().flatten();
        for (file, value) in shares.iter_mut().zip(split(&record.value, place)?) {
            (record.value, record.gradient) = (value.into(), gradients.next().map(Value::from));
            file.records.insert(name.clone(), record.clone());
        }
        stage.done(1);
    }

    std::fs::create_dir_all(out).at(out.display())?;
    let paths: Vec<_> = (0..parties.into()).map(path).collect();
    // All are written before any is put in place, so that a full disk leaves no mixed set.
    let written = paths
        .iter()
        .zip(shares)
        .map(|(path, shares)| ShareFile::create(path)?.write(shares).inspect(|_| stage.done(1)));
    written.collect::<Result<Vec<_>, _>>()?.into_iter().try_for_each(ShareFile::commit)?;

    Ok(Split { paths, tensors, max_error, warnings })
}

/// Joins every party's file of one sharing, in any order, and writes the tensors. Returns their number.
pub fn reveal(paths: &[PathBuf], out: &Path, progress: &Progress) -> Result<usize> {
    ensure!(Input, !paths.is_empty(), "there is no share to join");
    crate::files::check_out_tensors(out, paths)?;
    let stage = progress.stage("joining", Some(paths.len() as u64 + 1));
    let shares = paths.iter().map(|path| files::read_records(path).inspect(|_| stage.done(1)));
    let shares: Vec<RecordFile> = shares.collect::<Result<_, _>>()?;
    for (file, path) in shares.iter().zip(paths) {
        let mut names = shares.iter().flat_map(|file| file.records.keys());
        if let Some(name) = names.find(|name| !file.records.contains_key(*name)) {
            bail!(
                Input,
                "{} is missing, so the files are from different sharings",
                files::place(path, name)
            );
        }
    }

    let all = paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ");
    let mut result = shares[0].clone();
    for (name, record) in &mut result.records {
        let join = |values: Vec<Option<&Value>>| {
            let shares = values.into_iter().zip(paths).map(|(value, path)| match value {
                Some(Value::Share(share)) => Ok(share),
                _ => Err(mpc::Error::NotShare).at(files::place(path, name)),
            });
            let joined = Share::join(shares.collect::<Result<Vec<_>, _>>()?);
            joined.map(Value::Fixed).at(format!("{all}: tensor {name:?}"))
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
    files::write_plain(result, out)?;
    Ok(tensors)
}
