//! Rounding to half precision, as a cast to `f16` does.

use super::Shared;
use crate::mpc::Error;
use crate::mpc::algebra::ProductKind;

/// The spacing of `f16` doubles so many times, from `2^-FINEST` on.
const DOUBLINGS: u8 = 29;
const FINEST: u8 = 24;
/// Anything larger rounds to infinity.
const LARGEST: f64 = 65_519.99;

impl Shared<'_> {
    /// The nearest `f16` to each value, with ties to even. `None` if the program's step does not allow it.
    pub(crate) fn rounded_to_half(self) -> Result<Option<Self>, Error> {
        let (program, bits) = (self.program, self.program.frac_bits);
        if !(FINEST..=44).contains(&bits) {
            return Ok(None);
        }
        // The check is on a copy, so that an error names this step and not the one before.
        let (x, len) = (
            self.reshape(&[self.values(), 1, 1])?.within(LARGEST)?.reshape(&[self.values(), 1])?,
            usize::from(DOUBLINGS),
        );
        let starts = (0..DOUBLINGS).map(|doubling| (1 << (bits - 13 + doubling)) - 1);
        let doubled = x.abs()?.minus(program.words(&[len], starts)?)?.is_positive()?;
        let power = |first: i64, step: &dyn Fn(u8) -> i64| {
            doubled
                .times(ProductKind::Matrix, &[len, 1], (0..DOUBLINGS).map(step))?
                .plus(program.word(first)?)
        };
        let down = power(1 << DOUBLINGS, &|doubling| -1 << (DOUBLINGS - 1 - doubling))?;
        let up = power(1 << (bits - FINEST), &|doubling| 1 << (bits - FINEST + doubling))?;

        // In units of the spacing, go from an even number near it to the nearest.
        let one = 1i64 << (bits - FINEST + DOUBLINGS);
        let scaled = x.only_if(down)?.edit(|node| node.bound = (one as u128) << 11);
        let even =
            scaled.divide_words(2 * one as u64)?.times(ProductKind::Elementwise, &[], [2])?;
        let rest = scaled.minus(even.times(ProductKind::Elementwise, &[], [one])?)?;
        let borders =
            program.words(&[4], [-3 * one / 2, -one / 2 - 1, one / 2, 3 * one / 2 - 1])?;
        let steps =
            rest.minus(borders)?.is_positive()?.times(ProductKind::Matrix, &[4, 1], [1; 4])?;
        let nearest = even.plus(steps)?.minus(program.word(2)?)?.only_if(up)?;
        nearest.edit(|node| node.bound = 1 << (16 + bits)).reshape(&self.shape()).map(Some)
    }
}
