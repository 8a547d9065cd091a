//! What a device insists on, whichever task a server shows it.

use crate::task::Task;
use crate::wire::{Reader, TURNS};

/// The id of the extension that holds a task's noise.
const SAFEGUARDS: u32 = 1;

/// Sigma is a whole number, so two tasks with one epsilon can differ by a trace: up to 2^-10 is let pass.
const SLACK_BITS: u32 = 10;

/// How well a task protects a device. Take it from the task that the device was given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Floor {
    /// The fewest devices in a sum.
    pub min_devices: u32,
    /// Each aggregator's noise, in ring units. With 0 there is none, and the rest does not count.
    pub sigma: u32,
    /// The norm bound, in ring units.
    pub norm_bound: u32,
    /// The most rounds that are released.
    pub max_rounds: u32,
    /// Whether the servers check norms, in which one that cheats can learn what no noise hides.
    pub is_checked: bool,
    /// Whether the device has one budget for all tasks.
    pub has_turns: bool,
}

/// How a task falls short of a [`Floor`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Shortfall {
    #[error("its minimum of devices is lower")]
    Devices,
    #[error("it has less noise, or none")]
    Noise,
    #[error("it adds a norm check, which epsilon does not cover")]
    Check,
    #[error("it has no turns, and so a new budget")]
    Turns,
}

impl Floor {
    /// Noise that an aggregator would refuse to read counts as none.
    pub fn of(task: &Task<'_>) -> Self {
        let (fields, mut floor) = (task.fields(), Self::default());
        let mut extensions = Reader::new(fields.extensions);
        while !extensions.is_empty() {
            let (id, _, mut own) =
                (extensions.int(2), extensions.flag(), Reader::new(extensions.list(1)));
            let (sigma, _delta, max_rounds, is_checked) =
                (own.int(4), own.u64(), own.int(4), !own.flag());
            floor.has_turns |= id == TURNS.into();
            if id == SAFEGUARDS
                && own.end().is_ok()
                && ![sigma, max_rounds, fields.norm_bound].contains(&0)
            {
                floor =
                    Self { sigma, max_rounds, is_checked, norm_bound: fields.norm_bound, ..floor };
            }
        }
        Self { min_devices: fields.min_devices, ..floor }
    }

    /// Refuses a `task` that protects a device less.
    pub fn check(&self, task: &Task<'_>) -> Result<(), Shortfall> {
        let offered = Self::of(task);
        match self.sigma {
            _ if offered.min_devices < self.min_devices => Err(Shortfall::Devices),
            0 => Ok(()),
            _ if offered.sigma == 0 || offered.gives_more_away_than(self) => Err(Shortfall::Noise),
            _ if offered.is_checked && !self.is_checked => Err(Shortfall::Check),
            _ if self.has_turns && !offered.has_turns => Err(Shortfall::Turns),
            _ => Ok(()),
        }
    }

    /// Compares `max_rounds * (norm_bound / sigma)^2`, which with delta decides epsilon.
    fn gives_more_away_than(&self, other: &Self) -> bool {
        let cross = |a: &Self, b: &Self| u64::from(a.norm_bound) * u64::from(b.sigma);
        let (mut ours, mut theirs) = (cross(self, other), cross(other, self));
        while (ours | theirs) >> 47 != 0 {
            (ours, theirs) = (ours >> 1, theirs >> 1);
        }
        let cost = |ratio: u64, rounds: u32| u128::from(ratio).pow(2) * u128::from(rounds);
        let allowed = cost(theirs, other.max_rounds);
        cost(ours, self.max_rounds) > allowed + (allowed >> SLACK_BITS)
    }
}
