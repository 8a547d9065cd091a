//! The collector's model, and how a round's mean moves it.

use std::collections::BTreeMap;

use hushsum_core::layout::Role;
use hushsum_core::task::UpdateKind;
use hushsum_core::wire::Digest;

use super::{Aggregate, Error};
use crate::tensor::{Tensor, Tensors};

/// A rule that moves trained tensors. It never sees a buffer.
pub trait Optimizer {
    /// Moves the `values` of tensor `name` against `gradient`. For deltas and weights, that is
    /// the way from the devices' mean back to the model.
    fn step(&mut self, name: &str, values: &mut [f64], gradient: &[f64]);
}

/// Gradient descent with momentum, as in PyTorch.
#[derive(Clone, Debug)]
pub struct Sgd {
    rate: f64,
    momentum: f64,
    velocity: BTreeMap<String, Vec<f64>>,
}

impl Sgd {
    /// A rate of 1 without momentum is FedAvg.
    pub fn new(rate: f64, momentum: f64) -> Self {
        Self { rate, momentum, velocity: BTreeMap::new() }
    }
}

impl Optimizer for Sgd {
    fn step(&mut self, name: &str, values: &mut [f64], gradient: &[f64]) {
        let velocity = self.velocity.entry(name.into()).or_insert_with(|| vec![0.0; values.len()]);
        for ((value, velocity), gradient) in values.iter_mut().zip(velocity).zip(gradient) {
            *velocity = self.momentum * *velocity + gradient;
            *value -= self.rate * *velocity;
        }
    }
}

/// A model in training. Tensors outside the task's layout are frozen.
#[derive(Clone, Debug)]
pub struct Model {
    tensors: Tensors,
    /// The task and the round that the buffers come from.
    buffers_from: Option<(Digest, u32)>,
}

impl Model {
    /// Starts from `tensors`.
    pub fn new(tensors: Tensors) -> Self {
        Self { tensors, buffers_from: None }
    }

    /// Its tensors.
    pub fn tensors(&self) -> &Tensors {
        &self.tensors
    }

    /// Steps the trained tensors, and sets the buffers to their mean unless a later round has.
    /// After an error the model is unchanged, though the optimizer may have stepped.
    pub fn apply(
        &mut self,
        aggregate: &Aggregate,
        optimizer: &mut impl Optimizer,
    ) -> Result<(), Error> {
        let weight = aggregate.usable_weight()?;
        let (task, round) = (aggregate.task.digest(), aggregate.round.number());
        // A new task counts its rounds afresh.
        let stale = self.buffers_from.is_some_and(|newest| newest.0 == task && newest.1 > round);
        let mut changed = Tensors::new();
        for sum in aggregate.tensors() {
            let (name, current) = (&sum.entry.name, sum.entry.find(&self.tensors)?);
            let next = match sum.entry.role {
                Role::Buffer if stale => continue,
                Role::Buffer => sum.mean(weight)?,
                Role::Trained => {
                    let mut values: Vec<f64> = current.values().collect();
                    let gradient = |(mean, value): (f64, &f64)| match aggregate.task.fields().update
                    {
                        UpdateKind::Delta => -mean,
                        UpdateKind::Weights => value - mean,
                        UpdateKind::Gradient => mean,
                    };
                    let gradient: Vec<f64> =
                        sum.values(weight).zip(&values).map(gradient).collect();
                    optimizer.step(name, &mut values, &gradient);
                    Tensor::from_f64(current.dtype(), current.shape(), values)
                        .map_err(|error| error.in_tensor(name))?
                }
            };
            changed.insert(name.clone(), next);
        }
        self.tensors.append(&mut changed);
        if !stale {
            self.buffers_from = Some((task, round));
        }
        Ok(())
    }
}
