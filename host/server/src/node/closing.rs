//! How the leader closes a round: it fixes the members, and has every aggregator release its share.

use std::sync::Arc;
use std::thread::sleep;

use hushsum_core::keys::DeviceId;
use hushsum_engine::round;
use hushsum_engine::round::message::MemberList;
use hushsum_engine::round::record::{Phase, ReportRecord, Stage, Step};

use super::ledger::Crowd;
use super::{Batches, GLANCE, Node, PAGE, Served};
use crate::Error;
use crate::store::{Damage, Scope, StoredRound, Work};

impl Node {
    /// Sums every acknowledged report, freezes the round, and has every aggregator seal its share.
    pub fn close(self: &Arc<Self>, served: &Arc<Served>, number: u32) -> Result<MemberList, Error> {
        self.trade_marks(served)?;
        let list = self.unless_damaged(served, number, self.freeze(served, number))?;
        if served.round(&*self.store.read()?, number)?.record.phase != Phase::Released(list) {
            // The leader comes last: if another refuses, the round can still be abandoned.
            for (other, index) in served.hosts().others.iter().zip(1..) {
                other.release(list, self.members(served, number, index))?;
            }
            self.release(served, list, self.members(served, number, 0))?;
        }
        self.trade_marks(served).map(|()| list)
    }

    fn freeze(&self, served: &Served, number: u32) -> Result<MemberList, Error> {
        let (_turn, round) =
            (served.vector_work.lock(), || served.round(&*self.store.read()?, number));
        let before = round()?;
        if before.record.phase != Phase::Open {
            return Ok(self.list(served, &before)?.0.output);
        }
        // While another aggregator hangs, this fails before any report is turned away.
        self.settle_batch(served, number)?;
        let lease = self.store.lease(served.id, Work::Close(number))?;
        let lease = lease.ok_or(Error::Interrupted("another replica is closing the round"))?;
        loop {
            lease.confirm()?;
            let before = round()?;
            if before.record.phase == Phase::Open && before.waiting() != 0 {
                match self.settle_batch(served, number)? {
                    1.. => (),
                    0 if self.store.board().is_some() => sleep(GLANCE),
                    // No other replica can have them.
                    0 if round()?.record.phase == Phase::Open => {
                        return Err(Error::Damaged(Damage::List));
                    }
                    0 => (),
                }
                continue;
            }
            // The list is read without a lock. Reports only ever come, so if no more have come by the
            // time of the transaction, it has them all.
            let listed = self.list(served, &before).and_then(|(step, crowd)| {
                if before.record.phase == Phase::Open {
                    self.check_and_note_sum(served, &before.record.round, &crowd)?;
                }
                Ok(step)
            });
            let frozen = self.transact(Scope::All, |transaction| {
                let now = served.round(transaction, number)?;
                if (&now.record, now.reports) != (&before.record, before.reports) {
                    return Ok(None);
                }
                let count = match &listed {
                    Ok(Step { writes, output }) if !writes.is_empty() => output.count,
                    Err(Error::Service(hushsum_client::Error::Round(
                        round::Error::BelowMinimum { count, .. },
                    ))) => *count,
                    _ => now.summed,
                };
                if count != now.summed {
                    return Err(Error::Damaged(Damage::List));
                }
                let Step { writes, output } = listed?;
                transaction.apply(served.id, writes)?;
                Ok(Some(output))
            })?;
            if let Some(list) = frozen {
                return Ok(list);
            }
        }
    }

    fn list(
        &self,
        served: &Served,
        round: &StoredRound,
    ) -> Result<(Step<MemberList>, Crowd), Error> {
        let (mut after, mut failure, mut crowd) = (None, Ok(()), Crowd::default());
        let pages = std::iter::from_fn(|| {
            let page = self.next_page(served, round.record.round.number(), &mut after);
            page.map_err(|error| failure = Err(error)).ok().flatten()
        });
        let step = served
            .leader()?
            .freeze(&round.record, pages.flatten().inspect(|report| crowd.add(report.device)));
        Ok((failure.and(Ok(step))??, crowd))
    }

    /// A frozen round's members, with the tags of aggregator `to`.
    fn members(self: &Arc<Self>, served: &Arc<Served>, number: u32, to: u8) -> Batches {
        let (node, served, mut after) = (self.clone(), served.clone(), None);
        Box::new(std::iter::from_fn(move || {
            let mut next = || {
                let Some(page) = node.next_page(&served, number, &mut after)? else {
                    return Ok(None);
                };
                let round = served.round(&*node.store.read()?, number)?;
                Ok(Some(served.leader()?.members(&round.record, &Vec::from_iter(&page), to)?))
            };
            next().transpose()
        }))
    }

    /// Of a round's summed reports.
    fn next_page(
        &self,
        served: &Served,
        number: u32,
        after: &mut Option<DeviceId>,
    ) -> Result<Option<Vec<ReportRecord>>, Error> {
        let page = self.store.read()?.reports(served.id, number, Stage::Summed, *after, PAGE)?;
        Ok(page.last().map(|last| *after = Some(last.device)).map(|()| page))
    }
}
