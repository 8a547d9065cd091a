//! The packets from the leader.

use super::radio;
use super::request::append_tag;
use crate::Error;
use crate::keys::PairKey;
use crate::mask::{BLOCK, Block, Seed};
use crate::report::{Reply, Tag};
use crate::wire::{self, Digest, Reader, VERSION};

static ANSWERS: [u8; 16] = *b"hushsum responds";
static DOWNLOAD: [u8; 16] = *b"hushsum download";

/// What the leader has for a device that polls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct News {
    /// The digest of the device's task.
    pub task: Digest,
    /// The task's length in bytes.
    pub task_len: u32,
    /// The leader's clock, for the header of the next report.
    pub clock: u64,
    /// The seconds until the device should poll again.
    pub poll_after: u32,
    /// The newest round that takes reports, if any does; or a [notice](OpenRound::is_notice).
    pub round: Option<OpenRound>,
}

/// A round, as [`News`] announce it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OpenRound {
    /// Its number.
    pub number: u32,
    /// Its digest.
    pub digest: Digest,
    /// Its length in bytes.
    pub len: u32,
    /// The length of its model's published bytes.
    pub model_len: u64,
    /// The seconds until it closes at the latest.
    pub seconds_left: u32,
    /// What a report from this device would be told; `None` if one is wanted.
    pub reply: Option<Reply>,
}

impl OpenRound {
    /// Whether it only names the latest model. An ordinary poll gets a notice once the training has ended.
    pub fn is_notice(&self) -> bool {
        self.reply == Some(Reply::Late)
    }

    /// Tells a device to sit out `until` that round at least. Firmware that knows no such news takes it for a full round.
    pub fn rest(until: u32) -> Self {
        Self {
            number: until,
            digest: Digest([0; _]),
            len: 0,
            model_len: 0,
            seconds_left: 0,
            reply: Some(Reply::Full),
        }
    }

    /// The first round that the device may join, if it must sit this one out; `u32::MAX` if its budget has no room.
    pub fn rests_until(&self) -> Option<u32> {
        (self.reply == Some(Reply::Full) && self.len == 0).then_some(self.number)
    }
}

/// How much of a report the leader has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// The first segment that it lacks.
    pub missing: u32,
    /// Bit `i` is set if it has segment `missing + i`.
    pub held: u32,
}

/// A packet from the leader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Answer<'a> {
    /// To a poll.
    News(News),
    /// To a fetch: the bytes, after [`Answer::cipher`].
    Chunk(&'a [u8]),
    /// To the beginning of a report, or to a frame.
    Progress(Progress),
    /// To any of these: the exchange is over.
    Reply(Reply),
}

impl<'a> Answer<'a> {
    /// The bytes that a packet adds to a chunk.
    pub const CHUNK_OVERHEAD: usize = 2 + Tag::LEN;

    /// Reads a packet without checking its tag. One for a [radio](super::radio) must hold its whole answer.
    pub fn peek(packet: &'a [u8]) -> Result<Self, Error> {
        Self::read(radio::whole_answer(packet).map_or_else(|| Ok(split_tag(packet)?.0), Ok)?)
    }

    pub(super) fn read(body: &'a [u8]) -> Result<Self, Error> {
        let mut reader = Reader::message(body)?;
        let reader = &mut reader;
        let answer = match reader.int(1) {
            0 => Self::News(News {
                task: Digest(reader.array()),
                task_len: reader.int(4),
                clock: reader.u64(),
                poll_after: reader.int(4),
                round: reader.flag().then(|| OpenRound {
                    number: reader.int(4),
                    digest: Digest(reader.array()),
                    len: reader.int(4),
                    model_len: reader.u64(),
                    seconds_left: reader.int(4),
                    reply: reader.flag().then(|| reader.choice(&Reply::ALL)),
                }),
            }),
            1 => Self::Chunk(reader.rest()),
            2 => Self::Progress(Progress { missing: reader.int(4), held: reader.int(4) }),
            3 => Self::Reply(reader.choice(&Reply::ALL)),
            _ => return Err(Error::Malformed),
        };
        reader.end().map(|()| answer)
    }

