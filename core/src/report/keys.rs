//! The keys of one report, which a device and an aggregator derive from their pair key.

use super::{Nonce, SegmentKey, Tag};
use crate::keys::{Credentials, PairKey};
use crate::mask::{Cipher, Seed};
use crate::wire::Digest;
use crate::{MAX_PARTIES, SELF_SCALING, hkdf};

// As literals, they would share a section with other constants, and link those too.
pub(super) static VECTOR_MASK: [u8; 16] = *b"hushsum vec mask";
pub(super) static SCALAR_MASK: [u8; 16] = *b"hushsum sca mask";
pub(super) static ADMISSION: [u8; 16] = *b"hushsum admit me";
pub(super) static ROUNDING: [u8; 16] = *b"hushsum rounding";
pub(super) static SEGMENTS: [u8; 16] = *b"hushsum segments";

/// What every key of a report is bound to. A device that was shown another task, model or
/// settings derives other keys, so no aggregator accepts its report.
#[derive(Clone, Copy, Debug, bytemuck::NoUninit)]
#[repr(C)] // As a key's context has them.
pub struct Binding {
    /// The task's digest.
    pub task: Digest,
    /// The report's nonce.
    pub nonce: Nonce,
    /// The round's digest.
    pub round: Digest,
}

impl Binding {
    /// The keys that aggregator number `index` shares with the device, under ChaCha20.
    pub fn keys<'a>(&'a self, pair: &'a PairKey, index: u8) -> ReportKeys<'a> {
        ReportKeys { binding: self, pair, index, cipher: Cipher::ChaCha20 }
    }

    /// A key that takes every pair key, so that no aggregator knows it.
    #[inline(never)]
    pub(super) fn derive_own(&self, credentials: &Credentials, label: &[u8; 16], key: &mut [u8]) {
        let (mut pairs, mut all) = ([&[][..]; MAX_PARTIES], PairKey([0; 32]));
        for (slot, pair) in pairs.iter_mut().zip(credentials.pair_keys()) {
            *slot = &pair.0;
        }
        hkdf::extract(&pairs, &mut all.0);
        self.derive(&all, [0; 2], label, key);
    }

    /// `is_aes` is 0 or 1. It shares a register with the aggregator's index.
    #[inline(never)]
    pub(super) fn derive(
        &self,
        pair: &PairKey,
        [index, is_aes]: [u8; 2],
        label: &[u8; 16],
        key: &mut [u8],
    ) {
        let (task, rest) = bytemuck::bytes_of(self).split_at(size_of::<Digest>());
        match SELF_SCALING {
            true => {
                pair.derive(label, &[task, &[index], rest, &[1][..usize::from(is_aes & 1)]], key)
            }
            false => pair.derive(label, &[task, &[index], rest], key),
        }
    }
}

/// The keys of one report at one aggregator, each derived when asked for.
#[derive(Debug)]
pub struct ReportKeys<'a> {
    binding: &'a Binding,
    pair: &'a PairKey,
    index: u8,
    cipher: Cipher,
}

impl ReportKeys<'_> {
    /// Those of a report that is masked with `cipher`. They all differ, so a tag tells its cipher.
    #[inline(always)]
    pub fn under(self, cipher: Cipher) -> Self {
        Self { cipher, ..self }
    }

    /// What expands the vector's seed.
    pub fn cipher(&self) -> Cipher {
        self.cipher
    }

    /// Masks the vector.
    pub fn vector_seed(&self) -> Seed {
        self.seed(&VECTOR_MASK)
    }

    /// Masks the weight and the metrics.
    pub fn scalar_seed(&self) -> Seed {
        self.seed(&SCALAR_MASK)
    }

    /// Authenticates the header and the segments. Only the leader's is used.
    pub fn segment_key(&self) -> SegmentKey {
        SegmentKey(self.seed(&SEGMENTS))
    }

    /// Shows the aggregator that the device finished this report.
    pub fn admission_tag(&self) -> Tag {
        let mut tag = Tag([0; _]);
        self.derive(&ADMISSION, &mut tag.0);
        tag
    }

    #[inline(always)]
    fn seed(&self, label: &[u8; 16]) -> Seed {
        let mut seed = Seed([0; _]);
        self.derive(label, &mut seed.0);
        seed
    }

    fn derive(&self, label: &[u8; 16], key: &mut [u8]) {
        self.binding.derive(
            self.pair,
            [self.index, (self.cipher != Cipher::ChaCha20).into()],
            label,
            key,
        );
    }
}
