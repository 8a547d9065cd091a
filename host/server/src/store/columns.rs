//! How both databases hold the fields that are not plain numbers or bytes.

use hushsum_engine::round::Round;
use hushsum_engine::round::message::{MemberList, Message};
use hushsum_engine::round::record::{Phase, Stage};

use super::{Blob, Error, Result};

const STAGES: [Stage; 7] = {
    use Stage::*;
    [Stored, Admitted, Summed, Refused, Checking, Checked, Rejected]
};

pub fn stage_number(stage: Stage) -> i16 {
    STAGES.iter().take_while(|&&other| other != stage).count() as i16
}

pub fn stage(number: i16) -> Result<Stage> {
    STAGES.get(number as usize).copied().ok_or_else(|| damaged("a report's stage"))
}

/// Its number, its list, and when its round has ended.
pub fn phase_columns(phase: Phase, now: i64) -> (i16, Option<Vec<u8>>, Option<i64>) {
    match phase {
        Phase::Open => (0, None, None),
        Phase::Frozen(list) => (1, Some(list.to_bytes()), None),
        Phase::Released(list) => (2, Some(list.to_bytes()), Some(now)),
        Phase::Abandoned => (3, None, Some(now)),
    }
}

pub fn phase(number: i16, list: Option<&[u8]>) -> Result<Phase> {
    match (number, list.map(MemberList::from_bytes)) {
        (0, None) => Ok(Phase::Open),
        (1, Some(Ok(list))) => Ok(Phase::Frozen(list)),
        (2, Some(Ok(list))) => Ok(Phase::Released(list)),
        (3, None) => Ok(Phase::Abandoned),
        _ => Err(damaged("a round's phase")),
    }
}

pub fn round(message: Vec<u8>) -> Result<Round> {
    Round::parse(message).map_err(|_| damaged("a round"))
}

/// Kinds under 3 go when their round ends, and those under 5 when it is cleared.
pub fn blob_kind(blob: Blob) -> i16 {
    match blob {
        Blob::Sum(_) => 1,
        Blob::Model => 2,
        Blob::Share => 3,
        Blob::Tallies => 4,
        Blob::Notice => 5,
        Blob::Latest => 6,
        Blob::Noise => 7,
    }
}

/// A list whose items are joined in one column.
pub fn items<const N: usize, T, All: FromIterator<T>>(bytes: &[u8], item: fn([u8; N]) -> T) -> All {
    bytes.as_chunks().0.iter().copied().map(item).collect()
}

pub fn damaged(what: &str) -> Error {
    Error::Failed(format!("{what} is damaged"))
}
