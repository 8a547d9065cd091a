//! What both kinds of upload do with the leader's answers.

use super::question::Question;
use super::window::Window;
use super::{Answer, Progress};
use crate::Error;
use crate::keys::Credentials;
use crate::report::Reply;

pub struct Sending<'a> {
    pub question: Question<'a>,
    pub window: Window<'a>,
    /// Whether the packet that begins the report is asking, and how often it has been answered.
    pub beginning: bool,
    pub asked: u32,
}

impl<'a> Sending<'a> {
    pub fn new(credentials: &'a Credentials, window: &'a mut [u8]) -> Self {
        Self {
            question: Question::new(credentials),
            window: Window::new(window),
            beginning: true,
            asked: 0,
        }
    }

    pub fn end(&mut self, has_header: bool) {
        self.window.end();
        if !has_header {
            self.question.end(Err(Reply::BeginAgain));
        } else if self.window.is_empty() && !self.beginning {
            // Had the last frame been among those acknowledged, there would be an outcome.
            self.question.outcome.get_or_insert(Err(Reply::BeginAgain));
        }
    }

    pub fn take(&mut self, answer: Answer<'_>) -> Result<(), Error> {
        match answer {
            Answer::Progress(progress) => return self.take_progress(progress),
            Answer::Reply(Reply::Stored | Reply::Counted) => self.question.end(Ok(())),
            Answer::Reply(refusal) => self.question.end(Err(refusal)),
            _ => return Err(Error::Stray),
        }
        Ok(())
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

    pub fn timeout(&mut self) -> Result<(), Error> {
        if !self.beginning {
            self.question.answered(false);
            self.beginning = true;
        }
        self.question.timeout()
    }
}
