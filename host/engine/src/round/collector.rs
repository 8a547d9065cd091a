//! The model's owner, who opens the shares and learns their sum.

use hushsum_core::keys::SecretKey;

use super::message::SealedShare;
use super::{Aggregate, Error, Round, Task, seal};
use crate::kernel::Kernels;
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

    /// Adds one share from each aggregator, in any order, or under Paillier decrypts the only one. A
    /// sum that its devices could not have sent is refused. A failure uses nothing up.
    pub fn collect(
        &self,
        round: &Round,
        shares: &[SealedShare],
        kernels: &Kernels,
    ) -> Result<Aggregate, Error> {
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
            seal::open(&self.task, &self.key, round, sealed)
                .ok_or(Error::BadShare(sealed.aggregator))
        };
        let mut sum = open(&shares[0])?;
        shares[1..].iter().try_for_each(|sealed| self.task.add(&mut sum, &open(sealed)?))?;
        if let Some((packing, key)) = self.task.packing().zip(self.paillier.as_ref()) {
            sum = packing.decrypt(key, &sum, kernels)?;
        }
        if !self.task.is_within_reach(&sum, list.count) {
            return Err(match self.paillier {
                Some(_) => paillier::Error::Overflow.into(),
                None => Error::OutOfReach,
            });
        }
        Ok(Aggregate { task: self.task.clone(), round: round.clone(), devices: list.count, sum })
    }
}
