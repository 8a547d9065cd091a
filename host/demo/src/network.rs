//! A network with one hidden layer, and a device's training of it.

use hushsum_engine::tensor::{Tensor, Tensors};
use rand::seq::SliceRandom;
use rand::{Rng, RngExt};

use super::digits::{CLASSES, Digit, PIXELS};

const HIDDEN: usize = 48;
const LEARNING_RATE: f32 = 0.05;

const EPOCHS: usize = 2;

/// Shaped and named as `torch.nn.Linear` has it.
#[derive(Clone)]
struct Linear<const IN: usize, const OUT: usize> {
    weight: [[f32; IN]; OUT],
    bias: [f32; OUT],
}

impl<const IN: usize, const OUT: usize> Linear<IN, OUT> {
    fn random(rng: &mut impl Rng) -> Self {
        let limit = (6.0 / (IN + OUT) as f32).sqrt();
        Self {
            weight: [[(); IN]; OUT].map(|row| row.map(|()| rng.random_range(-limit..limit))),
            bias: [0.0; OUT],
        }
    }

    fn forward(&self, input: &[f32; IN]) -> [f32; OUT] {
        std::array::from_fn(|i| {
            self.bias[i] + self.weight[i].iter().zip(input).map(|(w, x)| w * x).sum::<f32>()
        })
    }

    /// Takes a step against the gradient at the output, and returns the gradient at the input.
    fn descend(&mut self, input: &[f32; IN], gradient: &[f32; OUT]) -> [f32; IN] {
        let mut back = [0.0; IN];
        for ((row, bias), gradient) in self.weight.iter_mut().zip(&mut self.bias).zip(gradient) {
            for ((weight, back), input) in row.iter_mut().zip(&mut back).zip(input) {
                *back += *weight * gradient;
                *weight -= LEARNING_RATE * gradient * input;
            }
            *bias -= LEARNING_RATE * gradient;
        }
        back
    }

    fn load(layer: &str, tensors: &Tensors) -> Self {
        let mut loaded = Self { weight: [[0.0; IN]; OUT], bias: [0.0; OUT] };
        for (part, values) in
            [("weight", loaded.weight.as_flattened_mut()), ("bias", &mut loaded.bias)]
        {
            let stored = tensors[&format!("{layer}.{part}")].values();
            values.iter_mut().zip(stored).for_each(|(value, stored)| *value = stored as f32);
        }
        loaded
    }

    fn save(&self, layer: &str) -> [(String, Tensor); 2] {
        [("weight", &[OUT, IN][..], self.weight.as_flattened()), ("bias", &[OUT], &self.bias)].map(
            |(part, shape, values)| {
                (
                    format!("{layer}.{part}"),
                    Tensor::new(shape, values).expect("the arrays have these shapes"),
                )
            },
        )
    }

    fn subtract(&mut self, other: &Self) {
        let values = self.weight.as_flattened_mut().iter_mut().chain(&mut self.bias);
        values
            .zip(other.weight.as_flattened().iter().chain(&other.bias))
            .for_each(|(value, other)| *value -= other);
    }
}

#[derive(Clone)]
pub struct Network {
    hidden: Linear<PIXELS, HIDDEN>,
    output: Linear<HIDDEN, CLASSES>,
}

#[derive(Clone, Copy)]
pub struct Score {
    /// The mean cross-entropy.
    pub loss: f64,
    pub accuracy: f64,
}

impl Network {
    pub fn random(rng: &mut impl Rng) -> Self {
        Self { hidden: Linear::random(rng), output: Linear::random(rng) }
    }

    pub fn load(tensors: &Tensors) -> Self {
        Self { hidden: Linear::load("hidden", tensors), output: Linear::load("output", tensors) }
    }

    pub fn save(&self) -> Tensors {
        self.hidden.save("hidden").into_iter().chain(self.output.save("output")).collect()
    }

    /// Trains a copy on `rows`, and returns how it differs from this network.
    pub fn delta(&self, rows: &[Digit], rng: &mut impl Rng) -> Tensors {
        let (mut copy, mut order) = (self.clone(), rows.iter().collect::<Vec<_>>());
        for _ in 0..EPOCHS {
            order.shuffle(rng);
            order.iter().for_each(|digit| copy.learn(digit));
        }
        let delta = copy.minus(self);
        // From a ruined model training can diverge, and the device then has nothing to add.
        if delta.values().all(|tensor| tensor.peak().is_ok()) {
            delta
        } else {
            self.clone().minus(self)
        }
    }

    fn minus(mut self, other: &Self) -> Tensors {
        self.hidden.subtract(&other.hidden);
        self.output.subtract(&other.output);
        self.save()
    }

    pub fn score(&self, rows: &[Digit]) -> Score {
        let (mut loss, mut right) = (0.0, 0.0);
        for digit in rows {
            let (_, chances) = self.forward(digit);
            loss -= f64::from(chances[digit.label].max(f32::MIN_POSITIVE)).ln();
            right += f64::from(
                chances.iter().filter(|&&chance| chance >= chances[digit.label]).count() == 1,
            );
        }
        Score { loss: loss / rows.len() as f64, accuracy: right / rows.len() as f64 }
    }

    /// The hidden activations, and the probability of each class.
    fn forward(&self, digit: &Digit) -> ([f32; HIDDEN], [f32; CLASSES]) {
        let hidden = self.hidden.forward(&digit.pixels).map(|x| x.max(0.0));
        let logits = self.output.forward(&hidden);
        let top = logits.into_iter().fold(f32::MIN, f32::max);
        // The floor keeps subnormals, which are slow, out of the gradients.
        let odds = logits.map(|logit| (logit - top).max(-30.0).exp());
        let total: f32 = odds.iter().sum();
        (hidden, odds.map(|odds| odds / total))
    }

    fn learn(&mut self, digit: &Digit) {
        let (hidden, mut gradient) = self.forward(digit);
        gradient[digit.label] -= 1.0;
        let back = self.output.descend(&hidden, &gradient);
        self.hidden.descend(
            &digit.pixels,
            &std::array::from_fn(|i| if hidden[i] > 0.0 { back[i] } else { 0.0 }),
        );
    }
}
