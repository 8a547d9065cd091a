//! The model's owner, who opens the shares and learns their sum.

use hushsum_core::keys::SecretKey;

use hushsum_core::ring::Ring;

use super::message::SealedShare;
use super::seal::{self, Of};
use super::{Aggregate, Error, Fit, Round, Task};
use crate::kernel::{Kernels, SecretBytes};
use crate::paillier;

/// The collector of one task.
#[derive(Clone, Debug)]
pub struct Collector {
    task: Task,
    key: SecretKey,
    paillier: Option<paillier::PrivateKey>,
}

impl Collector {
    /// For a task of shares. `key` must be the one that `task` names.
    pub fn new(task: Task, key: SecretKey) -> Result<Self, Error> {
        Self::with_keys(task, key, None)
    }

    /// For a task of either scheme. Both keys must be those that `task` names.
    pub fn with_keys(
        task: Task,
        key: SecretKey,
        paillier: Option<paillier::PrivateKey>,
    ) -> Result<Self, Error> {
        match (task.paillier_key(), paillier.as_ref().map(paillier::PrivateKey::public)) {
            _ if *task.fields().collector != key.public() => Err(Error::WrongKey),
            (Some(_), None) => Err(Error::NoPaillierKey),
            (named, given) if named != given => Err(Error::WrongKey),
            _ => Ok(Self { task, key, paillier }),
        }
    }

    /// Its task.
    pub fn task(&self) -> &Task {
        &self.task
    }

    /// Reads the tallies of a round that is [held](super::Shape::is_held), given each aggregator's share of
    /// them. Accept the round if they show no misfit, and otherwise abandon it.
    pub fn judge(
        &self,
        round: &Round,
        shares: &[SealedShare],
        kernels: &Kernels,
    ) -> Result<Fit, Error> {
        let shape = self.task.shape(round)?;
        let add = |sum: &mut [u8], share: &[u8]| {
            Ring::Z64.add(sum, share);
            Ok(())
        };
        let (sum, devices) = self.add_up(round, (Of::Tallies, shape.tallies_len()), shares, add)?;
        let tallies = shape.open_tallies(sum, self.paillier.as_ref(), kernels)?;
        Fit::of(&self.task, round, &shape, &tallies, devices)
    }

    /// Adds one share from each aggregator, in any order, or under Paillier decrypts the only one. A
    /// sum that its devices could not have sent is refused. A failure uses nothing up.
    pub fn collect(
        &self,
        round: &Round,
        shares: &[SealedShare],
        kernels: &Kernels,
    ) -> Result<Aggregate, Error> {
        let shape = self.task.shape(round)?;
        let add = |sum: &mut [u8], share: &[u8]| shape.add(sum, share);
        let (sum, devices) = self.add_up(round, (Of::Sum, shape.sum_len()), shares, add)?;
        match Aggregate::new(
            &self.task,
            round,
            devices,
            shape.open(sum, self.paillier.as_ref(), kernels)?,
        ) {
            Err(Error::OutOfReach) if self.paillier.is_some() => {
                Err(paillier::Error::Overflow.into())
            }
            outcome => outcome,
        }
    }

    /// Returns the sum, and how many devices are in it.
    fn add_up(
        &self,
        round: &Round,
        wanted: (Of, usize),
        shares: &[SealedShare],
        add: impl Fn(&mut [u8], &[u8]) -> Result<(), Error>,
    ) -> Result<(SecretBytes, u32), Error> {
        let list = shares.first().ok_or(Error::ShareSet)?.list;
        let aggregators = self.task.fields().aggregators.len();
        let has = |index| {
            shares.iter().any(|share| usize::from(share.aggregator) == index && share.list == list)
        };
        if shares.len() != aggregators || !(0..aggregators).all(has) || list.round != round.number()
        {
            return Err(Error::ShareSet);
        }
        self.task.check_count(list.count)?;
        let open = |sealed: &SealedShare| {
            seal::open(&self.task, &self.key, round, wanted, sealed)
                .ok_or(Error::BadShare(sealed.aggregator))
        };
        let mut sum = open(&shares[0])?;
        shares[1..].iter().try_for_each(|sealed| add(&mut sum, &open(sealed)?))?;
        Ok((sum, list.count))
    }
}
