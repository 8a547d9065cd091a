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

/// So many `rows` of random sums, a multiple of 4, for each `block` of `values`. Their terms are added or subtracted if it is `signed`,
/// and otherwise added or left out.
pub fn project(
    values: &[Wide],
    [block, rows]: [usize; 2],
    signed: bool,
    seed: &Seed,
    kernels: &Kernels,
) -> SecretWords {
    let choices = random(kernels, seed, block);
    let mut result = SecretWords::zeros(2 * rows * values.len().div_ceil(block));
    let mut groups = SecretWords::zeros(2 * 16);
    let groups = Wide::all_mut(&mut groups);
    for (sums, values) in
        Wide::all_mut(&mut result).chunks_exact_mut(rows).zip(values.chunks(block))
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

/// What rounding has taken from a value, in 64ths of a unit and away from 0. A twin puts a multiple of it back,
/// so errors that lean one way add up there as they do in the real run.
pub fn rounded_off(units: f64) -> i64 {
    let rest = 64.0 * (units - nearest(units) as f64);
    rest as i64 + i64::from(rest > rest as i64 as f64) - i64::from(rest < rest as i64 as f64)
}

/// With ties to even. The library's own is a slow call with branches on many CPUs.
pub fn nearest(units: f64) -> i64 {
    let (whole, is_odd) = (units as i64, units as i64 & 1 == 1);
    let rest = units - whole as f64;
    let moves = |rest: f64| i64::from((rest > 0.5) | (rest == 0.5) & is_odd);
    whole.wrapping_add(moves(rest) - moves(-rest))
}

/// Adds noise times `sign`, which is 1 or -1.
pub fn jitter(words: &mut [u64], rounded: Rounded<'_>, sign: i64, seed: &Seed, kernels: &Kernels) {
    let random = random(kernels, seed, words.len().div_ceil(8));
    for (place, (word, &byte)) in words.iter_mut().zip(random.bytes()).enumerate() {
        let (share, noise) = match rounded {
            Rounded::If(flag) => (
                flag,
                (NOISE / 2 + u64::from(byte) % NOISE) as i64 * (1 - 2 * i64::from(byte >> 7)),
            ),
            Rounded::Off(rests) => (rests[place], 1 + i64::from(byte) % 7),
        };
        *word = word.wrapping_add(share.wrapping_mul((sign * noise) as u64));
    }
}

/// Shares of what is known about a tensor's rounding.
#[derive(Clone, Copy)]
pub enum Rounded<'a> {
    /// A flag for all values. Their noise has a random sign, and is never near 0.
    If(u64),
    /// What was [`rounded_off`] each.
    Off(&'a [u64]),
}
