//! What a task asks of its servers alone: the norm check, noise, and a cap on releases.

use hushsum_core::Error as Refusal;
use hushsum_core::task::{Scheme, Task as CoreTask, TaskFields};
use hushsum_core::wire::{self, VERSION};
use serde::{Deserialize, Serialize};

use super::Error;
use super::extension::Extension;

/// The noise of all aggregators has room for this many of its standard deviations.
pub(super) const DEVIATIONS: u32 = 10;

pub(crate) const NOT_UNDER_PAILLIER: &str = "a Paillier task can have no norm bound and no noise: one \
    aggregator cannot check a norm under encryption, and noise is sized by that bound; use shares";

/// The fields of a task's safeguards. A task without any has the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Safeguards {
    /// The standard deviation of each aggregator's noise, in ring units; 0 for none.
    #[serde(with = "postcard::fixint::le")]
    pub sigma: u32,
    /// The delta at which epsilon is stated; 0 without noise.
    pub delta: f64,
    /// The most rounds that an aggregator releases; 0 for no cap.
    #[serde(with = "postcard::fixint::le")]
    pub max_rounds: u32,
    /// Whether the norm bound is left to the devices.
    pub unchecked: bool,
}

impl Safeguards {
    /// Reads and checks those of `task`.
    pub(super) fn of(task: &CoreTask<'_>) -> Result<Self, Error> {
        let found = Extension::Safeguards.find(task)?;
        let read = |bytes: &[u8]| {
            wire::decode::<Self>(&[&[VERSION], bytes].concat()).map_err(|_| Refusal::Malformed)
        };
        let safeguards = found.map_or(Ok(Self::default()), read)?;
        safeguards.check(task).map(|()| safeguards)
    }

    pub(super) fn to_extensions(self) -> Vec<u8> {
        match self == Self::default() {
            true => Vec::new(),
            false => {
                Extension::Safeguards.write(&postcard::to_allocvec(&self).expect("it has no list"))
            }
        }
    }

    fn check(&self, task: &CoreTask<'_>) -> Result<(), Error> {
        let (fields, has_noise) = (task.fields(), self.sigma != 0);
        let faults = [
            (fields.scheme == Scheme::Paillier && fields.norm_bound != 0, NOT_UNDER_PAILLIER),
            (has_noise && fields.norm_bound == 0, "noise needs a norm bound"),
            (has_noise && self.max_rounds == 0, "noise needs a cap on the rounds"),
            (
                has_noise
                    && task.metrics().next().is_some()
                    && Extension::Turns.find(task)?.is_none(),
                "a task with noise has no metrics unless it has turns, since they would get none",
            ),
            (
                has_noise && !(self.delta > 0.0 && self.delta < 1.0),
                "delta must lie between 0 and 1",
            ),
            (!has_noise && self.delta.to_bits() != 0, "a delta needs noise"),
            (self.unchecked && fields.norm_bound == 0, "only a norm bound can go unchecked"),
        ];
        if let Some((_, fault)) = faults.into_iter().find(|(is_found, _)| *is_found) {
            return Err(Error::Safeguards(fault));
        }
        self.has_room(fields, 2 * u64::from(fields.norm_bound), 0)
            .then_some(())
            .ok_or(Refusal::Overflow.into())
    }

    /// Whether the ring holds `each` from every device, and the noise, and `more`.
    pub(super) fn has_room(&self, fields: &TaskFields<'_>, each: u64, more: u64) -> bool {
        let taken = u128::from(each) * u128::from(fields.max_devices) + u128::from(more);
        let room = u128::from(fields.ring.max_magnitude()).checked_sub(taken);
        let noise = u128::from(DEVIATIONS) * u128::from(self.sigma);
        room.is_some_and(|room| noise.pow(2) * fields.aggregators.len() as u128 <= room.pow(2))
    }
}
