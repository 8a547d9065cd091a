//! What a party does to its own shares for the checks of a program.

use hushsum_core::mask::Seed;

use crate::kernel::{Kernels, SecretWords, Wide};

/// Each random sum misses a large value at most half of the time.
pub const ROWS: usize = 40;
/// Noise is about so many units, which is far above any rounding.
pub const NOISE: u64 = 128;

fn random(kernels: &Kernels, seed: &Seed, len: usize) -> SecretWords {
    let mut words = SecretWords::zeros(len);
    kernels.add_masks_from(std::slice::from_ref(seed), 0, &mut words);
    words
}

/// [`ROWS`] random sums for each `block` of `values`. Their terms are added or subtracted if it is `signed`,
/// and otherwise added or left out.
pub fn project(
    values: &[Wide],
    block: usize,
    signed: bool,
    seed: &Seed,
    kernels: &Kernels,
) -> SecretWords {
    let choices = random(kernels, seed, block);
    let mut result = SecretWords::zeros(2 * ROWS * values.len().div_ceil(block));
    let mut groups = SecretWords::zeros(2 * 16);
    let groups = Wide::all_mut(&mut groups);
    for (sums, values) in
        Wide::all_mut(&mut result).chunks_exact_mut(ROWS).zip(values.chunks(block))
    {
        // Values that four rows treat alike are added up first. The choices are public.
        for (first, sums) in (0..).step_by(4).zip(sums.chunks_exact_mut(4)) {
            groups.fill(Wide::default());
            for (value, choices) in values.iter().zip(choices.iter()) {
                let group = &mut groups[(choices >> first) as usize % 16];
                *group = group.plus(value.get());
            }
            for (row, sum) in sums.iter_mut().enumerate() {
                for (choices, group) in groups.iter().enumerate() {
                    match (choices >> row & 1 == 1, signed) {
                        (true, _) => *sum = sum.plus(group.get()),
                        (false, true) => *sum = sum.plus(group.get().wrapping_neg()),
                        (false, false) => (),
                    }
                }
            }
        }
    }
    result
}

/// Adds noise times `mask`, which has one word or one for each. The noise is never near 0, and `sign` is 1
/// or -1.
pub fn jitter(words: &mut [u64], mask: &[u64], sign: i64, seed: &Seed, kernels: &Kernels) {
    let random = random(kernels, seed, words.len().div_ceil(8));
    for ((word, &mask), &byte) in words.iter_mut().zip(mask.iter().cycle()).zip(random.bytes()) {
        let size = (NOISE / 2 + u64::from(byte) % NOISE) as i64;
        let noise = sign * size * (1 - 2 * i64::from(byte >> 7));
        *word = word.wrapping_add(mask.wrapping_mul(noise as u64));
    }
}
