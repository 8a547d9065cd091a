//! The extensions that hosts read and write. Firmware skips those that it has no use for.

use hushsum_core::Error as Refusal;
use hushsum_core::task::Task as CoreTask;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy)]
pub enum Extension {
    Safeguards = 1,
    PaillierKey = 2,
    Lineage = 3,
    Order = 4,
    Scaling = hushsum_core::wire::SCALING as isize,
    Config = 6,
    Compact = hushsum_core::wire::COMPACT as isize,
    Patches = hushsum_core::patch::EXTENSION as isize,
    Frozen = hushsum_core::frozen::EXTENSION as isize,
    Turns = hushsum_core::wire::TURNS as isize,
}

#[derive(Serialize, Deserialize)]
struct Fields<'a> {
    #[serde(with = "postcard::fixint::le")]
    id: u16,
    is_critical: bool,
    bytes: &'a [u8],
}

impl Extension {
    /// Its bytes, if `task` has it. Twice is malformed.
    pub fn find<'a>(self, task: &CoreTask<'a>) -> Result<Option<&'a [u8]>, Refusal> {
        self.find_in(task.fields().extensions)
    }

    pub fn find_in(self, mut rest: &[u8]) -> Result<Option<&[u8]>, Refusal> {
        let mut found = None;
        while !rest.is_empty() {
            let fields: Fields<'_>;
            (fields, rest) = postcard::take_from_bytes(rest).map_err(|_| Refusal::Malformed)?;
            if fields.id == self as u16 && found.replace(fields.bytes).is_some() {
                return Err(Refusal::Malformed);
            }
        }
        Ok(found)
    }

    pub fn write(self, bytes: &[u8]) -> Vec<u8> {
        let fields = Fields {
            id: self as u16,
            is_critical: matches!(self, Self::Scaling | Self::Compact),
            bytes,
        };
        postcard::to_allocvec(&fields).expect("its list has a known length")
    }
}
