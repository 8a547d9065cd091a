//! Asking for the news, which may come in pieces.

use rand_core::TryRng;

use super::answers::{LONGEST_ANSWER, open_first_piece, open_piece};
use super::requests::{self, POLL};
use super::{Radio, Stranger, TAG};
use crate::keys::Credentials;
use crate::layout::Layout;
use crate::link::question::Question;
use crate::link::{Answer, Caller, Exchange, News};
use crate::report::{Nonce, Reply};
use crate::{Error, wire};

/// Asks for the [`News`].
pub struct Poll<'a> {
    question: Question<'a>,
    kind: u8,
    layout: [u8; 8],
    nonce: Nonce,
    radio: Radio,
    /// The pieces so far, their bytes, and the tag of the last.
    answer: [u8; LONGEST_ANSWER],
    len: u8,
    last: [u8; TAG],
}

impl<'a> Poll<'a> {
    /// `nonces` must never repeat, or old news could be played back. It may be a report's source.
    pub fn new(
        credentials: &'a Credentials,
        layout: &Layout<'_>,
        radio: Radio,
        nonces: &mut (impl TryRng + ?Sized),
    ) -> Result<Self, Error> {
        Ok(Self::by(Caller::new(credentials, nonces)?, layout, radio))
    }

    #[inline(always)]
    pub(crate) fn by(
        Caller { credentials, nonce }: Caller<'a>,
        layout: &Layout<'_>,
        radio: Radio,
    ) -> Self {
        let (mut question, layout) = (Question::new(credentials), layout.digest().prefix());
        question.engine = radio.engine;
        Self { question, kind: POLL, layout, nonce, radio, answer: [0; _], len: 0, last: [0; _] }
    }

    /// Why the leader does not know this device, if `packet` says so. Anyone who has seen the poll can forge that.
    pub fn stranger(&self, packet: &[u8]) -> Option<Stranger> {
        Stranger::read(
            packet,
            self.question.asked.as_ref()?.0.last_chunk()?,
            self.question.credentials,
        )
    }

    /// Asks for the notice of the latest model, in place of an open round.
    pub fn for_latest(self) -> Self {
        Self { kind: POLL + 1, ..self }
    }

    /// For the fetches that follow.
    pub fn caller(&self) -> Caller<'a> {
        Caller { credentials: self.question.credentials, nonce: self.nonce }
    }

    /// The news, once they have come.
    pub fn news(&self) -> Option<News> {
        self.question.outcome?.ok()?;
        if let Ok(Answer::News(news)) = self.read() { Some(news) } else { None }
    }

    fn read(&self) -> Result<Answer<'_>, Error> {
        Answer::read(self.answer.get(..self.len.into()).unwrap_or_default())
    }
}

impl Exchange for Poll<'_> {
    fn transmit(&mut self, packet: &mut [u8]) -> Result<Option<usize>, Error> {
        let (device, size) = (self.question.credentials.id(), self.radio.packet_size.to_le_bytes());
        let parts: [&[u8]; _] = [&[self.kind], &device.0, &self.layout, &self.nonce, &size];
        let signer = self.question.signer();
        self.question.send(packet, |_, packet| requests::write(signer, &parts, packet))
    }

    fn receive(&mut self, packet: &[u8]) -> Result<(), Error> {
        if self.question.asked.is_none() {
            return Err(Error::Stray);
        }
        let (start, (piece, is_last)) = match open_first_piece(&self.question, packet) {
            Ok(first) => (0, first),
            Err(error) if self.len == 0 => return Err(error),
            Err(_) => (self.len.into(), open_piece(self.question.signer(), &self.last, packet)?),
        };
        let room = self.answer.get_mut(start..start + piece.len()).ok_or(Error::Malformed)?;
        self.len = (start + wire::copy(room, piece)) as u8;
        self.last = packet.last_chunk().copied().unwrap_or_default();
        let outcome = match is_last.then(|| self.read()) {
            None => return Ok(()),
            Some(Ok(Answer::News(_))) => Ok(Ok(())),
            Some(Ok(Answer::Reply(reply))) => Ok(Err(reply)),
            Some(other) => Err(other.err().unwrap_or(Error::Stray)),
        };
        outcome.map(|outcome| self.question.end(outcome)).inspect_err(|_| self.len = 0)
    }

    fn timeout(&mut self) -> Result<(), Error> {
        self.question.timeout()
    }

    fn outcome(&self) -> Option<Result<(), Reply>> {
        self.question.outcome
    }
}
