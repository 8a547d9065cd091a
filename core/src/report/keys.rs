//! The keys of one report, which a device and an aggregator derive from their pair key.

use hkdf::{Hkdf, HkdfExtract};
use sha2::Sha256;

use super::{Nonce, SegmentKey, Tag};
use crate::keys::{self, Credentials, PairKey};
use crate::mask::Seed;
use crate::wire::{Digest, VERSION};

/// What every key of a report is bound to. A device that was shown another task, model or
/// settings derives other keys, so no aggregator accepts its report.
#[derive(Clone, Copy, Debug)]
pub struct Binding {
    /// The task's digest.
    pub task: Digest,
    /// The round's digest.
    pub round: Digest,
    /// The report's nonce.
    pub nonce: Nonce,
}

impl Binding {
    /// The keys that aggregator number `index` shares with the device.
    pub fn keys<'a>(&'a self, pair: &'a PairKey, index: u8) -> ReportKeys<'a> {
        ReportKeys { binding: self, pair, index }
    }

    /// The seed for stochastic rounding takes every pair key, so no aggregator knows it.
    pub(super) fn rounding_seed(&self, credentials: &Credentials) -> Seed {
        let mut extract = HkdfExtract::<Sha256>::new(None);
        for (_, pair) in &credentials.aggregators {
            extract.input_ikm(&pair.0);
        }
        Seed(self.derive(&extract.finalize().1, b"hushsum rounding", 0))
    }

    /// Labels have one length, so no two inputs run together.
    fn derive<const N: usize>(&self, hkdf: &Hkdf<Sha256>, label: &[u8; 16], index: u8) -> [u8; N] {
        let mut key = [0; N];
        let info: [&[u8]; 6] =
            [label, &[VERSION], &self.task.0, &[index], &self.nonce, &self.round.0];
        keys::expand(hkdf, &info, &mut key);
        key
    }
}

/// The keys of one report at one aggregator, each derived when asked for.
#[derive(Debug)]
pub struct ReportKeys<'a> {
    binding: &'a Binding,
    pair: &'a PairKey,
    index: u8,
}

impl ReportKeys<'_> {
    /// Masks the vector.
    pub fn vector_seed(&self) -> Seed {
        Seed(self.derive(b"hushsum vec mask"))
    }

    /// Masks the weight and the metrics.
    pub fn scalar_seed(&self) -> Seed {
        Seed(self.derive(b"hushsum sca mask"))
    }

    /// Authenticates the header and the segments. Only the leader's is used.
    pub fn segment_key(&self) -> SegmentKey {
        SegmentKey(self.derive(b"hushsum segments"))
    }

    /// Shows the aggregator that the device finished this report.
    pub fn admission_tag(&self) -> Tag {
        Tag(self.derive(b"hushsum admit me"))
    }

    fn derive<const N: usize>(&self, label: &[u8; 16]) -> [u8; N] {
        let hkdf = Hkdf::from_prk(&self.pair.0).expect("a pair key is as long as a digest");
        self.binding.derive(&hkdf, label, self.index)
    }
}
