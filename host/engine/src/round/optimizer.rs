//! The collector's optimizers, which step as PyTorch's do.

use std::collections::BTreeMap;

use super::Error;
use crate::tensor::{Tensor, Tensors};

/// A training's settings by name, written as the flags of `hushsum train` take them.
pub type Settings = BTreeMap<String, String>;

fn settings<const N: usize>(pairs: [(&str, String); N]) -> Settings {
    pairs.map(|(name, value)| (name.into(), value)).into()
}

/// A way to move trained tensors. It never sees a buffer.
pub trait Optimizer {
    /// Moves the `values` of tensor `name` against `gradient`. For deltas and weights, that is
    /// the way from the devices' mean back to the model.
    fn step(&mut self, name: &str, values: &mut [f64], gradient: &[f64]);

    /// What it was set up with. A checkpoint keeps these, so that no restart changes one unsaid.
    fn settings(&self) -> Settings {
        Settings::new()
    }

    /// What it must remember to go on after a restart.
    fn state(&self) -> Tensors {
        Tensors::new()
    }

    /// Goes on from an earlier [`state`](Self::state).
    fn restore(&mut self, state: Tensors) -> Result<(), Error> {
        expect_empty(state)
    }
}

pub(super) fn expect_empty(state: Tensors) -> Result<(), Error> {
    state.into_keys().next().map_or(Ok(()), |name| Err(Error::OptimizerState(name)))
}

/// Gradient descent with momentum.
#[derive(Clone, Debug)]
pub struct Sgd {
    rate: f64,
    momentum: f64,
    velocity: Memory,
}

impl Sgd {
    /// A rate of 1 without momentum is FedAvg.
    pub fn new(rate: f64, momentum: f64) -> Self {
        Self { rate, momentum, velocity: Memory::new("velocity.") }
    }
}

impl Optimizer for Sgd {
    fn step(&mut self, name: &str, values: &mut [f64], gradient: &[f64]) {
        let mut direction = gradient;
        if self.momentum != 0.0 {
            let velocity = self.velocity.of(name, values.len());
            velocity.iter_mut().zip(gradient).for_each(|(v, g)| *v = self.momentum * *v + g);
            direction = velocity;
        }
        values.iter_mut().zip(direction).for_each(|(value, step)| *value -= self.rate * step);
    }

    fn settings(&self) -> Settings {
        let (rate, momentum) = (("lr", self.rate.to_string()), self.momentum.to_string());
        match self.momentum == 0.0 {
            true => settings([("optimizer", "fedavg".into()), rate]),
            false => settings([("optimizer", "sgd".into()), rate, ("momentum", momentum)]),
        }
    }

    fn state(&self) -> Tensors {
        self.velocity.saved().collect()
    }

    fn restore(&mut self, mut state: Tensors) -> Result<(), Error> {
        if self.momentum != 0.0 {
            self.velocity.restore(&mut state);
        }
        expect_empty(state)
    }
}

/// Kingma and Ba's Adam, without weight decay.
#[derive(Clone, Debug)]
pub struct Adam {
    rate: f64,
    betas: [f64; 2],
    epsilon: f64,
    mean: Memory,
    square: Memory,
    steps: Memory,
}

impl Adam {
    /// PyTorch's defaults are `0.001, [0.9, 0.999], 1e-8`.
    pub fn new(rate: f64, betas: [f64; 2], epsilon: f64) -> Self {
        let [mean, square, steps] = ["mean.", "square.", "steps."].map(Memory::new);
        Self { rate, betas, epsilon, mean, square, steps }
    }
}

impl Optimizer for Adam {
    fn step(&mut self, name: &str, values: &mut [f64], gradient: &[f64]) {
        let ([first, second], steps) = (self.betas, &mut self.steps.of(name, 1)[0]);
        *steps += 1.0;
        // Both averages start at 0, which these undo.
        let [mean_bias, square_bias] = self.betas.map(|beta| 1.0 - beta.powf(*steps));
        let moments =
            self.mean.of(name, values.len()).iter_mut().zip(self.square.of(name, values.len()));
        for ((value, gradient), (mean, square)) in values.iter_mut().zip(gradient).zip(moments) {
            *mean = first * *mean + (1.0 - first) * gradient;
            *square = second * *square + (1.0 - second) * gradient * gradient;
            *value -=
                self.rate * (*mean / mean_bias) / ((*square / square_bias).sqrt() + self.epsilon);
        }
    }

    fn settings(&self) -> Settings {
        settings([
            ("optimizer", "adam".into()),
            ("lr", self.rate.to_string()),
            ("betas", format!("{},{}", self.betas[0], self.betas[1])),
            ("eps", self.epsilon.to_string()),
        ])
    }

    fn state(&self) -> Tensors {
        self.mean.saved().chain(self.square.saved()).chain(self.steps.saved()).collect()
    }

    fn restore(&mut self, mut state: Tensors) -> Result<(), Error> {
        for memory in [&mut self.mean, &mut self.square, &mut self.steps] {
            memory.restore(&mut state);
        }
        expect_empty(state)
    }
}

/// Numbers for each tensor, which are saved under its name after a prefix.
#[derive(Clone, Debug)]
struct Memory {
    prefix: &'static str,
    numbers: BTreeMap<String, Vec<f64>>,
}

impl Memory {
    fn new(prefix: &'static str) -> Self {
        Self { prefix, numbers: BTreeMap::new() }
    }

    fn of(&mut self, name: &str, len: usize) -> &mut [f64] {
        let numbers = self.numbers.entry([self.prefix, name].concat()).or_default();
        numbers.resize(len, 0.0);
        numbers
    }

    fn saved(&self) -> impl Iterator<Item = (String, Tensor)> {
        let flat =
            |numbers: &[f64]| Tensor::new(&[numbers.len()], numbers).expect("a tensor had as many");
        self.numbers.iter().map(move |(name, numbers)| (name.clone(), flat(numbers)))
    }

    fn restore(&mut self, state: &mut Tensors) {
        let own = state.extract_if(.., |name, _| name.starts_with(self.prefix));
        self.numbers = own.map(|(name, tensor)| (name, tensor.values().collect())).collect();
    }
}
