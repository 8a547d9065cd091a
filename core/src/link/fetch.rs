//! Getting a task, a round or a model, chunk by chunk.

use super::question::Question;
use super::{Answer, Caller, Exchange, Request};
use crate::Error;
use crate::report::{Nonce, Reply};
use crate::wire::{self, Digest};

/// Fills a buffer from the bytes that have a digest. Each chunk is as large as fits the buffer
/// that [`transmit`](Exchange::transmit) is given.
///
/// Only the leader vouches for the bytes. The device still hashes what it will use.
pub struct Fetch<'a> {
    question: Question<'a>,
    nonce: Nonce,
    digest: Digest,
    offset: u64,
    unfilled: &'a mut [u8],
}

impl<'a> Fetch<'a> {
    /// Starts at `offset`, so that a model can be spread over several arrays.
    pub fn new(
        Caller { credentials, nonce }: Caller<'a>,
        digest: Digest,
        offset: u64,
        buffer: &'a mut [u8],
    ) -> Self {
        let mut question = Question::new(credentials);
        question.outcome = buffer.is_empty().then_some(Ok(()));
        Self { question, nonce, digest, offset, unfilled: buffer }
    }

    /// How many bytes at the end of the buffer it still lacks.
    pub fn lacking(&self) -> usize {
        self.unfilled.len()
    }
}

impl Exchange for Fetch<'_> {
    fn transmit(&mut self, packet: &mut [u8]) -> Result<Option<usize>, Error> {
        let (device, Self { digest, offset, .. }) = (self.question.credentials.id(), &*self);
        let room = packet.len().saturating_sub(Answer::CHUNK_OVERHEAD);
        let len = self.unfilled.len().min(room).try_into().unwrap_or(u32::MAX);
        self.question.ask(
            Request::Fetch { device, nonce: self.nonce, digest: *digest, offset: *offset, len },
            packet,
        )
    }

    fn receive(&mut self, packet: &[u8]) -> Result<(), Error> {
        match self.question.open(packet)? {
            Answer::Chunk(chunk) if (1..=self.unfilled.len()).contains(&chunk.len()) => {
                let filled = self.unfilled.split_off_mut(..chunk.len()).unwrap_or_default();
                wire::copy(filled, chunk);
                Answer::cipher(
                    self.question.credentials.leader(),
                    &self.digest,
                    self.offset,
                    filled,
                );
                self.offset = self.offset.wrapping_add(chunk.len() as u64);
                self.question.answered(true);
                self.question.due = true;
                self.question.outcome = self.unfilled.is_empty().then_some(Ok(()));
            }
            Answer::Reply(reply) => self.question.end(Err(reply)),
            _ => return Err(Error::Stray),
        }
        Ok(())
    }

    fn timeout(&mut self) -> Result<(), Error> {
        self.question.timeout()
    }

    fn outcome(&self) -> Option<Result<(), Reply>> {
        self.question.outcome
    }
}
