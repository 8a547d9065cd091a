//! Masks: a seed's ChaCha20 keystream (RFC 8439, zero nonce, from block 0) as ring words. A report may use
//! another [`Cipher`].

use rand_core::CryptoRng;
use zeroize::Zeroize;

pub use crate::cipher::Cipher;
use crate::ring::{Element, Ring, Word};
use crate::secret::secret;
use crate::wire;

/// The bytes in a block of keystream.
pub const BLOCK: usize = 64;

secret! {
    /// What a mask expands from. It must mask one vector only, of at most 256 GiB.
    #[repr(align(4))]
    Seed
}

impl Seed {
    /// A fresh seed.
    pub fn random(rng: &mut (impl CryptoRng + ?Sized)) -> Self {
        let mut seed = Self([0; 32]);
        rng.fill_bytes(&mut seed.0);
        seed
    }

    /// Adds the mask, from block `first_block` on, to `vector`.
    pub fn add_mask(&self, ring: Ring, first_block: u32, vector: &mut [u8]) {
        let mut block = Block::default();
        for (offset, part) in vector.chunks_mut(BLOCK).enumerate() {
            wire::copy(block.bytes_mut(), part);
            self.add_block(ring, first_block.wrapping_add(offset as u32), &mut block);
            wire::copy(part, block.bytes());
        }
    }

    /// Adds block `index` of the mask to `sum`.
    #[inline(always)]
    pub(crate) fn add_block(&self, ring: Ring, index: u32, sum: &mut Block) {
        match ring {
            Ring::Z32 => sum.add_keystream(self, &[0; 3], index),
            _ => self.add_block_apart(ring == Ring::Z16, index, sum),
        }
    }

    #[inline(never)]
    fn add_block_apart(&self, narrow: bool, index: u32, sum: &mut Block) {
        let mut mask = Block::default();
        mask.add_keystream(self, &[0; 3], index);
        if narrow { Ring::Z16 } else { Ring::Z64 }.add(sum.bytes_mut(), mask.bytes());
    }

    /// The mask, word by word.
    pub(crate) fn into_words<W: Word>(self) -> impl Iterator<Item = Element<W>> {
        let (mut block, mut next_block, mut at) = (Block::default(), 0, 0);
        core::iter::repeat_with(move || {
            if at == 0 {
                self.write_block(next_block, &mut block);
                next_block = next_block.wrapping_add(1);
            }
            let word = Element::at(block.bytes(), at);
            at = (at + 1) % (BLOCK / size_of::<W>());
            word
        })
    }

    /// A further seed: the start of block `index`. This seed must then mask nothing itself.
    pub(crate) fn derive(&self, index: u32) -> Self {
        let mut block = Block::default();
        self.write_block(index, &mut block);
        Self(block.key())
    }

    pub(crate) fn write_block(&self, index: u32, block: &mut Block) {
        block.set_to_keystream(self, &[0; 3], index);
    }
}

/// A block of secret bytes, aligned so that a small CPU can work on whole words.
#[derive(Default)]
pub(crate) struct Block([u32; BLOCK / 4]);

impl Block {
    #[inline(always)]
    pub fn bytes(&self) -> &[u8; BLOCK] {
        bytemuck::must_cast_ref(&self.0)
    }

    #[inline(always)]
    pub fn bytes_mut(&mut self) -> &mut [u8; BLOCK] {
        bytemuck::must_cast_mut(&mut self.0)
    }

    #[inline(always)]
    pub fn words_mut(&mut self) -> &mut [[u8; 4]] {
        self.bytes_mut().as_chunks_mut().0
    }

    #[inline(always)]
    pub fn words(&self) -> &[u32; BLOCK / 4] {
        &self.0
    }

    /// Its first 32 bytes.
    #[inline(always)]
    pub fn key(&self) -> [u8; 32] {
        self.bytes().as_chunks().0[0]
    }

    pub fn set_to_keystream(&mut self, key: &Seed, nonce: &[u32; 3], index: u32) {
        self.zeroize();
        self.add_keystream(key, nonce, index);
    }

    /// Adds a block of ChaCha20 in the 32-bit ring.
    #[inline(always)]
    pub fn add_keystream(&mut self, key: &Seed, nonce: &[u32; 3], index: u32) {
        // A seed is aligned, so this never fails.
        let key = bytemuck::cast_ref(&key.0);
        hushsum_keystream::add(&mut self.0, key, nonce, index);
    }

    #[inline(never)]
    fn zeroize(&mut self) {
        self.0.zeroize();
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.zeroize();
    }
}
