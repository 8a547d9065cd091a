//! What the servers and the collector send each other.
//!
//! The transport must authenticate the sender: only the collector may open, close or abandon a
//! round, and only the leader may send members.

use hushsum_core::keys::DeviceId;
use hushsum_core::report::{Nonce, Tag};
use hushsum_core::wire::{self, Digest};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use sha2::{Digest as _, Sha256};

use super::Error;
use crate::mpc::norm::{Deal, Order};

/// How many members travel in one [`Members`] message, at 48 bytes each.
pub const BATCH: usize = 1 << 16;

/// A message and its bytes.
pub trait Message: Serialize + DeserializeOwned {
    /// Its one encoding.
    fn to_bytes(&self) -> Vec<u8> {
        encode(self)
    }

    /// Reads a message that fills `bytes` exactly.
    fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        Ok(wire::decode(bytes)?)
    }
}

impl Message for Members {}
impl Message for Verdicts {}
impl Message for MemberList {}
impl Message for SealedShare {}
impl Message for Proposal {}
impl Message for Nonces {}
impl Message for Order {}
impl Message for Deal {}
impl Message for Opening {}
impl Message for Reveal {}

pub(super) fn encode(message: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(&(wire::VERSION, message)).expect("every list has a known length")
}

/// One report, as one aggregator needs to know it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Member {
    /// Its sender.
    pub device: DeviceId,
    /// Its nonce.
    pub nonce: Nonce,
    /// The sender's admission tag for this aggregator.
    pub tag: Tag,
}

/// From the leader: reports to vet, or the next part of a [`MemberList`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Members {
    /// The round's number.
    #[serde(with = "postcard::fixint::le")]
    pub round: u32,
    /// At most [`BATCH`] reports.
    pub members: Vec<Member>,
}

/// To the leader: for each of some [`Members`], whether this aggregator would count it. In answer to
/// a [`Reveal`], its share of each verdict.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Verdicts(pub Vec<bool>);

/// Read as bytes, whose length is checked before anything is allocated. A byte other than 0 or 1
/// does not encode back to itself, so it is refused like any second encoding.
impl<'de> Deserialize<'de> for Verdicts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = <&[u8]>::deserialize(deserializer)?;
        Ok(Self(bytes.iter().map(|&byte| byte == 1).collect()))
    }
}

/// From the leader: the start of a norm check.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Proposal {
    /// The task's digest.
    pub task: Digest,
    /// The seed of the matrix, which was drawn after the reports were stored.
    pub matrix: [u8; 32],
    /// The reports.
    pub members: Members,
}

/// In a norm check: from an aggregator its own nonce, and from the leader everyone's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Nonces(pub Vec<Nonce>);

/// In a norm check: from an aggregator its share of some masked words, and from the leader the words.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Opening {
    /// The name that the dealer gave the check.
    pub check: Digest,
    /// For each report in turn. Empty once the sender has recorded its verdict shares.
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

/// From the leader, once all have recorded a norm check: the request for its verdict shares.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reveal {
    /// The round's number.
    #[serde(with = "postcard::fixint::le")]
    pub round: u32,
    /// The check's name.
    pub check: Digest,
    /// Whose shares are wanted.
    pub devices: Vec<DeviceId>,
}

/// Names the reports in a round's sum. The members themselves follow in batches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemberList {
    /// The round's number.
    #[serde(with = "postcard::fixint::le")]
    pub round: u32,
    /// The number of members.
    #[serde(with = "postcard::fixint::le")]
    pub count: u32,
    /// The SHA-256 of each member's id and nonce, in the order of the ids.
    pub digest: Digest,
}

/// Works out a [`MemberList`] while its members stream by.
#[derive(Default)]
pub(super) struct ListHasher {
    hash: Sha256,
    last: Option<DeviceId>,
    count: u32,
}

impl ListHasher {
    /// Rising ids prove that the devices are distinct, without remembering them.
    pub fn push(&mut self, device: DeviceId, nonce: &Nonce) -> Result<(), Error> {
        if self.last.replace(device) >= Some(device) {
            return Err(Error::BadList);
        }
        self.count = self.count.checked_add(1).ok_or(Error::BadList)?;
        self.hash.update(device.0);
        self.hash.update(nonce);
        Ok(())
    }

    pub fn count(&self) -> u32 {
        self.count
    }

    pub fn finish(self, round: u32) -> MemberList {
        MemberList { round, count: self.count, digest: Digest(self.hash.finalize().into()) }
    }
}

/// One aggregator's share of a round's sum, which only the collector can open.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SealedShare {
    /// The aggregator's place in the task.
    pub aggregator: u8,
    /// The reports in the sum.
    pub list: MemberList,
    pub(super) encapsulated_key: [u8; 32],
    /// One for each chunk of the ciphertext.
    pub(super) tags: Vec<[u8; 16]>,
    #[serde(with = "serde_bytes")]
    pub(super) ciphertext: Vec<u8>,
}

impl std::fmt::Debug for SealedShare {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "SealedShare({}, {:?})", self.aggregator, self.list)
    }
}
