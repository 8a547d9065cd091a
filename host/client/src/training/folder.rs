//! What a training keeps on disk. Each file is replaced whole, so a crash leaves the old or the new.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use hushsum_engine::files::is_of_a_training;
use hushsum_engine::files::training::{CHECKPOINT, PLANNED, PREVIOUS, RESULTS};
use hushsum_engine::round::{Round, Settings, Task};
use hushsum_engine::tensor::{OutputFile, TensorFile};

use super::checkpoint::Checkpoint;
use super::saved::Saved;
use crate::Error;
use crate::mark::Mark;

#[derive(Clone)]
pub struct Planned {
    pub round: Round,
    /// In milliseconds since 1970.
    pub at: u64,
}

/// Each round in hexadecimal, and its time.
type Plan = Saved<Vec<(String, u64)>>;

/// The folder of one [`Training`](super::Training), which no other can use meanwhile.
pub struct TrainingFolder {
    pub(super) path: PathBuf,
    /// What it had when it was opened, until a training takes that.
    pub(super) found: Option<Checkpoint>,
    /// Whether that is the one before the last.
    pub(super) has_fallen_back: bool,
    pub(super) more_settings: Settings,
    _lock: File,
}

impl TrainingFolder {
    /// Makes the folder if need be, and reads any checkpoint.
    pub(super) fn open(path: &Path) -> Result<Self, Error> {
        let mut options = File::options();
        let lock = fs::create_dir_all(path)
            .and_then(|()| options.create(true).append(true).open(path.join("lock")));
        let lock = lock.map_err(|error| Error::in_file(path, error))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                Error::in_file(path, "another training is using this folder")
            }
            error => Error::in_file(path, error),
        })?;
        let [last, previous] = [CHECKPOINT, PREVIOUS].map(|name| path.join(name));
        let advice =
            if previous.exists() { "; move it away to go on from the one before" } else { "" };
        let found =
            read_checkpoint(&last).map_err(|cause| Error::in_file(&last, cause + advice))?;
        let has_fallen_back = found.is_none() && previous.exists();
        let found = match found {
            None => read_checkpoint(&previous).map_err(|cause| Error::in_file(&previous, cause))?,
            found => found,
        };
        Ok(Self {
            path: path.into(),
            found,
            has_fallen_back,
            more_settings: Settings::new(),
            _lock: lock,
        })
    }

    /// What the training here was last set up with, to go on with under `task`. It is empty for a new one.
    pub(super) fn settings(&self, task: &Task) -> Settings {
        let Some(Checkpoint { progress, .. }) = &self.found else { return Settings::new() };
        let mut settings = progress.content.settings.clone().unwrap_or_default();
        // Another task has scales of its own.
        settings.retain(|name, _| name != "shift" || progress.has_lineage_of(task));
        settings
    }

    /// Refuses a folder without a training, if the results of one would replace any of its files.
    pub(super) fn expect_room_for_results(path: &Path) -> Result<(), Error> {
        match RESULTS
            .iter()
            .map(|name| path.join(name))
            .find(|file| file.exists() && !is_of_a_training(file))
        {
            Some(file) => {
                Err(Error::in_file(&file, "this would be overwritten; choose another option `out`"))
            }
            None => Ok(()),
        }
    }

    pub(super) fn fault(&self, cause: impl ToString) -> Error {
        Error::in_file(&self.path, cause)
    }

    /// If it `has_moved` on by a round, the last one is kept.
    pub(super) fn save(&self, checkpoint: TensorFile, has_moved: bool) -> Result<(), Error> {
        let path = self.path.join(CHECKPOINT);
        let bytes =
            { checkpoint }.to_safetensors().map_err(|error| Error::in_file(&path, error))?;
        let write = || {
            let mut file = OutputFile::create(&path)?;
            std::io::Write::write_all(&mut file, &bytes)?;
            if has_moved && path.exists() {
                fs::rename(&path, self.path.join(PREVIOUS))?;
            }
            file.commit()
        };
        write().map_err(|error| Error::in_file(&path, error))
    }

    /// The rounds of `task` that are planned, and the marks that were saved with them.
    pub(super) fn planned(&self, task: &Task) -> Result<(Vec<Planned>, Option<Plan>), Error> {
        let path = self.path.join(PLANNED);
        let text = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok((Vec::new(), None)),
            text => text.map_err(|error| Error::in_file(&path, error))?,
        };
        let fault = |cause: String| {
            Error::in_file(&path, cause + "; move it away to go on without the open rounds")
        };
        let plan =
            Plan::parse(&String::from_utf8_lossy(&text)).and_then(Plan::verified).map_err(fault)?;
        let planned = |(round, at): &(String, u64)| {
            Some(Planned { round: Round::parse(hex::decode(round).ok()?).ok()?, at: *at })
        };
        let planned =
            plan.content.iter().filter(|_| plan.is_for(task)).map(planned).collect::<Option<_>>();
        Ok((planned.ok_or_else(|| fault("a round in it is damaged".into()))?, Some(plan)))
    }

    pub(super) fn plan(
        &self,
        task: &Task,
        marks: &[Option<Mark>],
        rounds: &[Planned],
    ) -> Result<(), Error> {
        let rounds = rounds.iter().map(|planned| (hex::encode(planned.round.bytes()), planned.at));
        let (path, text) = (
            self.path.join(PLANNED),
            Plan::new(task, marks, rounds.collect()).with_checksum().to_json(),
        );
        OutputFile::create(&path)
            .and_then(|file| file.finish(text.as_bytes()))
            .map_err(|error| Error::in_file(&path, error))
    }
}

fn read_checkpoint(path: &Path) -> Result<Option<Checkpoint>, String> {
    if !path.try_exists().map_err(|error| error.to_string())? {
        return Ok(None);
    }
    Checkpoint::from_file(TensorFile::read(path).map_err(|error| error.cause.to_string())?)
        .map(Some)
}
