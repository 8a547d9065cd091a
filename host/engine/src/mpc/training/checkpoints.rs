//! A party's shares on its disk, so that a training goes on from its last whole step.
//!
//! Each party writes the new checkpoint, hears that all others have, and only then deletes the old one. So whenever
//! one is killed, there is a checkpoint that all have.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::weights::{Weight, Weights, kept};
use crate::mpc::{Error, Party, Record, RecordFile, Seat, Share};
use crate::tensor::{OutputFile, TensorFile};

/// The key in a file's metadata.
const KEY: &str = "hushsum.weights";
const VERSION: u8 = 1;
const ENDING: &str = ".safetensors";
/// A party names at most so many of its checkpoints to the others.
const MAX_NAMED: usize = 64;

/// The folder in which one party keeps its shares of a training's [`Weights`].
#[derive(Debug)]
pub struct Checkpoints {
    folder: PathBuf,
    /// What the names of this party's files start with.
    prefix: String,
    _lock: File,
}

#[derive(Serialize, Deserialize)]
struct Index {
    version: u8,
    steps: u64,
    /// For each weight, the steps that its moments have had, and their names.
    weights: BTreeMap<String, (u64, Vec<String>)>,
    note: String,
}

/// A checkpoint's step, and what tells it from another try at that step.
type Name = (u64, String);

impl Checkpoints {
    /// For the party in `seat`. It makes the folder if need be, and keeps other processes from using it for that seat.
    pub fn open(folder: impl AsRef<Path>, seat: Seat) -> Result<Self, Error> {
        let (folder, prefix) = (folder.as_ref(), format!("party{}", seat.index()));
        let lock = fs::create_dir_all(folder)
            .and_then(|()| File::create(folder.join(format!("{prefix}.lock"))));
        let lock = lock.map_err(|error| failure(folder, error))?;
        lock.try_lock().map_err(|error| {
            failure(folder, format_args!("another training is using it: {error}"))
        })?;
        Ok(Self { folder: folder.into(), prefix: prefix + "-step", _lock: lock })
    }

    /// With the other parties, saves the `weights` in the place of any earlier ones, and a public `note` with them.
    pub fn save(&self, party: &Party<'_>, weights: &Weights, note: &str) -> Result<(), Error> {
        let name = (weights.steps, weights.digest().to_string()[..16].to_owned());
        let path = self.path(&name);
        write(&path, weights, note).map_err(|error| failure(&path, error))?;
        self.keep_only(party, &name)
    }

    /// Deletes the others, once all parties have said that they have this one.
    fn keep_only(&self, party: &Party<'_>, name: &Name) -> Result<(), Error> {
        party.confer(&[])?;
        let others =
            self.names()?.into_iter().filter(|other| other != name).map(|other| self.path(&other));
        others
            .into_iter()
            .try_for_each(|path| fs::remove_file(&path).map_err(|error| failure(&path, error)))
    }

    /// With the other parties, finds the last weights that all have saved, and their note. It is `None` if no step has
    /// been taken, and an error if some party has lost its shares.
    pub fn resume(&self, party: &Party<'_>) -> Result<Option<(Weights, String)>, Error> {
        let own = Vec::from_iter(self.names()?.into_iter().rev().take(MAX_NAMED));
        let told = party.confer(serde_json::json!(own).to_string().as_bytes())?;
        let all = told.iter().map(|text| serde_json::from_slice::<Vec<Name>>(text));
        let all: Vec<_> =
            all.collect::<Result<_, _>>().map_err(|error| failure(&self.folder, error))?;
        if let Some(name) = own.iter().find(|name| all.iter().all(|names| names.contains(name))) {
            let path = self.path(name);
            let found = read(&path, party.seat()).map_err(|error| failure(&path, error))?;
            // Tries at the next step would pile up while another party cannot save.
            return self.keep_only(party, name).map(|()| Some(found));
        }
        if all.iter().flatten().all(|(steps, _)| *steps == 0) {
            return Ok(None);
        }
        let latest = all.iter().enumerate().map(|(party, names)| match names.first() {
            Some((steps, _)) => format!("party {party} has step {steps}"),
            None => format!("party {party} has none"),
        });
        let latest = Vec::from_iter(latest).join(", ");
        Err(failure(
            &self.folder,
            format_args!(
                "the parties have none in common ({latest}); restore the missing one, or move all away to start anew"
            ),
        ))
    }

    fn path(&self, (steps, id): &Name) -> PathBuf {
        self.folder.join(format!("{}{steps}-{id}{ENDING}", self.prefix))
    }

    fn names(&self) -> Result<BTreeSet<Name>, Error> {
        let name = |file: &str| {
            let (steps, id) =
                file.strip_prefix(&self.prefix)?.strip_suffix(ENDING)?.split_once('-')?;
            Some((steps.parse().ok()?, id.to_owned())).filter(|_| id.len() == 16)
        };
        let files = fs::read_dir(&self.folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let files = files.map_err(|error| failure(&self.folder, error))?;
        Ok(files.iter().filter_map(|file| name(file.file_name().to_str()?)).collect())
    }
}

fn failure(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::Checkpoint { path: path.into(), cause: cause.to_string() }
}

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

fn write(path: &Path, weights: &Weights, note: &str) -> Outcome<()> {
    let mut file = RecordFile::default();
    let mut index = Index {
        version: VERSION,
        steps: weights.steps,
        weights: BTreeMap::new(),
        note: note.into(),
    };
    file.records
        .extend(weights.iter().map(|(name, share)| (name.into(), Record::new(share.clone()))));
    for (name, Weight { moments, steps, .. }) in &weights.tensors {
        let add = |(number, moment): (u8, &Share)| {
            let mut own = format!("{name}.moment{number}");
            while file.records.contains_key(&own) {
                own.push('_');
            }
            file.records.insert(own.clone(), Record::new(moment.clone()));
            own
        };
        index.weights.insert(name.clone(), (*steps, (1..).zip(moments).map(add).collect()));
    }
    file.metadata.insert(KEY.into(), serde_json::to_string(&index)?);
    let mut out = OutputFile::create_private(path)?;
    out.write_all(&TensorFile::try_from(file)?.to_safetensors()?)?;
    Ok(out.commit()?)
}

fn read(path: &Path, seat: Seat) -> Outcome<(Weights, String)> {
    let RecordFile { records, metadata } =
        TensorFile::read_alone(path).map_err(|error| error.cause)?.try_into()?;
    let index: Index =
        serde_json::from_str(metadata.get(KEY).ok_or("it holds no weights of a training")?)?;
    if index.version != VERSION {
        return Err("it is from a later release".into());
    }
    let share = |name: &String| {
        let share = kept(name, &records.get(name).ok_or(Error::Missing)?.value)?;
        share.check_fits(seat, share.frac_bits()).map(|()| share.clone())
    };
    let mut tensors = BTreeMap::new();
    for (name, (steps, moments)) in index.weights {
        let weight = Weight {
            share: share(&name)?,
            moments: moments.iter().map(share).collect::<Result<_, _>>()?,
            steps,
        };
        if weight.moments.iter().any(|moment| moment.shape() != weight.share.shape()) {
            return Err(format!("the moments of {name:?} have another shape").into());
        }
        tensors.insert(name, weight);
    }
    Ok((Weights { steps: index.steps, tensors }, index.note))
}
