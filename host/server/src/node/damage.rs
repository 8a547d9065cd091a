//! What an aggregator does about damage in its store: it gives up a report if it can, and else the round.

use hushsum_core::keys::DeviceId;
use hushsum_core::wire::Digest;
use hushsum_engine::round::Round;
use hushsum_engine::round::record::{Phase, ReportRecord, Stage, Write};

use super::{Node, Served};
use crate::Error;
use crate::store::{Blob, Damage, Lease, Scope, StoredRound, TaskId, Transaction};

impl Node {
    /// Abandons round `number` if `outcome` shows that it has lost something.
    pub(super) fn unless_damaged<T>(
        &self,
        served: &Served,
        number: u32,
        outcome: Result<T, Error>,
    ) -> Result<T, Error> {
        if let Err(Error::Damaged(damage)) = &outcome {
            self.metrics.failed("damage");
            self.transact(Scope::All, |transaction| {
                let round = served.round(transaction, number)?;
                served.lose(transaction, served.id, &round, &damage.to_string())
            })?;
        }
        outcome
    }

    /// Devices refuse a damaged model, so its round would wait for ever. One that is overdue is looked at once.
    pub(super) fn check_overdue_models(&self, served: &Served, now: u64) -> Result<(), Error> {
        let rounds = self.store.read()?.live_rounds(served.id)?;
        for round in rounds {
            let number = round.record.round.number();
            let is_short = round.held() < served.aggregator.task().fields().min_devices;
            if is_short
                && round.seconds_left(now) == 0
                && served.sound_model.lock().is_none_or(|last| last < number)
            {
                match self.unless_damaged(
                    served,
                    number,
                    self.check_model(served, &round.record.round),
                ) {
                    Ok(()) | Err(Error::Damaged(_)) => *served.sound_model.lock() = Some(number),
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(())
    }

    fn check_model(&self, served: &Served, round: &Round) -> Result<(), Error> {
        let model = self.store.read()?.blob(served.id, round.number(), Blob::Model)?;
        match model.map(|model| model.into_bytes(Damage::Model)).transpose()? {
            Some(model) if Digest::of(&model) != round.model() => {
                Err(Error::Damaged(Damage::Model))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn refuse_damaged(
        &self,
        served: &Served,
        number: u32,
        device: DeviceId,
        lease: &dyn Lease,
    ) -> Result<(), Error> {
        self.transact(Scope::Job(lease), |transaction| {
            let Some(report) = transaction.report(served.id, number, &device)? else {
                return Ok(());
            };
            let refused = Write::Report(ReportRecord { stage: Stage::Refused, ..report });
            Ok(transaction.apply(served.id, vec![refused, Write::DropBody(number, device)])?)
        })?;
        self.metrics.failed("damage");
        served.note_refusal(device, number, "it was damaged in the store");
        tracing::error!(
            task = served.name(),
            round = number,
            "a stored report is damaged, and is left out"
        );
        Ok(())
    }
}

impl Served {
    /// Abandons a round of this task or of one in its lineage, and keeps the `cause` for the collector.
    pub(super) fn lose(
        &self,
        transaction: &mut dyn Transaction,
        task: TaskId,
        StoredRound { record, .. }: &StoredRound,
        cause: &str,
    ) -> Result<(), Error> {
        if matches!(record.phase, Phase::Open | Phase::Frozen(_)) {
            let step = self.aggregator.abandon(&transaction.task(task)?.record, record)?;
            transaction.apply(task, step.writes)?;
            transaction.set_lost(task, record.round.number(), cause)?;
            tracing::error!(task = self.name(), round = record.round.number(), cause, "abandoned");
        }
        Ok(())
    }
}
