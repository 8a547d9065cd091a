//! From a task's promise and its turns to the noise of each kind of round.

use hushsum_core::Error as Refusal;
use hushsum_core::task::{MAX_METRICS, Task as CoreTask, TaskFields};
use hushsum_core::wire::{self, VERSION};
use serde::{Deserialize, Serialize};

use super::correlation::Correlation;
use crate::round::extension::Extension;
use crate::round::{Error, Safeguards};

/// A metric's share loses these low bits, so that 32 bits hold its noise.
pub const DROPPED_BITS: u32 = 16;

/// The percent of the budget for the metrics, and as much again for the questions.
const SHARE: u8 = 5;

/// Who is to take part, so that each device pays only for its own turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fleet {
    /// How many devices take part regularly.
    pub devices: u32,
    /// The most of them in a round of training.
    pub per_round: u32,
    /// How many evaluations and sums each may answer.
    pub questions: u32,
}

/// How often a device may take part, and how its budget is split.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Turns {
    /// The most devices in a round of training.
    pub per_round: u32,
    /// The most such rounds for one device.
    pub turns: u32,
    /// The least difference between the places of two of them.
    pub spacing: u32,
    /// The most evaluations and sums for one device.
    pub questions: u32,
    /// The percent of the budget for the metrics of a training.
    pub metrics_share: u8,
    /// That for the questions.
    pub questions_share: u8,
    pub(super) correlation: Correlation,
}

impl Turns {
    /// With correlated noise, and with independent noise. Spacing alone keeps a device within its turns, so there
    /// are devices for every round, whichever come first.
    pub(crate) fn choices(fleet: Fleet, rounds: u32, has_metrics: bool) -> [Self; 2] {
        let Fleet { devices, per_round, questions } = fleet;
        let widest = (devices / per_round).clamp(1, rounds);
        let turns = rounds.div_ceil(widest);
        let [metrics_share, questions_share] =
            [has_metrics, questions != 0].map(|has| SHARE * u8::from(has));
        let correlations = [Correlation::best(turns, widest, rounds), Correlation::default()];
        // Independent noise gains nothing from more, and less lets some devices stay away.
        let spacings = [widest, rounds.div_ceil(turns)];
        [0, 1].map(|at| Self {
            per_round,
            turns,
            spacing: spacings[at],
            questions,
            metrics_share,
            questions_share,
            correlation: correlations[at],
        })
    }

    /// Whether later rounds take the noise of earlier ones back.
    pub fn is_correlated(&self) -> bool {
        !self.correlation.is_none()
    }

    pub(crate) fn to_extension(self) -> Vec<u8> {
        Extension::Turns.write(&postcard::to_allocvec(&self).expect("it has no list"))
    }
}

/// What the noise must achieve, in ring units.
#[derive(Clone, Copy, Debug)]
pub struct Promise {
    pub rho: f64,
    pub rounds: u32,
    pub values: u32,
    pub bound: f64,
    /// That of one value.
    pub clip: f64,
    /// How far one device can move the metrics, without their dropped bits.
    pub metrics: f64,
}

impl Promise {
    pub fn new(fields: &TaskFields<'_>, rho: f64, rounds: u32, values: u32) -> Self {
        let (bound, clip) = (fields.norm_bound.into(), fields.clip_units() as f64);
        Self { rho, rounds, values, bound, clip, metrics: 0.0 }
    }
}

/// A task's turns, with all that follows from them.
#[derive(Clone, Debug)]
pub struct Terms {
    pub turns: Turns,
    pub promise: Promise,
    /// Those of one update for each number of turns; empty for independent noise.
    sensitivities: Vec<f64>,
}

impl Terms {
    pub fn new(turns: Turns, promise: Promise) -> Self {
        let sensitivities =
            || turns.correlation.sensitivities(turns.turns, turns.spacing, promise.rounds);
        Self {
            turns,
            promise,
            sensitivities: if turns.is_correlated() { sensitivities() } else { Vec::new() },
        }
    }

