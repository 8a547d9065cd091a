//! What hostile devices send.

use hushsum_engine::tensor::{Tensor, Tensors};
use hushsum_engine::workflow::norm;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

/// Hundreds of times an honest step. Any more, and the collector could tell from the sum.
const HUGE: f64 = super::training::CLIP as f64;

/// The check admits nine in ten updates of this many bounds.
const STEALTHY: f64 = 1.25;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Attack {
    /// Random values, far beyond any honest update
    Huge,
    /// Its honest update backwards, at 1.25 times the norm bound, which the check mostly admits
    Flip,
}

#[derive(Clone, Copy)]
pub struct Hostile {
    /// The first so many are hostile.
    pub devices: usize,
    pub attack: Attack,
    /// The bound that they try to slip under.
    pub bound: f64,
}

impl Hostile {
    pub fn poison(self, honest: &Tensors, seed: u64) -> anyhow::Result<Tensors> {
        let (mut rng, length) = (ChaCha8Rng::seed_from_u64(seed), norm(honest.values()).max(1e-30));
        let mut poison = |value: f64| match self.attack {
            Attack::Huge => rng.random_range(-HUGE..HUGE),
            Attack::Flip => -value / length * STEALTHY * self.bound,
        };
        let poisoned = honest.iter().map(|(name, tensor)| {
            Ok((
                name.clone(),
                Tensor::from_f64(tensor.dtype(), tensor.shape(), tensor.values().map(&mut poison))?,
            ))
        });
        poisoned.collect()
    }
}
