//! How the leader takes stored reports to their sum: the others vet them, and all check their norms.

use std::collections::HashMap;

use hushsum_core::keys::DeviceId;
use hushsum_core::report::Header;
use hushsum_engine::round;
use hushsum_engine::round::budget::Turn;
use hushsum_engine::round::record::{Phase, ReportRecord, Stage, Write};

use super::{Node, PAGE, Served};
use crate::Error;
use crate::store::{Blob, Damage, JobId, Lease, Scope, Staged, StoredRound, Work};

/// No more bodies are loaded once they have this many bytes.
const BODIES_AT_ONCE: usize = 8 << 20;

impl Node {
    /// Takes a batch of each open round's waiting reports to its sum. Returns how many there were.
    pub fn settle(&self, served: &Served) -> Result<usize, Error> {
        let settle = || {
            let rounds = self.store.read()?.live_rounds(served.id)?;
            let outcomes = rounds.iter().filter(|round| round.waiting() != 0).map(|round| {
                let _turn = served.vector_work.lock();
                self.settle_batch(served, round.record.round.number())
            });
            // One round that is stuck must not hold the others up.
            Vec::from_iter(outcomes).into_iter().sum()
        };
        let outcome: Result<usize, Error> = settle();
        let trouble = outcome.as_ref().err().map(ToString::to_string);
        if trouble.is_some() {
            self.metrics.failed("summing");
        }
        match (std::mem::replace(&mut *served.trouble.lock(), trouble.clone()), trouble) {
            (None, Some(cause)) => {
                tracing::warn!(task = served.name(), cause, "reports have to wait")
            }
            (Some(_), None) => {
                tracing::info!(task = served.name(), "reports no longer have to wait")
            }
            _ => (),
        }
        outcome
    }

    /// Returns how many reports it has moved on, in some lane that no other replica is at.
    pub(super) fn settle_batch(&self, served: &Served, number: u32) -> Result<usize, Error> {
        let Some(lease) = self.store.lease(served.id, Work::Sum(number))? else { return Ok(0) };
        // What it has found without the lease says nothing about the round.
        self.settle_lane(served, number, &*lease).or_else(|error| {
            lease.confirm()?;
            match error {
                Error::Damaged(Damage::Report(device)) => {
                    self.refuse_damaged(served, number, device, &*lease).map(|()| 1)
                }
                error => self.unless_damaged(served, number, Err(error)),
            }
        })
    }

    fn settle_lane(&self, served: &Served, number: u32, lease: &dyn Lease) -> Result<usize, Error> {
        let (records, lane) = (self.store.read()?, lease.job());
        let (round, mut waiting) =
            (served.round(&*records, number)?, records.waiting(served.id, number, lane, PAGE)?);
        drop(records);
        if round.record.phase != Phase::Open || waiting.is_empty() {
            return Ok(0);
        }
        if waiting.iter().any(|report| !matches!(report.stage, Stage::Stored | Stage::Checking)) {
            return Err(Error::Damaged(Damage::List));
        }
        let places =
            HashMap::<_, _>::from_iter(waiting.iter().map(|report| report.device).zip(0..));
        let mut checking =
            Vec::from_iter(waiting.extract_if(.., |report| report.stage == Stage::Checking));
        let shape = served.shape(&round)?;
        waiting.truncate(if shape.is_checked() { shape.reports_in_a_check() } else { PAGE });
        [&mut checking, &mut waiting]
            .into_iter()
            .for_each(|reports| reports.sort_by_key(|report| report.device));
        let (mut writes, mut refusals) = (Vec::new(), Vec::new());
        let mut ready = if !checking.is_empty() {
            writes = self.judge(served, &round, &checking)?;
            take_at(Stage::Checked, &mut writes)
        } else {
            refusals = self.admit(served, &round, &waiting, &mut writes)?;
            match take_at(Stage::Admitted, &mut writes) {
                admitted if shape.is_checked() && !admitted.is_empty() => {
                    writes.extend(self.check(served, &round, &admitted, lease)?);
                    Vec::new()
                }
                admitted => admitted,
            }
        };
        // Bodies are fastest to load in the order in which they were stored.
        ready.sort_by_cached_key(|report| places.get(&report.device).copied());
        let (mut summed, (added, sum)) = (0, self.sum(served, &round, lane, &mut ready)?);
        for write in added {
            match &write {
                Write::Report(report) if report.stage == Stage::Refused => {
                    refusals.push((report.device, "a ciphertext in it was out of range".into()))
                }
                Write::Report(_) => summed += 1,
                _ => (),
            }
            writes.push(write);
        }
        let moved = Vec::from_iter(writes.iter().filter_map(|write| match write {
            Write::Report(report) => Some((report.device, report.stage)),
            _ => None,
        }));
        self.transact(Scope::Job(lease), |transaction| {
            if served.round(transaction, number)?.record != round.record {
                return Err(Error::Interrupted("the round has changed"));
            }
            transaction.apply(served.id, writes)?;
            Ok(sum.map_or(Ok(()), |sum| {
                transaction.attach(served.id, number, Blob::Sum(lane), sum)
            })?)
        })?;

        self.metrics.summed.inc_by(summed);
        for &(device, _) in moved.iter().filter(|(_, stage)| *stage == Stage::Rejected) {
            self.metrics.rejected.inc();
            refusals.push((device, "its update was longer than the norm bound".into()));
        }
        refusals
            .iter()
            .for_each(|(device, reason)| _ = served.note_refusal(*device, number, reason));
        Ok(moved.len())
    }

