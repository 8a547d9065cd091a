//! The round: the public message that names one step of training.

use heapless::Vec;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::wire::{self, Digest};

/// The most bytes of settings in a round.
pub const MAX_SETTINGS: usize = 64;

/// A round's fields, in their order on the wire.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RoundFields<'a> {
    /// Rises from round to round.
    #[serde(with = "postcard::fixint::le")]
    pub number: u32,
    /// The SHA-256 of the model's published bytes.
    pub model: Digest,
    /// The power of two that multiplies the trained tensors before clipping.
    pub shift: i8,
    /// For the application, such as a learning rate.
    pub settings: Vec<u8, MAX_SETTINGS>,
    /// Fields from later versions.
    pub extensions: &'a [u8],
}

/// A round that has passed its checks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Round {
    number: u32,
    model: Digest,
    shift: i8,
    settings: Vec<u8, MAX_SETTINGS>,
    digest: Digest,
}

impl Round {
    /// Reads, checks and hashes a round.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let RoundFields { number, model, shift, settings, extensions } = wire::decode(bytes)?;
        wire::check_extensions(extensions)?;
        Ok(Self { number, model, shift, settings, digest: Digest::of(bytes) })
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

    /// See [`RoundFields::settings`].
    pub fn settings(&self) -> &[u8] {
        &self.settings
    }

    /// The SHA-256 of its bytes, to which every key of a report is bound.
    pub fn digest(&self) -> Digest {
        self.digest
    }
}
