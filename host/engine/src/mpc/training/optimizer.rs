//! One step of an optimizer, on shares.

use serde::{Deserialize, Serialize};

use crate::mpc::{Error, Shared};

/// Adam's second moment is kept as its root, times this. The squares of small gradients would vanish.
const GAIN: f64 = 16.0;
/// So many steps keep Adam's divisor from 0, whatever its epsilon.
const LEAST_DIVISOR: f64 = 8.0;

/// How weights follow their gradients. The settings are public, and mean what they do in PyTorch.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "PyTorch documents the settings")]
pub enum Optimizer {
    /// `torch.optim.SGD`.
    Sgd { lr: f64, momentum: f64, dampening: f64, nesterov: bool, weight_decay: f64 },
    /// `torch.optim.Adam`, or `AdamW` if its weight decay is `decoupled`.
    Adam { lr: f64, betas: [f64; 2], eps: f64, weight_decay: f64, decoupled: bool },
}

impl Optimizer {
    /// SGD without weight decay.
    pub fn sgd(lr: f64, momentum: f64) -> Self {
        Self::Sgd { lr, momentum, dampening: 0.0, nesterov: false, weight_decay: 0.0 }
    }

    /// Adam with its usual settings.
    pub fn adam(lr: f64) -> Self {
        Self::Adam { lr, betas: [0.9, 0.999], eps: 1e-8, weight_decay: 0.0, decoupled: false }
    }

    /// How many tensors it keeps beside each weight.
    pub(super) fn moments(self) -> usize {
        match self {
            Self::Sgd { momentum, .. } => usize::from(momentum != 0.0),
            Self::Adam { .. } => 2,
        }
    }

    pub(crate) fn check(self) -> Result<Self, Error> {
        let (sizes, shares) = match self {
            Self::Sgd { lr, momentum, dampening, weight_decay, .. } => {
                ([lr, weight_decay, momentum, dampening], [0.0; 2])
            }
            Self::Adam { lr, betas, eps, weight_decay, .. } => {
                ([lr, weight_decay, eps, 0.0], betas)
            }
        };
        match sizes.iter().all(|x| (0.0..=1e3).contains(x))
            && shares.iter().all(|x| (0.0..1.0).contains(x))
        {
            true => Ok(self),
            false => Err(Error::Setting(format!(
                "{self:?}: a setting is 0 to 1,000, and a beta under 1"
            ))),
        }
    }

    /// The new weights, and then the new moments. Those have had so many `steps`, and before the first they are 0.
    pub(super) fn step<'p>(
        self,
        weights: Shared<'p>,
        gradient: Shared<'p>,
        moments: &[Shared<'p>],
        steps: u64,
    ) -> Result<Vec<Shared<'p>>, Error> {
        let plus = |x: Shared<'p>, factor: f64, y: Shared<'p>| {
            if factor == 0.0 { Ok(x) } else { x + (y * factor)? }
        };
        match self {
            Self::Sgd { lr, momentum, dampening, nesterov, weight_decay } => {
                let gradient = plus(gradient, weight_decay, weights)?;
                let velocity = match moments.first() {
                    Some(&old) if steps != 0 => {
                        plus(plus(gradient, -dampening, gradient)?, momentum, old)?
                    }
                    _ => gradient,
                };
                let direction =
                    if nesterov { plus(gradient, momentum, velocity)? } else { velocity };
                Ok([plus(weights, -lr, direction)?, velocity][..=moments.len()].into())
            }
            Self::Adam { lr, betas, eps, weight_decay, decoupled } => {
                let (gradient, weights) = match decoupled {
                    true => (gradient, plus(weights, -lr * weight_decay, weights)?),
                    false => (plus(gradient, weight_decay, weights)?, weights),
                };
                let mean = plus(moments[0], 1.0 - betas[0], (gradient - moments[0])?)?;
                let root = (moments[1] * libm::sqrt(betas[1]))?
                    .hypot((gradient * (GAIN * libm::sqrt(1.0 - betas[1])))?)?;
                let [first, second] = betas.map(|beta| 1.0 - libm::pow(beta, steps as f64 + 1.0));
                let scale = GAIN * libm::sqrt(second);
                let divisor = (root + (eps * scale).max(LEAST_DIVISOR * root.step()))?;
                Ok(vec![plus(weights, -lr * scale / first, mean.divide(divisor)?)?, mean, root])
            }
        }
    }
}
