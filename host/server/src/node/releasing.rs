//! How an aggregator makes its share. Replicas cut the members into parts, whose masks any of them sums.

use std::thread::sleep;

use hushsum_engine::kernel::SecretBytes;
use hushsum_engine::round::message::{BATCH, MemberList, Members, Message, SealedShare};
use hushsum_engine::round::record::{PartialSum, Phase};
use hushsum_engine::round::{self, Release, Sealed, Shape};

use super::{GLANCE, Node, Served, ids};
use crate::Error;
use crate::store::{Blob, Board, Damage, JobId, OF_TASK, Progress, Scope};

/// A list is cut into this many parts, unless they would be too small to be worth a vector in the store,
/// or too large for one message.
const PARTS: u32 = 16;
const SMALLEST_PART: usize = 64;

impl Node {
    /// Seals and stores this aggregator's share over `list`, unless it has already.
    pub fn release(
        &self,
        served: &Served,
        list: MemberList,
        batches: impl Iterator<Item = Result<Members, Error>>,
    ) -> Result<(), Error> {
        let _turn = served.vector_work.lock();
        self.remember(served)?;
        let round = || Ok::<_, Error>(served.round(&*self.store.read()?, list.round)?.record);
        let Some(release) = served.aggregator.release(&round()?, list)? else { return Ok(()) };
        if round()?.phase == Phase::Frozen(list)
            && served.has_tallies(&*self.store.read()?, list.round)?
        {
            return Ok(());
        }
        let finish =
            |spending| self.finish_release(served, release.spending(spending), list, batches);
        match self.spending(served, round()?.round.kind()).and_then(finish) {
            // Another replica has been faster, and has dropped what this one still needed.
            Err(_) if round().is_ok_and(|round| round.phase == Phase::Released(list)) => Ok(()),
            outcome => self.unless_damaged(served, list.round, outcome),
        }
    }

    fn finish_release(
        &self,
        served: &Served,
        mut release: Release<'_>,
        list: MemberList,
        mut batches: impl Iterator<Item = Result<Members, Error>>,
    ) -> Result<(), Error> {
        release = match self
            .store
            .board()
            .filter(|_| served.aggregator.task().paillier_key().is_none())
        {
            Some(board) => self.share_out(served, board, release, list, batches)?,
            None => {
                batches.try_fold(release, |release, batch| self.add(served, release, &batch?))?
            }
        };
        let shape = served.shape(&served.round(&*self.store.read()?, list.round)?)?;
        let Sealed { share, tallies, mut charge } =
            release.seal(&self.merge_lanes(served, list.round, &shape)?, &mut rand::rng())?;
        let stage =
            |sealed: SealedShare| self.store.set_aside(self.store.stage(&{ sealed }.to_bytes())?);
        let (share, tallies) = (stage(share)?, tallies.map(stage).transpose()?);
        let state = charge.as_mut().and_then(|charge| charge.state.take());
        let state =
            state.map(|state| self.store.set_aside(self.store.stage(&state)?)).transpose()?;
        self.remember(served)?;
        self.recover_accounts(served)?;
        let is_first = self.transact(Scope::All, |transaction| {
            let (task, round) =
                (transaction.task(served.id)?, served.round(transaction, list.round)?);
            let Some(writes) = served.aggregator.note_sealed(&task.record, &round.record, list)?
            else {
                return Ok(false);
            };
            charge.iter().try_for_each(|charge| {
                served.charge(transaction, round.record.round.kind(), charge)
            })?;
            state.map_or(Ok(()), |state| {
                transaction.attach(served.id, OF_TASK, Blob::Noise, state)
            })?;
            transaction.apply(served.id, writes)?;
            transaction.attach(served.id, list.round, Blob::Share, share)?;
            tallies.map_or(Ok(()), |tallies| {
                transaction.attach(served.id, list.round, Blob::Tallies, tallies)
            })?;
            Ok(true)
        })?;
        self.remember(served)?;
        if is_first && !shape.is_held() {
            self.note_release(served, list);
        }
        Ok(())
    }

    /// Releases the share of a round whose tallies the collector has accepted.
    pub fn accept(&self, served: &Served, number: u32) -> Result<(), Error> {
        self.trade_marks(served)?;
        let released = self.transact(Scope::All, |transaction| {
            let (task, round) =
                (transaction.task(served.id)?, served.round(transaction, number)?.record);
            let step = served.aggregator.accept(
                &task.record,
                &round,
                served.has_tallies(transaction, number)?,
            )?;
            transaction.apply(served.id, step.writes)?;
            Ok(round.phase)
        })?;
        if let Phase::Frozen(list) = released {
            self.note_release(served, list);
        }
        self.trade_marks(served)
    }

