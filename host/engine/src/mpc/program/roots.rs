//! Quotients, roots and logarithms.

use std::f64::consts::{LN_2, SQRT_2};

use super::fitting::{FINE, Fit};
use super::magnitude::Magnitude;
use super::{Operand, Shared};
use crate::mpc::Error;
use crate::mpc::protocol::Series;

const MANTISSAS: [f64; 2] = [0.25, 1.0];
const BITS: i32 = Series::BITS as i32;
/// Centres the logarithm of a mantissa.
const LOG_OFFSET: f64 = 0.75;

pub static QUARTER_RECIPROCAL: Fit = Fit::new(|m| 0.25 / m, MANTISSAS, 128, 11);
pub static HALF_INVERSE_ROOT: Fit = Fit::new(|m| 0.5 / libm::sqrt(m), MANTISSAS, 128, 9);
static ROOT: Fit = Fit::new(libm::sqrt, MANTISSAS, 128, 7);
static LOG: Fit = Fit::new(|m| libm::log(m) + LOG_OFFSET, MANTISSAS, 128, 9);

/// Each result is within 1e-7 of itself, for any input in range, and then rounded to the program's step. A value
/// for which the function is not defined ends the run with a [verdict](Error::is_verdict).
impl<'p> Shared<'p> {
    /// `1 / x`.
    pub fn reciprocal(self) -> Result<Self, Error> {
        let ([mantissas, power], frac_bits) = (self.inverse()?, i32::from(self.program.frac_bits));
        let y = mantissas
            .times_shifted("a reciprocal", power, 60 + BITS - 2 * frac_bits)?
            .confined()
            .without_gradient();
        Ok(y.flowing_to(self, [y], |gradient, [y]| 0.0 - ((gradient * y)? * y)?))
    }

    /// The quotient by a tensor that may be secret. The dividend is rounded once more, to the program's step.
    pub fn divide(self, divisor: impl Operand<'p>) -> Result<Self, Error> {
        let [x, divisor] = self.and(divisor)?;
        let inverse @ [mantissas, power] = divisor.inverse()?;
        let y = x.times_inverse(inverse)?.without_gradient();
        Ok(y.flowing_to(x, inverse, |gradient, inverse| gradient.times_inverse(inverse))
            .flowing_to(divisor, [mantissas, power, y], |gradient, [mantissas, power, y]| {
                0.0 - (gradient * y)?.times_inverse([mantissas, power])?
            }))
    }

    /// The square root.
    pub fn sqrt(self) -> Result<Self, Error> {
        let (x, program) = (self.for_curve()?, self.program);
        let (magnitude, is_positive) = (Magnitude::of(x)?, program.word(0)?.is_under(x)?);
        let (gain, bits) = halved(program.frac_bits.into());
        let (power, extra) = magnitude.root()?;
        let y = magnitude.through(&ROOT, gain)?.times_shifted(
            "a root",
            power.only_if(is_positive)?,
            BITS + extra - bits,
        )?;
        let y = y.defined_unless(x.is_under(program.word(0)?)?)?.without_gradient();
        Ok(y.flowing_to(self, [y], |gradient, [y]| gradient.divide((y * 2)?)))
    }

    /// `1 / sqrt(x)`.
    pub fn rsqrt(self) -> Result<Self, Error> {
        let x = self.for_curve()?;
        let (magnitude, (gain, bits)) =
            (Magnitude::of(x)?, halved(3 * i32::from(self.program.frac_bits)));
        let y = magnitude
            .inverse_root(gain, bits)?
            .confined()
            .defined_unless(x.is_not_positive()?)?
            .without_gradient();
        Ok(y.flowing_to(self, [y], |gradient, [y]| (((gradient * y)? * y)? * y)? * -0.5))
    }

    /// The natural logarithm, to within 1e-7.
    pub fn log(self) -> Result<Self, Error> {
        let x = self.for_curve()?;
        let y = x
            .log_at(self.program.frac_bits)?
            .edit(|node| node.what = "a logarithm")
            .defined_unless(x.is_not_positive()?)?;
        Ok(y.flowing_to(self, [self], |gradient, [x]| gradient.divide(x)))
    }

    /// The logarithm of words with `frac_bits`, at the program's precision.
    pub(super) fn log_at(self, frac_bits: u8) -> Result<Self, Error> {
        let (magnitude, own_bits) = (Magnitude::of(self)?, self.program.frac_bits);
        let top = self
            .constant(f64::from(2 * magnitude.digits - i32::from(frac_bits)) * LN_2 - LOG_OFFSET)?;
        let of_mantissas = magnitude.finely_through(&LOG, 1.0)?.coarsened(FINE - own_bits)?;
        of_mantissas.plus(top)?.minus(magnitude.moves(libm::ldexp(2.0 * LN_2, own_bits.into()))?)
    }

    /// `sqrt(x^2 + y^2)`, though the squares would vanish or overflow. For two zeros it is a few steps off.
    pub(in crate::mpc) fn hypot(self, other: Self) -> Result<Self, Error> {
        let sides = Self::stack(&[self.for_curve()?, other.for_curve()?])?;
        let magnitude = Magnitude::of(sides.wide_dot("a root", sides, &[0])?)?;
        let (power, extra) = magnitude.root()?;
        let y = magnitude.through(&ROOT, 1.0)?.times_shifted("a root", power, BITS + extra)?;
        y.confined().reshape(&self.shape())
    }

    /// Signed mantissas and powers of two, whose products are `2^90` divided by each word.
    fn inverse(self) -> Result<[Self; 2], Error> {
        let x = self.for_curve()?;
        let [relu, is_negative] = x.relu_and_sign()?;
        let size = relu.plus(relu)?.minus(x)?.bounded_by(x.units());
        let magnitude = Magnitude::of(size)?;
        let sizes = magnitude.through(&QUARTER_RECIPROCAL, 1.0)?;
        let mantissas =
            sizes.minus(sizes.scaled_by(2)?.only_if(is_negative)?)?.bounded_by(sizes.units());
        Ok([
            mantissas
                .edit(|node| node.what = "a quotient")
                .defined_unless(size.is_not_positive()?)?,
            magnitude.raise(2)?,
        ])
    }

    fn times_inverse(self, [mantissas, power]: [Self; 2]) -> Result<Self, Error> {
        let scaled = self.for_curve()?.times_shifted("a quotient", mantissas, BITS)?;
        Ok(scaled
            .times_shifted("a quotient", power, 60 - i32::from(self.program.frac_bits))?
            .confined())
    }

    fn is_not_positive(self) -> Result<Self, Error> {
        self.is_under(self.program.word(1)?)
    }
}

impl<'p> Magnitude<'p> {
    /// `gain * 2^bits`, divided by the value's root. Its range is left to be checked.
    pub(super) fn inverse_root(&self, gain: f64, bits: i32) -> Result<Shared<'p>, Error> {
        self.through(&HALF_INVERSE_ROOT, gain)?.times_shifted(
            "an inverse root",
            self.raise(1)?,
            self.digits + BITS - 1 - bits,
        )
    }
}

/// `2^(bits / 2)` as a gain and a whole number of bits.
fn halved(bits: i32) -> (f64, i32) {
    (if bits % 2 == 0 { 1.0 } else { SQRT_2 }, bits / 2)
}
