//! Buffered linear Toeplitz noise (McMahan, Xu and Zhang, 2024), of which later rounds take most back.
//!
//! The noise of all rounds is `z` times the inverse of a matrix with `c[t - s]` in row `t` and column `s`, where
//! `c[0] = 1` and `c[t]` is the sum over the buffers of `weight * decay^(t - 1)`.

use serde::{Deserialize, Serialize};

/// A fourth would gain under 1%, and cost 8 bytes a value.
pub const BUFFERS: usize = 3;

/// A buffer's value has these, and room for the noise of the most rounds.
const FRACTION_BITS: u32 = 15;
const MOST_ROUNDS: u32 = 1 << 16;

/// The most turns times rounds, which is the work of the sensitivities.
const MOST_WORK: u64 = 1 << 24;

const ONE: f64 = (1u64 << 32) as f64;

/// Each buffer's decay and weight, in units of 2^-32. The default is independent noise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Correlation([[u32; 2]; BUFFERS]);

impl Correlation {
    pub fn is_none(&self) -> bool {
        *self == Self::default()
    }

    /// With weights of up to 1 in all, no coefficient exceeds the one before, which the proof needs.
    pub fn suits(&self, turns: u32, rounds: u32) -> bool {
        let weight = self.0.iter().map(|&[_, weight]| u64::from(weight)).sum::<u64>();
        let work = u64::from(turns) * u64::from(rounds);
        self.is_none() || (weight <= 1 << 32 && rounds <= MOST_ROUNDS && work <= MOST_WORK)
    }

    /// Each buffer's decay and weight.
    pub fn buffers(&self) -> [[f64; 2]; BUFFERS] {
        self.0.map(|buffer| buffer.map(|part| f64::from(part) / ONE))
    }

    /// The first column of the matrix, or with a `sign` of -1 that of its inverse.
    fn column(&self, sign: f64, rounds: u32) -> impl Iterator<Item = f64> + use<> {
        let (buffers, mut sums) = (self.buffers(), [0.0; BUFFERS]);
        (0..rounds).map(move |round| {
            let impulse = f64::from(round == 0);
            let past = sums.iter().zip(buffers).map(|(sum, [_, weight])| sum * weight).sum::<f64>();
            let value = impulse + sign * past;
            let input = if sign < 0.0 { value } else { impulse };
            sums.iter_mut().zip(buffers).for_each(|(sum, [decay, _])| *sum = decay * *sum + input);
            value
        })
    }

    /// For each number of turns from 1 on, how far updates of norm 1 can move all outputs together.
    pub fn sensitivities(&self, turns: u32, spacing: u32, rounds: u32) -> Vec<f64> {
        let (column, mut sum) =
            (Vec::from_iter(self.column(1.0, rounds)), vec![0.0; rounds as usize]);
        let add = |turn: u32| {
            let later = sum.iter_mut().skip(turn as usize * spacing as usize);
            later.zip(&column).for_each(|(sum, coefficient)| *sum += coefficient);
            norm(sum.iter().copied())
        };
        (0..turns).map(add).collect()
    }

    /// The most that integers add to a sensitivity, in ring units.
    pub fn rounding(&self, values: u32, rounds: u32) -> f64 {
        let each = 1.0 + f64::from(rounds) / f64::from(1 << FRACTION_BITS);
        if self.is_none() { 0.0 } else { each * (f64::from(values) * f64::from(rounds)).sqrt() }
    }

    /// How much larger than `z` the noise of one round is at most.
    pub fn gain(&self, rounds: u32) -> f64 {
        if self.is_none() { 1.0 } else { norm(self.column(-1.0, rounds)) }
    }

    /// What is left of `z` in the sums of the rounds so far, as a share of what would be left of independent noise.
    pub fn lasting(&self, rounds: u32) -> f64 {
        if self.is_none() {
            return 1.0;
        }
        let (mut total, rounds_left) = (0.0, (1..=rounds).rev().map(f64::from));
        let square = |(value, left): (f64, f64)| {
            total += value;
            total * total * left
        };
        let squares = self.column(-1.0, rounds).zip(rounds_left).map(square).sum::<f64>();
        (squares / (f64::from(rounds) * (f64::from(rounds) + 1.0) / 2.0)).sqrt()
    }

