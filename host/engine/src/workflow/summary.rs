//! What a task's choices mean, in the model's units.

use hushsum_core::report::MAX_SEGMENT_SIZE;
use serde::Serialize;

use crate::Warning;
use crate::round::{Entry, Privacy, Role, Scales, Task};

/// What a task keeps of one tensor.
#[derive(Clone, Copy, Debug)]
pub struct Range<'a> {
    /// The tensor.
    pub entry: &'a Entry,
    /// A greater magnitude is clipped to this. It is infinite if the scale follows the values.
    pub clip: f64,
    /// Values are rounded to multiples of this, for a device of the greatest weight. It is 0 if the
    /// scale follows them.
    pub step: f64,
}

/// What a task's noise does to the mean of some devices.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct NoiseEstimate {
    /// Over all the task's rounds.
    pub epsilon: f64,
    /// The delta of that.
    pub delta: f64,
    /// The standard deviation of each aggregator's noise.
    pub sigma: f64,
    /// How many are in the mean.
    pub devices: u32,
    /// The standard deviation in each value of the mean. For correlated noise, that of independent noise which would
    /// leave as much in the model.
    pub deviation_of_mean: f64,
    /// The norm of all noise in the mean, as a multiple of the norm bound.
    pub norm_in_bounds: f64,
    /// With fewer in a round, the noise swamps what a training can learn.
    pub devices_needed: u64,
    /// Not if the aggregators check the norm.
    pub holds_against_cheating_servers: bool,
}

impl Task {
    /// The range of each tensor, in the layout's order.
    pub fn ranges(&self) -> impl Iterator<Item = Range<'_>> {
        let fields = self.fields();
        let units = libm::scalbn(fields.clip.get().into(), fields.frac_bits.into());
        self.units(0).map(move |(entry, unit)| {
            match (self.core().scales(), entry.role) {
                (Some(Scales::Following), _) | (Some(_), Role::Buffer) => {
                    return Range { entry, clip: f64::INFINITY, step: 0.0 };
                }
                _ => (),
            }
            let weight = if entry.dtype.is_float() { fields.max_weight.max(1) } else { 1 };
            Range { entry, clip: units * unit, step: unit / f64::from(weight) }
        })
    }

    /// How many devices to expect in a round: those that its turns are for, or else its minimum.
    pub fn usual_devices(&self) -> u32 {
        self.turns().map_or(self.fields().min_devices, |turns| turns.per_round)
    }

    /// For a round of so many `devices`; `None` without noise.
    pub fn noise(&self, devices: u32) -> Option<NoiseEstimate> {
        let devices = devices.max(1);
        let (fields, cap, bound) = (self.fields(), self.max_rounds()?, self.norm_bound()?);
        let Privacy { epsilon, delta } = self.privacy_after(cap)?;
        let own = self
            .terms()
            .map_or([self.safeguards().sigma.into(); 2], |terms| [terms.sigma(), terms.lasting()]);
        let [sigma, lasting] = own.map(|sigma| sigma / f64::from(fields.norm_bound) * bound);
        let deviation_of_mean =
            lasting * (fields.aggregators.len() as f64).sqrt() / f64::from(devices);
        let norm_in_bounds = deviation_of_mean * f64::from(self.layout().values()).sqrt() / bound;
        // Over k rounds the noise grows as the root of k, and the means can add up to k bounds.
        let devices_needed =
            (f64::from(devices) * norm_in_bounds / f64::from(cap).sqrt()).ceil() as u64;
        Some(NoiseEstimate {
            epsilon,
            delta,
            sigma,
            devices,
            deviation_of_mean,
            norm_in_bounds,
            devices_needed,
            holds_against_cheating_servers: !self.is_checked(),
        })
    }

    /// What speaks against its noise, in rounds of so many `devices`.
    pub fn noise_warnings(&self, devices: u32) -> Vec<Warning> {
        let Some(NoiseEstimate { delta, devices_needed: needed, .. }) = self.noise(devices) else {
            return Vec::new();
        };
        let fleet = self.fields().max_devices;
        let warnings = [
            self.is_checked().then_some(Warning::CheckBesideNoise),
            (needed > devices.into()).then_some(Warning::NoiseSwampsMean { devices, needed }),
            (delta * f64::from(fleet) >= 1.0)
                .then_some(Warning::LargeDelta { delta, devices: fleet }),
        ];
        warnings.into_iter().flatten().collect()
    }

    /// The bytes that kernels [tell of](crate::kernel::Kernels::on_progress) as they encrypt one update,
    /// or decrypt one sum; `None` on shares.
    pub fn ciphertext_bytes(&self) -> Option<u64> {
        self.paillier_key()
            .and(self.geometry(MAX_SEGMENT_SIZE).ok())
            .map(|geometry| geometry.payload)
    }
}
