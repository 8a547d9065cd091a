//! The way from ring words to masked and tagged bytes.

use super::keys::{SEGMENTS, VECTOR_MASK};
use super::packer::Packer;
use super::segment::Tagger;
use super::{Draft, NormCheck};
use crate::engines::Masker;
use crate::mask::{BLOCK, Block, Cipher, Seed};
use crate::ring::Ring;
use crate::{MAX_PARTIES, SELF_SCALING, wire};

/// Gathers words into a block, and lets none leave unmasked.
// A Cortex-M0 reaches only the first 128 bytes of a struct in one instruction.
#[repr(C)]
pub struct Output {
    ring: Ring,
    aggregators: u8,
    cipher: Cipher,
    /// A build with fixed scales has no room for it.
    packer: [Packer; SELF_SCALING as usize],
    /// It is dropped when it fails.
    pub engine: [Option<Masker>; SELF_SCALING as usize],
    filled: usize,
    index: u32,

    block: Block,
    tagger: Tagger,
    seeds: [Seed; MAX_PARTIES],
}

impl Output {
    /// It has no keys until it is started.
    #[inline(always)]
    pub fn new(draft: &Draft<'_>) -> Self {
        Self {
            ring: draft.task().fields().ring,
            cipher: draft.cipher,

            engine: [None; _],
            filled: 0,
            index: 0,
            aggregators: 0,
            packer: Default::default(),
            block: Block::default(),
            tagger: Tagger::new(draft.segment_size()),
            seeds: [const { Seed([0; _]) }; _],
        }
    }

    /// Derives the keys, and sends the header.
    #[inline(always)]
    pub fn start(&mut self, draft: &Draft<'_>, sink: &mut dyn FnMut(&[u8])) {
        self.aggregators = draft.aggregators();
        for (seed, index) in self.seeds.iter_mut().zip(0..self.aggregators) {
            draft.derive(index, &VECTOR_MASK, seed);
        }
        draft.derive(0, &SEGMENTS, &mut self.tagger.key.0);
        self.packer.iter_mut().for_each(|packer| packer.dropped = draft.task().dropped() as u8);
        draft.header().iter().for_each(|field| self.append(field, sink));
        self.flush(true, sink);
    }

    pub fn has_started(&self) -> bool {
        self.aggregators != 0
    }

    /// How many more words fit the block.
    pub fn room(&self) -> usize {
        (BLOCK - self.filled) >> self.word_shift()
    }

    /// The rest of the block, in the 32-bit ring.
    #[inline(always)]
    pub fn free_words(&mut self) -> &mut [[u8; 4]] {
        &mut self.block.words_mut()[self.filled % BLOCK / 4..]
    }

    /// Sets word number `index` of the rest of the block.
    #[inline(always)]
    pub fn set(&mut self, index: usize, word: u64) {
        let at = (self.filled + (index << self.word_shift())) % BLOCK;
        let block = self.block.bytes_mut();
        match self.ring {
            Ring::Z16 => block.as_chunks_mut().0[at / 2] = (word as u16).to_le_bytes(),
            Ring::Z32 => block.as_chunks_mut().0[at / 4] = (word as u32).to_le_bytes(),
            Ring::Z64 => block.as_chunks_mut().0[at / 8] = word.to_le_bytes(),
        }
    }

    /// Says that the next `count` words are trained values.
    #[inline(always)]
    pub fn mark_trained(&mut self, count: usize) {
        self.packer.iter_mut().for_each(|packer| packer.mark(self.filled / 4, count));
    }

    /// Takes the `count` words that have been set, and sends the block if it is full. A compact report gathers its
    /// bytes in `spare`.
    #[inline(never)]
    pub fn advance(
        &mut self,
        count: usize,
        norm: Option<&mut NormCheck>,
        spare: &mut Block,
        sink: &mut dyn FnMut(&[u8]),
    ) {
        if let Some(norm) = norm {
            self.free_words()
                .iter()
                .take(count)
                .for_each(|&word| norm.add(u32::from_le_bytes(word)));
        }
        self.filled += count << self.word_shift();
        if self.filled == BLOCK {
            self.mask();
            if !self.pack(spare, sink) {
                self.flush(false, sink);
            }
        }
    }

    /// Masks the vector's last block, and leaves its bytes to be sent with what follows.
    #[inline(always)]
    pub fn end_vector(&mut self, spare: &mut Block, sink: &mut dyn FnMut(&[u8])) {
        self.mask();
        if self.pack(spare, sink) {
            self.packer.iter().for_each(|packer| self.filled = packer.waiting());
            wire::copy(self.block.bytes_mut(), spare.bytes());
        }
    }

    /// Returns whether the report is compact, so that the masked block has gone to `spare`.
    #[cfg_attr(feature = "self-scaling", inline(never))]
    #[cfg_attr(not(feature = "self-scaling"), inline(always))]
    fn pack(&mut self, spare: &mut Block, sink: &mut dyn FnMut(&[u8])) -> bool {
        let Some(packer) = self.packer.first_mut().filter(|packer| packer.dropped != 0) else {
            return false;
        };
        packer.take(&self.block, core::mem::take(&mut self.filled), spare, &mut self.tagger, sink);
        true
    }

    /// Goes on in `ring`. If that is another, zeros fill the block.
    #[inline(never)]
    pub fn turn_to(&mut self, ring: Ring, spare: &mut Block, sink: &mut dyn FnMut(&[u8])) {
        while ring != self.ring && self.filled != 0 {
            self.put(0, spare, sink);
        }
        self.ring = ring;
    }

    /// Takes one word that no norm counts.
    #[inline(never)]
    pub fn put(&mut self, word: u32, spare: &mut Block, sink: &mut dyn FnMut(&[u8])) {
        self.set(0, word.into());
        self.advance(1, None, spare, sink);
    }

    fn word_shift(&self) -> usize {
        self.ring as usize + 1
    }

    /// Masks the block's words. Only the vector's last block may be short.
    #[inline(never)]
    fn mask(&mut self) {
        for seed in self.seeds.iter().take(self.aggregators.into()) {
            if let Some(Some(engine)) = self.engine.first() {
                if engine.add_block(seed, self.ring, self.index, &mut self.block) {
                    continue;
                }
                // The block is still hidden, by a mask that nobody will take off.
                self.engine = [None; _];
            }
            self.cipher.add_block(seed, self.ring, self.index, &mut self.block);
        }
        self.index += 1;
    }

    /// Takes bytes that need no mask, or have their own.
    #[inline(never)]
    pub fn append(&mut self, bytes: &[u8], sink: &mut dyn FnMut(&[u8])) {
        for &byte in bytes {
            if self.filled == BLOCK {
                self.flush(false, sink);
            }
            self.block.bytes_mut()[self.filled % BLOCK] = byte;
            self.filled += 1;
        }
    }

    /// Sends the block, which has been masked.
    #[inline(always)]
    pub fn flush(&mut self, last: bool, sink: &mut dyn FnMut(&[u8])) {
        self.tagger.write(&mut self.block, self.filled, last, sink);
        self.filled = 0;
    }
}
