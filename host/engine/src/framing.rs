//! Messages on a stream of bytes: SLIP on a serial line, and length-prefixed parts in an HTTP body.

use std::io::{self, ErrorKind, Read};

/// The longest packet that a transport takes: a frame with a segment of 64 KiB.
pub const MAX_PACKET: usize = (64 << 10) + 29;

/// The longest part: room for a full batch of members.
pub const MAX_PART: usize = 4 << 20;

const END: u8 = 0xc0;
const ESCAPE: u8 = 0xdb;
const ESCAPED_END: u8 = 0xdc;
const ESCAPED_ESCAPE: u8 = 0xdd;

/// A packet as RFC 1055 frames it. The first `END` cuts off any noise on the line.
pub fn slip(packet: &[u8]) -> Vec<u8> {
    let mut framed = vec![END];
    for &byte in packet {
        match byte {
            END => framed.extend([ESCAPE, ESCAPED_END]),
            ESCAPE => framed.extend([ESCAPE, ESCAPED_ESCAPE]),
            _ => framed.push(byte),
        }
    }
    framed.push(END);
    framed
}

/// Finds the packets on a line. Those that are empty, too long or wrongly escaped are dropped.
#[derive(Default)]
pub struct Unslip {
    packet: Vec<u8>,
    is_escaped: bool,
    is_spoiled: bool,
}

impl Unslip {
    /// Returns the packet that `byte` ends.
    pub fn push(&mut self, byte: u8) -> Option<Vec<u8>> {
        let byte = match (std::mem::take(&mut self.is_escaped), byte) {
            (was_escaped, END) => {
                let Self { packet, is_spoiled, .. } = std::mem::take(self);
                return (!packet.is_empty() && !is_spoiled && !was_escaped).then_some(packet);
            }
            (false, ESCAPE) => {
                self.is_escaped = true;
                return None;
            }
            (false, byte) => Some(byte),
            (true, ESCAPED_END) => Some(END),
            (true, ESCAPED_ESCAPE) => Some(ESCAPE),
            (true, _) => None,
        };
        match byte.filter(|_| self.packet.len() < MAX_PACKET) {
            Some(byte) => self.packet.push(byte),
            None => self.is_spoiled = true,
        }
        None
    }
}

/// A message after its length.
pub fn part(message: &[u8]) -> Vec<u8> {
    [&(message.len() as u32).to_le_bytes(), message].concat()
}

/// The next part's message, or `None` at the end.
pub fn read_part(reader: &mut impl Read) -> io::Result<Option<Vec<u8>>> {
    let mut take = |len: usize| {
        let mut bytes = Vec::new();
        reader.by_ref().take(len as u64).read_to_end(&mut bytes).map(|_| bytes)
    };
    let len = match take(4)?[..] {
        [] => return Ok(None),
        [a, b, c, d] => {
            Some(u32::from_le_bytes([a, b, c, d]) as usize).filter(|&len| len <= MAX_PART)
        }
        _ => None,
    };
    let message = len.map(take).transpose()?.filter(|message| Some(message.len()) == len);
    message
        .map(Some)
        .ok_or_else(|| io::Error::new(ErrorKind::InvalidData, "a part is cut short or over 4 MiB"))
}
