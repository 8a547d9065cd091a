//! The packets from a device.

use super::radio::{self, Burst, Opening};
use crate::Error;
use crate::keys::{DeviceId, PairKey};
use crate::report::{Header, Nonce, Tag};
use crate::wire::{self, Digest, Reader, VERSION};

// As literals, the labels would share a section with the report's, and all be linked with those.
pub(super) static HANDLE: [u8; 16] = *b"hushsum a handle";
pub(super) static REQUESTS: [u8; 16] = *b"hushsum requests";

/// Names a report in its frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Handle(pub [u8; 8]);

impl Handle {
    /// The handle of the report with this `header`. It takes the pair key with the leader, so that
    /// no device can aim for another's.
    pub fn of(pair: &PairKey, header: &[u8; Header::LEN]) -> Self {
        let mut handle = [0; 8];
        pair.derive(&HANDLE, &[header], &mut handle);
        Self(handle)
    }
}

/// One segment of a report, on its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    /// Its report.
    pub handle: Handle,
    /// Its place in the report, below 2^24.
    pub index: u32,
    /// Whether the device waits for an answer: it has sent all that it has for now.
    pub asks: bool,
    /// The segment with its tag; from a radio, a piece of the report's bytes.
    pub tagged: &'a [u8],
}

/// A packet from a device. Each ends in a tag, and the answer's own tag covers that one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the variants explain their fields")]
pub enum Request<'a> {
    /// Asks for the news of a task whose layout's digest starts with `layout`.
    Poll { device: DeviceId, layout: [u8; 8], nonce: Nonce },
    /// Asks for `len` bytes from `offset` of the task, round or model that has `digest`. The
    /// `nonce` is that of the last poll, so that an old refusal cannot be played back.
    Fetch { device: DeviceId, nonce: Nonce, digest: Digest, offset: u64, len: u32 },
    /// Opens a report, or asks how much of it has arrived. Each time it is `asked`, that rises.
    Begin { header: &'a [u8; Header::LEN], asked: u32 },
    /// Carries a segment.
    Frame(Frame<'a>),
    /// A poll that asks for the notice of the latest model, in place of an open round.
    Latest { device: DeviceId, layout: [u8; 8], nonce: Nonce },
    /// A fetch from a radio. Its polls and frames read as the others do.
    Burst(Burst),
    /// The beginning of a report from a radio.
    Open(Opening),
}

impl<'a> Request<'a> {
    /// Reads a packet, to learn which key can [`verify`](Self::verify) it.
    pub fn peek(packet: &'a [u8]) -> Result<Self, Error> {
        if radio::is_request(packet) {
            return radio::peek(packet);
        }
        let mut reader = Reader::message(packet)?;
        let request = match reader.int(1) {
            kind @ (0 | 5) => {
                let (device, layout, nonce) =
                    (DeviceId(reader.array()), reader.array(), reader.array());
                match kind {
                    0 => Self::Poll { device, layout, nonce },
                    _ => Self::Latest { device, layout, nonce },
                }
            }
            1 => Self::Fetch {
                device: DeviceId(reader.array()),
                nonce: reader.array(),
                digest: Digest(reader.array()),
                offset: reader.u64(),
                len: reader.int(4),
            },
            2 => {
                let header = reader.take(Header::LEN).try_into().map_err(|_| Error::Malformed)?;
                Self::Begin { header, asked: reader.int(4) }
            }
            kind @ (3 | 4) => {
                let (handle, index, tagged) =
                    (Handle(reader.array()), reader.int(3), reader.rest());
                reader.require(tagged.len() > Tag::LEN);
                return reader
                    .end()
                    .map(|()| Self::Frame(Frame { handle, index, asks: kind == 4, tagged }));
            }
            _ => return Err(Error::Malformed),
        };
        reader.take(Tag::LEN);
        reader.end().map(|()| request)
    }

    /// Whether it fetches what has this `digest`.
    pub fn is_for(&self, digest: Digest) -> bool {
        match self {
            Self::Fetch { digest: wanted, .. } => *wanted == digest,
            Self::Burst(burst) => burst.digest == digest.prefix(),
            _ => false,
        }
    }

    /// Checks the tag of a packet. A frame that is not from a radio has only that of its segment.
    pub fn verify(packet: &[u8], pair: &PairKey) -> Result<(), Error> {
        if radio::is_request(packet) {
            return radio::verify(packet, pair);
        }
        let (body, received) = packet.split_last_chunk::<{ Tag::LEN }>().ok_or(Error::Malformed)?;
        tag(pair, body).verify(received)
    }

    /// Writes the packet to the start of `packet`, and returns its length.
    #[inline(always)]
    pub fn write(&self, pair: &PairKey, packet: &mut [u8]) -> Result<usize, Error> {
        let len = match self {
            Self::Poll { device, layout, nonce } | Self::Latest { device, layout, nonce } => {
                let kind = if matches!(self, Self::Poll { .. }) { 0 } else { 5 };
                wire::join(packet, &[&[VERSION, kind], &device.0, layout, nonce])
            }
            Self::Fetch { device, nonce, digest, offset, len } => {
                let (offset, len) = (offset.to_le_bytes(), len.to_le_bytes());
                wire::join(packet, &[&[VERSION, 1], &device.0, nonce, &digest.0, &offset, &len])
            }
            Self::Begin { header, asked } => {
                wire::join(packet, &[&[VERSION, 2], *header, &asked.to_le_bytes()])
            }
            Self::Burst(burst) => return burst.write(pair.into(), packet),
            Self::Open(opening) => return opening.write(pair.into(), packet),
            Self::Frame(Frame { handle, index, asks, tagged }) => {
                let (start, index) = ([VERSION, 3 + u8::from(*asks)], index.to_le_bytes());
                return wire::join(packet, &[&start, &handle.0, &index[..3], tagged]);
            }
        };
        append_tag(packet, len?, &|body| tag(pair, body))
    }
}

fn tag(pair: &PairKey, body: &[u8]) -> Tag {
    let mut tag = Tag([0; _]);
    pair.derive(&REQUESTS, &[body], &mut tag.0);
    tag
}

/// Ends the first `len` bytes of `packet` with their tag, and returns the new length.
pub(super) fn append_tag(
    packet: &mut [u8],
    len: usize,
    tag: &dyn Fn(&[u8]) -> Tag,
) -> Result<usize, Error> {
    let (body, rest) = packet.split_at_mut_checked(len).ok_or(Error::BufferTooSmall)?;
    Ok(len + wire::join(rest, &[&tag(body).0])?)
}
