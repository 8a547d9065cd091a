//! ChaCha20 fused with ring addition.
//!
//! Each lane of a vector works on its own block, so the words of a block lie across 16 vectors.
//! The sum over the seeds stays in that form, and is transposed once, at the end of a tile.

use hushsum_core::mask::{BLOCK, Seed};
use hushsum_core::ring::Ring;
use zeroize::Zeroizing;

use super::portable::Portable;
use super::simd::{Kernel, MAX_BYTES, Vector, WideVector};

/// A second state hides the latency of each step in the first.
const STATES: usize = 2;

/// The largest tile. Work that is cut at multiples of this wastes no keystream.
pub const MAX_TILE: usize = STATES * 16 * MAX_BYTES;

const CONSTANTS: [u32; 4] = [0x6170_7865, 0x3320_646e, 0x7962_2d32, 0x6b20_6574];

/// The numbers 0 to 15 as 32-bit lanes.
const LANE_NUMBERS: [u8; MAX_BYTES] = {
    let (mut bytes, mut lane) = ([0; MAX_BYTES], 0);
    while lane < MAX_BYTES / 4 {
        bytes[4 * lane] = lane as u8;
        lane += 1;
    }
    bytes
};

type State<V> = [V; 16];

/// The four words of a state that a quarter round mixes.
type Quarter = [usize; 4];

const COLUMNS: [Quarter; 4] = [[0, 4, 8, 12], [1, 5, 9, 13], [2, 6, 10, 14], [3, 7, 11, 15]];
const DIAGONALS: [Quarter; 4] = [[0, 5, 10, 15], [1, 6, 11, 12], [2, 7, 8, 13], [3, 4, 9, 14]];

/// Adds the mask of every seed, from `first_block` on, to `vector`.
pub struct Mask<'a> {
    pub ring: Ring,
    pub seeds: &'a [Seed],
    pub first_block: u32,
    pub vector: &'a mut [u8],
}

impl Kernel for Mask<'_> {
    type Output = ();

    #[inline(always)]
    fn simd<V: WideVector>(self) {
        self.run::<V>();
    }

    #[inline(always)]
    fn portable(self) {
        self.run::<Portable>();
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    fn basic_simd<V: Vector>(self) {
        self.run::<V>();
    }
}

impl Mask<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        // A copy for each ring, so that the inner loop does not test it.
        match self.ring {
            Ring::Z16 => self.tiles::<V>(Ring::Z16),
            Ring::Z32 => self.tiles::<V>(Ring::Z32),
            Ring::Z64 => self.tiles::<V>(Ring::Z64),
        }
    }

    #[inline(always)]
    fn tiles<V: Vector>(self, ring: Ring) {
        let Self { seeds, mut first_block, vector, .. } = self;
        let tile_len = STATES * 16 * V::BYTES;
        let mut masks = Zeroizing::new([0u64; MAX_TILE / 8]);
        let masks: &mut [u8] = bytemuck::cast_slice_mut(&mut *masks);
        for tile in vector.chunks_mut(tile_len) {
            let mut sums = [[V::splat32(0); 16]; STATES];
            for seed in seeds {
                let blocks = keystream::<V>(seed, first_block);
                accumulate(ring, &mut sums[0], &blocks[0]);
                accumulate(ring, &mut sums[1], &blocks[1]);
            }
            for (sum, masks) in sums.into_iter().zip(masks.chunks_exact_mut(16 * V::BYTES)) {
                for (words, bytes) in
                    transpose(ring, sum).iter().zip(masks.chunks_exact_mut(V::BYTES))
                {
                    words.store(bytes);
                }
            }
            ring.add(tile, masks);
            first_block = first_block.wrapping_add((tile_len / BLOCK) as u32);
        }
    }
}

