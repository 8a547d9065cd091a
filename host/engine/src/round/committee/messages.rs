//! What the coordinator and its nodes send each other.

use hushsum_core::report::{Nonce, Tag};
use hushsum_core::task::Scales;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::HELPERS;
use crate::round::{Entry, Kind, Round, Task};
use crate::{Result, bail, ensure};

const VERSION: u8 = 1;

pub type Key = [u8; 32];

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// For a fresh key, if the node would help with sums over so few.
    Stand { minimum: u32 },
    /// The fresh keys of a committee's nodes.
    Join([Key; HELPERS]),
    /// For a new answer, and its report if the offer suits it.
    Work { turn: u32, offer: Option<Offer> },
    /// For a report of that same answer.
    Again(Offer),
    /// For a helper's masks over these members.
    Close(Closing),
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Stands(Key),
    /// The public halves of its two keys.
    Joined([Key; 2]),
    Abstains,
    /// What its answer looks like, which the offer did not suit.
    Outline {
        entries: Vec<Entry>,
        note: String,
    },
    /// With the key that the node has made for this answer.
    Report(Key, #[serde(with = "serde_bytes")] Vec<u8>),
    Masks(#[serde(with = "serde_bytes")] Vec<u8>),
}

/// A round and its task, with the layout.
#[derive(Clone, Serialize, Deserialize)]
pub struct Offer {
    #[serde(with = "serde_bytes")]
    task: Vec<u8>,
    #[serde(with = "serde_bytes")]
    round: Vec<u8>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Closing {
    pub offer: Offer,
    /// In the order of their ids.
    pub members: Vec<Member>,
    /// Whether the masks of the whole sum are wanted, or only those of the tallies.
    pub is_final: bool,
    /// For each of the helper's two keys, whether its masks are.
    pub wanted: [bool; 2],
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Member {
    pub key: Key,
    pub nonce: Nonce,
    /// For each of the committee's keys.
    pub tags: [Tag; HELPERS],
}

impl Offer {
    pub fn new(task: &Task, round: &Round) -> Self {
        Self { task: task.to_file_bytes(), round: round.bytes().into() }
    }

    /// Refuses a task that protects a node less than a committee and its own `minimum` would.
    pub fn open(&self, minimum: u32) -> Result<(Task, Round)> {
        let (task, round) = (Task::from_file_bytes(&self.task)?, Round::parse(self.round.clone())?);
        let (fields, follows) = (task.fields(), task.core().scales() == Some(Scales::Following));
        ensure!(
            Refused,
            fields.aggregators.len() == 1 + HELPERS && follows && round.kind() == Kind::Train,
            "the task is not one for a committee"
        );
        check_minimum(fields.min_devices, minimum)?;
        task.check_round(&round)?;
        Ok((task, round))
    }
}

pub fn check_minimum(theirs: u32, own: u32) -> Result<()> {
    ensure!(
        Refused,
        theirs >= own,
        "the server would take a sum over {theirs} nodes, and this one insists on {own}"
    );
    Ok(())
}

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    const FITS: &str = "the buffer has the size of the message";
    let size = postcard::serialize_with_flavor(message, postcard::ser_flavors::Size::default());
    let mut bytes = vec![VERSION; 1 + size.expect(FITS)];
    postcard::to_slice(message, &mut bytes[1..]).expect(FITS);
    bytes
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let Some((&VERSION, rest)) = bytes.split_first() else {
        bail!(
            Refused,
            "the message is from another version of hushsum; the server and the nodes need the same"
        );
    };
    match postcard::take_from_bytes(rest) {
        Ok((message, [])) => Ok(message),
        _ => bail!(Damaged, "the message is damaged"),
    }
}
