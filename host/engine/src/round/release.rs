//! One aggregator's share of a round: check the members, expand their masks, add them and any
//! noise up, seal.

use std::num::NonZeroU32;
use std::sync::Arc;

use hushsum_core::keys::DeviceId;
use hushsum_core::ring::Ring;
use rand::CryptoRng;

use super::budget::{Charge, Spending};
use super::masks::Masks;
use super::message::{ListHasher, MemberList, Members, SealedShare};
use super::record::{DeviceRecord, PartialSum, Phase, RoundRecord, Step, TaskRecord, Write};
use super::seal::{self, Of};
use super::{Aggregator, Error, Shape};
use crate::kernel::{Kernels, SecretBytes};

/// A share in the making: one vector, however many members there are. Nothing is written until
/// it is finished, so after a failure it simply starts again.
pub struct Release<'a> {
    aggregator: &'a Aggregator,
    round: RoundRecord,
    shape: Arc<Shape>,
    list: MemberList,
    seen: ListHasher,
    /// `None` under Paillier, where the aggregator took each mask off as it summed.
    masks: Option<SecretBytes>,
    /// The parts that have been left to others, and not yet merged.
    parts_out: usize,
    spending: Option<Spending>,
}

/// What a release makes.
pub struct Sealed {
    /// Only a round in [`Phase::Released`] may give this out.
    pub share: SealedShare,
    /// In a round that is [held](Shape::is_held), what the collector gets first.
    pub tallies: Option<SealedShare>,
    /// In a task with turns, what must be committed together with them.
    pub charge: Option<Charge>,
}

impl<'a> Release<'a> {
    pub(super) fn new(
        aggregator: &'a Aggregator,
        round: RoundRecord,
        list: MemberList,
    ) -> Result<Self, Error> {
        let shape = aggregator.task.shape(&round.round)?;
        let masks = shape.packing().is_none().then(|| SecretBytes::zeros(shape.words_len()));
        Ok(Self {
            aggregator,
            round,
            shape,
            list,
            seen: ListHasher::default(),
            masks,
            parts_out: 0,
            spending: None,
        })
    }

    /// A task with [turns](super::Task::turns) needs this before its first member.
    pub fn spending(self, spending: Option<Spending>) -> Self {
        Self { spending, ..self }
    }

    /// Takes the next members of the list. `devices` looks up their records, which the caller has loaded.
    pub fn add<'d>(
        mut self,
        batch: &Members,
        devices: impl Fn(&DeviceId) -> Option<&'d DeviceRecord>,
        kernels: &Kernels,
    ) -> Result<Self, Error> {
        let room = self.list.count - self.seen.count();
        self.see(batch)?;
        let masks = self.masks.as_deref_mut();
        self.aggregator.add_masks(&self.round, batch, devices, masks, kernels)?;
        // Noise comes with the last member, and so once, outside the transaction that finishes.
        let (task, is_last) =
            (&self.aggregator.task, room != 0 && self.seen.count() == self.list.count);
        if let (Some(masks), Some(sigma), true) =
            (&mut self.masks, NonZeroU32::new(task.safeguards().sigma), is_last)
        {
            let vector = &mut masks[..self.shape.vector_len];
            match &mut self.spending {
                Some(spending) => spending.add_noise(&self.round.round, vector, kernels),
                None => kernels.add_noise(sigma, vector, &mut rand::rng()),
            }
        }
        Ok(self)
    }

    fn see(&mut self, batch: &Members) -> Result<(), Error> {
        let room = (self.list.count - self.seen.count()) as usize;
        if batch.round != self.list.round || batch.members.len() > room {
            return Err(Error::BadList);
        }
        if self.spending.is_some() != self.aggregator.task.turns().is_some() {
            return Err(Error::Inconsistent("a release in a task with turns needs its accounts"));
        }
        self.spending.iter_mut().for_each(|spending| {
            batch.members.iter().for_each(|member| spending.see(member.device))
        });
        batch.members.iter().try_for_each(|member| self.seen.push(member.device, &member.nonce))
    }

    /// Seals the share. The leader brings all the round's partial `sums`, and the others none.
    ///
    /// `task` and `round` must be loaded afresh, in the transaction that commits this step: that
    /// is what stops two releases that run at once. The answer is then the stored share. Any charge
    /// belongs in the same transaction.
    pub fn finish<'s>(
        self,
        task: &TaskRecord,
        round: &RoundRecord,
        sums: impl IntoIterator<Item = &'s PartialSum>,
        rng: &mut impl CryptoRng,
    ) -> Result<Step<Option<Charge>>, Error> {
        let Some(mut writes) = self.aggregator.note_sealed(task, round, self.list)? else {
            return Ok(Step::unchanged(None));
        };
        let Sealed { share, tallies, charge } = self.seal(sums, rng)?;
        writes.extend([Write::Share(share)].into_iter().chain(tallies.map(Write::Tallies)));
        Ok(Step { writes, output: charge })
    }

    /// Nobody may have either share before they are committed with [`Aggregator::note_sealed`].
    pub fn seal<'s>(
        mut self,
        sums: impl IntoIterator<Item = &'s PartialSum>,
        rng: &mut impl CryptoRng,
    ) -> Result<Sealed, Error> {
        let (aggregator, round, list) = (self.aggregator, self.round.round.clone(), self.list);
        let scalars = self
            .masks
            .as_deref_mut()
            .map_or(&mut [][..], |masks| &mut masks[self.shape.vector_len..]);
        let charge = self.spending.take().map(|spending| spending.finish(scalars));
        let (shape, share) = (self.shape.clone(), self.share(sums)?);
        let mut seal = |of, share| seal::seal(aggregator, &round, (of, list), share, rng);
        let tallies = shape
            .is_held()
            .then(|| seal(Of::Tallies, shape.share_of_tallies(&share)))
            .transpose()?;
        Ok(Sealed { share: seal(Of::Sum, share)?, tallies, charge })
    }

    /// The share before it is sealed.
    pub(crate) fn share<'s>(
        self,
        sums: impl IntoIterator<Item = &'s PartialSum>,
    ) -> Result<SecretBytes, Error> {
        let Self { aggregator, shape, list, seen, masks: mut share, parts_out, .. } = self;
        if seen.finish(list.round) != list {
            return Err(Error::BadList);
        }
        if parts_out != 0 {
            return Err(Error::Inconsistent("a part of the masks is missing"));
        }
        if let Some(masks) = &mut share {
            shape.negate(masks);
        }

        let mut summed = 0;
        for sum in sums {
            shape.expect_sum(sum)?;
            match &mut share {
                Some(share) => shape.add(share, &sum.bytes)?,
                None => share = Some(SecretBytes::copy_of(&sum.bytes)),
            }
            summed += u64::from(sum.count);
        }
        let is_covered = summed == if aggregator.index == 0 { list.count.into() } else { 0 };
        share
            .filter(|_| is_covered)
            .ok_or(Error::Inconsistent("the partial sums do not cover the list"))
    }
}

