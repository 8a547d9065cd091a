//! Asking the leader what there is to do.

use rand_core::TryRng;

use super::question::Question;
use super::{Answer, Exchange, News, Request};
use crate::Error;
use crate::keys::Credentials;
use crate::layout::Layout;
use crate::report::{Nonce, Reply};

/// A device that has polled.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub(crate) credentials: &'a Credentials,
    pub(crate) nonce: Nonce,
}

impl<'a> Caller<'a> {
    pub(super) fn new(
        credentials: &'a Credentials,
        nonces: &mut (impl TryRng + ?Sized),
    ) -> Result<Self, Error> {
        credentials.check()?;
        let mut nonce = [0; 16];
        nonces.try_fill_bytes(&mut nonce).map_err(|_| Error::Nonce)?;
        Ok(Self { credentials, nonce })
    }

    /// Its keys.
    pub fn credentials(&self) -> &'a Credentials {
        self.credentials
    }
}

/// Asks for the [`News`].
pub struct Poll<'a> {
    question: Question<'a>,
    layout: [u8; 8],
    nonce: Nonce,
    news: Option<News>,
    wants_latest: bool,
}

impl<'a> Poll<'a> {
    /// `nonces` must never repeat, or old news could be played back. It may be a report's source.
    pub fn new(
        credentials: &'a Credentials,
        layout: &Layout<'_>,
        nonces: &mut (impl TryRng + ?Sized),
    ) -> Result<Self, Error> {
        let Caller { nonce, .. } = Caller::new(credentials, nonces)?;
        let layout = layout.digest().prefix();
        Ok(Self {
            question: Question::new(credentials),
            layout,
            nonce,
            news: None,
            wants_latest: false,
        })
    }

    /// Asks for the notice of the latest model, in place of an open round.
    pub fn for_latest(self) -> Self {
        Self { wants_latest: true, ..self }
    }

    /// For the fetches that follow.
    pub fn caller(&self) -> Caller<'a> {
        Caller { credentials: self.question.credentials, nonce: self.nonce }
    }

    /// The news, once they have come.
    pub fn news(&self) -> Option<&News> {
        self.news.as_ref()
    }
}

impl Exchange for Poll<'_> {
    fn transmit(&mut self, packet: &mut [u8]) -> Result<Option<usize>, Error> {
        let (device, Self { layout, nonce, .. }) = (self.question.credentials.id(), &*self);
        let request = match self.wants_latest {
            false => Request::Poll { device, layout: *layout, nonce: *nonce },
            true => Request::Latest { device, layout: *layout, nonce: *nonce },
        };
        self.question.ask(request, packet)
    }

    fn receive(&mut self, packet: &[u8]) -> Result<(), Error> {
        match self.question.open(packet)? {
            Answer::News(news) => {
                self.news = Some(news);
                self.question.end(Ok(()));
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
