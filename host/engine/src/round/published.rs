//! The bytes of a round's model.

use hushsum_core::wire::Digest;

/// A model as devices fetch it, with its digest.
#[derive(Clone, PartialEq, Eq)]
pub struct Published {
    digest: Digest,
    bytes: Vec<u8>,
}

impl Published {
    /// Hashes `bytes`.
    pub fn new(bytes: Vec<u8>) -> Self {
        Self { digest: Digest::of(&bytes), bytes }
    }

    /// Their SHA-256.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// Gives the bytes up.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// The bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

impl std::fmt::Debug for Published {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Published({}, {} bytes)", self.digest, self.bytes.len())
    }
}
