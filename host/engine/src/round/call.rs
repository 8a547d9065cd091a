//! The leader's answers to a device's polls and fetches. Neither changes a record.

use std::ops::Range;

use hushsum_core::keys::DeviceId;
use hushsum_core::link::radio::{Burst, Opening};
use hushsum_core::link::{Answer, News, OpenRound, PACKET_SIZE, Request};
use hushsum_core::report::{Header, Reply};
use hushsum_core::wire::Digest;

use super::aggregator::on_roster;
use super::budget::Turn;
use super::record::{DeviceRecord, Phase, Standing, TaskRecord};
use super::{Error, Leader, Round};

/// The most bytes in a chunk, whatever a device asks for.
const MAX_CHUNK: u64 = 1 << 20;

/// A poll, a fetch or the beginning of a report, whose tag is right.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    packet: &'a [u8],
    request: Request<'a>,
    pub(super) device: &'a DeviceRecord,
}

impl<'a> Call<'a> {
    /// Checks a packet that is no frame. `devices` looks up the record of its [`caller`](Self::caller).
    /// After an error nothing is answered, as no answer could be authenticated.
    pub fn verify(
        packet: &'a [u8],
        devices: impl FnOnce(&DeviceId) -> Option<&'a DeviceRecord>,
    ) -> Result<Self, Error> {
        let request = Request::peek(packet)?;
        let id = Self::caller(&request)?;
        let device =
            devices(&id).filter(|device| device.id == id).ok_or(Error::UnknownDevice(id))?;
        Request::verify(packet, &device.pair_key)?;
        Ok(Self { packet, request, device })
    }

    /// The device that a request claims to come from.
    pub fn caller(request: &Request<'_>) -> Result<DeviceId, Error> {
        match *request {
            Request::Poll { device, .. }
            | Request::Latest { device, .. }
            | Request::Fetch { device, .. } => Ok(device),
            Request::Burst(Burst { device, .. }) | Request::Open(Opening { device, .. }) => {
                Ok(device)
            }
            Request::Begin { header, .. } => Ok(Header::peek(header)?.device),
            _ => Err(Error::Inconsistent("a frame names its report, and no device")),
        }
    }

    /// The number of the round in which a request begins a report.
    pub fn round(request: &Request<'_>) -> Result<u32, Error> {
        match *request {
            Request::Begin { header, .. } => Ok(Header::peek(header)?.round),
            Request::Open(opening) => Ok(opening.round),
            _ => Err(Error::Inconsistent("the call begins no report")),
        }
    }

    /// What it asks.
    pub fn request(&self) -> Request<'a> {
        self.request
    }

    /// The packet that ends the device's exchange with `reply`.
    pub fn reply(&self, reply: Reply) -> Vec<u8> {
        self.answer(Answer::Reply(reply))
    }

    pub(super) fn answer(&self, answer: Answer<'_>) -> Vec<u8> {
        packet(answer, self.packet, self.device)
    }
}

/// What the service, which owns the clock, tells a device that polls.
#[derive(Clone, Copy, Debug, Default)]
pub struct Schedule {
    /// The leader's clock, in milliseconds since 1970.
    pub clock: u64,
    /// The seconds until the device should poll again.
    pub poll_after: u32,
    /// The seconds until the round closes at the latest.
    pub seconds_left: u32,
}