/// For replicas, which share the masks out among them.
impl Release<'_> {
    /// Takes the next members without their masks, which must be [merged](Self::merge) later. The last
    /// member cannot be left, since it brings the noise.
    pub fn leave(&mut self, part: &Members) -> Result<(), Error> {
        self.see(part)?;
        self.parts_out += 1;
        (self.seen.count() < self.list.count).then_some(()).ok_or(Error::BadList)
    }

    /// Adds what [`Aggregator::add_masks`] has made of a part that was left.
    pub fn merge(&mut self, part: &[u8]) -> Result<(), Error> {
        match (&mut self.masks, self.parts_out.checked_sub(1)) {
            (Some(masks), Some(fewer)) if masks.len() == part.len() => {
                self.parts_out = fewer;
                self.shape.add(masks, part)
            }
            _ => Err(Error::Inconsistent("a part of another release")),
        }
    }
}

impl Aggregator {
    /// Checks some members, and adds their masks to `masks`, if there are any.
    pub fn add_masks<'d>(
        &self,
        round: &RoundRecord,
        batch: &Members,
        devices: impl Fn(&DeviceId) -> Option<&'d DeviceRecord>,
        masks: Option<&mut [u8]>,
        kernels: &Kernels,
    ) -> Result<(), Error> {
        let shape = self.task.shape(&round.round)?;
        let mut masks = masks.map(|masks| masks.split_at_mut(shape.vector_len));
        let mut seeds = Masks::default();
        for member in &batch.members {
            self.admit(round, member, devices(&member.device), |keys| {
                if let Some((_, scalars)) = &mut masks {
                    seeds.push(&keys);
                    if !scalars.is_empty() {
                        keys.scalar_seed().add_mask(Ring::Z64, 0, scalars);
                    }
                }
            })?;
        }
        masks.map_or(Ok(()), |(vector, _)| shape.mask(&seeds, vector, kernels))
    }

    /// The writes that go with a share over `list`; `None` if one has been released already. They release it,
    /// unless the round is [held](Shape::is_held) until the collector [accepts](Self::accept) it.
    pub fn note_sealed(
        &self,
        task: &TaskRecord,
        round: &RoundRecord,
        list: MemberList,
    ) -> Result<Option<Vec<Write>>, Error> {
        if !self.may_release(round, list)? {
            return Ok(None);
        }
        self.task.check_budget(task.releases)?;
        Ok(Some(match self.task.shape(&round.round)?.is_held() {
            true => vec![round.moved_to(Phase::Frozen(list))],
            false => round.ended(Phase::Released(list), task),
        }))
    }

    /// Releases the share that it holds, if the store `has_tallies` for the round. A repeat changes nothing.
    pub fn accept(
        &self,
        task: &TaskRecord,
        round: &RoundRecord,
        has_tallies: bool,
    ) -> Result<Step, Error> {
        match round.phase {
            Phase::Released(_) => Ok(Step::unchanged(())),
            Phase::Abandoned => Err(Error::Abandoned(round.round.number())),
            Phase::Frozen(list) if has_tallies => {
                self.task.check_budget(task.releases)?;
                Ok(Step { writes: round.ended(Phase::Released(list), task), output: () })
            }
            Phase::Open | Phase::Frozen(_) => Err(Error::ShareSet),
        }
    }
}
