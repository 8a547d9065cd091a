//! What the leader does with devices' packets.

use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use hushsum_core::keys::DeviceId;
use hushsum_core::link::{Answer, Frame, Request};
use hushsum_core::report::{Header, Reply};
use hushsum_core::wire::Digest;
use hushsum_engine::round::record::{DeviceRecord, PartialReport, Phase, ReportRecord, Standing};
use hushsum_engine::round::{self, Call, Kind, Round, Schedule, cut};

use super::{Node, Served};
use crate::Error;
use crate::error::Limit;
use crate::store::{self, Blob, Records, Sender, StoredRound, Transaction};

/// The last frame has its report put together in memory, while other writes wait.
const MAX_FRAMED: u64 = 64 << 20;

/// The records of a [`Standing`].
struct Loaded {
    round: StoredRound,
    report: Option<ReportRecord>,
    partial: Option<PartialReport>,
}

impl Loaded {
    fn new(
        records: &dyn Records,
        served: &Served,
        round: StoredRound,
        device: &DeviceId,
    ) -> Result<Self, Error> {
        let number = round.record.round.number();
        let (report, partial) = (
            records.report(served.id, number, device)?,
            records.partial(served.id, number, device)?,
        );
        Ok(Self { round, report, partial })
    }

    fn standing(&self) -> Standing<'_> {
        let Self { round, report, partial } = self;
        Standing {
            round: &round.record,
            report: report.as_ref(),
            partial: partial.as_ref(),
            held: round.held(),
        }
    }
}

impl Node {
    /// Answers a poll or a fetch. An error means that there is no answer.
    pub fn answer(&self, packet: &[u8]) -> Result<Vec<u8>, Error> {
        let records = &*self.store.read()?;
        let (served, device) = self.find_caller(records, &Request::peek(packet)?)?;
        let call = Call::verify(packet, |_| Some(&device))?;
        let Some(served) = served else { return Ok(call.reply(Reply::UnknownTask)) };
        let (leader, task) = (served.leader()?, records.task(served.id)?.record);
        let mut rounds = records.live_rounds(served.id)?;
        if matches!(call.request(), Request::Fetch { .. }) {
            return leader.fetch(&call, &task, |digest, range| {
                read_range(records, &served, &rounds, digest, range)
            });
        }

        // Unless it asks for the latest model, a device is told only of the end.
        let notice = match matches!(call.request(), Request::Latest { .. }) {
            true => served.notice_for_devices(records)?,
            false
                if rounds.is_empty() && !self.may_repeat(records, &served, task.last_round)? =>
            {
                served
                    .notice_for_devices(records)?
                    .filter(|(notice, _)| notice.kind() != Kind::Latest)
            }
            false => None,
        };
        rounds.retain(|stored| stored.record.phase == Phase::Open);
        let newest = rounds
            .pop()
            .map(|round| Loaded::new(records, &served, round, &device.id))
            .transpose()?;
        let (clock, mut seconds_left, mut model_len) = ((self.clock)(), 0, 0);
        if let Some(Loaded { round, .. }) = &newest {
            seconds_left = round.seconds_left(clock);
            model_len =
                records.blob_len(served.id, round.record.round.number(), Blob::Model)?.unwrap_or(0);
        }
        let schedule =
            Schedule { clock, poll_after: self.settings.poll.as_secs() as u32, seconds_left };
        Ok(leader.poll(
            &call,
            &task,
            newest.as_ref().map(|loaded| (loaded.standing(), model_len)),
            notice.as_ref().map(|(notice, len)| (notice, *len)),
            schedule,
        )?)
    }

    /// Whose a begin or a frame claims to be. No other packet writes.
    pub fn sender(request: &Request<'_>) -> Option<Sender> {
        match request {
            Request::Frame(frame) => Some(Sender::Handle(frame.handle)),
            Request::Begin { .. } => Call::caller(request).ok().map(Sender::Device),
            _ => None,
        }
    }

    /// Takes a begin or a frame, in a transaction for its [sender](Self::sender). The answer may go once
    /// that is committed.
    pub fn take(
        &self,
        transaction: &mut dyn Transaction,
        packet: &[u8],
    ) -> Result<Option<Vec<u8>>, Error> {
        match Request::peek(packet)? {
            Request::Frame(frame) => self.take_frame(transaction, packet, frame),
            Request::Begin { header, .. } => {
                self.take_begin(transaction, packet, Header::peek(header)?).map(Some)
            }
            _ => Err(hushsum_core::Error::Malformed.into()),
        }
    }

