//! Compact reports: the error that their missing bits leave in a sum, and the tasks that can bear it.

use hushsum_core::task::{Scales, Scheme, Task as CoreTask};

use super::{Error, Safeguards};

/// With scales that follow, the error may take this much of the ring.
const MOST_ROOM: u64 = (1 << 31) / 3;

/// Under so many devices, scales need a further bit of headroom.
pub(super) const FEW_DEVICES: u32 = 16;

/// What a compact report rounds a word to a multiple of. The error is uniform, and independent of the word.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    pub bits: u32,
}

impl Step {
    pub fn of(task: &CoreTask<'_>) -> Option<Self> {
        task.bits().map(|bits| Self { bits })
    }

    /// In ring units, as all that follows.
    fn size(self) -> u64 {
        1 << (32 - self.bits)
    }

    /// The standard deviation of the error in a sum over so many `devices`.
    pub fn deviation(self, devices: u32) -> f64 {
        self.size() as f64 * (f64::from(devices) / 12.0).sqrt()
    }

    /// The most that it can be.
    pub fn worst(self, devices: u32) -> u64 {
        u64::from(devices) * self.size() / 2
    }

    /// What the ring keeps free for it: the worst, or 6.9 deviations if that is less.
    pub fn room(self, devices: u32) -> u64 {
        let likely = (4 * u128::from(devices) * u128::from(self.size()).pow(2)).isqrt();
        self.worst(devices).min(likely as u64)
    }

    /// Whether a new task's scales can follow so many `devices`. With 4 bits, trainings of five diverge.
    pub fn bears(self, devices: u32) -> bool {
        self.room(devices) <= if devices < FEW_DEVICES { (1 << 29) - 1 } else { MOST_ROOM }
    }

    /// The most devices, up to `limit`, that it [bears](Self::bears).
    pub fn most_devices(self, limit: u32) -> u32 {
        let likely = (MOST_ROOM / (2 * self.size()) + 1).pow(2).max(2 * MOST_ROOM / self.size());
        (1..=likely.min(limit.into()) as u32).rfind(|&devices| self.bears(devices)).unwrap_or(1)
    }

    /// Whether one report's error in so many `values` stays under a tenth of a norm `bound`.
    pub fn suits_check(self, bound: u32, values: u32) -> bool {
        let (size, bound) = (u128::from(self.size()), u128::from(bound));
        100 * size <= bound && 100 * size.pow(2) * u128::from(values) <= 12 * bound.pow(2)
    }

    /// Refuses a `task` of so many `values` that cannot bear it.
    pub(super) fn check(
        self,
        task: &CoreTask<'_>,
        safeguards: Safeguards,
        values: u32,
    ) -> Result<(), Error> {
        let fields = task.fields();
        let (room, bound) = (self.room(fields.max_devices), fields.norm_bound);
        if fields.scheme != Scheme::Shares || (task.scales().is_none() && bound == 0) {
            return Err(hushsum_core::Error::Malformed.into());
        }
        let fault = match task.scales() {
            Some(Scales::Following) if room > MOST_ROOM => "would drown the mean",
            Some(Scales::Following) => return Ok(()),
            _ if !safeguards.has_room(
                fields,
                fields.clip_units().max(2 * u64::from(bound)),
                room,
            ) =>
            {
                return Err(hushsum_core::Error::Overflow.into());
            }
            _ if bound != 0 && !safeguards.unchecked && !self.suits_check(bound, values) => {
                "would weaken the norm check"
            }
            _ => return Ok(()),
        };
        Err(Error::TooFewBits { bits: self.bits, fault, enough: None })
    }
}
