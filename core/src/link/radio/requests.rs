//! The packets from a radio. The first byte of each is its kind.

use super::{MIN_PACKET_SIZE, Signer, TAG, open, seal, tag};
use crate::Error;
use crate::keys::{DeviceId, PairKey};
use crate::link::request::{HANDLE, REQUESTS};
use crate::link::{Frame, Handle, Request};
use crate::mask::BLOCK;
use crate::report::Header;
use crate::wire::{self, Reader};

pub const POLL: u8 = 0x20;
const LATEST: u8 = 0x21;
const BURST: u8 = 0x22;
const OPEN: u8 = 0x23;
pub const FRAME: u8 = 0x24;
const ASKING_FRAME: u8 = 0x25;

pub const HANDLE_LEN: usize = 5;

/// What a frame adds to the report's bytes: its kind, the handle, its index and its tag.
pub const FRAME_OVERHEAD: usize = 1 + HANDLE_LEN + 3 + TAG;

/// Asks for some of the next 32 chunks of a task, a round, a model or a patch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Burst {
    /// Who asks.
    pub device: DeviceId,
    /// Comes of the last poll's nonce, so that an old refusal cannot be played back.
    pub salt: [u8; 4],
    /// The start of the digest of what it wants.
    pub digest: [u8; 8],
    /// Where the first chunk starts, below 2^40.
    pub offset: u64,
    /// The most bytes in all 32 chunks together.
    pub len: u16,
    /// That of each answer but the last.
    pub packet_size: u16,
    /// Bit `i` asks for chunk `i`.
    pub wanted: u32,
}

impl Burst {
    pub(in crate::link) fn write(
        &self,
        signer: Signer<'_>,
        packet: &mut [u8],
    ) -> Result<usize, Error> {
        let (offset, [len, size]) =
            (self.offset.to_le_bytes(), [self.len, self.packet_size].map(u16::to_le_bytes));
        let parts: [&[u8]; _] = [
            &[BURST],
            &self.device.0,
            &self.salt,
            &self.digest,
            &offset[..5],
            &len,
            &size,
            &self.wanted.to_le_bytes(),
        ];
        write(signer, &parts, packet)
    }
}

/// Opens a report, or asks how much of it has arrived. All fields but the last two are the header's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the header explains them")]
pub struct Opening {
    pub device: DeviceId,
    pub task: [u8; 4],
    pub round: u32,
    /// Below 2^48.
    pub clock: u64,
    pub segment_size: u32,
    /// That of each frame but the last.
    pub packet_size: u16,
    /// Tells this report from the device's others.
    pub mark: [u8; 6],
    /// Rises each time that it has been answered.
    pub asked: u16,
}

impl Opening {
    /// The bytes of its packet that stay the same.
    const NAME_LEN: usize = 41;

    pub(super) fn new(
        pair: &PairKey,
        header: &[u8; Header::LEN],
        packet_size: u16,
    ) -> Result<Self, Error> {
        let (
            Header { device, task: [task @ .., _, _, _, _], round, clock, segment_size, .. },
            Handle([mark @ .., _, _]),
        ) = (Header::peek(header)?, Handle::of(pair, header));
        Ok(Self { device, task, round, clock, segment_size, packet_size, mark, asked: 0 })
    }

    /// The report's bytes in each frame but the last.
    pub fn frame_size(&self) -> usize {
        usize::from(self.packet_size).saturating_sub(FRAME_OVERHEAD)
    }

    /// What its frames name it by.
    pub fn handle(&self, pair: &PairKey) -> Handle {
        let mut handle = tag((pair.into(), &HANDLE, &[]), &self.name());
        handle[HANDLE_LEN..].fill(0);
        Handle(handle)
    }

