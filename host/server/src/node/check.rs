//! The norm check on a store, at the leader and at the others.

use std::collections::HashMap;

use hushsum_core::keys::DeviceId;
use hushsum_core::report::Nonce;
use hushsum_engine::mpc::norm::Deal;
use hushsum_engine::round::message::{Message, Proposal, Reveal, Verdicts};
use hushsum_engine::round::record::{ReportRecord, TaskRecord, VerdictShare, Write};
use hushsum_engine::round::{self, Link};

use super::{Node, Served, ids};
use crate::Error;
use crate::error::Limit;
use crate::store::{Lease, Records, Scope, StoredRound};

impl Node {
    /// As the leader, runs a check. Returns the writes that record it.
    pub(super) fn check(
        &self,
        served: &Served,
        round: &StoredRound,
        admitted: &[ReportRecord],
        lease: &dyn Lease,
    ) -> Result<Vec<Write>, Error> {
        let (bodies, hosts) = (self.bodies(served, admitted)?, served.hosts());
        let devices =
            served.devices(&*self.store.read()?, admitted.iter().map(|report| report.device))?;
        let reports = Vec::from_iter(admitted.iter().zip(bodies.iter().map(Vec::as_slice)));
        let mut links =
            hosts.others.iter().map(|other| other.check()).collect::<Result<Vec<_>, _>>()?;
        // By now the others have read their shares, and will record none over a later check's. Had the
        // lease been lost before that, this check could take the place of one that is being judged.
        let dealer = |reports, nonces: &[Nonce]| {
            lease.confirm()?;
            served.deal(reports, nonces)
        };
        let hosts = (&mut links[..], dealer);
        let (leader, rng) = (served.leader()?, &mut rand::rng());
        Ok(leader
            .check(&round.record, &reports, |id| devices.get(id), hosts, &self.kernels, rng)?
            .writes)
    }

    /// As the leader, opens the verdicts of those `checking` reports that were checked with the first.
    pub(super) fn judge(
        &self,
        served: &Served,
        round: &StoredRound,
        checking: &[ReportRecord],
    ) -> Result<Vec<Write>, Error> {
        let (leader, number) = (served.leader()?, round.record.round.number());
        let shares = shares(
            &*self.store.read()?,
            served,
            number,
            checking.iter().map(|report| report.device),
        )?;
        let known =
            || checking.iter().filter_map(|report| Some((report, *shares.get(&report.device)?)));
        let (_, first) = known().next().ok_or(round::Error::NotOpen(number))?;
        let (reports, own): (Vec<_>, Vec<_>) =
            known().filter(|(_, own)| own.check == first.check).unzip();
        let (request, hosts) = (leader.ask_to_reveal(&own)?, served.hosts());
        let revealed = hosts
            .others
            .iter()
            .map(|other| other.reveal(&request))
            .collect::<Result<Vec<_>, _>>()?;
        Ok(leader.judge(&round.record, &reports, &own, &revealed)?.writes)
    }

    /// Takes part in the check that the `leader` has proposed.
    pub fn follow(
        &self,
        served: &Served,
        proposal: &Proposal,
        leader: &mut impl Link<Error = Error>,
    ) -> Result<(), Error> {
        self.remember(served)?;
        self.unless_damaged(
            served,
            proposal.members.round,
            self.follow_and_record(served, proposal, leader),
        )
    }

    fn follow_and_record(
        &self,
        served: &Served,
        proposal: &Proposal,
        leader: &mut impl Link<Error = Error>,
    ) -> Result<(), Error> {
        let (number, ids) = (proposal.members.round, || ids(&proposal.members));
        let place = served.checks.iter().find_map(|place| place.try_lock());
        let _place = place.ok_or(Error::Busy(Limit::NormChecks))?;
        let following = {
            let records = &*self.store.read()?;
            let (round, devices) =
                (served.round(records, number)?, served.devices(records, ids())?);
            let shares = shares(records, served, number, ids())?;
            served.aggregator.follow(
                &round.record,
                proposal,
                |id| devices.get(id),
                |id| shares.get(id).copied(),
            )?
        };
        let dealer = |reports, nonces: &[Nonce]| served.deal(reports, nonces);
        let checked = following.run(leader, dealer, &self.kernels, &mut rand::rng())?;
        let last = self.transact(Scope::All, |transaction| {
            let (round, shares) =
                (served.round(transaction, number)?, shares(transaction, served, number, ids())?);
            served.apply(transaction, checked.record(&round.record, |id| shares.get(id).copied())?)
        })?;
        leader.send(last.to_bytes())
    }

    /// Its mark counts this, or a restore would let the leader have a second verdict.
    pub fn reveal(&self, served: &Served, request: &Reveal) -> Result<Verdicts, Error> {
        self.remember(served)?;
        let verdicts = self.transact(Scope::All, |transaction| {
            let round = served.round(transaction, request.round)?;
            let shares = shares(transaction, served, request.round, request.devices.clone())?;
            let mut step =
                served.aggregator.reveal(&round.record, request, |id| shares.get(id).copied())?;
            if !step.writes.is_empty() {
                let task = transaction.task(served.id)?.record;
                step.writes.push(Write::Task(TaskRecord {
                    reveals: task.reveals.saturating_add(1),
                    ..task
                }));
            }
            served.apply(transaction, step)
        });
        let verdicts = self.unless_damaged(served, request.round, verdicts)?;
        self.remember(served).map(|_| verdicts)
    }
}

impl Served {
    fn deal(&self, reports: u32, nonces: &[Nonce]) -> Result<Deal, Error> {
        let hosts = self.hosts();
        hosts
            .dealer
            .as_ref()
            .ok_or_else(|| Error::setup("the task has no dealer"))?
            .deal(reports, nonces)
    }
}

fn shares(
    records: &dyn Records,
    served: &Served,
    round: u32,
    ids: impl IntoIterator<Item = DeviceId>,
) -> Result<HashMap<DeviceId, VerdictShare>, Error> {
    let shares = records.verdicts_of(served.id, round, &Vec::from_iter(ids))?;
    Ok(shares.into_iter().map(|share| (share.device, share)).collect())
}
