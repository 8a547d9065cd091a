//! Checksums, by which a store notices that it no longer has what it was given.

use hushsum_core::keys::DeviceId;
use hushsum_engine::round::record::VerdictShare;

use super::{Error, Result};

/// What a round has lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    /// The round can go on without it.
    #[error("the stored report of device {0} is damaged")]
    Report(DeviceId),
    #[error("a stored sum is damaged")]
    Sum,
    #[error("the stored list of a round's reports is damaged")]
    List,
    #[error("a stored verdict is damaged")]
    Verdict,
    #[error("the stored model is damaged")]
    Model,
    #[error("a stored share is damaged")]
    Share,
    #[error("the stored notice is damaged")]
    Notice,
    #[error("the stored state of the noise is damaged")]
    Noise,
    #[error("a stored file is missing")]
    Missing,
}

/// What an earlier schema has stored has no `checksum`.
pub fn verify(bytes: Vec<u8>, checksum: Option<u32>, damage: Damage) -> Result<Vec<u8>> {
    match checksum.is_none_or(|checksum| checksum == crc32fast::hash(&bytes)) {
        true => Ok(bytes),
        false => Err(Error::Damaged(damage)),
    }
}

pub fn verdict_checksum(
    VerdictShare { device, check, share, is_revealed, .. }: &VerdictShare,
) -> u32 {
    crc32fast::hash(
        &[&device.0[..], &check.0, &[u8::from(*share), u8::from(*is_revealed)]].concat(),
    )
}

pub fn verify_verdict(share: VerdictShare, checksum: Option<u32>) -> Result<VerdictShare> {
    let is_sound = checksum.is_none_or(|checksum| checksum == verdict_checksum(&share));
    is_sound.then_some(share).ok_or(Error::Damaged(Damage::Verdict))
}