    fn note_release(&self, served: &Served, list: MemberList) {
        self.metrics.released.inc();
        tracing::info!(task = served.name(), round = list.round, counted = list.count, "released");
    }

    fn add<'a>(
        &self,
        served: &Served,
        release: Release<'a>,
        batch: &Members,
    ) -> Result<Release<'a>, Error> {
        let devices = served.devices(&*self.store.read()?, ids(batch))?;
        Ok(release.add(batch, |id| devices.get(id), &self.kernels)?)
    }

    /// Posts all parts but the last, and helps with them until they are done. A part is known by its
    /// members, so whatever the leader sends to other replicas, no other part can get into this share.
    fn share_out<'a>(
        &self,
        served: &Served,
        board: &dyn Board,
        mut release: Release<'a>,
        list: MemberList,
        batches: impl Iterator<Item = Result<Members, Error>>,
    ) -> Result<Release<'a>, Error> {
        let size = (list.count.div_ceil(PARTS) as usize).clamp(SMALLEST_PART, BATCH);
        let (mut part, mut jobs) = (Members { round: list.round, members: Vec::new() }, Vec::new());
        // Each part stores a vector, so a leader that sends list after list gets no more than one's worth.
        let most = list.count.div_ceil(size as u32);
        for batch in batches {
            let batch = batch?;
            if batch.round != list.round {
                return Err(round::Error::BadList.into());
            }
            for member in batch.members {
                if part.members.len() == size {
                    match board.post(served.id, list.round, &part.to_bytes(), most)? {
                        Some(job) => release.leave(&part).map(|()| jobs.push(job))?,
                        None => release = self.add(served, release, &part)?,
                    }
                    part.members.clear();
                }
                part.members.push(member);
            }
        }
        release = self.add(served, release, &part)?;
        for job in jobs {
            let outcome = loop {
                match board.progress(job)? {
                    Progress::Done(outcome) => break outcome,
                    Progress::Gone => return Err(Error::Interrupted("the round has ended")),
                    Progress::Pending if self.do_part(served, board)? => (),
                    Progress::Pending => sleep(GLANCE),
                }
            };
            release.merge(&zeroize::Zeroizing::new(outcome.map_err(round::Error::NotAdmitted)?))?;
        }
        Ok(release)
    }

    /// Does a part that some replica has posted. Returns whether there was one.
    pub fn help(&self, served: &Served) -> Result<bool, Error> {
        let Some(board) = self.store.board() else { return Ok(false) };
        let _turn = served.vector_work.lock();
        self.do_part(served, board)
    }

    fn do_part(&self, served: &Served, board: &dyn Board) -> Result<bool, Error> {
        let Some((lease, input)) = board.take(served.id)? else { return Ok(false) };
        let (records, part) = (&*self.store.read()?, Members::from_bytes(&input)?);
        let (round, devices) =
            (served.round(records, part.round)?, served.devices(records, ids(&part))?);
        let (aggregator, device) = (&served.aggregator, |id: &_| devices.get(id));
        let mut masks = SecretBytes::zeros(served.shape(&round)?.words_len());
        let outcome = match aggregator.add_masks(
            &round.record,
            &part,
            device,
            Some(&mut masks),
            &self.kernels,
        ) {
            Ok(()) => Ok(&masks[..]),
            Err(round::Error::NotAdmitted(device)) => Err(device),
            Err(error) => return Err(error.into()),
        };
        board.finish(&*lease, outcome)?;
        self.metrics.parts.inc();
        Ok(true)
    }

    /// The sum of a frozen round's partial sums. Only the leader has any.
    fn merge_lanes(
        &self,
        served: &Served,
        number: u32,
        shape: &Shape,
    ) -> Result<Option<PartialSum>, Error> {
        let (lanes, mut all) = (self.store.read()?.lanes(served.id, number)?, None::<PartialSum>);
        for lane in lanes {
            match (&mut all, self.load_sum(served, (number, shape), lane)?) {
                (Some(all), Some(sum)) => {
                    shape.add(&mut all.bytes, &sum.bytes)?;
                    all.count += sum.count;
                }
                (None, sum) => all = sum,
                (Some(_), None) => (),
            }
        }
        Ok(all)
    }

    pub(super) fn load_sum(
        &self,
        served: &Served,
        (number, shape): (u32, &Shape),
        (lane, count): (JobId, u32),
    ) -> Result<Option<PartialSum>, Error> {
        let sum = self.store.read()?.blob(served.id, number, Blob::Sum(lane))?;
        match sum.map(|sum| sum.into_bytes(Damage::Sum)).transpose()? {
            None if count == 0 => Ok(None),
            Some(bytes) if bytes.len() == shape.sum_len() => Ok(Some(PartialSum { count, bytes })),
            _ => Err(Error::Damaged(Damage::Sum)),
        }
    }
}
