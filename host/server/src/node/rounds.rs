//! What every aggregator does when the collector or the leader asks.

use std::io::Read;

use hushsum_core::wire::Hasher;
use hushsum_engine::round::budget::Turn;
use hushsum_engine::round::message::{Members, Verdicts};
use hushsum_engine::round::record::{Phase, Step};
use hushsum_engine::round::{self, Kind, Round};

use super::{Node, Served, ids};
use crate::Error;
use crate::store::{Blob, BlobReader, Scope, Staged};

impl Node {
    /// Opens `round`. Only the leader is given its `model`.
    pub fn open(
        &self,
        served: &Served,
        round: &Round,
        seconds: u32,
        model: &mut dyn Read,
    ) -> Result<(), Error> {
        let model = served
            .leader()
            .ok()
            .map(|_| self.stage_model(served, round, &[], model))
            .transpose()?;
        let number = round.number();
        self.trade_marks(served)?;
        if served.aggregator.task().turns().is_some()
            && self.store.read()?.task(served.id)?.record.open_rounds == 0
        {
            self.check_opening(served, round.kind())?;
        }
        let is_new = self.transact(Scope::All, |transaction| {
            let (task, known) =
                (transaction.task(served.id)?, transaction.round(served.id, number)?);
            // A round that was lost in a restore may have been released.
            let previous = transaction
                .round(served.id, number.wrapping_sub(1))?
                .filter(|previous| previous.lost.is_none());
            let [known, previous] =
                [&known, &previous].map(|stored| stored.as_ref().map(|stored| &stored.record));
            let Step { writes, .. } =
                served.aggregator.open(&task.record, round, known, previous)?;
            if writes.is_empty() {
                return Ok(false);
            }
            transaction.apply(served.id, writes)?;
            transaction.set_deadline(served.id, number, seconds)?;
            model.map_or(Ok(()), |model| {
                transaction.attach(served.id, number, Blob::Model, model)
            })?;
            Ok(true)
        })?;
        self.remember(served)?;
        if round.kind() == Kind::Train {
            self.take_end_back(served)?;
        }
        if is_new {
            self.metrics.repeats.inc_by((round.brief().attempt != 0).into());
            tracing::info!(task = served.name(), round = number, "opened");
        }
        Ok(())
    }

    /// Stages `prefix`, and then the model of `round` and any patches, which must have their digests.
    pub(super) fn stage_model(
        &self,
        served: &Served,
        round: &Round,
        prefix: &[u8],
        model: &mut dyn Read,
    ) -> Result<Staged, Error> {
        // Room for any type, and for a format with names.
        let layout = served.aggregator.task().layout();
        let (limit, mut len) = (16 * u64::from(layout.values()) + (16 << 20), 0);
        let mut parts = Vec::from_iter(
            round
                .downloads(u64::MAX)
                .into_iter()
                .map(|(digest, own)| (digest, own.end - own.start)),
        );
        if parts.len() > 1 {
            parts[0].1 = layout.model_len();
        }
        // The last part goes on to the end, so that it has another digest if anything follows.
        parts.iter_mut().rev().take(1).for_each(|(_, most)| *most = u64::MAX);

        let (mut spool, mut hasher, mut piece) = (self.store.spool(), Hasher::new(), Vec::new());
        spool.push(prefix)?;
        for (digest, most) in parts {
            let mut part = model.take(most);
            loop {
                piece.clear();
                len += part
                    .by_ref()
                    .take(1 << 20)
                    .read_to_end(&mut piece)
                    .map_err(|error| Error::BadRequest(error.to_string()))?
                    as u64;
                match piece.is_empty() {
                    _ if len > limit => return Err(Error::TooLarge(limit)),
                    true if hasher.finish() == digest => break,
                    true => {
                        return Err(Error::BadRequest(
                            "the model does not have the round's digest".into(),
                        ));
                    }
                    false => spool.push(&piece).map(|()| hasher.update(&piece))?,
                }
            }
        }
        Ok(self.store.set_aside(spool.finish()?)?)
    }

    pub fn abandon(&self, served: &Served, number: u32) -> Result<(), Error> {
        self.transact(Scope::All, |transaction| {
            let (task, round) = (transaction.task(served.id)?, served.round(transaction, number)?);
            let step = served.aggregator.abandon(&task.record, &round.record)?;
            Ok(transaction.apply(served.id, step.writes)?)
        })?;
        self.remember(served)?;
        tracing::info!(task = served.name(), round = number, "abandoned");
        Ok(())
    }

    pub fn vet(&self, served: &Served, batch: &Members) -> Result<Verdicts, Error> {
        let records = &*self.store.read()?;
        let (round, devices) =
            (served.round(records, batch.round)?, served.devices(records, ids(batch))?);
        let turn = served.turns(records, round.record.round.kind(), ids(batch))?;
        Ok(served
            .aggregator
            .vet(&round.record, batch, |id| devices.get(id).filter(|_| turn(id) == Turn::Now))?)
    }

    /// The sealed share of the sum or of the tallies, as a message.
    pub fn share(&self, served: &Served, number: u32, of: Blob) -> Result<BlobReader, Error> {
        let records = self.store.read()?;
        let is_released =
            matches!(served.round(&*records, number)?.record.phase, Phase::Released(_));
        let share =
            records.blob(served.id, number, of)?.filter(|_| is_released || of == Blob::Tallies);
        drop(records);
        // A crash may have come between the release and its mark.
        self.remember(served)?;
        Ok(share.ok_or(round::Error::ShareSet)?)
    }
}