    fn take_begin(
        &self,
        transaction: &mut dyn Transaction,
        packet: &[u8],
        header: Header,
    ) -> Result<Vec<u8>, Error> {
        let (served, device) = self.find_caller(transaction, &Request::peek(packet)?)?;
        let call = Call::verify(packet, |_| Some(&device))?;
        let Some(served) = served else { return Ok(call.reply(Reply::UnknownTask)) };
        let round = transaction.round(served.id, header.round)?;
        let loaded =
            round.map(|round| Loaded::new(transaction, &served, round, &device.id)).transpose()?;
        let mut taken = Ok(None);
        let step =
            served.leader()?.begin(&call, loaded.as_ref().map(Loaded::standing), |handle| {
                taken = transaction.partial_with(handle);
                !matches!(taken, Ok(None))
            })?;
        taken?;
        let is_one_more =
            !step.writes.is_empty() && loaded.is_some_and(|loaded| loaded.partial.is_none());
        if is_one_more && transaction.partial_count()? >= self.settings.partial_reports.into() {
            return Err(Error::Busy(Limit::PartialReports));
        }
        if let Ok(Answer::Reply(reply)) = Answer::peek(&step.output) {
            served.note_reply(&header, reply);
        }
        served.apply(transaction, step)
    }

    fn take_frame(
        &self,
        transaction: &mut dyn Transaction,
        packet: &[u8],
        frame: Frame<'_>,
    ) -> Result<Option<Vec<u8>>, Error> {
        let unknown = || round::Error::UnknownHandle;
        let (task, partial) = transaction.partial_with(&frame.handle)?.ok_or_else(unknown)?;
        let served =
            self.tasks().iter().find(|served| served.id == task).cloned().ok_or_else(unknown)?;
        let device = transaction.device(task, &partial.device)?.ok_or_else(unknown)?;
        let header = Header::peek(&partial.header)?;
        if u64::from(partial.segments - 1) * u64::from(header.segment_size) >= MAX_FRAMED {
            served.note_refusal(
                device.id,
                header.round,
                "a report of over 64 MiB cannot come as frames",
            );
            return Err(Error::TooLarge(MAX_FRAMED));
        }
        let loaded = Loaded::new(
            transaction,
            &served,
            served.round(transaction, partial.round)?,
            &device.id,
        )?;
        // They are loaded only for a frame that is authentic and the last.
        let mut failure = Ok(());
        let load = || transaction.segments(task, &partial).map_err(|error| failure = Err(error));
        let kept = std::iter::once_with(load).flatten().flatten();
        let step =
            served.leader()?.frame(packet, &device, loaded.standing(), kept, &self.kernels)?;
        failure?;
        served.apply(transaction, step)
    }

    /// The task that a request is most likely for, unless all that knew its device are retired.
    fn find_caller(
        &self,
        records: &dyn Records,
        request: &Request<'_>,
    ) -> Result<(Option<Arc<Served>>, DeviceRecord), Error> {
        let (id, mut best) = (Call::caller(request)?, None);
        for served in self.tasks().iter().rev().filter(|served| served.leader().is_ok()) {
            let Some(device) = records.device(served.id, &id)? else { continue };
            let rank = (served.suits(records, request)?, device.on_roster(u64::MAX));
            if best.as_ref().is_none_or(|(other, _)| rank > *other) {
                best = Some((rank, (Some(served.clone()), device)));
            }
            if rank == (true, true) {
                break;
            }
        }
        if let Some((_, found)) = best {
            return Ok(found);
        }
        let mut known =
            records.tasks()?.into_iter().filter_map(|task| records.device(task, &id).transpose());
        Ok((None, known.next().ok_or(round::Error::UnknownDevice(id))??))
    }
}

impl Served {
    fn suits(&self, records: &dyn Records, request: &Request<'_>) -> Result<bool, Error> {
        let task = self.aggregator.task();
        Ok(match *request {
            Request::Poll { layout, .. } | Request::Latest { layout, .. } => {
                layout == task.fields().layout.prefix()
            }
            Request::Begin { header, .. } => Header::peek(header)?.task == task.digest().prefix(),
            Request::Fetch { digest, .. } => {
                let has = |round: &Round| [round.digest(), round.model()].contains(&digest);
                digest == task.digest()
                    || records.live_rounds(self.id)?.iter().any(|stored| has(&stored.record.round))
                    || self.notice_for_devices(records)?.is_some_and(|(notice, _)| has(&notice))
            }
            _ => false,
        })
    }
}

/// A model was kept only if it had its digest.
fn read_range(
    records: &dyn Records,
    served: &Served,
    rounds: &[StoredRound],
    digest: Digest,
    range: Range<u64>,
) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    for round in rounds.iter().map(|stored| &stored.record.round) {
        if round.digest() == digest {
            return Ok(cut(round.bytes(), range));
        }
        if round.model() == digest
            && let Some(mut model) = records.blob(served.id, round.number(), Blob::Model)?
        {
            let start = model.source.seek(SeekFrom::Start(range.start.min(model.len)));
            let read = start
                .and_then(|_| model.source.take(range.end - range.start).read_to_end(&mut bytes));
            read.map_err(store::Error::from)?;
            return Ok(bytes);
        }
    }
    served.read_latest(records, digest, range)
}