    /// Reads a packet that must answer the request which ended in `asked`.
    pub(super) fn open(packet: &'a [u8], pair: &PairKey, asked: &Tag) -> Result<Self, Error> {
        let (body, received) = split_tag(packet)?;
        tag(pair, asked, body).verify(received)?;
        Self::read(body)
    }

    /// Writes the answer to `request` to the start of `packet`, and returns its length. For a radio it may be
    /// [several packets](radio::packets).
    pub fn write(&self, pair: &PairKey, request: &[u8], packet: &mut [u8]) -> Result<usize, Error> {
        if radio::packet_size(request).is_some() {
            let body = &mut [0; radio::LONGEST_ANSWER];
            let len = self.write_body(body)?;
            return radio::write_pieces(pair, request, &body[..len], packet);
        }
        let (len, asked) = (self.write_body(packet)?, Tag(*split_tag(request)?.1));
        append_tag(packet, len, &|body| tag(pair, &asked, body))
    }

    fn write_body(&self, packet: &mut [u8]) -> Result<usize, Error> {
        match self {
            Self::News(news) => news.write(packet),
            Self::Chunk(bytes) => wire::join(packet, &[&[VERSION, 1], bytes]),
            Self::Progress(Progress { missing, held }) => {
                wire::join(packet, &[&[VERSION, 2], &missing.to_le_bytes(), &held.to_le_bytes()])
            }
            Self::Reply(reply) => wire::join(packet, &[&[VERSION, 3, *reply as u8]]),
        }
    }

    /// Encrypts or decrypts the `bytes` at `offset` of what has `digest`. The keystream is the same
    /// each time, so the leader must encrypt no other bytes than those.
    pub fn cipher(pair: &PairKey, digest: &Digest, offset: u64, bytes: &mut [u8]) {
        let (mut key, mut block) = (Seed([0; 32]), Block::default());
        pair.derive(&DOWNLOAD, &[&digest.0], &mut key.0);
        for (i, byte) in bytes.iter_mut().enumerate() {
            let at = offset.wrapping_add(i as u64);
            let (index, within) = (at / BLOCK as u64, at as usize % BLOCK);
            if i == 0 || within == 0 {
                block.set_to_keystream(&key, &[((index >> 32) as u32).to_le(), 0, 0], index as u32);
            }
            *byte ^= block.bytes()[within];
        }
    }
}

impl News {
    fn write(&self, packet: &mut [u8]) -> Result<usize, Error> {
        let fields: [&[u8]; _] = [
            &[VERSION, 0],
            &self.task.0,
            &self.task_len.to_le_bytes(),
            &self.clock.to_le_bytes(),
            &self.poll_after.to_le_bytes(),
            &[self.round.is_some().into()],
        ];
        let len = wire::join(packet, &fields)?;
        let Some(round) = self.round else { return Ok(len) };
        let reply = round.reply.map(|reply| reply as u8);
        let fields: [&[u8]; _] = [
            &round.number.to_le_bytes(),
            &round.digest.0,
            &round.len.to_le_bytes(),
            &round.model_len.to_le_bytes(),
            &round.seconds_left.to_le_bytes(),
            &[reply.is_some().into()],
            reply.as_slice(),
        ];
        Ok(len + wire::join(packet.get_mut(len..).unwrap_or_default(), &fields)?)
    }
}

fn split_tag(packet: &[u8]) -> Result<(&[u8], &[u8; Tag::LEN]), Error> {
    packet.split_last_chunk().ok_or(Error::Malformed)
}

fn tag(pair: &PairKey, asked: &Tag, body: &[u8]) -> Tag {
    let mut tag = Tag([0; _]);
    pair.derive(&ANSWERS, &[&asked.0, body], &mut tag.0);
    tag
}
