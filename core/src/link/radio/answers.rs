//! The packets to a radio: chunks, and the pieces of any other answer.

use super::{Burst, MIN_PACKET_SIZE, Signer, TAG, TicketRequest, open, packet_size, seal};
use crate::keys::PairKey;
use crate::link::Answer;
use crate::link::question::Question;
use crate::wire::Digest;
use crate::{Error, wire};

static CHUNKS: [u8; 16] = *b"hushsum a chunk.";
static PIECES: [u8; 16] = *b"hushsum a piece.";

pub const CHUNK: u8 = 0x30;
const PIECE: u8 = 0x31;
const LAST_PIECE: u8 = 0x32;

/// What a packet adds to a chunk: its kind, the low bytes of its offset, and its tag.
pub const CHUNK_OVERHEAD: usize = 1 + 2 + TAG;

/// That of the news.
pub const LONGEST_ANSWER: usize = 105;

/// The packets in what the leader has written for a `request`. Only a radio's can have several.
pub fn packets<'a>(request: &[u8], answer: &'a [u8]) -> core::slice::Chunks<'a, u8> {
    let of_ticket = TicketRequest::parse(request).map(|_| MIN_PACKET_SIZE.into());
    answer.chunks(packet_size(request).or(of_ticket).unwrap_or(usize::MAX))
}

/// Each piece's tag covers the one before, so two answers to one request cannot be mixed.
pub fn write_pieces(
    pair: &PairKey,
    request: &[u8],
    body: &[u8],
    packets: &mut [u8],
) -> Result<usize, Error> {
    let (size, mut before) =
        packet_size(request).zip(request.last_chunk::<TAG>().copied()).ok_or(Error::Malformed)?;
    let (mut pieces, mut written) = (body.chunks(size - 1 - TAG).peekable(), 0);
    while let Some(piece) = pieces.next() {
        let (kind, packet) =
            (if pieces.peek().is_some() { PIECE } else { LAST_PIECE }, &mut packets[written..]);
        let len = seal((pair.into(), &PIECES, &before), &[&[kind], piece], packet)?;
        wire::copy(&mut before, &packet[len - TAG..]);
        written += len;
    }
    Ok(written)
}

pub fn whole_answer(packet: &[u8]) -> Option<&[u8]> {
    packet.split_last_chunk::<TAG>()?.0.strip_prefix(&[LAST_PIECE])
}

/// The bytes of a piece that follows the packet which ended in `before`, and whether it is the last.
pub fn open_piece<'p>(
    signer: Signer<'_>,
    before: &[u8; TAG],
    packet: &'p [u8],
) -> Result<(&'p [u8], bool), Error> {
    match open((signer, &PIECES, before), packet)? {
        [kind @ (PIECE | LAST_PIECE), bytes @ ..] => Ok((bytes, *kind == LAST_PIECE)),
        _ => Err(Error::Malformed),
    }
}

pub fn open_first_piece<'p>(
    question: &Question<'_>,
    packet: &'p [u8],
) -> Result<(&'p [u8], bool), Error> {
    let asked = question.asked.as_ref().and_then(|end| end.0.last_chunk()).ok_or(Error::Stray)?;
    open_piece(question.signer(), asked, packet)
}

/// An answer that fits one packet.
pub fn open_answer<'p>(question: &Question<'_>, packet: &'p [u8]) -> Result<Answer<'p>, Error> {
    match open_first_piece(question, packet)? {
        (body, true) => Answer::read(body),
        _ => Err(Error::Stray),
    }
}

/// A chunk's tag does not depend on any request, so one that comes late is still of use.
fn place(digest: &Digest, offset: u64) -> [u8; 40] {
    let mut place = [0; _];
    _ = wire::join(&mut place, &[&digest.0, &offset.to_le_bytes()]);
    place
}

/// Its encrypted bytes.
pub fn open_chunk<'p>(
    signer: Signer<'_>,
    digest: &Digest,
    offset: u64,
    packet: &'p [u8],
) -> Result<&'p [u8], Error> {
    open((signer, &CHUNKS, &place(digest, offset)), packet)?.get(3..).ok_or(Error::Malformed)
}

impl Burst {
    /// The bytes in each chunk but the last.
    pub fn chunk_size(&self) -> usize {
        usize::from(self.packet_size).saturating_sub(CHUNK_OVERHEAD).max(1)
    }

    /// The most bytes that its answer can have. They hold at most 32 [packets](packets).
    pub fn answer_len(&self) -> usize {
        usize::from(self.len).min(32 * self.chunk_size()) + 32 * CHUNK_OVERHEAD
    }

    /// Writes the chunks that it wants to `packets`, and returns their length. `bytes` are those from its offset
    /// on of what has `digest`, and end up encrypted.
    pub fn answer(
        &self,
        pair: &PairKey,
        digest: &Digest,
        bytes: &mut [u8],
        packets: &mut [u8],
    ) -> Result<usize, Error> {
        let (size, len, mut written) = (self.chunk_size(), bytes.len().min(self.len.into()), 0);
        for (index, chunk) in bytes[..len].chunks_mut(size).enumerate().take(32) {
            if self.wanted >> index & 1 != 0 {
                let offset = self.offset + (index * size) as u64;
                Answer::cipher(pair, digest, offset, chunk);
                let parts: [&[u8]; _] = [&[CHUNK], &(offset as u16).to_le_bytes(), chunk];
                written += seal(
                    (pair.into(), &CHUNKS, &place(digest, offset)),
                    &parts,
                    &mut packets[written..],
                )?;
            }
        }
        Ok(written)
    }
}
