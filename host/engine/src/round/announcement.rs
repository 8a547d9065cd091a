//! The message that announces a round.

use std::ops::Deref;

use hushsum_core::round::{MAX_SETTINGS, Round as CoreRound, RoundFields};
use hushsum_core::wire::Digest;

use super::Error;
use super::message::encode;

/// A checked round with its bytes, from the collector to every aggregator and device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Round {
    bytes: Vec<u8>,
    parsed: CoreRound,
}

impl Round {
    /// A round with these fields; see [`RoundFields`].
    pub fn new(number: u32, model: Digest, shift: i8, settings: &[u8]) -> Result<Self, Error> {
        if settings.len() > MAX_SETTINGS {
            return Err(Error::Settings);
        }
        Self::parse(encode(&RoundFields {
            number,
            model: &model,
            shift,
            settings,
            extensions: &[],
        }))
    }

    /// Reads and checks a round.
    pub fn parse(bytes: Vec<u8>) -> Result<Self, Error> {
        Ok(Self { parsed: CoreRound::parse(&bytes)?, bytes })
    }

    /// See [`RoundFields::settings`].
    pub fn settings(&self) -> &[u8] {
        CoreRound::parse_with_settings(&self.bytes).expect("checked when it was made").1
    }

    /// The message.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

impl Deref for Round {
    type Target = CoreRound;

    fn deref(&self) -> &CoreRound {
        &self.parsed
    }
}
