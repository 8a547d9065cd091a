//! Masks: a seed's ChaCha20 keystream (RFC 8439, zero nonce, from block 0) as ring words.

use chacha20::cipher::StreamCipherCore;
use chacha20::variants::Ietf;
use chacha20::{ChaChaCore, KeyIvInit, R20};
use rand_core::CryptoRng;
use zeroize::Zeroizing;

use crate::ring::{Element, Ring, Word};
use crate::secret::secret;

/// The bytes in a block of keystream.
pub const BLOCK: usize = 64;

secret! {
    /// What a mask expands from. It must mask one vector only, of at most 256 GiB.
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
        let mut block = Zeroizing::new([0; BLOCK]);
        for (offset, part) in vector.chunks_mut(BLOCK).enumerate() {
            self.write_block(first_block.wrapping_add(offset as u32), &mut block);
            ring.add(part, &*block);
        }
    }

    /// The mask, word by word.
    pub(crate) fn into_words<W: Word>(self) -> impl Iterator<Item = Element<W>> {
        let (mut block, mut next_block, mut at) = (Zeroizing::new([0; BLOCK]), 0, BLOCK);
        core::iter::repeat_with(move || {
            if at == BLOCK {
                self.write_block(next_block, &mut block);
                (next_block, at) = (next_block.wrapping_add(1), 0);
            }
            at += size_of::<W>();
            Element::read(&block[at - size_of::<W>()..at])
        })
    }

    /// A further seed: the start of block `index`. This seed must then mask nothing itself.
    pub(crate) fn derive(&self, index: u32) -> Self {
        let mut block = Zeroizing::new([0; BLOCK]);
        self.write_block(index, &mut block);
        Self(core::array::from_fn(|i| block[i]))
    }

    pub(crate) fn write_block(&self, index: u32, block: &mut [u8; BLOCK]) {
        write_chacha_block(&self.0, &[0; 12], index, block);
    }
}

/// The cipher lives for one block only, so a report holds 32 bytes for each mask.
pub(crate) fn write_chacha_block(
    key: &[u8; 32],
    nonce: &[u8; 12],
    index: u32,
    block: &mut [u8; BLOCK],
) {
    let mut cipher = ChaChaCore::<R20, Ietf>::new(key.into(), nonce.into());
    cipher.set_block_pos(index);
    cipher.write_keystream_block(block.into());
}
