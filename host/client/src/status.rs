//! What an aggregator tells its operator and the collector, as JSON.

use hushsum_core::patch::Patches;
use hushsum_core::wire::Digest;
use hushsum_engine::round::budget::Statement;
use hushsum_engine::round::{self, Kind, Round, Task};
use serde::{Deserialize, Serialize};

/// One task at one aggregator.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    /// The aggregator's place in the task.
    pub aggregator: u8,
    /// How many devices are on its roster.
    pub roster: u64,
    /// The highest number that has been opened.
    pub last_round: Option<u32>,
    /// What it has spent, if the task caps its releases.
    pub budget: Option<Budget>,
    /// What its noise promises, if the task has any.
    #[serde(default)]
    pub statement: Option<Statement>,
    /// What the collector has last told the leader of its training.
    pub notice: Option<Notice>,
    /// The rounds that have not ended, and the last ten that have.
    pub rounds: Vec<RoundStatus>,
    /// The last hundred, since the server started.
    pub refusals: Vec<Refusal>,
    /// The last devices whose polls the leader could not take, the latest first.
    #[serde(default)]
    pub unknown: Vec<Unknown>,
    /// What keeps it from working as it should.
    pub trouble: Vec<String>,
}

/// Where a training stands, as the collector tells the leader after each round.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    /// Whether it goes on, is done, or has spent the task's cap.
    pub kind: Kind,
    /// The round that has made the latest model; 0 before the first.
    pub round: u32,
    /// That model's digest.
    #[serde(with = "hex")]
    pub model: [u8; 32],
    /// The shorter ways to it, if it is compact.
    #[serde(default, skip_serializing_if = "Option::is_none", with = "patches")]
    pub patches: Option<Patches>,
    /// How many rounds have moved the model.
    pub rounds: u32,
    /// How many repeats those took in all.
    pub repeats: u32,
    /// See [`Outcome::clipped`](crate::Outcome::clipped).
    pub clipped: u32,
    /// See [`Outcome::bits`](crate::Outcome::bits).
    pub bits: Option<f64>,
}

impl Notice {
    /// As devices get it.
    pub fn round(&self) -> Result<Round, round::Error> {
        Round::notice(self.kind, self.round, Digest(self.model))?.with_patches(self.patches)
    }
}

/// As a round has them, in hexadecimal.
mod patches {
    use serde::de::Error;
    use serde::{Deserializer, Serializer};

    use super::{Patches, round};

    pub fn serialize<S: Serializer>(patches: &Option<Patches>, to: S) -> Result<S::Ok, S::Error> {
        hex::serialize(patches.map(round::patch_bytes).unwrap_or_default(), to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Patches>, D::Error> {
        Patches::parse(&hex::deserialize::<_, Vec<u8>>(from)?).map(Some).map_err(Error::custom)
    }
}

/// How much of a task's cap one aggregator has used.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    /// The rounds that it has released.
    pub rounds: u32,
    /// The cap.
    pub max_rounds: u32,
    /// With noise, what those releases have given away at most.
    pub epsilon: Option<f64>,
    /// The same at the cap.
    pub max_epsilon: Option<f64>,
    /// The delta of both.
    pub delta: Option<f64>,
}

impl Budget {
    /// What so many `releases` spend; `None` in a task without a cap.
    pub fn after(task: &Task, releases: u32) -> Option<Self> {
        let max_rounds = task.safeguards().max_rounds;
        let [spent, all] = [releases, max_rounds].map(|releases| task.privacy_after(releases));
        (max_rounds != 0).then_some(Self {
            rounds: releases.min(max_rounds),
            max_rounds,
            epsilon: spent.map(|spent| spent.epsilon),
            max_epsilon: all.map(|all| all.epsilon),
            delta: all.map(|all| all.delta),
        })
    }
}

/// One round. Only the leader counts reports before the release.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RoundStatus {
    /// Its number.
    pub round: u32,
    /// What it is for.
    #[serde(default)]
    pub kind: Kind,
    /// How many rounds just before it asked the same, at scales that did not fit.
    #[serde(default)]
    pub attempt: u8,
    /// How far it has come.
    pub phase: Phase,
    /// How many devices are on the roster that it pinned.
    pub roster: u64,
    /// Whether this aggregator's roster has changed since.
    pub roster_changed: bool,
    /// Reports that wait for the other aggregators' verdicts.
    pub waiting: u32,
    /// Reports in the sum.
    pub counted: u32,
    /// Reports that some aggregator does not accept.
    pub refused: u32,
    /// Reports that have failed the norm check.
    pub rejected: u32,
    /// Until the collector means to close it.
    pub seconds_left: u32,
    /// Why this aggregator has abandoned it by itself: for damage in its store, or a restore.
    pub lost: Option<String>,
}

/// How far a round has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Phase {
    /// It takes reports.
    Open,
    /// Its members are fixed, and any share is held back.
    Frozen,
    /// This aggregator's share is sealed for the collector.
    Released,
    /// It has ended without a sum.
    Abandoned,
}

/// A report that the leader did not take. If its header failed, the device is only a claim.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    /// The device's id, in hexadecimal.
    pub device: String,
    /// The round that it was for.
    pub round: u32,
    /// Why, in words.
    pub reason: String,
}

/// A device that the leader does not know, or no longer. Its id is only a claim.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unknown {
    /// The device's id, in hexadecimal.
    pub device: String,
    /// Why, in words.
    pub reason: String,
}

/// A device on a round's roster whose report will not be counted as things stand.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Absent {
    /// Its id, in hexadecimal.
    pub device: String,
    /// Why.
    pub reason: Absence,
}

/// Why a device is [`Absent`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Absence {
    /// Nothing has come from it.
    Missing,
    /// Its frames are still arriving.
    Unfinished,
    /// Another aggregator does not accept it.
    Refused,
    /// Its report has failed the norm check.
    Rejected,
}