impl Leader<'_> {
    /// Answers a poll. `newest` is the device's standing in the newest open round, with the length
    /// of that round's model and the device's turn. A `notice`, given with the length of its model, is announced in place of no round.
    pub fn poll(
        self,
        call: &Call<'_>,
        task: &TaskRecord,
        newest: Option<(Standing<'_>, u64, Turn)>,
        notice: Option<(&Round, u64)>,
        schedule: Schedule,
    ) -> Result<Vec<u8>, Error> {
        let (Request::Poll { device, layout, .. } | Request::Latest { device, layout, .. }) =
            call.request
        else {
            return Err(Error::Inconsistent("the call is no poll"));
        };
        if !call.device.on_roster(task.roster_version) {
            return Ok(call.reply(Reply::Refused));
        }
        if layout != self.task().fields().layout.prefix() {
            return Ok(call.reply(Reply::UnknownTask));
        }
        // A device that was enrolled since the round opened waits for the next one.
        let newest = newest.filter(|(Standing { round, .. }, ..)| {
            matches!(call.request, Request::Poll { .. })
                && round.phase == Phase::Open
                && on_roster(round, device, Some(call.device)).is_some()
        });
        let announce = |round: &Round, model_len, seconds_left, reply| OpenRound {
            number: round.number(),
            digest: round.digest(),
            len: round.bytes().len() as u32,
            model_len,
            seconds_left,
            reply,
        };
        let open =
            newest.map(|(Standing { round, report, held, .. }, model_len, turn)| match turn {
                Turn::Now => announce(
                    &round.round,
                    model_len,
                    schedule.seconds_left,
                    self.answer(round, report, held),
                ),
                Turn::In(rounds) => OpenRound::rest(round.round.number().saturating_add(rounds)),
                Turn::Never => OpenRound::rest(u32::MAX),
            });
        // A new report must be able to displace an unfinished one, even if the clock was set back.
        let unfinished = newest.and_then(|(standing, ..)| standing.partial);
        let earliest = unfinished.map_or(0, |partial| partial.clock.saturating_add(1));
        Ok(call.answer(Answer::News(News {
            task: self.task().digest(),
            task_len: self.task().bytes().len() as u32,
            clock: schedule.clock.max(earliest),
            poll_after: schedule.poll_after,
            round: open
                .or(notice
                    .map(|(round, model_len)| announce(round, model_len, 0, Some(Reply::Late)))),
        })))
    }

    /// Answers a fetch. Unless it is of the task, `read` is asked for a range of the round, the model or the patch
    /// that the request [is for](Request::is_for). It gives that one's digest, and as much of the range as there is.
    /// It must give no other bytes, since the digest alone picks the keystream.
    pub fn fetch<E: From<Error>>(
        self,
        call: &Call<'_>,
        task: &TaskRecord,
        read: impl FnOnce(Range<u64>) -> Result<Option<(Digest, Vec<u8>)>, E>,
    ) -> Result<Vec<u8>, E> {
        let (offset, len) = match call.request {
            Request::Fetch { offset, len, .. } => (offset, u64::from(len).min(MAX_CHUNK)),
            Request::Burst(burst) => {
                (burst.offset, usize::from(burst.len).min(32 * burst.chunk_size()) as u64)
            }
            _ => return Err(Error::Inconsistent("the call is no fetch").into()),
        };
        if !call.device.on_roster(task.roster_version) {
            return Ok(call.reply(Reply::Refused));
        }
        let (range, own, pair) =
            (offset..offset.saturating_add(len), self.task().digest(), &call.device.pair_key);
        let found = match call.request.is_for(own) {
            true => Some((own, cut(self.task().bytes(), range))),
            false => read(range)?,
        };
        Ok(match (found, call.request) {
            (Some((digest, mut bytes)), Request::Burst(burst)) if bytes.len() as u64 == len => {
                let mut packets = vec![0; burst.answer_len()];
                let len =
                    burst.answer(pair, &digest, &mut bytes, &mut packets).map_err(Error::from)?;
                packets.truncate(len);
                packets
            }
            (Some((digest, mut chunk)), Request::Fetch { .. }) if !chunk.is_empty() => {
                Answer::cipher(pair, &digest, offset, &mut chunk);
                call.answer(Answer::Chunk(&chunk))
            }
            _ => call.reply(Reply::Late),
        })
    }
}

impl Round {
    /// Of what the leader has for its model, which is `len` bytes, the part that a `request` is for: its digest,
    /// and where `range` of it lies.
    pub fn find_download(
        &self,
        request: &Request<'_>,
        len: u64,
        range: Range<u64>,
    ) -> Option<(Digest, Range<u64>)> {
        let (digest, own) =
            self.downloads(len).into_iter().find(|(digest, _)| request.is_for(*digest))?;
        let [start, end] =
            [range.start, range.end].map(|at| own.start.saturating_add(at).min(own.end));
        Some((digest, start..end))
    }

    /// Whether a `request` is for it, for its model or for a patch.
    pub fn has(&self, request: &Request<'_>) -> bool {
        request.is_for(self.digest()) || self.find_download(request, 0, 0..0).is_some()
    }
}

/// As much of `range` as lies within `bytes`.
pub fn cut(bytes: &[u8], range: Range<u64>) -> Vec<u8> {
    let [start, end] = [range.start, range.end].map(|at| at.min(bytes.len() as u64) as usize);
    bytes[start..end].into()
}

pub(super) fn packet(answer: Answer<'_>, request: &[u8], device: &DeviceRecord) -> Vec<u8> {
    let chunk = if let Answer::Chunk(chunk) = answer { chunk.len() } else { 0 };
    let mut packet = vec![0; PACKET_SIZE + chunk];
    let len = answer.write(&device.pair_key, request, &mut packet);
    packet.truncate(len.expect("every answer fits, and the request has been read"));
    packet
}
