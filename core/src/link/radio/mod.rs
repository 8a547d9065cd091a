//! The same three errands in short packets, for a link on which bytes and round trips count.
//!
//! No packet is longer than the device chooses, and that can be as little as 51 bytes. A fetch gets up to 32 chunks
//! for one request. A report's segments need not fit a packet, so give them 4 KiB.

mod answers;
mod fetch;
mod poll;
mod requests;
mod strangers;
mod upload;

pub use self::answers::packets;
pub(super) use self::answers::{LONGEST_ANSWER, whole_answer, write_pieces};
pub use self::fetch::Fetch;
pub use self::poll::Poll;
pub use self::requests::{Burst, Opening, packet_size};
pub(super) use self::requests::{is_request, peek, verify};
pub use self::strangers::{Stranger, TicketFetch, TicketRequest};
pub use self::upload::Upload;
use crate::engines::Sha256;
use crate::keys::PairKey;
use crate::{Error, ct, hkdf, wire};

/// The shortest packets that will do, which are those of LoRaWAN at its slowest.
pub const MIN_PACKET_SIZE: u16 = 51;

/// A forger gets no help but the answers of a slow link, and what a packet carries has a digest or tags of its own.
const TAG: usize = 8;

/// What a device's link can take.
#[derive(Clone, Copy, Debug)]
pub struct Radio {
    packet_size: u16,
    burst: u8,
    pub(crate) engine: Option<Sha256>,
}

impl Radio {
    /// Packets of up to `packet_size` bytes both ways, of which it can receive 1 to 32 in a `burst`.
    pub fn new(packet_size: u16, burst: u8) -> Result<Self, Error> {
        let suits = packet_size >= MIN_PACKET_SIZE && (1..=32).contains(&burst);
        suits.then_some(Self { packet_size, burst, engine: None }).ok_or(Error::BufferTooSmall)
    }

    /// The bytes of a download that one burst brings, within a `window` of so many.
    pub(crate) fn burst_len(self, window: usize) -> usize {
        let size = usize::from(self.packet_size) - answers::CHUNK_OVERHEAD;
        window.checked_div(size).unwrap_or(0).min(self.burst.into()) * size
    }
}

/// The key of a device's tags, and any engine that makes them.
#[derive(Clone, Copy)]
pub(super) struct Signer<'a>(pub &'a PairKey, pub Option<Sha256>);

impl<'a> From<&'a PairKey> for Signer<'a> {
    fn from(pair: &'a PairKey) -> Self {
        Self(pair, None)
    }
}

/// Whose tag a packet has: a label, and what the tag covers before the packet.
type Context<'a> = (Signer<'a>, &'a [u8; 16], &'a [u8]);

/// Writes `parts` and their tag to the start of `packet`, and returns its length.
#[inline(never)]
fn seal(context: Context<'_>, parts: &[&[u8]], packet: &mut [u8]) -> Result<usize, Error> {
    let len = wire::join(packet, parts)?;
    let (body, rest) = packet.split_at_mut_checked(len).ok_or(Error::BufferTooSmall)?;
    Ok(len + wire::join(rest, &[&tag(context, body)])?)
}

/// Checks the tag of a packet, and returns its bytes before that.
#[inline(never)]
fn open<'p>(context: Context<'_>, packet: &'p [u8]) -> Result<&'p [u8], Error> {
    let (body, received) = packet.split_last_chunk::<TAG>().ok_or(Error::Malformed)?;
    (!ct::declassify(ct::differ(&tag(context, body), received))).then_some(body).ok_or(Error::Tag)
}

fn tag((Signer(pair, engine), label, before): Context<'_>, body: &[u8]) -> [u8; TAG] {
    let mut tag = [0; _];
    hkdf::expand_on(engine, &pair.0, label, &[before, body], &mut tag);
    tag
}
