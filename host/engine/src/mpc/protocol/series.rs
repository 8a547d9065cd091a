//! A sum of sines and cosines of a shared angle, in one round. Any smooth curve is close to such a sum.
//!
//! The parties open `c = x + r`, and the dealer shares `cos(k r)` and `sin(k r)`. By the formulas for the
//! difference of two angles, `cos(k x)` and `sin(k x)` are linear in those. A word is a whole turn.

use serde::{Deserialize, Serialize};

use super::{Corrections, Randomness, Step};
use crate::kernel::SecretWords;
use crate::mpc::Error;
use crate::mpc::exchange::Opening;

const MASK: u32 = 0;
const WAVES: u32 = 1;

const MAX_TERMS: usize = 32;
/// The values that are worked on at once, and that the compiler can take side by side.
const CHUNK: usize = 512;
const LANES: usize = 8;

type Lanes = [f64; LANES];

#[derive(Clone, Serialize, Deserialize)]
pub struct Series {
    pub len: usize,
    /// The factors of `cos(k x)` and `sin(k x)`, from `k = 1` on.
    pub terms: Vec<[i64; 2]>,
}

impl Series {
    /// The fractional bits of a factor and of a dealt wave. The result has twice as many.
    pub const BITS: u8 = 30;

    pub(super) fn is_valid(&self) -> bool {
        (1..=MAX_TERMS).contains(&self.terms.len())
            && self.len.saturating_mul(self.terms.len()) <= u32::MAX as usize
            && self.terms.as_flattened().iter().all(|factor| factor.unsigned_abs() < 1 << 40)
    }

    pub fn start<'a>(&'a self, mut x: SecretWords, randomness: Randomness<'a>) -> Step<'a> {
        randomness.stream(MASK).add_to(&mut x);
        Step::open([Opening::sum(x)], move |[mut opened], supply| {
            let (mut stream, width) = (randomness.stream(WAVES), 2 * self.terms.len());
            let mut dealt = SecretWords::zeros(width * opened.len().min(CHUNK));
            for opened in opened.chunks_mut(CHUNK) {
                supply.fill(&mut stream, &mut dealt[..width * opened.len()])?;
                for (opened, dealt) in opened.chunks_mut(LANES).zip(dealt.chunks(LANES * width)) {
                    let waves = waves(opened);
                    opened.fill(0);
                    for (k, (&[a, b], [cos, sin])) in self.terms.iter().zip(waves).enumerate() {
                        let (a, b) = (a as f64, b as f64);
                        let of_cos = rounded(lanes(|i| a * cos[i] + b * sin[i]));
                        let of_sin = rounded(lanes(|i| a * sin[i] - b * cos[i]));
                        for (i, (sum, dealt)) in
                            opened.iter_mut().zip(dealt.chunks_exact(width)).enumerate()
                        {
                            *sum = sum
                                .wrapping_add(of_cos[i].wrapping_mul(dealt[2 * k]))
                                .wrapping_add(of_sin[i].wrapping_mul(dealt[2 * k + 1]));
                        }
                    }
                }
            }
            Ok(Step::Done(opened))
        })
    }

    pub fn deal(
        &self,
        randomness: &Randomness<'_>,
        corrections: &mut Corrections<'_>,
    ) -> Result<(), Error> {
        let (mut masks, mut others) = (randomness.stream(MASK), randomness.others(WAVES));
        let (width, one) = (2 * self.terms.len(), f64::from(1 << Self::BITS));
        let mut dealt = SecretWords::zeros(width * self.len.min(CHUNK));
        for start in (0..self.len).step_by(CHUNK) {
            let masks = masks.take(CHUNK.min(self.len - start));
            let dealt = &mut dealt[..width * masks.len()];
            for (masks, dealt) in masks.chunks(LANES).zip(dealt.chunks_mut(LANES * width)) {
                for (k, wave) in waves(masks).take(self.terms.len()).enumerate() {
                    let [cos, sin] = wave.map(|part| rounded(lanes(|i| one * part[i])));
                    for (i, dealt) in dealt.chunks_exact_mut(width).enumerate() {
                        (dealt[2 * k], dealt[2 * k + 1]) = (cos[i], sin[i]);
                    }
                }
            }
            corrections.share(&mut others, dealt)?;
        }
        Ok(())
    }
}

#[inline(always)]
fn lanes(lane: impl Fn(usize) -> f64) -> Lanes {
    std::array::from_fn(lane)
}

/// The cosines and sines of 1, 2, 3 and more times the `angles`. All parties must get the same bits, and the
/// dealer's angles are secret. So it only adds and multiplies, which the library's functions do not promise.
#[inline(always)]
fn waves(angles: &[u64]) -> impl Iterator<Item = [Lanes; 2]> + use<> {
    const HALVINGS: u8 = 4;
    const UNIT: f64 = std::f64::consts::TAU / (1u64 << (53 + HALVINGS)) as f64;
    let small = lanes(|i| angles.get(i).map_or(0, |&angle| angle as i64 >> 11) as f64 * UNIT);
    let square = lanes(|i| small[i] * small[i]);
    let taylor = |divisors: [f64; 4]| {
        let step = |sum: Lanes, divisor: f64| lanes(|i| 1.0 - sum[i] * square[i] * divisor.recip());
        divisors.into_iter().fold([1.0; LANES], step)
    };
    let (cos, sin) = (taylor([56.0, 30.0, 12.0, 2.0]), taylor([72.0, 42.0, 20.0, 6.0]));
    let first =
        (0..HALVINGS).fold([cos, lanes(|i| sin[i] * small[i])], |wave, _| turned(wave, wave));
    std::iter::successors(Some(first), move |&wave| Some(turned(wave, first)))
}

/// The product of two complex numbers.
#[inline(always)]
fn turned([a, b]: [Lanes; 2], [c, d]: [Lanes; 2]) -> [Lanes; 2] {
    [lanes(|i| a[i] * c[i] - b[i] * d[i]), lanes(|i| a[i] * d[i] + b[i] * c[i])]
}

/// The nearest integers, with ties to even, for magnitudes under 2^51.
#[inline(always)]
fn rounded(values: Lanes) -> [u64; LANES] {
    // Beside this, a float has no bits left for a fraction.
    const LARGE: f64 = (3u64 << 51) as f64;
    values.map(|x| (x + LARGE).to_bits().wrapping_sub(LARGE.to_bits()))
}
