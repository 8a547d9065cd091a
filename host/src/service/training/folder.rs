//! What a training keeps on disk. Each file is replaced whole, so a crash leaves the old or the new.

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use hushsum_core::wire::Digest;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::Outcome;
use crate::round::Round;
use crate::service::Error;
use crate::tensor::{OutputFile, TensorFile, Tensors};

const CHECKPOINT: &str = "checkpoint.safetensors";
const PLANNED: &str = "planned.json";

/// The checkpoint's key in the metadata, and how its tensors' names start.
const KEY: &str = "hushsum.training";
const MODEL: &str = "model.";
const RULE: &str = "rule.";

const VERSION: u32 = 1;

pub struct Checkpoint {
    pub model: Tensors,
    pub state: Tensors,
    pub history: Vec<Outcome>,
    /// The last round of this task that is in the model.
    pub applied: Option<u32>,
}

#[derive(Clone)]
pub struct Planned {
    pub round: Round,
    /// In milliseconds since 1970.
    pub at: u64,
}

#[derive(Serialize, Deserialize)]
struct Saved<T> {
    version: u32,
    task: String,
    content: T,
}

#[derive(Serialize, Deserialize)]
struct Progress {
    applied: Option<u32>,
    history: Vec<Outcome>,
}

pub struct Folder {
    path: PathBuf,
    task: String,
    _lock: File,
}

impl Folder {
    pub fn lock(path: &Path, task: Digest) -> Result<Self, Error> {
        let lock = fs::create_dir_all(path).and_then(|()| File::create(path.join("lock")));
        let lock = lock.map_err(|error| Error::in_file(path, error))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: path.into(), task: task.to_string(), _lock: lock }),
            Err(TryLockError::WouldBlock) => {
                Err(Error::in_file(path, "another training is using this folder"))
            }
            Err(error) => Err(Error::in_file(path, error)),
        }
    }

    pub fn fault(&self, cause: impl ToString) -> Error {
        Error::in_file(&self.path, cause)
    }

    pub fn checkpoint(&self) -> Result<Option<Checkpoint>, Error> {
        let path = self.path.join(CHECKPOINT);
        if !path.try_exists().map_err(|error| Error::in_file(&path, error))? {
            return Ok(None);
        }
        let TensorFile { mut tensors, metadata } =
            TensorFile::read(&path).map_err(|error| Error::in_file(&path, error.cause))?;
        let (is_ours, Progress { applied, history }) =
            self.parse(&path, metadata.get(KEY).map_or("", String::as_str))?;
        let [model, state] = [MODEL, RULE].map(|prefix| {
            let own = tensors.extract_if(.., |name, _| name.starts_with(prefix));
            own.map(|(name, tensor)| (name[prefix.len()..].into(), tensor)).collect()
        });
        Ok(Some(Checkpoint { model, state, history, applied: applied.filter(|_| is_ours) }))
    }

    pub fn save(
        &self,
        model: &Tensors,
        state: Tensors,
        history: &[Outcome],
        applied: Option<u32>,
    ) -> Result<(), Error> {
        let model = model.iter().map(|(name, tensor)| ([MODEL, name].concat(), tensor.clone()));
        let tensors = model
            .chain(state.into_iter().map(|(name, tensor)| ([RULE, &name].concat(), tensor)))
            .collect();
        let metadata =
            [(KEY.into(), self.to_json(Progress { applied, history: history.into() }))].into();
        TensorFile { tensors, metadata }
            .write(self.path.join(CHECKPOINT))
            .map_err(|error| Error::in_file(&error.path, error.cause))
    }

    /// Those of another task are passed over.
    pub fn planned(&self) -> Result<Vec<Planned>, Error> {
        let path = self.path.join(PLANNED);
        let text = match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            text => text.map_err(|error| Error::in_file(&path, error))?,
        };
        let (is_ours, rounds): (_, Vec<(String, u64)>) = self.parse(&path, &text)?;
        let planned = |(round, at)| {
            Some(Planned { round: Round::parse(hex::decode::<String>(round).ok()?).ok()?, at })
        };
        let planned = rounds.into_iter().filter(|_| is_ours).map(planned).collect::<Option<_>>();
        planned.ok_or_else(|| Error::in_file(&path, "a round in it is damaged"))
    }

    pub fn plan(&self, rounds: &[Planned]) -> Result<(), Error> {
        let path = self.path.join(PLANNED);
        let text = self.to_json(Vec::from_iter(
            rounds.iter().map(|planned| (hex::encode(planned.round.bytes()), planned.at)),
        ));
        let write = || {
            let mut file = OutputFile::create(&path)?;
            file.write_all(text.as_bytes()).and_then(|()| file.commit())
        };
        write().map_err(|error| Error::in_file(&path, error))
    }

    fn to_json(&self, content: impl Serialize) -> String {
        serde_json::to_string(&Saved { version: VERSION, task: self.task.clone(), content })
            .expect("every key is a string")
    }

    /// Also says whether it is of this task.
    fn parse<T: DeserializeOwned>(&self, path: &Path, text: &str) -> Result<(bool, T), Error> {
        let damaged = |error| {
            Error::in_file(path, format!("this is damaged, or not from a training: {error}"))
        };
        if serde_json::from_str::<Saved<IgnoredAny>>(text).map_err(damaged)?.version != VERSION {
            return Err(Error::in_file(path, "this is from a later version of hushsum"));
        }
        let Saved { task, content, .. } = serde_json::from_str(text).map_err(damaged)?;
        Ok((task == self.task, content))
    }
}
