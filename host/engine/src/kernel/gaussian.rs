//! An exact sampler of the discrete Gaussian, whose time does not depend on what it returns, but for
//! one draw in 2^39.
//!
//! A draw proposes the magnitude `k * width + j`, where `k` has probability `2^-(k + 1)` and `j` is
//! uniform below `width`. It is kept with probability `2^k * exp(-magnitude^2 / (2 * sigma^2))`,
//! which is at most 1, and gets a random sign; minus zero is thrown away.
//!
//! To keep a draw, a uniform real number must lie below that probability. Floats settle this without
//! a branch unless the two are within [`MARGIN`], and then integers of any length do. So no float's
//! rounding reaches the result, and there is no cut in the tails.

use num_bigint::BigUint;
use rand::Rng;

/// Eight times the worst error of [`Gaussian::chance`], or more.
const MARGIN: u64 = 1 << (UNIT_BITS - 40);

/// The first bits of the uniform number, and the fractional bits of a chance.
const UNIT_BITS: u32 = 62;

#[derive(Clone, Copy)]
pub struct Gaussian {
    sigma: u32,
    /// `width` is a power of two, and at least `sigma * sqrt(2 ln 2)`.
    width_bits: u32,
    inverse_of_twice_the_variance: f64,
}

impl Gaussian {
    /// `sigma` is not 0.
    pub fn new(sigma: u32) -> Self {
        let width_bits = (u64::from(sigma) * 118).div_ceil(100).next_power_of_two().ilog2();
        Self { sigma, width_bits, inverse_of_twice_the_variance: 0.5 / f64::from(sigma).powi(2) }
    }

    /// Adds a sample to each word of the 32-bit ring.
    pub fn add_to(&self, words: &mut [[u8; 4]], rng: &mut impl Rng) {
        let mut done = 0;
        while let Some(word) = words.get_mut(done) {
            let mut doublings = 0;
            // This repeats once in 2^64.
            let bits = loop {
                match rng.next_u64() {
                    0 => doublings += 64,
                    bits => break bits,
                }
            };
            let draw = self.draw(doublings, [bits, rng.next_u64(), rng.next_u64()]);
            let is_kept = match draw.is_close {
                false => draw.is_below,
                true => self.is_below_vartime(&draw, rng),
            } & !draw.is_minus_zero;
            let kept = draw.sample & u32::from(is_kept).wrapping_neg();
            *word = u32::from_le_bytes(*word).wrapping_add(kept).to_le_bytes();
            done += usize::from(is_kept);
        }
    }

    /// All of a draw that depends on its value, without a branch. `geometric` is not 0.
    #[inline(always)]
    pub(super) fn draw(&self, doublings: u64, [geometric, place, uniform]: [u64; 3]) -> Draw {
        let k = doublings.wrapping_add(geometric.trailing_zeros().into());
        let magnitude = k << self.width_bits | place & ((1 << self.width_bits) - 1);
        let (is_negative, uniform) = (place >> 63 == 1, uniform >> (64 - UNIT_BITS));
        let (chance, negative) = (self.chance(k, magnitude), u32::from(is_negative).wrapping_neg());
        // The window wraps around, so that it is equally likely for every value.
        let into_window = uniform.wrapping_sub(chance).wrapping_add(MARGIN) % (1 << UNIT_BITS);
        Draw {
            k,
            magnitude,
            uniform,
            sample: (magnitude as u32 ^ negative).wrapping_sub(negative),
            is_minus_zero: is_negative & (magnitude == 0),
            is_below: uniform < chance,
            is_close: into_window < 2 * MARGIN,
        }
    }

    /// About `2^k * exp(-magnitude^2 / (2 * sigma^2))`.
    #[inline(always)]
    fn chance(&self, k: u64, magnitude: u64) -> u64 {
        const INVERSES: [f64; 12] = {
            let (mut inverses, mut i) = ([1.0; _], 1);
            while i < inverses.len() {
                inverses[i] = inverses[i - 1] / i as f64;
                i += 1;
            }
            inverses
        };
        let (k, magnitude) = (k as i64 as f64, magnitude as i64 as f64);
        let exponent =
            magnitude * magnitude * self.inverse_of_twice_the_variance - k * std::f64::consts::LN_2;
        // Beyond 48 the chance is under 2^-69. As integers, positive floats keep their order.
        let exponent =
            f64::from_bits((exponent.to_bits() as i64).min(48f64.to_bits() as i64) as u64);
        // exp(-x) = exp(-x / 64)^64, and the series is far more exact wherever the result is not tiny.
        let small = exponent / -64.0;
        let root = INVERSES.iter().rfold(0.0, |sum, inverse| sum * small + inverse);
        let chance = (0..6).fold(root, |power, _| power * power);
        // Adding 2 puts the chance into the fraction's bits, with no conversion that could branch.
        ((chance + 2.0).to_bits() - 2f64.to_bits()) << (UNIT_BITS - 51)
    }

