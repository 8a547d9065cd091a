//! What the parties and the dealer send each other, under the rules of [`wire`](crate::wire).

use core::fmt;

use serde::{Deserialize, Serialize, Serializer};

use crate::wire::Digest;

/// A party or the dealer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Host {
    /// The computing party with this number.
    Party(u8),
    /// The dealer, who sees no input.
    Dealer,
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Party(index) => write!(f, "party {index}"),
            Self::Dealer => f.write_str("the dealer"),
        }
    }
}

/// What a host did that ended the session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Fault {
    #[error("did not join in time")]
    Absent,
    #[error("has the wrong key")]
    WrongKey,
    #[error("died or lost its connection")]
    Lost,
    #[error("stalled")]
    Stalled,
    #[error("runs a different program")]
    OtherProgram,
    #[error("holds a share from a different sharing")]
    OtherSharing,
    #[error("broke the protocol")]
    Garbled,
    #[error("left before the end of the program")]
    Left,
    #[error("stopped on an error of its own")]
    Failed,
}

/// With this, each party starts a run, at every other host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hello {
    /// The digest of the program.
    pub program: Digest,
    /// The digest of the ids of the sharings that are among the inputs, in the program's order.
    pub sharings: Digest,
    /// Fresh randomness, for the run's name.
    pub nonce: [u8; 16],
}

/// One message on a private, authenticated and ordered link. `Debug` shows no secret.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Message<'a> {
    /// Starts a run.
    Hello(Hello),
    /// From a party to each later one: a fresh seed, for shares of zero.
    Pad([u8; 32]),
    /// From party 0 to the dealer: the next piece of the list of what to deal. An empty piece ends it.
    Orders(#[serde(serialize_with = "as_bytes")] &'a [u8]),
    /// From the dealer to a party.
    Deal {
        /// The digest of all the hellos, in the order of the parties.
        run: Digest,
        /// The seed of the party's [`Tape`](super::Tape).
        seed: [u8; 32],
    },
    /// From the dealer to the last party: the next words of the corrections.
    Correction(#[serde(serialize_with = "as_bytes")] &'a [u8]),
    /// From a party to another: the next words of a round's openings.
    Opening(#[serde(serialize_with = "as_bytes")] &'a [u8]),
    /// The sender lives, and has taken this many messages of the kinds above, modulo 2^32.
    Alive(#[serde(with = "postcard::fixint::le")] u32),
    /// The sender has finished.
    Bye,
    /// The session is over, because of this host.
    Abort(Host, Fault),
}

/// The same bytes as serde's default, but in one copy.
fn as_bytes<S: Serializer>(bytes: &&[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

impl fmt::Debug for Message<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hello(hello) => hello.fmt(f),
            Self::Pad(_) => f.write_str("Pad(..)"),
            Self::Orders(bytes) => write!(f, "Orders({} bytes)", bytes.len()),
            Self::Deal { run, .. } => write!(f, "Deal {{ run: {run}, .. }}"),
            Self::Correction(bytes) => write!(f, "Correction({} bytes)", bytes.len()),
            Self::Opening(bytes) => write!(f, "Opening({} bytes)", bytes.len()),
            Self::Alive(taken) => write!(f, "Alive({taken})"),
            Self::Bye => f.write_str("Bye"),
            Self::Abort(host, fault) => write!(f, "Abort({host} {fault})"),
        }
    }
}
