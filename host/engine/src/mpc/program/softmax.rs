//! Softmax. Its exponentials are all from 0 to 1, so their products fit a word.

use super::Shared;
use super::fitting::{FINE, Fit};
use super::magnitude::Magnitude;
use super::roots::QUARTER_RECIPROCAL;
use crate::mpc::Error;
use crate::mpc::algebra::{Linear, ProductKind};
use crate::mpc::protocol::Series;

const BITS: u8 = Series::BITS;
/// So far below the largest value, an exponential rounds to 0.
const DEPTH: f64 = 24.0;
/// It is gentler than the exponential itself, and so takes fewer waves.
static FOURTH_ROOT: Fit = Fit::new(|x| libm::exp((x - DEPTH) / 4.0), [0.0, DEPTH], 4, 9);

impl Shared<'_> {
    /// Along `axis`, `e^x` divided by the sum of those. Each result is within 2e-7, for any inputs in range.
    /// An axis of over 1,000 values adds 4e-11 for each.
    pub fn softmax(self, axis: usize) -> Result<Self, Error> {
        self.softmax_without(axis, None)
    }

    /// The logarithm of that, to within 2e-7.
    pub fn log_softmax(self, axis: usize) -> Result<Self, Error> {
        let x = self.for_curve()?;
        // The curve's error would be all that there is of the result.
        if x.shape().get(axis) == Some(&1) {
            return self * 0.0;
        }
        let [gaps, totals, shares] = x.below(x.peaks(axis)?, axis)?;
        let y = (gaps.confined() - totals.log_at(BITS)?)?.detach()?;
        Ok(y.flowing_to(self, [shares], move |gradient, [shares]| {
            gradient - (shares * gradient.sum([axis])?.reshape(&flattened(shares, axis))?)?
        }))
    }

    /// The softmax of the values whose `masks` are 0, and 0 where they are 1 or 2. It is not defined if a whole row
    /// is masked.
    pub(crate) fn softmax_without(self, axis: usize, masks: Option<Self>) -> Result<Self, Error> {
        let (mut x, limit) = (self.for_curve()?, self.program.limit);
        if let Some(masks) = masks {
            // A masked value ends far below all others, and still in range.
            let drop = masks.scaled_by((limit >> (2 + self.program.frac_bits)) as i64)?;
            x = x.held_to(limit / 16, false).minus(drop)?.bounded_by(limit);
        }
        let mut peaks = x.peaks(axis)?;
        if masks.is_some() {
            peaks =
                peaks.defined_unless(peaks.is_under(self.program.word(-((limit / 8) as i64))?)?)?;
        }
        let [_, _, y] = x.below(peaks, axis)?;
        Ok(y.without_gradient().flowing_to(self, [y], move |gradient, [y]| {
            let mean =
                gradient.wide_dot("a gradient", y, &[axis])?.rescaled(y.program.frac_bits)?;
            y * (gradient - mean.confined())?
        }))
    }

    fn peaks(self, axis: usize) -> Result<Self, Error> {
        self.max([axis])?.reshape(&flattened(self, axis))?.detach()
    }

    /// How far each value is below its `peaks`, the sums of their exponentials, and the softmax.
    fn below(self, peaks: Self, axis: usize) -> Result<[Self; 3], Error> {
        let (gaps, depth, program) = (self.minus(peaks)?, self.constant(DEPTH)?, self.program);
        let heights =
            gaps.combine_words(Linear::Add, depth, gaps.units().max(depth.units()))?.relu()?;
        let times = |x: Self, y| x.times_secret("a softmax", ProductKind::Elementwise, y, 0);
        let mut powers = heights.through(&FOURTH_ROOT, program.frac_bits, 1.0)?.coarsened(BITS)?;
        for _ in 0..2 {
            powers = times(powers, powers)?.coarsened(BITS)?;
        }
        let totals = powers.summed(&[axis])?;
        let magnitude = Magnitude::of(totals)?;
        let inverses = magnitude.through(&QUARTER_RECIPROCAL, 1.0)?.times_shifted(
            "a softmax",
            magnitude.raise(2)?,
            BITS.into(),
        )?;
        let shares = times(powers, inverses.bounded_by(powers.units()))?
            .coarsened(FINE - program.frac_bits)?;
        Ok([gaps, totals, shares])
    }
}

/// The shape of `x`, with the size 1 along `axis`.
fn flattened(x: Shared<'_>, axis: usize) -> Vec<usize> {
    let mut shape = x.shape();
    shape[axis] = 1;
    shape
}
