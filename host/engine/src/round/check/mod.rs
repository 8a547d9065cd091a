//! The norm check, from admitted reports to one recorded share of each verdict.
//!
//! A check blocks on its [`Link`]s, and keeps nothing until its end, so a failed one is simply run
//! again. The shares are given out by later steps, which can be repeated.

mod follow;
mod lead;

use std::sync::Arc;

use hushsum_core::keys::DeviceId;
use hushsum_core::mask::{Cipher, Seed};
use hushsum_core::report::Nonce;
use hushsum_core::ring::Ring;
use hushsum_core::wire::Digest;

#[cfg(test)]
pub use self::follow::Checked;
use super::message::{Members, Message, Opening};
use super::record::{DeviceRecord, RoundRecord, VerdictShare};
use super::{Aggregator, Error, Shape};
use crate::kernel::{Kernels, Projection, SecretBytes, SecretVec};
use crate::mpc::norm::{Deal, MAX_REPORTS, Party};

/// A private, authenticated and ordered connection between the leader and another aggregator.
pub trait Link {
    /// What its failure is, and that of the check.
    type Error: From<Error>;

    /// Sends one message.
    fn send(&mut self, message: Vec<u8>) -> Result<(), Self::Error>;

    /// Waits for the next message.
    fn receive(&mut self) -> Result<Vec<u8>, Self::Error>;
}

impl<L: Link + ?Sized> Link for Box<L> {
    type Error = L::Error;

    fn send(&mut self, message: Vec<u8>) -> Result<(), L::Error> {
        (**self).send(message)
    }

    fn receive(&mut self) -> Result<Vec<u8>, L::Error> {
        (**self).receive()
    }
}

/// Asks the dealer for this aggregator's share, given the number of reports and everyone's nonces.
pub trait AskDealer<E>: FnOnce(u32, &[Nonce]) -> Result<Deal, E> {}
impl<E, F: FnOnce(u32, &[Nonce]) -> Result<Deal, E>> AskDealer<E> for F {}

/// The reports of one check, which this aggregator has admitted.
struct Batch<'a> {
    aggregator: &'a Aggregator,
    round: u32,
    shape: Arc<Shape>,
    matrix: Seed,
    devices: Vec<DeviceId>,
    masks: Vec<(Cipher, Seed)>,
}

impl<'a> Batch<'a> {
    fn new<'d>(
        aggregator: &'a Aggregator,
        round: &RoundRecord,
        (matrix, batch): ([u8; 32], &Members),
        devices: impl Fn(&DeviceId) -> Option<&'d DeviceRecord>,
    ) -> Result<Self, Error> {
        round.expect_open()?;
        let shape = aggregator.task.shape(&round.round)?;
        if !shape.is_checked() {
            return Err(Error::Inconsistent("the round has no norm check"));
        }
        let ids = Vec::from_iter(batch.members.iter().map(|member| member.device));
        if batch.round != round.round.number()
            || !(1..=MAX_REPORTS).contains(&ids.len())
            || !ids.is_sorted_by(|a, b| a < b)
        {
            return Err(Error::BadList);
        }
        let masks = batch.members.iter().map(|member| {
            aggregator.admit(round, member, devices(&member.device), |keys| {
                (keys.cipher(), keys.vector_seed())
            })
        });
        let masks = masks.collect::<Result<_, _>>()?;
        Ok(Self {
            aggregator,
            round: batch.round,
            shape,
            matrix: Seed::from_bytes(matrix),
            devices: ids,
            masks,
        })
    }

    fn party(&self, deal: &Deal, kernels: &Kernels) -> Result<Party, Error> {
        let fields = self.aggregator.task.fields();
        let seat = [self.aggregator.index.into(), fields.aggregators.len()];
        Party::new(seat, fields.norm_bound, self.devices.len(), &deal.share, kernels)
            .ok_or(Error::Inconsistent("the dealer's share is for another check"))
    }

    /// The leader has the pieces of each report's vector, and the others none.
    fn project(
        &self,
        vectors: &[Vec<&[u8]>],
        kernels: &Kernels,
    ) -> Result<SecretVec<Projection>, Error> {
        let mut projections = SecretVec::<Projection>::zeros(self.masks.len());
        let (len, at_once, mut vectors) =
            (self.shape.vector_len, self.shape.reports_in_a_check(), vectors.iter());
        for (masks, projections) in self.masks.chunks(at_once).zip(projections.chunks_mut(at_once))
        {
            // These are minus the shares, since masks can only be added.
            let mut negated = SecretBytes::zeros(masks.len() * len);
            for (share, (cipher, seed)) in negated.chunks_mut(len).zip(masks) {
                if let Some(pieces) = vectors.next() {
                    self.shape.add_pieces(share, pieces, kernels)?;
                    Ring::Z32.negate(share);
                }
                kernels.mask_with(*cipher, Ring::Z32, std::slice::from_ref(seed), 0, share)?;
            }
            projections.copy_from_slice(
                &kernels.project(&self.matrix, &Vec::from_iter(negated.chunks(len)))?,
            );
        }
        Ring::Z32.negate(projections.bytes_mut());
        Ok(projections)
    }

    fn records(&self, check: Digest, party: Party) -> Vec<VerdictShare> {
        let record = |(&device, share)| VerdictShare {
            round: self.round,
            device,
            check,
            share,
            is_revealed: false,
        };
        self.devices.iter().zip(party.finish()).map(record).collect()
    }
}

fn send_opening<L: Link>(link: &mut L, check: Digest, bytes: &[u8]) -> Result<(), L::Error> {
    link.send(Opening { check, bytes: bytes.into() }.to_bytes())
}

fn receive_opening<L: Link>(link: &mut L, check: Digest, len: usize) -> Result<Vec<u8>, L::Error> {
    match Opening::from_bytes(&link.receive()?)? {
        opening if opening.check != check => Err(Error::OtherDeal.into()),
        opening if opening.bytes.len() != len => {
            Err(Error::Protocol(hushsum_core::Error::Length).into())
        }
        opening => Ok(opening.bytes),
    }
}
