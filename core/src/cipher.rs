//! The choice of a cipher for a report's masks.

use crate::mask::{Block, Seed};
use crate::ring::Ring;

/// What expands the seeds of a report's vector. One sum may hold reports of both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cipher {
    /// Fast on any CPU, and allowed in every task.
    #[default]
    ChaCha20,
    /// AES-256 in counter mode, for tasks of format 2. It is faster on a CPU that has instructions for it,
    /// and far slower on others, since it uses no tables.
    #[cfg(feature = "aes")]
    Aes,
}

impl Cipher {
    /// All that this build has.
    pub const ALL: &[Self] = &[
        Self::ChaCha20,
        #[cfg(feature = "aes")]
        Self::Aes,
    ];

    /// Adds the mask of `seed`, from block `first_block` on, to `vector`. A block has 64 bytes in both.
    pub fn add_mask(self, seed: &Seed, ring: Ring, first_block: u32, vector: &mut [u8]) {
        match self {
            Self::ChaCha20 => seed.add_mask(ring, first_block, vector),
            #[cfg(feature = "aes")]
            Self::Aes => add_aes_mask(seed, ring, first_block, vector),
        }
    }

    #[inline(always)]
    pub(crate) fn add_block(self, seed: &Seed, ring: Ring, index: u32, sum: &mut Block) {
        match self {
            Self::ChaCha20 => seed.add_block(ring, index, sum),
            #[cfg(feature = "aes")]
            Self::Aes => add_aes_mask(seed, ring, index, sum.bytes_mut()),
        }
    }
}

#[cfg(feature = "aes")]
fn add_aes_mask(seed: &Seed, ring: Ring, first_block: u32, vector: &mut [u8]) {
    use aes::cipher::{BlockCipherEncrypt, KeyInit};

    let (aes, mut mask) = (aes::Aes256Enc::new(seed.expose().into()), Block::default());
    let mut counters = 4 * u128::from(first_block)..;
    for part in vector.chunks_mut(crate::mask::BLOCK) {
        let pieces = aes::Block::slice_as_chunks_mut(mask.bytes_mut()).0;
        for (piece, counter) in pieces.iter_mut().zip(&mut counters) {
            *piece = counter.to_be_bytes().into();
        }
        aes.encrypt_blocks(pieces);
        ring.add(part, mask.bytes());
    }
}
