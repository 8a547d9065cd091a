//! What layer, batch, group, instance and RMS normalisation have in common.

use super::Shared;
use super::magnitude::Magnitude;
use super::node::Local;
use super::range::WIDE_RANGE;
use crate::mpc::Error;
use crate::mpc::algebra::ProductKind;
use crate::mpc::protocol::MAX_SHIFT;

const WHAT: &str = "a normalisation";

impl Shared<'_> {
    /// `(x - mean) / sqrt(variance + epsilon)`, with the mean and the variance over `axes`. Each result is within
    /// 2e-7 of itself and a step, while the deviation is under 100.
    pub fn standardise(
        self,
        axes: impl IntoIterator<Item = usize>,
        epsilon: f64,
    ) -> Result<Self, Error> {
        Ok(self.with_statistics(&self.falling_axes(axes)?, epsilon)?[0])
    }

    /// The same without taking the mean away: `x / sqrt(mean(x^2) + epsilon)`.
    pub fn normalise_rms(
        self,
        axes: impl IntoIterator<Item = usize>,
        epsilon: f64,
    ) -> Result<Self, Error> {
        let axes = self.falling_axes(axes)?;
        let [y, inverse, _] = self.for_curve()?.by_root_of_squares(&axes, epsilon)?;
        Ok(y.flowing_to(self, [y, inverse], move |gradient, [y, inverse]| {
            across(gradient, y, &axes)? * inverse
        }))
    }

    /// Standardised; and its mean and variance, which keep the `axes` with the size 1.
    pub(crate) fn with_statistics(self, axes: &[usize], epsilon: f64) -> Result<[Self; 3], Error> {
        let x = self.for_curve()?;
        if x.terms(axes) == 0 {
            return Err(Error::DivisionByZero);
        }
        let (mean, axes) = (x.mean_within(axes)?, axes.to_vec());
        let [y, inverse, variance] = (x - mean)?.by_root_of_squares(&axes, epsilon)?;
        let y = y.flowing_to(self, [y, inverse], move |gradient, [y, inverse]| {
            (across(gradient, y, &axes)? - gradient.encoded()?.mean_within(&axes)?)? * inverse
        });
        Ok([y, mean, variance])
    }

    /// Divided by the root of its mean square and `epsilon`; the inverse of that root; and the mean square.
    fn by_root_of_squares(self, axes: &[usize], epsilon: f64) -> Result<[Self; 3], Error> {
        let (program, count, frac_bits) =
            (self.program, self.terms(axes).max(1), i32::from(self.program.frac_bits));
        // The inverse must fit a word, and keep enough bits for larger deviations.
        let least = libm::ldexp(1.0, 16 - 2 * frac_bits);
        if !(least..=1.0).contains(&epsilon) {
            return Err(Error::Setting(format!(
                "with this bound, the epsilon of {WHAT} is {least:.1e} to 1, and not {epsilon:e}"
            )));
        }
        let x = self.held_to((WIDE_RANGE / 2 / count as u128).isqrt(), false);
        let squares = x.wide_dot(WHAT, x, axes)?;
        let (mantissa, exponent) = libm::frexp(libm::ldexp(epsilon * count as f64, 2 * frac_bits));
        let (low, high) = (exponent.min(62), (exponent - 62).max(0));
        let floor = program.word(libm::ldexp(mantissa, low) as i64)?;
        let floor = floor
            .local(Local::Extend, Vec::new(), floor.units())?
            .made_wide()
            .scaled_by(1 << high)?;

        let (gain, bits) = libm::frexp(libm::sqrt(count as f64));
        let finest = 60 - libm::frexp(libm::sqrt(epsilon).recip()).1;
        let inverse = Magnitude::of(squares.plus(floor)?)?
            .inverse_root(2.0 * gain, bits - 1 + frac_bits + finest)?;
        let inverse =
            Self { finer: (finest - frac_bits) as i8, ..inverse.bounded_by((1 << 60) + (1 << 50)) };
        let y = x.unconfined_product(WHAT, ProductKind::Elementwise, inverse)?;
        let y = y.tighten(((count.isqrt() + 2) as u128) << frac_bits);
        Ok([y, inverse, squares.as_mean(count)?])
    }

    /// From wide sums of so many products.
    fn as_mean(self, count: usize) -> Result<Self, Error> {
        let frac_bits = self.program.frac_bits;
        let bits = (count.next_power_of_two().ilog2() as u8).min(MAX_SHIFT - frac_bits);
        self.rescaled(frac_bits + bits)?.confined() * (libm::ldexp(1.0, bits.into()) / count as f64)
    }
}

/// The `gradient` without its part along `y`, whose length a normalisation does not change.
fn across<'p>(gradient: Shared<'p>, y: Shared<'p>, axes: &[usize]) -> Result<Shared<'p>, Error> {
    gradient - (y * gradient.wide_dot(WHAT, y, axes)?.as_mean(y.terms(axes))?)?
}
