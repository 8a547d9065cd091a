//! AES-256 in counter mode, fused with ring addition.
//!
//! In a *run* of 256 counters only the last byte changes. The first round spreads that byte over one column,
//! which no other byte of a counter below 2^40 reaches. So the state after two rounds is the exclusive or of
//! a part that depends on that byte and a part that depends on the run. Each part is worked out once, which
//! leaves 12 of the 14 rounds.

use hushsum_core::mask::{BLOCK, Cipher, Seed};
use hushsum_core::ring::Ring;
use zeroize::{Zeroize, Zeroizing};

use super::mask::Mask;
use super::simd::{MAX_BYTES, Vector};

/// The bytes of mask in a run.
pub const RUN: usize = 256 * 16;

/// The vectors in a tile: enough to hide the latency of a round.
const STATES: usize = 8;

const FIRST_COUNTERS: [u8; RUN] = {
    let (mut bytes, mut counter) = ([0; RUN], 0);
    while counter < 256 {
        bytes[16 * counter + 15] = counter as u8;
        counter += 1;
    }
    bytes
};

/// A vector with an AES state in every 16 bytes.
pub trait AesVector: Vector {
    fn splat_state(state: [u8; 16]) -> Self;
    /// `SubBytes`, `ShiftRows`, `MixColumns` and `AddRoundKey`.
    fn round(self, key: Self) -> Self;
    /// The same without `MixColumns`.
    fn last_round(self, key: Self) -> Self;
}

type RoundKeys<V> = [V; 15];

#[repr(align(64))]
struct Scratch {
    /// The first run after two rounds, and room for a tile that starts near its end.
    states: [u8; RUN + STATES * MAX_BYTES],
    short_tile: [u8; STATES * MAX_BYTES],
}

impl Drop for Scratch {
    fn drop(&mut self) {
        bytemuck::cast_slice_mut::<_, u64>(&mut self.states).zeroize();
        bytemuck::cast_slice_mut::<_, u64>(&mut self.short_tile).zeroize();
    }
}

impl Mask<'_> {
    pub fn aes_without_simd(self) {
        for seed in self.seeds {
            Cipher::Aes.add_mask(seed, self.ring, self.first_block, self.vector);
        }
    }

    #[inline(always)]
    pub fn aes<V: AesVector>(self) {
        // A copy for each ring, so that the inner loop does not test it.
        match self.ring {
            Ring::Z16 => self.runs::<V>(Ring::Z16),
            Ring::Z32 => self.runs::<V>(Ring::Z32),
            Ring::Z64 => self.runs::<V>(Ring::Z64),
        }
    }

    #[inline(always)]
    fn runs<V: AesVector>(self, ring: Ring) {
        let (scratch, tile_len) =
            (&mut Scratch { states: [0; _], short_tile: [0; _] }, STATES * V::BYTES);
        for seed in self.seeds {
            let keys = round_keys::<V>(seed);
            let states = scratch.states.chunks_exact_mut(V::BYTES);
            for (counters, state) in FIRST_COUNTERS.chunks_exact(V::BYTES).zip(states) {
                two_rounds(V::load(counters), &keys).store(state);
            }
            let origin = two_rounds(V::splat32(0), &keys);

            let (mut at, mut rest) =
                (u64::from(self.first_block) * BLOCK as u64, &mut *self.vector);
            while !rest.is_empty() {
                let (run, skipped) = (at / RUN as u64, (at % RUN as u64) as usize);
                let piece;
                (piece, rest) = rest.split_at_mut(rest.len().min(RUN - skipped));
                at += piece.len() as u64;

                let counter = V::splat_state((u128::from(run) << 8).to_be_bytes());
                let change = two_rounds(counter, &keys).xor(origin);
                let (mut tiles, mut states) =
                    (piece.chunks_exact_mut(tile_len), &scratch.states[skipped..]);
                for tile in &mut tiles {
                    add(ring, tile, finish(states, change, &keys));
                    states = &states[tile_len..];
                }
                let short = tiles.into_remainder();
                if !short.is_empty() {
                    let masks = scratch.short_tile.chunks_exact_mut(V::BYTES);
                    for (mask, bytes) in finish(states, change, &keys).into_iter().zip(masks) {
                        mask.store(bytes);
                    }
                    ring.add(short, &scratch.short_tile);
                }
            }
        }
    }
}

/// The key expansion of FIPS 197, on little-endian words.
#[inline(always)]
fn round_keys<V: AesVector>(seed: &Seed) -> RoundKeys<V> {
    let mut words = Zeroizing::new(bytemuck::must_cast::<_, [[u32; 4]; 2]>(*seed.expose()));
    let mut keys = [V::splat32(0); 15];
    for (round, key) in keys.iter_mut().enumerate() {
        if round >= 2 {
            let mut carry = substitute::<V>(words[1 - round % 2][3]);
            if round % 2 == 0 {
                carry = carry.rotate_right(8) ^ 1 << (round / 2 - 1);
            }
            for word in &mut words[round % 2] {
                *word ^= carry;
                carry = *word;
            }
        }
        *key = V::splat_state(bytemuck::must_cast(words[round % 2]));
    }
    keys
}

/// `SubWord`, without a table: `ShiftRows` does not change a state whose columns are equal.
#[inline(always)]
fn substitute<V: AesVector>(word: u32) -> u32 {
    let mut bytes = [0; MAX_BYTES];
    V::splat32(word).last_round(V::splat32(0)).store(&mut bytes);
    u32::from_le_bytes(bytes.as_chunks().0[0])
}

#[inline(always)]
fn two_rounds<V: AesVector>(counters: V, keys: &RoundKeys<V>) -> V {
    counters.xor(keys[0]).round(keys[1]).round(keys[2])
}

/// A tile of mask, from the `states` of the first run and the `change` that makes them this run's.
#[inline(always)]
fn finish<V: AesVector>(states: &[u8], change: V, keys: &RoundKeys<V>) -> [V; STATES] {
    let (states, mut tile) = (&states[..STATES * V::BYTES], [change; STATES]);
    for (i, state) in tile.iter_mut().enumerate() {
        *state = state.xor(V::load(&states[i * V::BYTES..]));
    }
    // Unrolled for x86, LLVM would take one state through all its rounds before the next, which costs a fifth.
    let last = if cfg!(target_arch = "x86_64") { std::hint::black_box(14) } else { 14 };
    for &key in &keys[3..last] {
        for state in &mut tile {
            *state = state.round(key);
        }
    }
    for state in &mut tile {
        *state = state.last_round(keys[14]);
    }
    tile
}

#[inline(always)]
fn add<V: Vector>(ring: Ring, tile: &mut [u8], masks: [V; STATES]) {
    for (i, &mask) in masks.iter().enumerate() {
        let sum = &mut tile[i * V::BYTES..];
        V::load(sum).add_in(ring, mask).store(sum);
    }
}
