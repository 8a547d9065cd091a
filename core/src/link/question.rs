//! What every exchange has: one request at a time that waits for its answer.

use super::radio::Signer;
use super::{Answer, MAX_TRIES, Request};
use crate::Error;
use crate::engines::Sha256;
use crate::keys::{Credentials, PairKey};
use crate::report::{Reply, Tag};

pub struct Question<'a> {
    pub credentials: &'a Credentials,
    /// Whether a request should go out.
    pub due: bool,
    pub outcome: Option<Result<(), Reply>>,
    /// The end of the last request. An answer to an earlier one is out of date.
    pub asked: Option<Tag>,
    /// For the tags of radio packets.
    pub engine: Option<Sha256>,
    tries: u8,
}

impl<'a> Question<'a> {
    pub fn new(credentials: &'a Credentials) -> Self {
        Self { credentials, due: true, outcome: None, asked: None, engine: None, tries: 0 }
    }

    #[inline(always)]
    pub fn ask(&mut self, request: Request<'_>, packet: &mut [u8]) -> Result<Option<usize>, Error> {
        self.send(
            packet,
            #[inline(always)]
            |pair, packet| request.write(pair, packet),
        )
    }

    #[inline(always)]
    pub fn send(
        &mut self,
        packet: &mut [u8],
        write: impl FnOnce(&PairKey, &mut [u8]) -> Result<usize, Error>,
    ) -> Result<Option<usize>, Error> {
        if !self.due || self.outcome.is_some() {
            return Ok(None);
        }
        let len = write(self.credentials.leader(), packet)?;
        self.due = false;
        self.asked = packet.get(..len).and_then(<[u8]>::last_chunk).copied().map(Tag);
        Ok(Some(len))
    }

    #[inline(always)]
    pub fn signer(&self) -> Signer<'a> {
        Signer(self.credentials.leader(), self.engine)
    }

    pub fn open<'p>(&self, packet: &'p [u8]) -> Result<Answer<'p>, Error> {
        let asked = self.asked.as_ref().ok_or(Error::Stray)?;
        Answer::open(packet, self.credentials.leader(), asked)
    }

    /// The answer has been taken, and a repeat of it is no news.
    pub fn answered(&mut self, with_progress: bool) {
        self.asked = None;
        if with_progress {
            self.tries = 0;
        }
    }

    pub fn note_progress(&mut self) {
        self.tries = 0;
    }

    pub fn end(&mut self, outcome: Result<(), Reply>) {
        self.answered(true);
        self.outcome = Some(outcome);
    }

    pub fn timeout(&mut self) -> Result<(), Error> {
        self.due = true;
        self.tries = (self.tries + 1) % MAX_TRIES;
        if self.tries == 0 && self.outcome.is_none() { Err(Error::NoAnswer) } else { Ok(()) }
    }
}
