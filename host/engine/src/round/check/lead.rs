//! The norm check at the leader: a report goes from admitted to checking, and then to checked or
//! rejected.

use hushsum_core::keys::DeviceId;
use rand::{CryptoRng, RngExt};

use super::{AskDealer, Batch, Link, receive_opening, send_opening};
use crate::kernel::Kernels;
use crate::mpc::norm::{OPENINGS, combine};
use crate::round::leader::{expect_stage, payload};
use crate::round::message::{Message, Nonces, Proposal, Reveal, Verdicts};
use crate::round::record::{
    DeviceRecord, ReportRecord, RoundRecord, Stage, Step, VerdictShare, Write,
};
use crate::round::{Error, Leader};

impl Leader<'_> {
    /// Checks admitted reports, given with their bodies in the order of their ids, over a link to each
    /// other aggregator. Once this step is committed they can only be [judged](Self::judge).
    pub fn check<'d, L: Link>(
        self,
        round: &RoundRecord,
        reports: &[(&ReportRecord, &[u8])],
        devices: impl Fn(&DeviceId) -> Option<&'d DeviceRecord>,
        (others, dealer): (&mut [L], impl AskDealer<L::Error>),
        kernels: &Kernels,
        rng: &mut impl CryptoRng,
    ) -> Result<Step, L::Error> {
        let records = Vec::from_iter(reports.iter().map(|&(report, _)| report));
        expect_stage(round, records.iter().copied(), Stage::Admitted)?;
        self.expect_others(others.len())?;
        let shape = self.task().shape(&round.round)?;
        let vectors = reports.iter().map(|&(report, body)| Ok(payload(&shape, report, body)?.0));
        let (vectors, matrix) = (vectors.collect::<Result<Vec<_>, Error>>()?, rng.random());
        let batch = Batch::new(
            self.aggregator(),
            round,
            (matrix, &self.members(round, &records, 0)?),
            devices,
        )?;

        let mut nonces = Nonces(vec![rng.random()]);
        for (link, index) in others.iter_mut().zip(1..) {
            let members = self.members(round, &records, index)?;
            link.send(Proposal { task: self.task().digest(), matrix, members }.to_bytes())?;
        }
        for link in &mut *others {
            let [nonce] = Nonces::from_bytes(&link.receive()?)?.0[..] else {
                return Err(Error::Inconsistent("an aggregator owes one nonce").into());
            };
            nonces.0.push(nonce);
        }
        // While the dealer is down, nobody spends time on projections.
        let deal = dealer(records.len() as u32, &nonces.0)?;
        others.iter_mut().try_for_each(|link| link.send(nonces.to_bytes()))?;

        let mut party = batch.party(&deal, kernels)?;
        let mut opened = party.start(&batch.project(&vectors, kernels)?);
        for step in 0..OPENINGS {
            for link in &mut *others {
                let opening = receive_opening(link, deal.name, opened.len())?;
                combine(step, &mut opened, &opening);
            }
            others.iter_mut().try_for_each(|link| send_opening(link, deal.name, &opened))?;
            opened = party.take(&opened);
        }
        others.iter_mut().try_for_each(|link| receive_opening(link, deal.name, 0).map(drop))?;

        let shares = batch.records(deal.name, party).into_iter().map(Write::Verdict);
        let writes = records.iter().map(|report| report.moved_to(Stage::Checking)).chain(shares);
        Ok(Step { writes: writes.collect(), output: () })
    }

    /// What to ask every other aggregator, given the leader's own `shares` from one check.
    pub fn ask_to_reveal(self, shares: &[VerdictShare]) -> Result<Reveal, Error> {
        match shares {
            [first, rest @ ..]
                if rest
                    .iter()
                    .all(|share| (share.round, share.check) == (first.round, first.check)) =>
            {
                let devices = shares.iter().map(|share| share.device).collect();
                Ok(Reveal { round: first.round, check: first.check, devices })
            }
            _ => Err(Error::Inconsistent("the shares must be those of one check")),
        }
    }

    /// Joins its `own` share of each report's verdict with those that the others `revealed`.
    pub fn judge(
        self,
        round: &RoundRecord,
        reports: &[&ReportRecord],
        own: &[VerdictShare],
        revealed: &[Verdicts],
    ) -> Result<Step, Error> {
        expect_stage(round, reports.iter().copied(), Stage::Checking)?;
        self.expect_verdicts(reports.len(), revealed)?;
        if !own
            .iter()
            .map(|own| (own.round, own.device))
            .eq(reports.iter().map(|report| (report.round, report.device)))
        {
            return Err(Error::Inconsistent("the shares of other reports"));
        }
        let mut writes = Vec::new();
        for (i, (report, own)) in reports.iter().zip(own).enumerate() {
            match revealed.iter().fold(own.share, |passes, shares| passes ^ shares.0[i]) {
                true => writes.push(report.moved_to(Stage::Checked)),
                false => writes.extend([
                    report.moved_to(Stage::Rejected),
                    Write::DropBody(report.round, report.device),
                ]),
            }
        }
        Ok(Step { writes, output: () })
    }
}
