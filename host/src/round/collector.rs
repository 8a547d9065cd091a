//! The model's owner, who opens the shares and learns their sum.

use hushsum_core::keys::SecretKey;

use super::message::SealedShare;
use super::{Aggregate, Error, Round, Task, seal};
use crate::kernel::SecretBytes;

/// The collector of one task.
#[derive(Clone, Debug)]
pub struct Collector {
    task: Task,
    key: SecretKey,
}

impl Collector {
    /// `key` must be the one that `task` names.
    pub fn new(task: Task, key: SecretKey) -> Result<Self, Error> {
        let named = *task.fields().collector == key.public();
        named.then_some(Self { task, key }).ok_or(Error::WrongKey)
    }

    /// Adds one share from each aggregator, in any order. A failure uses nothing up.
    pub fn collect(&self, round: &Round, shares: &[SealedShare]) -> Result<Aggregate, Error> {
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
        let mut sum = SecretBytes::zeros(self.task.sum_len());
        for sealed in shares {
            let share = seal::open(&self.task, &self.key, round, sealed);
            self.task.add(&mut sum, &share.ok_or(Error::BadShare(sealed.aggregator))?);
        }
        Ok(Aggregate { task: self.task.clone(), round: round.clone(), devices: list.count, sum })
    }
}
