//! What the leader does with devices' packets.

use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use hushsum_core::keys::DeviceId;
use hushsum_core::link::{Answer, Frame, Request};
use hushsum_core::report::{Header, Reply};
use hushsum_core::wire::Digest;
use hushsum_engine::round::budget::Turn;
use hushsum_engine::round::record::{DeviceRecord, PartialReport, Phase, ReportRecord, Standing};
use hushsum_engine::round::{self, Call, Kind, Round, Schedule, cut};

use super::{Node, Served};
use crate::Error;
use crate::error::Limit;
use crate::store::{self, Blob, BlobReader, Records, Sender, StoredRound, Transaction};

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
        self.answer_known(packet).or_else(|error| self.answer_stranger(packet, error))
    }

    fn answer_known(&self, packet: &[u8]) -> Result<Vec<u8>, Error> {
        let records = &*self.store.read()?;
        let (served, device) = self.find_caller(records, &Request::peek(packet)?)?;
        let call = Call::verify(packet, |_| Some(&device))?;
        let Some(served) = served else { return Ok(call.reply(Reply::UnknownTask)) };
        let (leader, task) = (served.leader()?, records.task(served.id)?.record);
        let mut rounds = records.live_rounds(served.id)?;
        if let request @ (Request::Fetch { .. } | Request::Burst(_)) = call.request() {
            return leader.fetch(&call, &task, |range| {
                read_range(records, &served, &rounds, &request, range)
            });
        }

        if !device.on_roster(task.roster_version) {
            self.note_stranger(device.id, "it was taken off the roster");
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
        let (clock, mut seconds_left, mut model_len, mut turn) = ((self.clock)(), 0, 0, Turn::Now);
        if let Some(Loaded { round, .. }) = &newest {
            seconds_left = round.seconds_left(clock);
            let round = &round.record.round;
            turn = served.turns(records, round.kind(), [device.id].into_iter())?(&device.id);
            model_len = round
                .model_len(records.blob_len(served.id, round.number(), Blob::Model)?.unwrap_or(0));
        }
        let schedule =
            Schedule { clock, poll_after: self.settings.poll.as_secs() as u32, seconds_left };
        Ok(leader.poll(
            &call,
            &task,
            newest.as_ref().map(|loaded| (loaded.standing(), model_len, turn)),
            notice.as_ref().map(|(notice, len)| (notice, *len)),
            schedule,
        )?)
    }

    /// Whose a begin or a frame claims to be. No other packet writes.
    pub fn sender(request: &Request<'_>) -> Option<Sender> {
        match request {
            Request::Frame(frame) => Some(Sender::Handle(frame.handle)),
            Request::Begin { .. } | Request::Open(_) => {
                Call::caller(request).ok().map(Sender::Device)
            }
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
            request @ (Request::Begin { .. } | Request::Open(_)) => {
                self.take_begin(transaction, packet, Call::round(&request)?).map(Some)
            }
            _ => Err(hushsum_core::Error::Malformed.into()),
        }
    }

    fn take_begin(
        &self,
        transaction: &mut dyn Transaction,
        packet: &[u8],
        number: u32,
    ) -> Result<Vec<u8>, Error> {
        let (served, device) = self.find_caller(transaction, &Request::peek(packet)?)?;
        let call = Call::verify(packet, |_| Some(&device))?;
        let Some(served) = served else { return Ok(call.reply(Reply::UnknownTask)) };
        let round = transaction.round(served.id, number)?;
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
        // A repeated nonce is the one refusal that writes, and has its own note.
        if let (Ok(Answer::Reply(reply)), []) = (Answer::peek(&step.output), &step.writes[..]) {
            served.note_reply(device.id, number, reply);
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
        if partial.least_len() >= MAX_FRAMED {
            served.note_refusal(
                device.id,
                partial.round,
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
            Request::Open(opening) => task.digest().0.starts_with(&opening.task),
            Request::Fetch { .. } | Request::Burst(_) => {
                let has = |round: &Round| round.has(request);
                request.is_for(task.digest())
                    || records.live_rounds(self.id)?.iter().any(|stored| has(&stored.record.round))
                    || self.notice_for_devices(records)?.is_some_and(|(notice, _)| has(&notice))
            }
            _ => false,
        })
    }
}

/// A model or a patch was kept only if it had its digest.
fn read_range(
    records: &dyn Records,
    served: &Served,
    rounds: &[StoredRound],
    request: &Request<'_>,
    range: Range<u64>,
) -> Result<Option<(Digest, Vec<u8>)>, Error> {
    for round in rounds.iter().map(|stored| &stored.record.round).filter(|round| round.has(request))
    {
        if request.is_for(round.digest()) {
            return Ok(Some((round.digest(), cut(round.bytes(), range))));
        }
        if let Some(model) = records.blob(served.id, round.number(), Blob::Model)? {
            return read_download(model, 0, round, request, range);
        }
    }
    served.read_latest(records, request, range)
}

/// From a `blob` that has the model of `round`, and any patches, after so many bytes of its `start`.
pub(super) fn read_download(
    mut blob: BlobReader,
    start: u64,
    round: &Round,
    request: &Request<'_>,
    range: Range<u64>,
) -> Result<Option<(Digest, Vec<u8>)>, Error> {
    let Some((digest, range)) = round.find_download(request, blob.len.saturating_sub(start), range)
    else {
        return Ok(None);
    };
    let (mut bytes, found) = (Vec::new(), blob.source.seek(SeekFrom::Start(start + range.start)));
    found
        .and_then(|_| blob.source.take(range.end - range.start).read_to_end(&mut bytes))
        .map_err(store::Error::from)?;
    Ok(Some((digest, bytes)))
}
