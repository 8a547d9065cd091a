//! The exchanges that a `hushsum_link` can hold. It reaches them through the table that its poll has chosen, so
//! firmware links only one form of packets.

use hushsum_core::Error;
use hushsum_core::link::radio::{self, Radio};
use hushsum_core::link::{self, Caller, Exchange, News};
use hushsum_core::wire::Digest;

use crate::result::Outcome;

/// What a poll leaves for the exchanges after it.
#[derive(Clone, Copy)]
pub struct Line {
    pub caller: Caller<'static>,
    pub form: &'static Form,
    pub radio: Option<Radio>,
}

pub enum Slot {
    Poll(link::Poll<'static>),
    Fetch(link::Fetch<'static>),
    Upload(link::Upload<'static>),
    RadioPoll(radio::Poll<'static>),
    RadioFetch(radio::Fetch<'static>),
    RadioUpload(radio::Upload<'static>),
}

pub struct Form {
    pub errand: fn(&mut Slot) -> Option<&mut dyn Errand>,
    pub news: fn(&Slot) -> Option<News>,
    pub fetch: fn(Line, Digest, u64, &'static mut [u8]) -> Outcome<Slot>,
    pub upload: fn(Line, &'static mut [u8]) -> Outcome<Slot>,
}

pub static PLAIN: Form = Form {
    errand: |slot| match slot {
        Slot::Poll(poll) => Some(poll),
        Slot::Fetch(fetch) => Some(fetch),
        Slot::Upload(upload) => Some(upload),
        _ => None,
    },
    news: |slot| if let Slot::Poll(poll) = slot { poll.news().copied() } else { None },
    fetch: |line, digest, offset, buffer| {
        Ok(Slot::Fetch(link::Fetch::new(line.caller, digest, offset, buffer)))
    },
    upload: |line, window| Ok(Slot::Upload(link::Upload::new(line.caller.credentials(), window))),
};

pub static SHORT: Form = Form {
    errand: |slot| match slot {
        Slot::RadioPoll(poll) => Some(poll),
        Slot::RadioFetch(fetch) => Some(fetch),
        Slot::RadioUpload(upload) => Some(upload),
        _ => None,
    },
    news: |slot| if let Slot::RadioPoll(poll) = slot { poll.news() } else { None },
    fetch: |Line { caller, radio, .. }, digest, offset, buffer| {
        Ok(Slot::RadioFetch(radio::Fetch::new(
            caller,
            radio.ok_or(Error::Ended)?,
            digest,
            offset,
            buffer,
        )))
    },
    upload: |Line { caller, radio, .. }, window| {
        Ok(Slot::RadioUpload(radio::Upload::new(
            caller.credentials(),
            radio.ok_or(Error::Ended)?,
            window,
        )?))
    },
};

/// An exchange, with the calls that only some have.
pub trait Errand: Exchange {
    fn lacking(&self) -> Option<usize> {
        None
    }

    fn write(&mut self, _bytes: &[u8]) -> Result<usize, Error> {
        Err(Error::Ended)
    }

    fn end(&mut self) -> Result<(), Error> {
        Err(Error::Ended)
    }
}

macro_rules! errands {
    ($($form:ident),*) => {$(
        impl Errand for $form::Poll<'_> {}

        impl Errand for $form::Fetch<'_> {
            fn lacking(&self) -> Option<usize> {
                Some(self.lacking())
            }
        }

        impl Errand for $form::Upload<'_> {
            fn write(&mut self, bytes: &[u8]) -> Result<usize, Error> {
                self.write(bytes)
            }

            fn end(&mut self) -> Result<(), Error> {
                self.end();
                Ok(())
            }
        }
    )*};
}
errands!(link, radio);
