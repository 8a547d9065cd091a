//! What is kept of a round.

use std::collections::BTreeMap;

use hushsum_engine::round::{Aggregate, Kind};
use serde::{Deserialize, Serialize};

use crate::RoundStatus;

/// One round that had a sum.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outcome {
    /// Its number in the task.
    pub round: u32,
    /// The devices in its sum.
    pub counted: u32,
    /// Those on the leader's roster.
    pub roster: u64,
    /// Those that another aggregator refused.
    pub refused: u32,
    /// Those that failed the norm check.
    pub rejected: u32,
    /// The sum of the weights.
    pub weight: u64,
    /// From its opening to its sum, with any repeats.
    pub seconds: f64,
    /// The [mean](Aggregate::mean_metric) of each metric.
    pub metrics: BTreeMap<String, f64>,
    /// How often it was asked again, at better scales.
    #[serde(default)]
    pub repeats: u32,
    /// The most devices that clipped any one tensor to a stated bound. Format 1 does not tell.
    #[serde(default)]
    pub clipped: u32,
    /// The [fewest bits](Aggregate::fewest_bits) that a tensor has kept.
    pub bits: Option<f64>,
    /// The [error](Aggregate::compact_error) that compact reports have left in its mean.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compact_error: Option<f64>,
    /// The norm bound of a round of training, in the model's units.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub norm_bound: Option<f64>,
    /// In a training, the means of the evaluation of the model that it made, if there was one.
    #[serde(default)]
    pub evaluation: BTreeMap<String, f64>,
}

impl Outcome {
    pub(crate) fn new(
        aggregate: &Aggregate,
        status: &RoundStatus,
        repeats: u32,
        millis: u64,
    ) -> Self {
        let mean = |name: String| aggregate.mean_metric(&name).map(|mean| (name, mean));
        Self {
            round: status.round,
            counted: aggregate.devices(),
            roster: status.roster,
            refused: status.refused,
            rejected: status.rejected,
            weight: aggregate.weight(),
            seconds: millis as f64 / 1e3,
            metrics: aggregate
                .task()
                .metrics_in(aggregate.round())
                .into_iter()
                .filter_map(mean)
                .collect(),
            repeats,
            clipped: aggregate.fit().clipped.as_ref().map_or(0, |&(_, devices)| devices),
            bits: aggregate.fewest_bits().map(|(_, bits)| (10.0 * bits).round() / 10.0),
            compact_error: aggregate.compact_error(),
            norm_bound: aggregate
                .task()
                .norm_bound()
                .filter(|_| aggregate.round().kind() == Kind::Train)
                .map(|bound| bound / 2f64.powi(aggregate.round().shift().into())),
            evaluation: BTreeMap::new(),
        }
    }
}