    /// Asks the others. Returns who is refused, and why.
    fn admit(
        &self,
        served: &Served,
        round: &StoredRound,
        stored: &[ReportRecord],
        writes: &mut Vec<Write>,
    ) -> Result<Vec<(DeviceId, String)>, Error> {
        let (leader, reports) = (served.leader()?, Vec::from_iter(stored));
        let (mut verdicts, mut refusals) = (Vec::new(), Vec::new());
        for (other, index) in served.hosts().others.iter().zip(1..) {
            let answer = other.vet(&leader.members(&round.record, &reports, index)?)?;
            let refused = stored.iter().zip(&answer.0).filter(|(_, accepts)| !**accepts);
            let reason = || {
                format!(
                    "aggregator {index} does not have its device on its roster, or its tag was wrong"
                )
            };
            refusals.extend(refused.map(|(report, _)| (report.device, reason())));
            verdicts.push(answer);
        }
        let ids = stored.iter().map(|report| report.device);
        let turn = served.turns(&*self.store.read()?, round.record.round.kind(), ids.clone())?;
        for (at, device) in ids.enumerate().filter(|(_, device)| turn(device) != Turn::Now) {
            verdicts
                .iter_mut()
                .filter_map(|it| it.0.get_mut(at))
                .for_each(|verdict| *verdict = false);
            refusals.retain(|(refused, _)| *refused != device);
            refusals.push((device, "it was not its turn".into()));
        }
        writes.extend(leader.admit(&round.record, &reports, &verdicts)?.writes);
        Ok(refusals)
    }

    /// The writes that add `ready` reports to a lane's sum, and that sum. Few bodies are in memory at once.
    fn sum(
        &self,
        served: &Served,
        round: &StoredRound,
        lane: JobId,
        ready: &mut [ReportRecord],
    ) -> Result<(Vec<Write>, Option<Staged>), Error> {
        if ready.is_empty() {
            return Ok((Vec::new(), None));
        }
        let (task, number) = (served.aggregator.task(), round.record.round.number());
        let workers =
            ready.iter().map(|report| report.device).filter(|_| task.paillier_key().is_some());
        let workers = served.devices(&*self.store.read()?, workers)?;
        let lanes = self.store.read()?.lanes(served.id, number)?;
        let lane =
            lanes.into_iter().find(|known| known.0 == lane).ok_or(round::Error::NotOpen(number))?;
        let shape = served.shape(round)?;
        let (mut sum, mut writes) = (self.load_sum(served, (number, &shape), lane)?, Vec::new());
        for reports in ready.chunks_mut(BODIES_AT_ONCE.div_ceil(shape.sum_len())) {
            reports.sort_by_key(|report| report.device);
            let bodies = self.bodies(served, reports)?;
            let reports = Vec::from_iter(reports.iter().zip(bodies.iter().map(Vec::as_slice)));
            let worker = |id: &DeviceId| workers.get(id);
            let step =
                served.leader()?.sum(&round.record, &reports, worker, sum.take(), &self.kernels)?;
            for write in step.writes {
                match write {
                    Write::Sum(_, more) => sum = Some(more),
                    write => writes.push(write),
                }
            }
        }
        Ok((writes, sum.map(|sum| self.store.stage(&sum.bytes)).transpose()?))
    }

    pub(super) fn bodies(
        &self,
        served: &Served,
        reports: &[ReportRecord],
    ) -> Result<Vec<Vec<u8>>, Error> {
        let (number, ids) =
            (reports[0].round, Vec::from_iter(reports.iter().map(|report| report.device)));
        let bodies = self
            .store
            .read()?
            .bodies(served.id, number, &ids)?
            .ok_or(round::Error::NotOpen(number))?;
        for (report, body) in reports.iter().zip(&bodies) {
            if !Header::peek(body).is_ok_and(|header| header.nonce == report.nonce) {
                return Err(Error::Damaged(Damage::Report(report.device)));
            }
        }
        Ok(bodies)
    }
}

/// Reports that go on in the same transaction need not have their `stage` written.
fn take_at(stage: Stage, writes: &mut Vec<Write>) -> Vec<ReportRecord> {
    let taken = writes
        .extract_if(.., |write| matches!(write, Write::Report(report) if report.stage == stage));
    taken
        .filter_map(|write| if let Write::Report(report) = write { Some(report) } else { None })
        .collect()
}
