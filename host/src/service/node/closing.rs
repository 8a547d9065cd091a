//! What the leader does by itself and with the others: it sums what they accept, and closes rounds.

use std::sync::Arc;

use super::{Batches, Node, PAGE, Served};
use crate::round;
use crate::round::message::MemberList;
use crate::round::record::{PartialSum, Phase, ReportRecord, Stage, Write};
use crate::service::{Error, lock};
use crate::store::{Blob, Records, StoredRound};

/// No more bodies are loaded once they have this many bytes.
const BODIES_AT_ONCE: usize = 8 << 20;

impl Node {
    /// Takes a batch of each open round's waiting reports to its sum. Returns how many there were.
    pub fn settle(&self, served: &Served) -> Result<usize, Error> {
        let settle = || {
            let rounds = self.store.read()?.live_rounds(served.id)?;
            let outcomes = rounds.iter().filter(|round| round.waiting() != 0).map(|round| {
                let _turn = lock(&served.vector_work);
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
        match (std::mem::replace(&mut *lock(&served.trouble), trouble.clone()), trouble) {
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

    fn settle_batch(&self, served: &Served, number: u32) -> Result<usize, Error> {
        let (leader, records) = (served.leader()?, self.store.read()?);
        let (round, waiting) =
            (served.round(&*records, number)?, records.waiting(served.id, number, PAGE)?);
        drop(records);
        if round.record.phase != Phase::Open || waiting.is_empty() {
            return Ok(0);
        }
        let (reports, mut verdicts) = (Vec::from_iter(&waiting), Vec::new());
        for (other, index) in served.hosts().others.iter().zip(1..) {
            verdicts.push(other.vet(&leader.members(&round.record, &reports, index)?)?);
        }
        let mut writes = leader.admit(&round.record, &reports, &verdicts)?.writes;
        // These go on to be summed in the same transaction, so their stage need not be written twice.
        let admitted = writes.extract_if(
            ..,
            |write| matches!(write, Write::Report(report) if report.stage == Stage::Admitted),
        );
        let admitted = Vec::from_iter(admitted.filter_map(|write| {
            if let Write::Report(report) = write { Some(report) } else { None }
        }));
        if !admitted.is_empty() {
            writes.extend(self.sum(served, &round, &admitted)?);
        }
        self.transact(|transaction| {
            let now = served.round(transaction, number)?;
            match (&now.record, now.summed, now.refused)
                == (&round.record, round.summed, round.refused)
            {
                true => Ok(transaction.apply(served.id, writes)?),
                false => Err(Error::Busy("work, since the round has changed")),
            }
        })?;

        self.metrics.summed.inc_by(admitted.len() as u64);
        for (verdicts, index) in verdicts.iter().zip(1..) {
            for (report, _) in waiting.iter().zip(&verdicts.0).filter(|(_, accepts)| !**accepts) {
                let reason = format!(
                    "aggregator {index} does not have its device on its roster, or its tag was wrong"
                );
                served.note_refusal(report.device, number, &reason);
            }
        }
        Ok(waiting.len())
    }

    /// The writes that add `admitted` to the round's sum, with few of their bodies in memory at once.
    fn sum(
        &self,
        served: &Served,
        round: &StoredRound,
        admitted: &[ReportRecord],
    ) -> Result<Vec<Write>, Error> {
        let number = round.record.round.number();
        let (mut sum, mut writes): (Option<PartialSum>, _) =
            (self.load_sum(served, number)?, Vec::new());
        for reports in admitted.chunks(BODIES_AT_ONCE.div_ceil(served.aggregator.task().sum_len()))
        {
            let records = self.store.read()?;
            let open = |report: &ReportRecord| {
                let body = records.blob(served.id, number, Blob::Body(report.device))?;
                Ok(body.ok_or(round::Error::NotOpen(number))?.into_bytes()?)
            };
            let bodies = reports.iter().map(open).collect::<Result<Vec<_>, Error>>()?;
            drop(records);
            let reports = Vec::from_iter(reports.iter().zip(bodies.iter().map(Vec::as_slice)));
            for write in
                served.leader()?.sum(&round.record, &reports, sum.take(), &self.kernels)?.writes
            {
                match write {
                    Write::Sum(_, more) => sum = Some(more),
                    write => writes.push(write),
                }
            }
        }
        writes.extend(sum.map(|sum| Write::Sum(number, sum)));
        Ok(writes)
    }

    /// Sums every acknowledged report, freezes the round, and has every aggregator release it.
    pub fn close(self: &Arc<Self>, served: &Arc<Served>, number: u32) -> Result<MemberList, Error> {
        let list = {
            let _turn = lock(&served.vector_work);
            // While another aggregator hangs, this fails before any report is turned away.
            self.settle_batch(served, number)?;
            lock(&served.closing).insert(number);
            let list = self.freeze(served, number);
            lock(&served.closing).remove(&number);
            list?
        };
        if served.round(&*self.store.read()?, number)?.record.phase == Phase::Released(list) {
            return Ok(list);
        }
        // The leader comes last: if another refuses, the round can still be abandoned.
        for (other, index) in served.hosts().others.iter().zip(1..) {
            other.release(list, self.members(served, number, index))?;
        }
        self.release(served, list, self.members(served, number, 0)).map(|()| list)
    }

    fn freeze(&self, served: &Served, number: u32) -> Result<MemberList, Error> {
        loop {
            while self.settle_batch(served, number)? != 0 {}
            let frozen = self.transact(|transaction| {
                let round = served.round(transaction, number)?;
                if round.record.phase == Phase::Open
                    && !transaction.waiting(served.id, number, 1)?.is_empty()
                {
                    return Ok(None);
                }
                let mut failure = Ok(());
                let pages = summed(transaction, served, number);
                let reports = pages
                    .map_while(|page| page.map_err(|error| failure = Err(error)).ok())
                    .flatten();
                let step = served.leader()?.freeze(&round.record, reports);
                let step = failure.and(Ok(step))??;
                transaction.apply(served.id, step.writes)?;
                Ok(Some(step.output))
            })?;
            if let Some(list) = frozen {
                return Ok(list);
            }
        }
    }

    /// A frozen round's members, with the tags of aggregator `to`.
    fn members(self: &Arc<Self>, served: &Arc<Served>, number: u32, to: u8) -> Batches {
        let (node, served) = (self.clone(), served.clone());
        let mut after = None;
        Box::new(std::iter::from_fn(move || {
            let mut next = || {
                let records = node.store.read()?;
                let page = records.reports(served.id, number, Stage::Summed, after, PAGE)?;
                let Some(last) = page.last() else { return Ok(None) };
                after = Some(last.device);
                let round = served.round(&*records, number)?;
                Ok(Some(served.leader()?.members(&round.record, &Vec::from_iter(&page), to)?))
            };
            next().transpose()
        }))
    }
}

/// A round's summed reports, page by page.
fn summed(
    records: &dyn Records,
    served: &Served,
    number: u32,
) -> impl Iterator<Item = Result<Vec<ReportRecord>, Error>> {
    let mut after = None;
    std::iter::from_fn(move || {
        let page = records.reports(served.id, number, Stage::Summed, after, PAGE);
        if let Ok(page) = &page {
            after = Some(page.last()?.device);
        }
        Some(page.map_err(Error::from))
    })
}
