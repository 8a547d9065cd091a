//! The bytes of a round's model.

use std::ops::Range;

use hushsum_core::patch::{Download, Patches};
use hushsum_core::wire::Digest;

use super::Round;

/// A model as devices fetch it, with its digest.
#[derive(Clone, PartialEq, Eq)]
pub struct Published {
    digest: Digest,
    /// Those of the model, and then those of its patches.
    bytes: Vec<u8>,
    len: usize,
    patches: Option<Patches>,
}

impl Published {
    /// Hashes `bytes`.
    pub fn new(bytes: Vec<u8>) -> Self {
        Self { digest: Digest::of(&bytes), len: bytes.len(), bytes, patches: None }
    }

    pub(super) fn with_patches(
        mut self,
        whole: &[u8],
        difference: Option<(Digest, &[u8])>,
    ) -> Self {
        let mut append = |patch: &[u8]| {
            self.bytes.extend_from_slice(patch);
            Download { digest: Digest::of(patch), len: patch.len() as u64 }
        };
        let (whole, difference) =
            (append(whole), difference.map(|(base, patch)| (base.prefix(), append(patch))));
        Self { patches: Some(Patches { whole, difference }), ..self }
    }

    /// Their SHA-256.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// If it is [compact](super::Task::publish), what its round must [name](Round::with_patches).
    pub fn patches(&self) -> Option<Patches> {
        self.patches
    }

    /// Gives the bytes up as the leader takes them, with any patches after them.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// The bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    pub(super) fn with_its_patches(&self) -> &[u8] {
        &self.bytes
    }
}

impl std::fmt::Debug for Published {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Published({}, {} bytes)", self.digest, self.len)
    }
}

impl Round {
    /// The digest of its model and of each patch, with where that lies among the `len` bytes that
    /// [the leader takes](Published::into_bytes).
    pub fn downloads(&self, len: u64) -> Vec<(Digest, Range<u64>)> {
        let patches = self
            .patches()
            .into_iter()
            .flat_map(|it| [Some(it.whole), it.difference.map(|(_, own)| own)]);
        let (mut places, mut end) = (Vec::new(), len);
        for Download { digest, len } in patches.flatten().rev() {
            places.push((digest, end.saturating_sub(len)..end));
            end = end.saturating_sub(len);
        }
        [(self.model(), 0..end)].into_iter().chain(places.into_iter().rev()).collect()
    }

    /// How many of those are the model's own.
    pub fn model_len(&self, len: u64) -> u64 {
        self.downloads(len)[0].1.end
    }
}
