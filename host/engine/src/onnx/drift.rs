//! A run on shares against the same run in the clear.

use std::collections::HashMap;

use super::error::{Result, require};
use super::plan::{evaluate, ordered};
use super::value::{Known, Value};
use super::{Answer, Plan};
use crate::tensor::Tensors;

/// A layer has drifted once its error is above this share of its largest value.
const TOLERANCE: f64 = 0.01;

/// And above this, so that a layer of zeros may round.
const SLACK: f64 = 1e-5;

/// How one layer fared.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Drift {
    /// Its largest magnitude in the clear.
    pub peak: f64,
    /// Its largest error on shares.
    pub max_error: f64,
    /// Whether that is over a hundredth of the peak, and over 1e-5.
    pub is_large: bool,
}

impl Drift {
    /// For each layer of a [traced](Plan::traced) `plan`, given its `inputs` and its `answer`.
    pub fn of(plan: &Plan, inputs: &Tensors, answer: &Answer) -> Result<Vec<Self>> {
        let layers = plan
            .layers
            .iter()
            .enumerate()
            .flat_map(|(index, layer)| layer.results.iter().map(move |name| (&**name, index)));
        let traces = HashMap::<&str, _>::from_iter(
            layers.zip(&answer.traces).map(|((name, index), trace)| (name, (index, trace))),
        );
        require!(
            plan.is_traced && traces.len() == answer.traces.len(),
            "the answer is not that of a traced plan"
        );

        let (builder, mut drifts) =
            (plan.clear_builder(), vec![Self::default(); plan.layers.len()]);
        let inputs = ordered(&plan.model, inputs)?
            .into_iter()
            .map(|input| Known { dtype: crate::tensor::DType::F64, ..input.into() }.into());
        // A NaN must not be passed over.
        let larger = |a: f64, b: f64| if b.is_nan() { f64::INFINITY } else { a.max(b.abs()) };
        evaluate(&plan.model.graph, &builder, inputs.collect(), |_, results| {
            for (name, value) in results {
                let (Some(&(index, trace)), Value::Known(clear)) = (traces.get(name), value) else {
                    continue;
                };
                let drift = &mut drifts[index];
                drift.peak = clear.values.iter().copied().fold(drift.peak, larger);
                drift.max_error = clear
                    .values
                    .iter()
                    .zip(trace)
                    .map(|(clear, shared)| clear - shared)
                    .fold(drift.max_error, larger);

                drift.is_large = drift.max_error.is_infinite()
                    || drift.max_error > (TOLERANCE * drift.peak).max(SLACK);
            }
        })?;
        Ok(drifts)
    }
}
