//! A positive word or wide value as a mantissa from 1/4 to 1 and a secret power of 4.
//!
//! Newton's iteration would go astray out of its range, and nobody would see it. With the mantissa, a root or a
//! reciprocal is as precise for any size of value.

use super::Shared;
use super::fitting::Fit;
use crate::mpc::Error;
use crate::mpc::fixed::SAFE_RANGE;
use crate::mpc::protocol::Series;

/// A word has so many digits in base 4.
const DIGITS: usize = 31;
/// A wide value is looked at through words that lie so many digits apart.
const WINDOW: usize = 16;
/// Up to so many values are compared with all powers at once. More take three stages, which send a third as much.
const FEW: usize = 512;

/// The value is `mantissa * 4^(digits - E)`, where `E` is how many digits it has been moved up.
pub struct Magnitude<'p> {
    /// With 62 fractional bits.
    mantissas: Shared<'p>,
    pub digits: i32,
    /// How many digits of those the value can have.
    most_digits: i32,
    /// Flags along a first axis, each of which adds so many digits to `E`.
    stages: Vec<(Shared<'p>, usize)>,
}

impl<'p> Magnitude<'p> {
    /// For 0, the mantissa is 0 too, and any function of it is nonsense.
    pub fn of(x: Shared<'p>) -> Result<Self, Error> {
        let (program, most_digits) = (x.program, x.units().max(1).ilog(4) as usize + 1);
        let along_first = |len: usize| [&[len], &vec![1; x.shape().len()][..]].concat();
        let (mut mantissas, mut stages) = (x, Vec::new());
        let windows = most_digits.saturating_sub(DIGITS).div_ceil(WINDOW);
        if x.is_wide() {
            let window = |number: usize| {
                Ok::<_, Error>(x.shifted((2 * WINDOW * number) as u8)?.bounded_by(SAFE_RANGE - 1))
            };
            // A lower window has wrapped unless all above it are nearly empty.
            let mut flags: Vec<Shared<'p>> = Vec::new();
            mantissas = window(windows)?;
            for number in (1..=windows).rev() {
                let is_empty = window(number)?.is_under(program.word(1 << 29)?)?;
                let is_empty =
                    flags.last().map_or(Ok(is_empty), |&above| is_empty.only_if(above))?;
                let change = window(number - 1)?.minus(window(number)?)?.only_if(is_empty)?;
                mantissas = mantissas.plus(change)?.bounded_by(SAFE_RANGE - 1);
                flags.push(is_empty);
            }
            stages.extend(
                (windows != 0)
                    .then(|| Shared::stack(&flags))
                    .transpose()?
                    .map(|flags| (flags, WINDOW)),
            );
        }
        let mut left = DIGITS;
        while left > 1 {
            let stride = if x.values() <= FEW { 1 } else { left.div_ceil(4) };
            let count = left.div_ceil(stride) - 1;
            let powers = program.words(
                &along_first(count),
                (1..=count).map(|place| 1 << (2 * (DIGITS - place * stride))),
            )?;
            let flags = mantissas.is_under(powers)?;
            mantissas = mantissas
                .only_if(flags.pick(|place| 1 << (2 * stride * place))?)?
                .bounded_by(SAFE_RANGE - 1);
            stages.push((flags, stride));
            left = stride;
        }
        Ok(Self {
            mantissas,
            digits: (DIGITS + WINDOW * windows) as i32,
            most_digits: most_digits as i32,
            stages,
        })
    }

    /// `gain` times a function of the mantissas, with [`FINE`](super::fitting::FINE) fractional bits.
    pub fn finely_through(&self, fit: &Fit, gain: f64) -> Result<Shared<'p>, Error> {
        self.mantissas.through(fit, 2 * DIGITS as u8, gain)
    }

    /// The same with [`Series::BITS`].
    pub fn through(&self, fit: &Fit, gain: f64) -> Result<Shared<'p>, Error> {
        self.finely_through(fit, gain)?.coarsened(Series::BITS)
    }

    /// `2^(times * E)`, which must fit a word.
    pub fn raise(&self, times: usize) -> Result<Shared<'p>, Error> {
        let bits = (times as i32 * (self.digits - 1)).min(61);
        Ok(self.product(|stride, place, _| times * stride * place)?.bounded_by(1 << bits))
    }

    /// `2^(digits - E + extra)`, which is about the value's root; and `extra`.
    pub fn root(&self) -> Result<(Shared<'p>, i32), Error> {
        let most: usize = self.stages.iter().map(|(flags, stride)| flags.shape()[0] * stride).sum();
        let (power, extra) = (
            self.product(|stride, place, count| stride * (count - place))?,
            most as i32 - self.digits,
        );
        Ok((power.bounded_by(1 << (self.most_digits + extra).max(0)), extra))
    }

    /// `E` times `factor`, rounded.
    pub fn moves(&self, factor: f64) -> Result<Shared<'p>, Error> {
        let mut parts = self.stages.iter().map(|&(flags, stride)| {
            flags.pick(|place| libm::round((stride * place) as f64 * factor) as i64)
        });
        parts.try_fold(self.mantissas.program.word(0)?, |sum, part| sum.plus(part?))
    }

    /// Over all stages, of 2 to the `bits` of a stage's stride, of how many of its flags are set, and of their count.
    fn product(&self, bits: impl Fn(usize, usize, usize) -> usize) -> Result<Shared<'p>, Error> {
        let mut factors = self
            .stages
            .iter()
            .map(|&(flags, stride)| flags.pick(|place| 1 << bits(stride, place, flags.shape()[0])));
        let first = factors.next().expect("there is a stage")?;
        factors.try_fold(first, |product, factor| product.only_if(factor?))
    }
}
