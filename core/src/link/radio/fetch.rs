//! Getting bytes in bursts of chunks, of which only the lost are asked for again.

use core::ops::Range;

use super::answers::{CHUNK, CHUNK_OVERHEAD, open_answer, open_chunk};
use super::{Burst, Radio, tag};
use crate::link::question::Question;
use crate::link::request::HANDLE;
use crate::link::{Answer, Caller, Exchange};
use crate::report::Reply;
use crate::wire::Digest;
use crate::{Error, wire};

/// Fills a buffer from the bytes that have a digest.
///
/// Only the leader vouches for the bytes. The device still hashes what it will use.
pub struct Fetch<'a> {
    question: Question<'a>,
    radio: Radio,
    salt: [u8; 4],
    digest: Digest,
    /// That of the first chunk that it lacks, with which `unfilled` starts. Bit `i` of a set stands for the chunk
    /// that is `i` after it.
    offset: u64,
    buffer: &'a mut [u8],
    unfilled: Range<usize>,
    held: u32,
    awaited: u32,
}

impl<'a> Fetch<'a> {
    /// Starts at `offset`, so that a fetch can be resumed, or spread over several arrays.
    pub fn new(
        caller: Caller<'a>,
        radio: Radio,
        digest: Digest,
        offset: u64,
        buffer: &'a mut [u8],
    ) -> Self {
        Self::of_start(&caller, radio, &digest, offset, buffer.len(), buffer)
    }

    /// Fills only the first `len` bytes of the `buffer`.
    #[inline(never)]
    pub(crate) fn of_start(
        Caller { credentials, nonce }: &Caller<'a>,
        radio: Radio,
        digest: &Digest,
        offset: u64,
        len: usize,
        buffer: &'a mut [u8],
    ) -> Self {
        let mut question = Question::new(credentials);
        question.engine = radio.engine;
        let [salt @ .., _, _, _, _] = tag((question.signer(), &HANDLE, &[]), nonce);
        question.outcome =
            if len == 0 { Some(Ok(())) } else { (offset >> 40 != 0).then_some(Err(Reply::Late)) };
        Self {
            question,
            radio,
            salt,
            digest: *digest,
            offset,
            buffer,
            unfilled: 0..len,
            held: 0,
            awaited: 0,
        }
    }

    /// Hands the buffer back, once it has ended.
    pub(crate) fn take_buffer(&mut self) -> &'a mut [u8] {
        core::mem::take(&mut self.buffer)
    }

    /// How many bytes at the end of the buffer it still lacks. A later fetch can go on from there.
    pub fn lacking(&self) -> usize {
        self.unfilled.len()
    }

    fn chunk_size(&self) -> usize {
        usize::from(self.radio.packet_size) - CHUNK_OVERHEAD
    }

    /// The bit and the bytes of each chunk that one request can name.
    fn chunks(&self) -> impl Iterator<Item = (u32, Range<usize>)> + use<> {
        let (size, len) = (self.chunk_size(), self.unfilled.len());
        let chunks =
            (0..32).map(move |index| (1 << index, index * size..len.min((index + 1) * size)));
        chunks.take_while(|(_, bytes)| !bytes.is_empty() && bytes.end <= u16::MAX.into())
    }

    fn take_chunk(&mut self, low: u16, packet: &[u8]) -> Result<(), Error> {
        let start = usize::from(low.wrapping_sub(self.offset as u16));
        let (bit, place) =
            self.chunks().find(|(_, place)| place.start == start).ok_or(Error::Stray)?;
        let (pair, offset) = (self.question.credentials.leader(), self.offset + start as u64);
        let bytes = open_chunk(self.question.signer(), &self.digest, offset, packet)?;
        let place = self
            .buffer
            .get_mut(self.unfilled.start..)
            .and_then(|rest| rest.get_mut(place))
            .filter(|_| self.held & bit == 0)
            .ok_or(Error::Stray)?;
        // It may be the last of a fetch that wanted fewer bytes, or more.
        if bytes.len() != place.len() {
            return Err(Error::Stray);
        }
        wire::copy(place, bytes);
        Answer::cipher(pair, &self.digest, offset, place);
        self.question.note_progress();

        // Those before it in the burst are taken to be lost.
        (self.held, self.awaited) = (self.held | bit, self.awaited & !(bit | (bit - 1)));
        while self.held & 1 != 0 {
            let size = self.chunk_size().min(self.unfilled.len());
            self.unfilled.start += size;
            (self.offset, self.held, self.awaited) =
                (self.offset + size as u64, self.held >> 1, self.awaited >> 1);
        }
        self.question.due = self.awaited == 0;
        if self.unfilled.is_empty() {
            self.question.end(Ok(()));
        }
        Ok(())
    }
}

impl Exchange for Fetch<'_> {
    fn transmit(&mut self, packet: &mut [u8]) -> Result<Option<usize>, Error> {
        let lacking =
            self.chunks().filter(|(bit, _)| self.held & bit == 0).take(self.radio.burst.into());
        let (wanted, len) =
            lacking.fold((0, 0), |(wanted, _), (bit, bytes)| (wanted | bit, bytes.end as u16));
        let Self { salt, digest, offset, radio: Radio { packet_size, .. }, .. } = *self;
        let burst = Burst {
            device: self.question.credentials.id(),
            salt,
            digest: digest.prefix(),
            offset,
            len,
            packet_size,
            wanted,
        };
        let signer = self.question.signer();
        let sent = self.question.send(packet, |_, packet| burst.write(signer, packet))?;
        Ok(sent.inspect(|_| self.awaited = wanted))
    }

    fn receive(&mut self, packet: &[u8]) -> Result<(), Error> {
        match *packet {
            _ if self.question.outcome.is_some() => Err(Error::Stray),
            [CHUNK, low, high, ..] => self.take_chunk(u16::from_le_bytes([low, high]), packet),
            _ => {
                let Answer::Reply(reply) = open_answer(&self.question, packet)? else {
                    return Err(Error::Stray);
                };
                self.question.end(Err(reply));
                Ok(())
            }
        }
    }

    fn timeout(&mut self) -> Result<(), Error> {
        self.question.timeout()
    }

    fn outcome(&self) -> Option<Result<(), Reply>> {
        self.question.outcome
    }
}
