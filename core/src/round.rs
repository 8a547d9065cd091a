//! The round: the public message that names one step of training.

use serde::Serialize;

use crate::brief::Brief;
use crate::wire::{self, Digest, Reader};
use crate::{Error, SELF_SCALING};

/// The most bytes of settings in a round.
pub const MAX_SETTINGS: usize = 64;

/// A round's fields, in their order on the wire.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct RoundFields<'a> {
    /// Rises from round to round.
    #[serde(with = "postcard::fixint::le")]
    pub number: u32,
    /// The SHA-256 of the model's published bytes.
    pub model: &'a Digest,
    /// The power of two that multiplies the trained tensors before clipping.
    pub shift: i8,
    /// For the application, such as a learning rate.
    pub settings: &'a [u8],
    /// Fields from later versions.
    pub extensions: &'a [u8],
}

impl<'a> RoundFields<'a> {
    /// Also returns whether it has written a `brief`.
    #[cfg_attr(feature = "self-scaling", inline(never))]
    #[cfg_attr(not(feature = "self-scaling"), inline(always))]
    fn read(bytes: &'a [u8], brief: &mut Brief<'a>) -> Result<(Self, bool), Error> {
        let mut reader = Reader::message(bytes)?;
        let (number, model, shift) = (reader.int(4), reader.borrow(), reader.int(1) as i8);
        let (settings, extensions) = (reader.list(1), reader.list(1));
        reader.require(settings.len() <= MAX_SETTINGS);
        reader.end()?;
        let mut found = [None];
        wire::find_extensions(extensions, &mut found)?;
        let found = found[0].filter(|_| SELF_SCALING);
        found.map_or(Ok(()), |bytes| brief.read(bytes))?;
        Ok((Self { number, model, shift, settings, extensions }, found.is_some()))
    }
}

/// What a report needs of a round that has passed its checks.
#[derive(Clone, Debug, PartialEq, Eq)]
#[repr(C)] // In this order it is copied a word at a time.
pub struct Round {
    number: u32,
    pub(crate) model: Digest,
    pub(crate) digest: Digest,
    shift: i8,
    /// A build with fixed scales has no room for it.
    has_brief: [bool; SELF_SCALING as usize],
}

impl Round {
    /// Reads, checks and hashes a round.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        Ok(Self::parse_with_settings(bytes)?.0)
    }

    /// The same, and the application's settings.
    #[inline(always)]
    pub fn parse_with_settings(bytes: &[u8]) -> Result<(Self, &[u8]), Error> {
        Self::parse_with_brief(bytes).map(|(round, settings, _)| (round, settings))
    }

    /// The same, and its brief, which [`Draft::with_brief`](crate::report::Draft::with_brief) needs.
    #[inline(always)]
    pub fn parse_with_brief(bytes: &[u8]) -> Result<(Self, &[u8], Brief<'_>), Error> {
        let mut brief = Brief::default();
        let (RoundFields { number, model, shift, settings, .. }, has_brief) =
            RoundFields::read(bytes, &mut brief)?;
        let (has_brief, digest) = ([has_brief; _], Digest::of(bytes));
        Ok((Self { number, model: *model, shift, has_brief, digest }, settings, brief))
    }

    /// Finds the brief again in the round's `bytes`. Any other bytes are refused.
    #[inline(never)]
    pub fn read_brief<'a>(&self, bytes: &'a [u8], brief: &mut Brief<'a>) -> Result<(), Error> {
        if Digest::of(bytes) != self.digest {
            return Err(Error::WrongRound);
        }
        RoundFields::read(bytes, brief).map(drop)
    }

    /// Whether it has a brief of its own.
    #[inline(always)]
    pub fn has_brief(&self) -> bool {
        self.has_brief.first() == Some(&true)
    }

    /// See [`RoundFields::number`].
    pub fn number(&self) -> u32 {
        self.number
    }

    /// See [`RoundFields::model`].
    pub fn model(&self) -> Digest {
        self.model
    }

    /// See [`RoundFields::shift`].
    pub fn shift(&self) -> i8 {
        self.shift
    }

    /// The SHA-256 of its bytes, to which every key of a report is bound.
    pub fn digest(&self) -> Digest {
        self.digest
    }
}
