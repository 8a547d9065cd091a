//! The noise of one release in a task with turns, and what must be written together with it.

use std::num::NonZeroU32;

use hushsum_core::keys::DeviceId;
use hushsum_core::ring::Ring;

use super::Accounts;
use super::correlation::BUFFERS;
use super::terms::DROPPED_BITS;
use crate::kernel::{Kernels, SecretBytes};
use crate::round::{Error, Kind, Round};

/// The bytes of the name before the buffers of a state.
const NAME: usize = 32;

/// What a [release](crate::round::Release::spending) in a task with turns starts from.
pub struct Spending {
    charge: Charge,
    /// Each metric's noise, which can be added only once all masks are.
    of_metrics: SecretBytes,
}

/// What must be written together with a release.
pub struct Charge {
    accounts: Accounts,
    kind: Kind,
    /// Each must be [charged](Accounts::charged).
    pub members: Vec<DeviceId>,
    /// Takes the place of the last state of the noise. It is as secret as a pair key.
    pub state: Option<SecretBytes>,
}

impl Spending {
    /// `state` is that of the last release. If it is lost or is another's, the noise goes on from zeros: that takes
    /// no earlier noise back, and gives nothing away.
    pub fn new(accounts: Accounts, kind: Kind, state: Option<&[u8]>) -> Result<Self, Error> {
        accounts.check_cap(kind)?;
        let len = NAME + 8 * BUFFERS * accounts.terms().promise.values as usize;
        let state = (kind == Kind::Train && accounts.terms().turns.is_correlated()).then(|| {
            let name = accounts.name(accounts.own.place);
            state
                .filter(|state| state.len() == len && state[..NAME] == name.0)
                .map_or_else(|| SecretBytes::zeros(len), SecretBytes::copy_of)
        });
        Ok(Self {
            charge: Charge { accounts, kind, members: Vec::new(), state },
            of_metrics: SecretBytes::zeros(0),
        })
    }

    pub(in crate::round) fn see(&mut self, device: DeviceId) {
        self.charge.members.push(device);
    }

    pub(in crate::round) fn add_noise(
        &mut self,
        round: &Round,
        vector: &mut [u8],
        kernels: &Kernels,
    ) {
        let Charge { accounts, kind, state, .. } = &mut self.charge;
        let (terms, metrics) = (accounts.terms(), accounts.task().metrics_in(round).len());
        let draw = |sigma: f64, words: &mut [u8]| {
            let sigma = NonZeroU32::new(sigma as u32).expect("the round has a share of the budget");
            kernels.add_noise(sigma, words, &mut rand::rng())
        };
        if *kind != Kind::Train {
            return draw(terms.sigma_of_question(metrics), vector);
        }
        if metrics != 0 {
            self.of_metrics = SecretBytes::zeros(4 * metrics);
            draw(terms.sigma_of_metrics(), &mut self.of_metrics);
        }
        let Some(state) = state else { return draw(terms.sigma(), vector) };
        let (mut noise, idle) =
            (SecretBytes::zeros(vector.len()), accounts.rounds() - accounts.own.place);
        draw(terms.sigma(), &mut noise);
        let (name, buffers) = state.split_at_mut(NAME);
        name.copy_from_slice(&accounts.name(accounts.rounds() + 1).0);
        for (word, buffers) in
            noise.as_chunks_mut().0.iter_mut().zip(buffers.as_chunks_mut().0.as_chunks_mut().0)
        {
            *word = terms
                .turns
                .correlation
                .step(buffers, idle, i32::from_le_bytes(*word))
                .to_le_bytes();
        }
        Ring::Z32.add(vector, &noise);
    }

    /// Adds the noise to the `scalars` of the masks' sum.
    pub(in crate::round) fn finish(self, scalars: &mut [u8]) -> Charge {
        for (word, noise) in scalars.as_chunks_mut().0.iter_mut().zip(self.of_metrics.as_chunks().0)
        {
            let top = (u64::from_le_bytes(*word) >> DROPPED_BITS)
                .wrapping_add_signed(i32::from_le_bytes(*noise).into());
            *word = (top << DROPPED_BITS).to_le_bytes();
        }
        self.charge
    }
}

impl Charge {
    /// The book to write, given the accounts as they are `now`, in the transaction that commits the release.
    pub fn book(&self, now: &Accounts) -> Result<Vec<u8>, Error> {
        now.check_cap(self.kind)?;
        match (now.own, now.rounds()) == (self.accounts.own, self.accounts.rounds()) {
            true => Ok(now.book_after(self.kind)),
            false => Err(Error::Overtaken),
        }
    }
}