    /// Whether `uniform * exp(x) < 2^k`, for `x = magnitude^2 / (2 * sigma^2)`. Each turn takes one more
    /// term of the series and one more word of the uniform number, until their bounds agree.
    #[cold]
    fn is_below_vartime(&self, draw: &Draw, rng: &mut impl Rng) -> bool {
        let (top, bottom) =
            (BigUint::from(draw.magnitude).pow(2), BigUint::from(self.sigma).pow(2) * 2u8);
        let (mut uniform, mut bits) = (BigUint::from(draw.uniform), u64::from(UNIT_BITS));
        let [mut term, mut sum, mut denominator] = [1u8; 3].map(BigUint::from);
        for n in 1u64.. {
            let divisor = &bottom * n;
            term *= &top;
            sum = sum * &divisor + &term;
            denominator *= &divisor;
            let limit = &denominator << (bits + draw.k);
            if &uniform * &sum >= limit {
                return false;
            }
            // Once each term is under half the last, all later ones add up to less than this one.
            if &top * 2u8 <= divisor && (&uniform + 1u8) * (&sum + &term) <= limit {
                break;
            }
            (uniform, bits) = (uniform << 32u8 | BigUint::from(rng.next_u32()), bits + 32);
        }
        true
    }
}

pub(super) struct Draw {
    k: u64,
    magnitude: u64,
    uniform: u64,
    sample: u32,
    is_minus_zero: bool,
    is_below: bool,
    /// If so, `is_below` may be wrong.
    is_close: bool,
}

#[cfg(test)]
mod tests {
    use rand::rngs::ChaCha8Rng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn samples(sigma: u32, count: usize) -> Vec<i32> {
        let mut words = vec![[0; 4]; count];
        Gaussian::new(sigma).add_to(&mut words, &mut ChaCha8Rng::seed_from_u64(sigma.into()));
        words.into_iter().map(i32::from_le_bytes).collect()
    }

    /// Pearson's statistic against `weight`, in standard deviations above its mean.
    fn misfit(samples: &[i32], sigma: u32, weight: impl Fn(f64) -> f64) -> f64 {
        let (reach, bin_width) = (12 * sigma as i32, (sigma as i32 / 16).max(1));
        let edge = 4 * sigma as i32;
        let bin = |x: i32| ((x.clamp(-edge, edge) + edge) / bin_width) as usize;
        let mut bins = vec![(0.0, 0.0); bin(edge) + 1];
        let total: f64 = (-reach..=reach).map(|x| weight(x.into())).sum();
        (-reach..=reach)
            .for_each(|x| bins[bin(x)].0 += weight(x.into()) / total * samples.len() as f64);
        samples.iter().for_each(|&x| bins[bin(x)].1 += 1.0);
        let statistic: f64 =
            bins.iter().map(|(expected, seen)| (seen - expected).powi(2) / expected).sum();
        let freedom = (bins.len() - 1) as f64;
        (statistic - freedom) / (2.0 * freedom).sqrt()
    }

    #[test]
    fn samples_fit_the_exact_distribution_and_not_one_that_is_close() {
        for sigma in [1, 2, 3, 7, 27, 28, 1000, 100_003] {
            let samples = samples(sigma, 1_000_000);
            let gaussian = |sigma: f64| move |x: f64| (-x * x / (2.0 * sigma * sigma)).exp();
            assert!(misfit(&samples, sigma, gaussian(sigma.into())) < 4.5, "{sigma}");
            assert!(misfit(&samples, sigma, gaussian(1.015 * f64::from(sigma))) > 10.0, "{sigma}");
        }
        let rounded =
            |x: f64| libm::erf((x + 0.5) / 2f64.sqrt()) - libm::erf((x - 0.5) / 2f64.sqrt());
        assert!(misfit(&samples(1, 1_000_000), 1, rounded) > 10.0);
    }

    #[test]
    fn the_widest_noise_has_its_variance_and_every_low_bit() {
        let (sigma, count) = (150_000_000, 200_000);
        let samples = samples(sigma, count);
        let variance = samples.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>() / count as f64;
        assert!((variance.sqrt() / f64::from(sigma) - 1.0).abs() < 0.01);
        for bit in 0..24 {
            let ones = samples.iter().filter(|&&x| x >> bit & 1 == 1).count();
            assert!(ones.abs_diff(count / 2) < 1000, "{bit}");
        }
    }

    #[test]
    fn floats_are_within_an_eighth_of_the_margin_of_the_exact_chance() {
        let rng = &mut ChaCha8Rng::seed_from_u64(1);
        for _ in 0..4000 {
            let gaussian = Gaussian::new((rng.random::<u32>() >> rng.random_range(0..32)).max(1));
            let k = rng.random_range(0..64) >> rng.random_range(0..7);
            let place = [rng.random(), 0, u64::MAX][rng.random_range(0..3)];
            let draw = || gaussian.draw(0, [1 << k, place, 0]);
            let chance = gaussian.chance(k, draw().magnitude);
            if let Some(uniform) = chance.checked_sub(MARGIN / 8) {
                assert!(gaussian.is_below_vartime(&Draw { uniform, ..draw() }, rng));
            }
            assert!(
                !gaussian.is_below_vartime(&Draw { uniform: chance + MARGIN / 8, ..draw() }, rng)
            );
        }
    }

    #[test]
    fn a_close_call_is_settled_by_later_bits() {
        // 2^62 * exp(-1/2) is this, and 0.959 more.
        const WHOLE: u64 = 2_797_128_963_144_291_324;
        let (gaussian, rng) = (Gaussian::new(1), &mut ChaCha8Rng::seed_from_u64(1));
        let mut below = |uniform: u64| {
            let draw = gaussian.draw(0, [1, 1, uniform << 2]);
            assert!(draw.is_close && draw.magnitude == 1);
            (0..2000).filter(|_| gaussian.is_below_vartime(&draw, rng)).count()
        };
        assert_eq!([below(WHOLE - 1), below(WHOLE + 1)], [2000, 0]);
        assert!(below(WHOLE).abs_diff(1919) < 80);
    }
}
