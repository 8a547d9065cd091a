//! What each of a training's files says beside its content: which task it is for, and the aggregators' marks.

use hushsum_engine::round::Task;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use crate::mark::Mark;

const VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
pub struct Saved<T> {
    pub version: u32,
    task: String,
    #[serde(default)]
    lineage: String,
    #[serde(default)]
    marks: Vec<Option<Mark>>,
    pub content: T,
    /// Of the JSON without it, where no file around it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    checksum: Option<u32>,
}

impl<T> Saved<T> {
    pub fn is_for(&self, task: &Task) -> bool {
        self.task == task.digest().to_string()
    }

    /// Whether it is for `task`, or one that renews it or that it renews.
    pub fn has_lineage_of(&self, task: &Task) -> bool {
        [&self.task, &self.lineage].contains(&&task.lineage().to_string())
    }

    pub fn mark(&self, task: &Task, aggregator: usize) -> Option<Mark> {
        self.marks.get(aggregator).copied().flatten().filter(|_| self.has_lineage_of(task))
    }
}

impl<T: Serialize> Saved<T> {
    pub fn new(task: &Task, marks: &[Option<Mark>], content: T) -> Self {
        let [task, lineage] = [task.digest(), task.lineage()].map(|digest| digest.to_string());
        Self { version: VERSION, task, lineage, marks: marks.into(), content, checksum: None }
    }

    pub fn with_checksum(self) -> Self {
        Self { checksum: Some(crc32fast::hash(self.to_json().as_bytes())), ..self }
    }

    /// Version 1 has no checksum.
    pub fn verified(mut self) -> Result<Self, String> {
        let (stated, saved) = (self.checksum.take(), self.with_checksum());
        let is_sound = stated == saved.checksum || (stated, saved.version) == (None, 1);
        is_sound.then_some(saved).ok_or("this is damaged: it does not match its checksum".into())
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("every key is a string")
    }
}

impl<T: DeserializeOwned> Saved<T> {
    pub fn parse(text: &str) -> Result<Self, String> {
        let damaged = |error| format!("this is damaged, or not from a training: {error}");
        match serde_json::from_str::<Saved<IgnoredAny>>(text).map_err(damaged)?.version {
            1..=VERSION => serde_json::from_str(text).map_err(damaged),
            _ => Err("this is from a later version of hushsum, or damaged".into()),
        }
    }
}
