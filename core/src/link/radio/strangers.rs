//! The packets for a device with which the leader shares no key. None has a tag, and none tells who is on a roster.

use super::requests::POLL;
use super::{MIN_PACKET_SIZE, TAG};
use crate::keys::{Credentials, DeviceId, PublicKey, Replacement, Ticket};
use crate::link::Exchange;
use crate::report::{Nonce, Reply};
use crate::wire::Reader;
use crate::{Error, ct, wire};

const ASKS_FOR_TICKET: u8 = 0x26;
const STRANGER: u8 = 0x33;
const FIRST_HALF: u8 = 0x34;
const SECOND_HALF: u8 = 0x35;

static CHALLENGES: [u8; 16] = *b"hushsum a ticket";

/// The bytes of a ticket in its first packet.
const HALF: usize = MIN_PACKET_SIZE as usize - 1 - TAG;

/// Why a leader cannot check a poll.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stranger {
    /// The device's keys are for this leader.
    NotOnRoster,
    /// They are for another.
    OtherLeader,
}

impl Stranger {
    /// What the `leader` answers to a `request` that it cannot check; `None` unless that is a radio's poll.
    pub fn answer(request: &[u8], leader: &PublicKey) -> Option<[u8; 1 + TAG + 8]> {
        let (mut packet, asked) = ([0; _], request.last_chunk::<TAG>()?);
        _ = wire::join(&mut packet, &[&[STRANGER], asked, &leader.0[..8]]);
        (request[0] & !1 == POLL).then_some(packet)
    }

    pub(super) fn read(packet: &[u8], asked: &[u8; TAG], keys: &Credentials) -> Option<Self> {
        let leader: &[u8; 8] = after(asked, packet.strip_prefix(&[STRANGER])?)?.try_into().ok()?;
        let is_own = keys.aggregator_keys().next()?.0.starts_with(leader);
        Some(if is_own { Self::NotOnRoster } else { Self::OtherLeader })
    }
}

/// Asks for a device's [`Ticket`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TicketRequest {
    /// Who asks.
    pub device: DeviceId,
    /// The start of the [digest](Replacement::digest_of) of the aggregators that it has.
    pub before: [u8; 8],
    /// The answer repeats it, so that only who has heard the request can answer.
    pub challenge: [u8; TAG],
}

impl TicketRequest {
    /// `None` for any other packet.
    pub fn parse(packet: &[u8]) -> Option<Self> {
        let reader = &mut Reader::new(packet.strip_prefix(&[ASKS_FOR_TICKET])?);
        let request = Self {
            device: DeviceId(reader.array()),
            before: reader.array(),
            challenge: reader.array(),
        };
        reader.end().ok().map(|()| request)
    }

    /// The two [packets](super::packets) that carry a `ticket`.
    pub fn answer(&self, ticket: &Ticket) -> [u8; 2 * (1 + TAG) + Ticket::LEN] {
        let (mut packets, (first, second)) = ([0; _], ticket.0.split_at(HALF));
        _ = wire::join(
            &mut packets,
            &[&[FIRST_HALF], &self.challenge, first, &[SECOND_HALF], &self.challenge, second],
        );
        packets
    }
}

/// Gets a ticket, which is yet to be [redeemed](Credentials::redeem). It goes on for as long as it is driven.
pub struct TicketFetch {
    request: TicketRequest,
    is_due: bool,
    has: [bool; 2],
    ticket: Ticket,
}

impl TicketFetch {
    /// For the device that has these `keys`, with a `nonce` such as that of its last poll.
    pub fn new(keys: &Credentials, nonce: &Nonce) -> Self {
        let before = Replacement::digest_of(keys.aggregator_keys()).prefix();
        let mut request = TicketRequest { device: keys.id(), before, challenge: [0; _] };
        keys.pair_keys()
            .take(1)
            .for_each(|pair| pair.derive(&CHALLENGES, &[nonce], &mut request.challenge));
        Self { request, is_due: true, has: [false; _], ticket: Ticket([0; _]) }
    }

    /// It is whole once the exchange has ended.
    pub fn ticket(&self) -> &Ticket {
        &self.ticket
    }
}

impl Exchange for TicketFetch {
    fn transmit(&mut self, packet: &mut [u8]) -> Result<Option<usize>, Error> {
        let TicketRequest { device, before, challenge } = &self.request;
        let write = || wire::join(packet, &[&[ASKS_FOR_TICKET], &device.0, before, challenge]);
        core::mem::take(&mut self.is_due).then(write).transpose()
    }

    fn receive(&mut self, packet: &[u8]) -> Result<(), Error> {
        let (first, second) = self.ticket.0.split_at_mut(HALF);
        let (has, place, bytes) = match packet {
            [FIRST_HALF, bytes @ ..] => (&mut self.has[0], first, bytes),
            [SECOND_HALF, bytes @ ..] => (&mut self.has[1], second, bytes),
            _ => return Err(Error::Stray),
        };
        let bytes = after(&self.request.challenge, bytes).ok_or(Error::Stray)?;
        if *has || bytes.len() != place.len() {
            return Err(Error::Stray);
        }
        wire::copy(place, bytes);
        *has = true;
        Ok(())
    }

    fn timeout(&mut self) -> Result<(), Error> {
        self.is_due = true;
        Ok(())
    }

    fn outcome(&self) -> Option<Result<(), Reply>> {
        (self.has == [true; 2]).then_some(Ok(()))
    }
}

/// The rest of `bytes`, if they start with this `tag`.
fn after<'b>(tag: &[u8; TAG], bytes: &'b [u8]) -> Option<&'b [u8]> {
    let (start, rest) = bytes.split_first_chunk::<TAG>()?;
    (!ct::declassify(ct::differ(start, tag))).then_some(rest)
}