    /// The one that leaves the least noise, as far as a search along each parameter finds it.
    pub fn best(turns: u32, spacing: u32, rounds: u32) -> Self {
        // Each parameter is searched as its log-odds.
        let of = |odds: [f64; 2 * BUFFERS]| {
            let parts = odds.map(|odds| (ONE / (1.0 + (-odds).exp())) as u32);
            Self(std::array::from_fn(|buffer| [parts[2 * buffer], parts[2 * buffer + 1]]))
        };
        let error = |own: Self| match own.suits(turns, rounds) {
            true => own.error(turns, spacing, rounds),
            false => f64::INFINITY,
        };
        let reach = f64::from(spacing).ln();
        let mut odds = [reach, -2.5 - reach / 4.0, reach / 2.0, -2.0, -0.5, -1.5];
        let (mut least, mut step) = (error(of(odds)), 1.0);
        for _ in 0..SWEEPS {
            let before = least;
            for (index, sign) in (0..odds.len()).flat_map(|index| [(index, 1.0), (index, -1.0)]) {
                let mut tried = odds;
                tried[index] += sign * step;
                let own = error(of(tried));
                if own < least {
                    (least, odds) = (own, tried);
                }
            }
            step *= if least < before * (1.0 - 1e-4) { 1.0 } else { 0.5 };
        }
        if least.is_finite() { of(odds) } else { Self::default() }
    }

    /// The sensitivity of all turns, times the noise that lasts.
    fn error(&self, turns: u32, spacing: u32, rounds: u32) -> f64 {
        let mut sum = Vec::from_iter(self.column(1.0, rounds));
        (spacing as usize..sum.len()).for_each(|round| sum[round] += sum[round - spacing as usize]);
        let skipped = turns as usize * spacing as usize;
        (skipped..sum.len()).rev().for_each(|round| sum[round] -= sum[round - skipped]);
        norm(sum.into_iter()) * self.lasting(rounds)
    }

    /// Turns one value's `z` into its noise, which goes into its `buffers`. They first decay for `idle` rounds.
    pub fn step(&self, buffers: &mut [[u8; 8]; BUFFERS], idle: u32, z: i32) -> i32 {
        let times = |value: i64, factor: u32| i128::from(value).wrapping_mul(factor.into());
        let (mut sums, mut past) = (buffers.map(i64::from_le_bytes), 0i128);
        for (sum, [decay, weight]) in sums.iter_mut().zip(self.0) {
            (0..idle).for_each(|_| *sum = (times(*sum, decay) >> 32) as i64);
            past = past.wrapping_add(times(*sum, weight));
        }
        let half = 1 << (31 + FRACTION_BITS);
        let noise = z.wrapping_sub((past.wrapping_add(half) >> (32 + FRACTION_BITS)) as i32);
        for ((buffer, sum), [decay, _]) in buffers.iter_mut().zip(sums).zip(self.0) {
            let decayed = (times(sum, decay) >> 32) as i64;
            *buffer = decayed.wrapping_add(i64::from(noise) << FRACTION_BITS).to_le_bytes();
        }
        noise
    }
}

const SWEEPS: u32 = 40;

fn norm(values: impl Iterator<Item = f64>) -> f64 {
    values.map(|value| value * value).sum::<f64>().sqrt()
}

#[cfg(test)]
mod tests {
    use rand::rngs::ChaCha8Rng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn no_turns_that_are_allowed_move_the_outputs_further_than_the_first_ones() {
        let (own, rounds) = (Correlation::best(3, 4, 12), 12);
        let (column, most) =
            (Vec::from_iter(own.column(1.0, rounds)), own.sensitivities(3, 4, rounds));
        let mut found = [0f64; 3];
        for pattern in (1u32..1 << rounds).filter(|it| (1..4).all(|gap| it & it << gap == 0)) {
            let turns = |until: usize| (0..=until).filter(|turn| pattern >> turn & 1 != 0);
            let moved =
                norm((0..12).map(|round| turns(round).map(|turn| column[round - turn]).sum()));
            let slot = &mut found[pattern.count_ones() as usize - 1];
            *slot = slot.max(moved);
        }
        assert!(found.iter().zip(&most).all(|(found, most)| (found - most).abs() < 1e-12));
        assert!((own.error(3, 4, rounds) / own.lasting(rounds) - most[2]).abs() < 1e-12);
    }

    /// The step of the proof on which the rounding rests.
    #[test]
    fn integers_follow_the_matrix_to_within_the_rounding_also_over_idle_rounds() {
        let (rounds, rng) = (2000, &mut ChaCha8Rng::seed_from_u64(1));
        let own = Correlation::best(4, 500, rounds);
        let (column, mut buffers) = (Vec::from_iter(own.column(1.0, rounds)), [[0; 8]; BUFFERS]);
        let mut noises = Vec::new();
        while noises.len() < rounds as usize - 4 {
            let (idle, z) =
                (rng.random_range(0..4u32).saturating_sub(1), rng.random_range(-1 << 28..1 << 28));
            noises.extend((0..idle).map(|_| 0.0));
            noises.push(f64::from(own.step(&mut buffers, idle, z)));
            let exact = noises.iter().rev().zip(&column).map(|(noise, c)| noise * c).sum::<f64>();
            assert!(
                (-0.501..0.501 + 2000.0 / 32768.0).contains(&(exact - f64::from(z))),
                "{exact} {z}"
            );
        }
    }
}