/// Consecutive blocks of keystream, one in each lane of each state.
#[inline(always)]
fn keystream<V: Vector>(seed: &Seed, first_block: u32) -> [State<V>; STATES] {
    let mut input = [V::splat32(0); 16];
    for (word, constant) in input.iter_mut().zip(CONSTANTS) {
        *word = V::splat32(constant);
    }
    for (word, &key) in input[4..].iter_mut().zip(seed.expose().as_chunks().0) {
        *word = V::splat32(u32::from_le_bytes(key));
    }
    let mut inputs = [input; STATES];
    for (i, input) in inputs.iter_mut().enumerate() {
        let first = first_block.wrapping_add((i * V::BYTES / 4) as u32);
        input[12] = V::splat32(first).add32(V::load(&LANE_NUMBERS));
    }

    let mut states = inputs;
    // Outside the loop, the compiler sees that three columns are the same in every state.
    round(&mut states, COLUMNS);
    for _ in 0..9 {
        round(&mut states, DIAGONALS);
        round(&mut states, COLUMNS);
    }
    round(&mut states, DIAGONALS);
    for (state, input) in states.iter_mut().zip(&inputs) {
        for (word, &input) in state.iter_mut().zip(input) {
            *word = word.add32(input);
        }
    }
    states
}

/// One state's round follows the other's whole: the CPU overlaps them by itself, and a state
/// that does not fit in the registers is swapped once a round.
#[inline(always)]
fn round<V: Vector>(states: &mut [State<V>; STATES], quarters: [Quarter; 4]) {
    state_round(&mut states[0], quarters);
    state_round(&mut states[1], quarters);
}

#[inline(always)]
fn state_round<V: Vector>(x: &mut State<V>, quarters: [Quarter; 4]) {
    quarter_round(x, quarters[0]);
    quarter_round(x, quarters[1]);
    quarter_round(x, quarters[2]);
    quarter_round(x, quarters[3]);
}

#[inline(always)]
fn quarter_round<V: Vector>(x: &mut State<V>, [a, b, c, d]: Quarter) {
    x[a] = x[a].add32(x[b]);
    x[d] = x[d].xor(x[a]).rotate32::<16, 16>();
    x[c] = x[c].add32(x[d]);
    x[b] = x[b].xor(x[c]).rotate32::<12, 20>();
    x[a] = x[a].add32(x[b]);
    x[d] = x[d].xor(x[a]).rotate32::<8, 24>();
    x[c] = x[c].add32(x[d]);
    x[b] = x[b].xor(x[c]).rotate32::<7, 25>();
}

/// In the 64-bit ring, two words of a block must share a lane before they can be added. Then
/// `sum[i]` and `sum[i + 8]` hold the 64-bit word `i` of the first and second half of the blocks.
#[inline(always)]
fn accumulate<V: Vector>(ring: Ring, sum: &mut State<V>, blocks: &State<V>) {
    match ring {
        Ring::Z16 => {
            for i in 0..16 {
                sum[i] = sum[i].add16(blocks[i]);
            }
        }
        Ring::Z32 => {
            for i in 0..16 {
                sum[i] = sum[i].add32(blocks[i]);
            }
        }
        Ring::Z64 => {
            for i in 0..8 {
                let [first, second] = blocks[2 * i].zip32(blocks[2 * i + 1]);
                sum[i] = sum[i].add64(first);
                sum[i + 8] = sum[i + 8].add64(second);
            }
        }
    }
}

/// Puts the words in the order of the keystream. A perfect shuffle moves the top bit of each
/// word's index to the bottom, so one for each bit of the row number transposes the rows.
#[inline(always)]
fn transpose<V: Vector>(ring: Ring, mut rows: State<V>) -> State<V> {
    if ring == Ring::Z64 {
        for _ in 0..3 {
            let last = rows;
            for i in 0..4 {
                [rows[2 * i], rows[2 * i + 1]] = last[i].zip64(last[i + 4]);
                [rows[2 * i + 8], rows[2 * i + 9]] = last[i + 8].zip64(last[i + 12]);
            }
        }
    } else {
        for _ in 0..4 {
            let last = rows;
            for i in 0..8 {
                [rows[2 * i], rows[2 * i + 1]] = last[i].zip32(last[i + 8]);
            }
        }
    }
    rows
}