    /// Reads and checks those of `task`, which has so many `values`.
    pub fn of(
        task: &CoreTask<'_>,
        safeguards: Safeguards,
        values: u32,
    ) -> Result<Option<Self>, Error> {
        let Some(bytes) = Extension::Turns.find(task)? else { return Ok(None) };
        let turns: Turns =
            wire::decode(&[&[VERSION], bytes].concat()).or(Err(Refusal::Malformed))?;
        let (fields, rounds) = (task.fields(), safeguards.max_rounds);
        let is_sound = safeguards.sigma != 0
            && (fields.min_devices..=fields.max_devices).contains(&turns.per_round)
            && [turns.turns, turns.spacing].iter().all(|count| (1..=rounds).contains(count))
            && turns.metrics_share.saturating_add(turns.questions_share) < 100
            && (turns.metrics_share == 0) == task.metrics().next().is_none()
            && (turns.questions_share == 0) == (turns.questions == 0)
            && turns.correlation.suits(turns.turns, rounds);
        if !is_sound {
            return Err(Error::Safeguards(
                "its turns do not suit its noise, its rounds or its devices",
            ));
        }
        let rho = 2.0
            * f64::from(rounds)
            * (f64::from(fields.norm_bound) / f64::from(safeguards.sigma)).powi(2);
        let swings = task.metrics().map(|metric| {
            let exponent = i32::from(CoreTask::metric_frac_bits(&metric)) - DROPPED_BITS as i32;
            2.0 * libm::scalbn(metric.bound.get().into(), exponent) + 2.0
        });
        let terms = Self::new(
            turns,
            Promise {
                metrics: swings.fold(0.0, f64::hypot),
                ..Promise::new(fields, rho, rounds, values)
            },
        );
        let each = 2 * u64::from(fields.norm_bound).max(fields.clip_units());
        let has_room = |sigma: f64, each| {
            Safeguards { sigma: sigma as u32, ..safeguards }.has_room(fields, each, 0)
        };
        match has_room(terms.widest(), each) && has_room(terms.sigma_of_metrics(), 0) {
            true => Ok(Some(terms)),
            false => Err(Refusal::Overflow.into()),
        }
    }

    /// How far one device with so many `turns` can move all sums of the training.
    pub fn sensitivity(&self, turns: u32) -> f64 {
        let Promise { rounds, values, bound, .. } = self.promise;
        match self.sensitivities.get((turns as usize).wrapping_sub(1)) {
            Some(own) => 2.0 * bound * own + self.turns.correlation.rounding(values, rounds),
            None => 2.0 * bound * f64::from(turns).sqrt(),
        }
    }

    pub fn share(&self, percent: u8) -> f64 {
        self.promise.rho * f64::from(percent) / 100.0
    }

    /// That of `z`, in a round of training.
    pub fn sigma(&self) -> f64 {
        let Turns { turns, metrics_share, questions_share, .. } = self.turns;
        sigma(self.sensitivity(turns), self.share(100 - metrics_share - questions_share))
    }

    pub fn sigma_of_metrics(&self) -> f64 {
        sigma(
            self.promise.metrics * f64::from(self.turns.turns).sqrt(),
            self.share(self.turns.metrics_share),
        )
    }

    /// That of an evaluation with so many `metrics`, or with none that of a sum.
    pub fn sigma_of_question(&self, metrics: usize) -> f64 {
        let Promise { bound, clip, .. } = self.promise;
        // Each metric is followed by a word of 0 or 1.
        let sensitivity =
            if metrics == 0 { 2.0 * bound } else { (2.0 * clip + 1.0) * (metrics as f64).sqrt() };
        sigma(
            sensitivity * f64::from(self.turns.questions).sqrt(),
            self.share(self.turns.questions_share),
        )
    }

    /// The greatest deviation of any word of a vector.
    pub fn widest(&self) -> f64 {
        (self.sigma() * self.turns.correlation.gain(self.promise.rounds))
            .max(self.sigma_of_question(MAX_METRICS))
    }

    /// The deviation of independent noise that would leave as much in the model.
    pub fn lasting(&self) -> f64 {
        self.sigma() * self.turns.correlation.lasting(self.promise.rounds)
    }

    /// The rho of so many `turns`, with their metrics.
    pub fn cost(&self, turns: u32) -> f64 {
        let of_metrics =
            self.share(self.turns.metrics_share) * f64::from(turns) / f64::from(self.turns.turns);
        (self.sensitivity(turns) / self.sigma()).powi(2) / 2.0 + of_metrics
    }

    /// The most that one more turn can cost.
    pub fn dearest_turn(&self) -> f64 {
        let turns = 0..self.sensitivities.len().max(1) as u32;
        turns.map(|turn| self.cost(turn + 1) - self.cost(turn)).fold(0.0, f64::max)
    }

    /// The most that the first `rounds` of the training and all questions cost one device.
    pub fn cost_after(&self, rounds: u32) -> f64 {
        self.cost(rounds.div_ceil(self.turns.spacing).min(self.turns.turns))
            + self.share(self.turns.questions_share)
    }
}

/// A whole number, with a margin far above the error of floats; 0 for a share of nothing.
fn sigma(sensitivity: f64, rho: f64) -> f64 {
    if rho == 0.0 { 0.0 } else { (sensitivity / (2.0 * rho).sqrt() * (1.0 + 1e-7)).ceil() }
}