    /// Its packet up to the mark, which is the same whenever it asks.
    pub fn name(&self) -> [u8; Self::NAME_LEN] {
        let (clock, blocks, mut name) =
            (self.clock.to_le_bytes(), (self.segment_size / BLOCK as u32).to_le_bytes(), [0; _]);
        let parts: [&[u8]; _] = [
            &[OPEN],
            &self.device.0,
            &self.task,
            &self.round.to_le_bytes(),
            &clock[..6],
            &blocks[..2],
            &self.packet_size.to_le_bytes(),
            &self.mark,
        ];
        _ = wire::join(&mut name, &parts);
        name
    }

    /// Reads the [name](Self::name) that `bytes` start with.
    pub fn from_name(bytes: &[u8]) -> Option<Self> {
        bytes.strip_prefix(&[OPEN]).map(|fields| Self::read(&mut Reader::new(fields)))
    }

    fn read(reader: &mut Reader<'_>) -> Self {
        Self {
            device: DeviceId(reader.array()),
            task: reader.array(),
            round: reader.int(4),
            clock: long(reader, 6),
            segment_size: reader.int(2) * BLOCK as u32,
            packet_size: size(reader),
            mark: reader.array(),
            asked: reader.int(2) as u16,
        }
    }

    pub(in crate::link) fn write(
        &self,
        signer: Signer<'_>,
        packet: &mut [u8],
    ) -> Result<usize, Error> {
        write(signer, &[&self.name(), &self.asked.to_le_bytes()], packet)
    }
}

pub fn write(signer: Signer<'_>, parts: &[&[u8]], packet: &mut [u8]) -> Result<usize, Error> {
    seal((signer, &REQUESTS, &[]), parts, packet)
}

pub fn verify(packet: &[u8], pair: &PairKey) -> Result<(), Error> {
    open((pair.into(), &REQUESTS, &[]), packet).map(drop)
}

pub fn is_request(packet: &[u8]) -> bool {
    matches!(packet, [POLL..=ASKING_FRAME, ..])
}

pub fn peek(packet: &[u8]) -> Result<Request<'_>, Error> {
    read(packet).map(|(request, _)| request)
}

/// How long the packets may be that answer a `request`; `None` unless that is a radio's.
pub fn packet_size(request: &[u8]) -> Option<usize> {
    Some(read(request).ok()?.1.into())
}

fn read(packet: &[u8]) -> Result<(Request<'_>, u16), Error> {
    let reader = &mut Reader::new(packet.split_last_chunk::<TAG>().ok_or(Error::Malformed)?.0);
    let read = match reader.int(1) as u8 {
        kind @ (POLL | LATEST) => {
            let (device, layout, nonce) =
                (DeviceId(reader.array()), reader.array(), reader.array());
            let request = if kind == POLL {
                Request::Poll { device, layout, nonce }
            } else {
                Request::Latest { device, layout, nonce }
            };
            (request, size(reader))
        }
        BURST => {
            let burst = Burst {
                device: DeviceId(reader.array()),
                salt: reader.array(),
                digest: reader.array(),
                offset: long(reader, 5),
                len: reader.int(2) as u16,
                packet_size: size(reader),
                wanted: reader.int(4),
            };
            (Request::Burst(burst), burst.packet_size)
        }
        OPEN => (Request::Open(Opening::read(reader)), MIN_PACKET_SIZE),
        kind @ (FRAME | ASKING_FRAME) => {
            let (handle, index, tagged) =
                (Handle(long(reader, HANDLE_LEN).to_le_bytes()), reader.int(3), reader.rest());
            reader.require(!tagged.is_empty());
            (
                Request::Frame(Frame { handle, index, asks: kind == ASKING_FRAME, tagged }),
                MIN_PACKET_SIZE,
            )
        }
        _ => return Err(Error::Malformed),
    };
    reader.end().map(|()| read).or(Err(Error::Malformed))
}

fn long(reader: &mut Reader<'_>, bytes: usize) -> u64 {
    u64::from(reader.int(4)) | u64::from(reader.int(bytes - 4)) << 32
}

fn size(reader: &mut Reader<'_>) -> u16 {
    let size = reader.int(2) as u16;
    reader.require(size >= MIN_PACKET_SIZE);
    size
}
