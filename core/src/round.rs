//! The round: the public message that names one step of training.

use serde::Serialize;

use crate::Error;
use crate::wire::{self, Digest, Reader};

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

/// What a report needs of a round that has passed its checks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Round {
    number: u32,
    pub(crate) model: Digest,
    shift: i8,
    pub(crate) digest: Digest,
}

impl Round {
    /// Reads, checks and hashes a round.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        Ok(Self::parse_with_settings(bytes)?.0)
    }

    /// The same, and the application's settings.
    #[inline(always)]
    pub fn parse_with_settings(bytes: &[u8]) -> Result<(Self, &[u8]), Error> {
        let mut reader = Reader::message(bytes)?;
        let (number, model, shift) = (reader.int(4), reader.borrow(), reader.int(1) as i8);
        let (settings, extensions) = (reader.list(1), reader.list(1));
        reader.require(settings.len() <= MAX_SETTINGS);
        reader.end()?;
        wire::check_extensions(extensions)?;
        Ok((Self { number, model: *model, shift, digest: Digest::of(bytes) }, settings))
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
