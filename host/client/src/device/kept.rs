//! A device's last answer, which it sends again if the round is repeated.

use std::path::Path;

use hushsum_engine::round::{Round, Task, Update};
use hushsum_engine::tensor::{TensorFile, Tensors};
use hushsum_engine::{Context, Result, files};
use serde::{Deserialize, Serialize};

/// Its key in the metadata of its file.
const KEY: &str = "hushsum.answer";

pub(super) struct Kept {
    about: About,
    tensors: Tensors,
}

#[derive(Serialize, Deserialize)]
struct About {
    #[serde(with = "hex")]
    task: [u8; 32],
    #[serde(with = "hex")]
    round: Vec<u8>,
    weight: u32,
    segment_size: u32,
    metrics: Vec<(String, f32)>,
}

impl Kept {
    pub fn new(task: &Task, round: &Round, update: &Update<'_>) -> Self {
        let about = About {
            task: task.digest().0,
            round: round.bytes().into(),
            weight: update.options.weight,
            segment_size: update.options.segment_size,
            metrics: update.metrics.iter().map(|&(name, value)| (name.into(), value)).collect(),
        };
        Self { about, tensors: update.tensors.clone() }
    }

    /// `None` if the file is missing or damaged. The device then works its answer out anew.
    pub fn read(path: &Path) -> Option<Self> {
        let TensorFile { tensors, metadata } = TensorFile::read(path).ok()?;
        Some(Self { about: serde_json::from_str(metadata.get(KEY)?).ok()?, tensors })
    }

    /// Only its owner may read the file, and it takes the place of nothing but an earlier one.
    pub fn write(&self, path: &Path) -> Result<()> {
        let metadata = [(KEY.into(), serde_json::json!(self.about).to_string())].into();
        let bytes = TensorFile { tensors: self.tensors.clone(), metadata }
            .to_safetensors()
            .at(path.display())?;
        Self::remove(path);
        files::expect_new(path, "an update")?;
        files::write_private(path, &bytes)
    }

    pub fn remove(path: &Path) {
        if Self::read(path).is_some() {
            _ = std::fs::remove_file(path);
        }
    }

    /// Whether it answers `round` too.
    pub fn answers(&self, task: &Task, round: &Round) -> bool {
        let earlier = Round::parse(self.about.round.clone());
        self.about.task == task.digest().0 && earlier.is_ok_and(|earlier| round.repeats(&earlier))
    }

    pub fn with_update<T>(&self, round: &Round, send: impl FnOnce(Update<'_>) -> T) -> T {
        let metrics =
            &Vec::from_iter(self.about.metrics.iter().map(|(name, value)| (&**name, *value)));
        let mut update = Update {
            metrics,
            ..Update::new(round.model(), &self.tensors).weighted(self.about.weight)
        };
        update.options.segment_size = self.about.segment_size;
        send(update)
    }
}
