//! The norm check at an aggregator other than the leader. It gives out one verdict share for each
//! device and round, whatever the leader does: each could tell it one more bit of an update.

use hushsum_core::keys::DeviceId;
use rand::{CryptoRng, RngExt};

use super::{AskDealer, Batch, Link, receive_opening, send_opening};
use crate::kernel::Kernels;
use crate::mpc::norm::OPENINGS;
use crate::round::message::{Message, Nonces, Opening, Proposal, Reveal, Verdicts};
use crate::round::record::{DeviceRecord, RoundRecord, Step, VerdictShare, Write};
use crate::round::{Aggregator, Error};

/// A check that this aggregator has agreed to.
pub struct Following<'a> {
    batch: Batch<'a>,
    earlier: Vec<Option<VerdictShare>>,
}

/// A check that has run, and is yet to be recorded.
pub struct Checked {
    shares: Vec<VerdictShare>,
    earlier: Vec<Option<VerdictShare>>,
}

impl Aggregator {
    /// Agrees to the leader's `proposal`. `devices` and `shares` look up the members' records in this
    /// round, which the caller has loaded.
    pub fn follow<'d>(
        &self,
        round: &RoundRecord,
        proposal: &Proposal,
        devices: impl Fn(&DeviceId) -> Option<&'d DeviceRecord>,
        shares: impl Fn(&DeviceId) -> Option<VerdictShare>,
    ) -> Result<Following<'_>, Error> {
        if self.index == 0 || proposal.task != self.task.digest() {
            return Err(Error::Inconsistent("the proposal is for another aggregator or task"));
        }
        let batch = Batch::new(self, round, (proposal.matrix, &proposal.members), devices)?;
        let earlier = Vec::from_iter(batch.devices.iter().map(shares));
        match earlier.iter().flatten().find(|share| share.is_revealed) {
            Some(share) => Err(Error::SecondVerdict(share.device)),
            None => Ok(Following { batch, earlier }),
        }
    }

    /// Gives out its shares from one check. A repeat gets the same answer.
    pub fn reveal(
        &self,
        round: &RoundRecord,
        request: &Reveal,
        shares: impl Fn(&DeviceId) -> Option<VerdictShare>,
    ) -> Result<Step<Verdicts>, Error> {
        round.expect_number(request.round)?;
        round.expect_open()?;
        let (mut writes, mut verdicts) = (Vec::new(), Vec::new());
        for device in &request.devices {
            let known =
                shares(device).filter(|known| self.index != 0 && known.check == request.check);
            let known = known.ok_or(Error::UnknownCheck(*device))?;
            writes.extend(
                (!known.is_revealed)
                    .then_some(Write::Verdict(VerdictShare { is_revealed: true, ..known })),
            );
            verdicts.push(known.share);
        }
        Ok(Step { writes, output: Verdicts(verdicts) })
    }
}

impl Following<'_> {
    /// Runs the check with the `leader`.
    pub fn run<L: Link>(
        self,
        leader: &mut L,
        dealer: impl AskDealer<L::Error>,
        kernels: &Kernels,
        rng: &mut impl CryptoRng,
    ) -> Result<Checked, L::Error> {
        let (Self { batch, earlier }, own) = (self, rng.random());
        leader.send(Nonces(vec![own]).to_bytes())?;
        let (Nonces(all), Aggregator { task, index, .. }) =
            (Nonces::from_bytes(&leader.receive()?)?, batch.aggregator);
        // Without its own nonce in the order, the leader could have it use a mask again.
        if all.len() != task.fields().aggregators.len() || all[usize::from(*index)] != own {
            return Err(Error::Inconsistent("the nonces are those of another check").into());
        }
        let deal = dealer(batch.devices.len() as u32, &all)?;
        let mut party = batch.party(&deal, kernels)?;
        let mut opening = party.start(&batch.project(&[], kernels)?);
        for _ in 0..OPENINGS {
            send_opening(leader, deal.name, &opening)?;
            opening = party.take(&receive_opening(leader, deal.name, opening.len())?);
        }
        Ok(Checked { shares: batch.records(deal.name, party), earlier })
    }
}

impl Checked {
    /// Keeps the shares; the output is the last message for the leader. The records must be loaded
    /// afresh, in the transaction that commits this step, so that no other check or reveal comes between.
    pub fn record(
        self,
        round: &RoundRecord,
        shares: impl Fn(&DeviceId) -> Option<VerdictShare>,
    ) -> Result<Step<Opening>, Error> {
        let VerdictShare { round: number, check, .. } = self.shares[0];
        round.expect_number(number)?;
        round.expect_open()?;
        let mut pairs = self.shares.iter().zip(&self.earlier);
        if pairs.any(|(new, earlier)| shares(&new.device) != *earlier) {
            return Err(Error::Overtaken);
        }
        let writes = self.shares.into_iter().map(Write::Verdict).collect();
        Ok(Step { writes, output: Opening { check, bytes: Vec::new() } })
    }
}
