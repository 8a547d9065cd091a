//! What the leader does with a report that comes as one body, and with any that is complete.

use std::sync::Arc;

use hushsum_core::keys::DeviceId;
use hushsum_core::report::{Header, Reply};
use hushsum_engine::round::record::{Step, Write};
use hushsum_engine::round::{Upload, VerifiedReport};

use super::{Node, Served};
use crate::Error;
use crate::store::{Staged, Transaction};

impl Node {
    /// Checks the header at the start of a body. A reply means that the rest is not wanted.
    pub fn begin_upload(
        &self,
        start: &[u8],
    ) -> Result<Result<(Arc<Served>, Upload), Reply>, Error> {
        let Ok(header) = Header::peek(start) else { return Ok(Err(Reply::BeginAgain)) };
        let tasks = self.tasks();
        let mut led = tasks.iter().filter(|served| served.leader().is_ok());
        let Some(served) =
            led.find(|served| served.aggregator.task().digest().prefix() == header.task)
        else {
            return Ok(Err(Reply::UnknownTask));
        };
        let (records, leader) = (self.store.read()?, served.leader()?);
        let (round, device, earlier) = records.caller(served.id, header.round, &header.device)?;
        let upload =
            leader.upload(start, round.as_ref().map(|round| &round.record), device.as_ref());
        // Until a header is authentic, the reply must not depend on who is on the roster.
        let outcome = match round {
            None => Err(Reply::Late),
            Some(round) if round.record.round.digest().prefix() != header.round_digest => {
                Err(Reply::WrongModel)
            }
            Some(round) => upload.map_err(|_| Reply::Refused).and_then(|upload| {
                leader
                    .answer(&round.record, earlier.as_ref(), round.held())
                    .map_or(Ok((served.clone(), upload)), Err)
            }),
        };
        if let Ok((_, upload)) = &outcome {
            served.expect_room(&*records, upload.geometry().payload)?;
        }
        Ok(outcome.inspect_err(|&reply| {
            device.iter().for_each(|_| served.note_reply(header.device, header.round, reply))
        }))
    }
}

impl Served {
    /// Keeps a report that came as one body. The reply may go once the transaction is committed.
    pub fn store(
        &self,
        transaction: &mut dyn Transaction,
        header: &Header,
        report: VerifiedReport,
        body: Staged,
    ) -> Result<Reply, Error> {
        let Some(round) = transaction.round(self.id, header.round)? else { return Ok(Reply::Late) };
        let earlier = transaction.report(self.id, header.round, &header.device)?;
        let step = self.leader()?.store(&round.record, report, earlier.as_ref(), round.held())?;
        let is_kept = !step.writes.is_empty();
        let reply = self.apply(transaction, step)?;
        if is_kept {
            transaction.attach_body(self.id, header.round, header.device, body)?;
        }
        Ok(reply)
    }

    pub(super) fn apply<T>(
        &self,
        transaction: &mut dyn Transaction,
        step: Step<T>,
    ) -> Result<T, Error> {
        for write in &step.writes {
            match *write {
                Write::Report(ref report) => self.expect_place(transaction, report.round)?,
                Write::RepeatedNonce(round, device) => self.note_repeated_nonce(device, round),
                _ => (),
            }
        }
        if step.writes.iter().any(|write| matches!(write, Write::Report(_) | Write::Partial(_))) {
            self.expect_room(transaction, 0)?;
        }
        transaction.apply(self.id, step.writes)?;
        Ok(step.output)
    }

    fn expect_place(&self, transaction: &mut dyn Transaction, number: u32) -> Result<(), Error> {
        let round = self.round(transaction, number)?;
        let most = self.aggregator.task().most_devices(round.record.round.kind());
        // Or a steady stream of reports would keep it from ever closing.
        if round.is_closing {
            return Err(Error::Interrupted("the round is closing"));
        }
        // Only a roster with more devices than places makes replicas take turns.
        if round.devices > most.into() {
            transaction.count_alone()?;
            if self.round(transaction, number)?.held() >= most {
                return Err(Error::Interrupted("the round has just filled up"));
            }
        }
        Ok(())
    }

    pub fn note_repeated_nonce(&self, device: DeviceId, round: u32) {
        let reason = "it repeats a nonce, which gives the difference of two updates away; that device's counter or \
                      random numbers have failed";
        if self.note_refusal(device, round, reason) {
            tracing::warn!(task = self.name(), %device, round, "a device has repeated a nonce");
        }
    }

    pub fn note_reply(&self, device: DeviceId, round: u32, reply: Reply) {
        let reason = match reply {
            Reply::Stored | Reply::Counted => return,
            Reply::BeginAgain => "it was damaged, or older than another from that device",
            Reply::Late => "its round was not open",
            Reply::WrongModel => "it was made from another model",
            Reply::UnknownTask => "it was for another task",
            Reply::Full => "its round was full",
            _ => {
                "its device was not on every roster when the round opened, its header was wrong, or its \
                 earlier report was refused"
            }
        };
        self.note_refusal(device, round, reason);
    }
}
