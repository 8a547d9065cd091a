//! What a turn asks of firmware.

use crate::Error;
use crate::report::Reply;

/// What to do next. An event that firmware has no use for can be passed over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event<'e> {
    /// Send so many bytes of the packet.
    Send(usize),
    /// Wait for a packet for up to so many milliseconds, and have it [received](super::Turn::receive).
    Wait(u32),
    /// [Store](super::Turn::store) the model's tensor of this name. Until the next request to train or to
    /// evaluate, or the end, the model is not verified and must not be used.
    Model(&'e [u8]),
    /// The same for a device that takes the model [in pieces](super::Config::in_pieces): take the [piece](super::Turn::piece).
    Piece {
        /// The tensor.
        name: &'e [u8],
        /// The bytes of it before this piece.
        offset: usize,
    },
    /// Train the model, and [answer](super::Turn::answer). Keep the result until the next model comes, since a
    /// round can be repeated.
    Train(Ask<'e>),
    /// Try the model, and answer.
    Evaluate(Ask<'e>),
    /// [Give](super::Turn::give) the trained tensor of this name. Each is asked for several times.
    Values(&'e [u8]),
    /// Give the values of a named sum, if this device means to take part in it.
    Sum {
        /// The sum.
        name: &'e [u8],
        /// How many values it has.
        len: usize,
    },
    /// The training is over, and its last model has been stored and verified.
    Finished,
    /// An aggregator has a new key, and these are the device's [keys](crate::keys::Credentials::expose) from now
    /// on. If they are not saved, it gets them again after each boot.
    Keys(&'e [u8]),
    /// The turn is over. Take the next after so many milliseconds.
    Sleep {
        /// At least 100.
        millis: u32,
        /// What has come of it.
        outcome: Outcome,
    },
}

/// A round that wants an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ask<'e> {
    /// Its number.
    pub round: u32,
    /// For the application, such as a learning rate.
    pub settings: &'e [u8],
}

/// What has come of a turn. After any of these, the next turn finds out what to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The leader has stored this device's report.
    Reported,
    /// There was nothing to report.
    Idle,
    /// To save its privacy budget, it sits out until this round at least; with `u32::MAX`, that has no room left.
    Resting(u32),
    /// The leader has turned the device down.
    Refused(Reply),
    /// Something else went wrong.
    Failed(Error),
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}
