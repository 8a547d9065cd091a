//! Sending a report as frames.

use super::question::Question;
use super::window::Window;
use super::{Answer, Exchange, Frame, Handle, Progress, Request};
use crate::keys::Credentials;
use crate::report::{Header, Reply, Tag};
use crate::{Error, wire};

/// Takes a report's bytes as they are made, and sees that the leader gets each segment.
///
/// The header goes first. Frames then go in bursts, whose last asks what has arrived. After a
/// time-out the header asks instead, since a leader that has lost the report knows no frame of it.
/// The outcome is good once the leader has stored a report from this device.
pub struct Upload<'a> {
    question: Question<'a>,
    window: Window<'a>,
    header: [u8; Header::LEN],
    header_len: usize,
    handle: Handle,
    /// Whether the header is asking, and how often it has been answered.
    beginning: bool,
    asked: u32,
}

impl<'a> Upload<'a> {
    /// Keeps unacknowledged segments in `window`. It needs room for one with its tag, and has use
    /// for up to 32.
    pub fn new(credentials: &'a Credentials, window: &'a mut [u8]) -> Self {
        Self {
            question: Question::new(credentials),
            window: Window::new(window),
            header: [0; _],
            header_len: 0,
            handle: Handle([0; _]),
            beginning: true,
            asked: 0,
        }
    }

    /// Takes as many of the report's next `bytes` as fit, and returns their number. Drive the
    /// exchange to make room for the rest. Once there is an outcome, all bytes are dropped.
    pub fn write(&mut self, bytes: &[u8]) -> Result<usize, Error> {
        if self.window.has_ended() {
            return Err(Error::Ended);
        }
        if self.question.outcome.is_some() {
            return Ok(bytes.len());
        }
        let taken = wire::copy(self.header.get_mut(self.header_len..).unwrap_or_default(), bytes);
        if taken != 0 && self.header_len + taken == Header::LEN {
            let segment = Header::peek(&self.header)?.segment_size as usize;
            if !self.window.cut(segment.saturating_add(Tag::LEN)) {
                return Err(Error::BufferTooSmall);
            }
            self.handle = Handle::of(self.question.credentials.leader(), &self.header);
        }
        self.header_len += taken;
        Ok(taken + self.window.write(bytes.get(taken..).unwrap_or_default()))
    }

    /// Says that the report has no more bytes.
    pub fn end(&mut self) {
        self.window.end();
        if self.header_len < Header::LEN {
            self.question.end(Err(Reply::BeginAgain));
        } else if self.window.is_empty() && !self.beginning {
            // Had the last segment been among those acknowledged, there would be an outcome.
            self.question.outcome.get_or_insert(Err(Reply::BeginAgain));
        }
    }

    fn take_progress(&mut self, progress: Progress) -> Result<(), Error> {
        match self.window.acknowledge(progress) {
            // The same frame may have asked before, so this answer can be an old one.
            None if !self.beginning => return Err(Error::Stray),
            Some(is_news) if !(self.window.has_ended() && self.window.is_empty()) => {
                self.question.answered(is_news);
                self.asked = self.asked.wrapping_add(self.beginning.into());
                self.beginning = false;
            }
            _ => self.question.end(Err(Reply::BeginAgain)),
        }
        Ok(())
    }
}

impl Exchange for Upload<'_> {
    fn transmit(&mut self, packet: &mut [u8]) -> Result<Option<usize>, Error> {
        if self.header_len < Header::LEN {
            return Ok(None);
        }
        if self.beginning {
            let begin = Request::Begin { header: &self.header, asked: self.asked };
            return self.question.ask(begin, packet);
        }
        let Some((index, asks, tagged)) = self.window.next() else { return Ok(None) };
        let frame = Frame { handle: self.handle, index, asks, tagged };
        self.question.due = true;
        let len = self.question.ask(Request::Frame(frame), packet)?;
        self.window.sent_next();
        Ok(len)
    }

    fn receive(&mut self, packet: &[u8]) -> Result<(), Error> {
        match self.question.open(packet)? {
            Answer::Progress(progress) => return self.take_progress(progress),
            Answer::Reply(Reply::Stored | Reply::Counted) => self.question.end(Ok(())),
            Answer::Reply(refusal) => self.question.end(Err(refusal)),
            _ => return Err(Error::Stray),
        }
        Ok(())
    }

    fn timeout(&mut self) -> Result<(), Error> {
        if !self.beginning {
            self.question.answered(false);
            self.beginning = true;
        }
        self.question.timeout()
    }

    fn outcome(&self) -> Option<Result<(), Reply>> {
        self.question.outcome
    }
}
