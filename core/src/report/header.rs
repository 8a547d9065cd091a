//! What opens a report, and what the leader answers to one.

use super::{Part, SegmentKey, Tag};
use crate::Error;
use crate::keys::DeviceId;
use crate::wire::Reader;

/// Makes a report's keys unique. It is public, and a device must never repeat one.
pub type Nonce = [u8; 16];

/// The public start of a report, in its order on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// The start of the task's digest.
    pub task: [u8; 8],
    /// The sender.
    pub device: DeviceId,
    /// The round's number.
    pub round: u32,
    /// The start of the round's digest.
    pub round_digest: [u8; 8],
    /// The report's nonce.
    pub nonce: Nonce,
    /// The payload bytes in every segment but the last.
    pub segment_size: u32,
    /// The leader's clock as the device last heard it, which orders a device's attempts.
    pub clock: u64,
}

impl Header {
    /// The bytes of a header with its version and its tag.
    pub const LEN: usize = Self::UNTAGGED_LEN + Tag::LEN;

    const UNTAGGED_LEN: usize = 65;

    /// Reads the header at the start of `report`, to learn which keys [`verify`](Self::verify) it.
    pub fn peek(report: &[u8]) -> Result<Self, Error> {
        let mut reader = Reader::message(Self::split(report)?.0)?;
        Ok(Self {
            task: reader.array(),
            device: DeviceId(reader.array()),
            round: reader.int(4),
            round_digest: reader.array(),
            nonce: reader.array(),
            segment_size: reader.int(4),
            clock: reader.u64(),
        })
    }

    /// Checks the tag of the header at the start of `report`.
    pub fn verify(report: &[u8], key: &SegmentKey) -> Result<(), Error> {
        let (bytes, tag) = Self::split(report)?;
        key.one_time(Part::Header).tag(bytes).verify(tag)
    }

    fn split(report: &[u8]) -> Result<(&[u8], &[u8]), Error> {
        Ok(report
            .first_chunk::<{ Self::LEN }>()
            .ok_or(Error::Malformed)?
            .split_at(Self::UNTAGGED_LEN))
    }
}

/// The leader's answer to a report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reply {
    /// The leader holds a complete report from this device for this round.
    Stored,
    /// That report is in the round's sum.
    Counted,
    /// The bytes were damaged or incomplete; send them again, or begin a new report.
    BeginAgain,
    /// The round takes no more reports.
    Late,
    /// The device trained from another model, or with other settings, than the round's.
    WrongModel,
    /// The leader does not serve this task.
    UnknownTask,
    /// The round has its maximum of devices.
    Full,
    /// The device is missing from a roster; or its report failed the norm check, or has an impossible
    /// segment size or ciphertext.
    Refused,
}

impl Reply {
    /// Every reply, in its order on the wire.
    pub const ALL: [Self; 8] = {
        use Reply::*;
        [Stored, Counted, BeginAgain, Late, WrongModel, UnknownTask, Full, Refused]
    };
}
