//! Sending a report as frames.

use super::sending::Sending;
use super::{Exchange, Frame, Handle, Request};
use crate::keys::Credentials;
use crate::report::{Header, Reply, Tag};
use crate::{Error, wire};

/// Takes a report's bytes as they are made, and sees that the leader gets each segment.
///
/// The header goes first. Frames then go in bursts, whose last asks what has arrived. After a
/// time-out the header asks instead, since a leader that has lost the report knows no frame of it.
/// The outcome is good once the leader has stored a report from this device.
pub struct Upload<'a> {
    sending: Sending<'a>,
    header: [u8; Header::LEN],
    header_len: usize,
    handle: Handle,
}

impl<'a> Upload<'a> {
    /// Keeps unacknowledged segments in `window`. It needs room for one with its tag, and has use
    /// for up to 32.
    pub fn new(credentials: &'a Credentials, window: &'a mut [u8]) -> Self {
        Self {
            sending: Sending::new(credentials, window),
            header: [0; _],
            header_len: 0,
            handle: Handle([0; _]),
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
        let taken = wire::copy(self.header.get_mut(self.header_len..).unwrap_or_default(), bytes);
        if taken != 0 && self.header_len + taken == Header::LEN {
            let segment = Header::peek(&self.header)?.segment_size as usize;
            if window.cut(segment.saturating_add(Tag::LEN)) == 0 {
                return Err(Error::BufferTooSmall);
            }
            self.handle = Handle::of(question.credentials.leader(), &self.header);
        }
        self.header_len += taken;
        Ok(taken + window.write(bytes.get(taken..).unwrap_or_default()))
    }

    /// Says that the report has no more bytes.
    pub fn end(&mut self) {
        self.sending.end(self.header_len == Header::LEN);
    }
}

impl Exchange for Upload<'_> {
    fn transmit(&mut self, packet: &mut [u8]) -> Result<Option<usize>, Error> {
        let Sending { question, window, beginning, asked } = &mut self.sending;
        if self.header_len < Header::LEN {
            return Ok(None);
        }
        if *beginning {
            return question.ask(Request::Begin { header: &self.header, asked: *asked }, packet);
        }
        let Some((index, asks, tagged)) = window.next() else { return Ok(None) };
        question.due = true;
        let len = question
            .ask(Request::Frame(Frame { handle: self.handle, index, asks, tagged }), packet)?;
        window.sent_next();
        Ok(len)
    }

    fn receive(&mut self, packet: &[u8]) -> Result<(), Error> {
        self.sending.take(self.sending.question.open(packet)?)
    }

    fn timeout(&mut self) -> Result<(), Error> {
        self.sending.timeout()
    }

    fn outcome(&self) -> Option<Result<(), Reply>> {
        self.sending.question.outcome
    }
}
