//! Sending a report's bytes in frames that fill their packets.

use super::answers::open_answer;
use super::requests::{self, FRAME, FRAME_OVERHEAD, HANDLE_LEN};
use super::{Opening, Radio};
use crate::Error;
use crate::keys::Credentials;
use crate::link::sending::Sending;
use crate::link::{Exchange, Handle};
use crate::report::{Header, Reply};

/// Takes a report's bytes as they are made, and sees that the leader gets them all. It works as
/// [the other](crate::link::Upload) does, but a frame has any piece of the report, and a short tag of its own.
pub struct Upload<'a> {
    sending: Sending<'a>,
    packet_size: u16,
    /// Once the header is in the window.
    opening: Option<(Opening, Handle)>,
}

impl<'a> Upload<'a> {
    /// Keeps unacknowledged frames in `window`. Each takes 17 bytes less than its packet. It has use for 32,
    /// and needs as many as hold the 81 bytes of a header.
    pub fn new(
        credentials: &'a Credentials,
        radio: Radio,
        window: &'a mut [u8],
    ) -> Result<Self, Error> {
        let mut sending = Sending::new(credentials, window);
        sending.question.engine = radio.engine;
        match sending.window.cut(usize::from(radio.packet_size) - FRAME_OVERHEAD) {
            Header::LEN.. => Ok(Self { sending, packet_size: radio.packet_size, opening: None }),
            _ => Err(Error::BufferTooSmall),
        }
    }

    /// Takes as many of the report's next `bytes` as fit, and returns their number. Drive the
    /// exchange to make room for the rest. Once there is an outcome, all bytes are dropped.
    pub fn write(&mut self, bytes: &[u8]) -> Result<usize, Error> {
        let Sending { question, window, .. } = &mut self.sending;
        if window.has_ended() {
            return Err(Error::Ended);
        }
        if question.outcome.is_some() {
            return Ok(bytes.len());
        }
        let (taken, pair) = (window.write(bytes), question.credentials.leader());
        if let (None, Some(header)) = (&self.opening, window.start()) {
            let opening = Opening::new(pair, header, self.packet_size)?;
            self.opening = Some((opening, opening.handle(pair)));
        }
        Ok(taken)
    }

    /// Says that the report has no more bytes.
    pub fn end(&mut self) {
        self.sending.end(self.opening.is_some());
    }
}

impl Exchange for Upload<'_> {
    fn transmit(&mut self, packet: &mut [u8]) -> Result<Option<usize>, Error> {
        let Sending { question, window, beginning, asked } = &mut self.sending;
        let Some((opening, handle)) = &mut self.opening else { return Ok(None) };
        let signer = question.signer();
        if *beginning {
            opening.asked = *asked as u16;
            return question.send(packet, |_, packet| opening.write(signer, packet));
        }
        let Some((index, asks, bytes)) = window.next() else { return Ok(None) };
        let parts: [&[u8]; _] =
            [&[FRAME + u8::from(asks)], &handle.0[..HANDLE_LEN], &index.to_le_bytes()[..3], bytes];
        question.due = true;
        let len = question.send(packet, |_, packet| requests::write(signer, &parts, packet))?;
        window.sent_next();
        Ok(len)
    }

    fn receive(&mut self, packet: &[u8]) -> Result<(), Error> {
        self.sending.take(open_answer(&self.sending.question, packet)?)
    }

    fn timeout(&mut self) -> Result<(), Error> {
        self.sending.timeout()
    }

    fn outcome(&self) -> Option<Result<(), Reply>> {
        self.sending.question.outcome
    }
}
