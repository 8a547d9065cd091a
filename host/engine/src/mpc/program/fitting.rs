//! Smooth functions as sums of sines and cosines, which the parties can work out in one round.
//!
//! The waves are longer than the interval on which they must fit, so a few of them reach eight digits.

use std::f64::consts::TAU;
use std::sync::OnceLock;

use super::Shared;
use super::node::Op;
use crate::mpc::Error;
use crate::mpc::protocol::{Order, Series};

/// The fractional bits of a fitted function's value.
pub const FINE: u8 = 2 * Series::BITS;
/// The precisions that curves work at.
const FRAC_BITS: std::ops::RangeInclusive<u8> = 16..=52;
/// About how far a fit is off.
const ERROR: f64 = 1e-8;

/// A function whose magnitude is at most 1 on its `interval`.
pub struct Fit {
    function: fn(f64) -> f64,
    pub interval: [f64; 2],
    /// The longest wave makes so many turns from 0 to 256.
    turns: i64,
    waves: usize,
    /// The constant, and then the factors of each cosine and sine.
    factors: OnceLock<Vec<f64>>,
}

impl Fit {
    pub const fn new(
        function: fn(f64) -> f64,
        interval: [f64; 2],
        turns: i64,
        waves: usize,
    ) -> Self {
        Self { function, interval, turns, waves, factors: OnceLock::new() }
    }

    /// By least squares, with a slight pull towards small factors. Every host gets the same bits.
    fn factors(&self) -> &[f64] {
        self.factors.get_or_init(|| {
            let ([low, high], samples, unknowns) =
                (self.interval, 16 * self.waves, 2 * self.waves + 1);
            let places = (0..=samples).map(|i| libm::cos(TAU / 2.0 * i as f64 / samples as f64));
            let places = Vec::from_iter(places.map(|t| (low + high + t * (high - low)) / 2.0));
            let column = |index: usize| {
                let rate = TAU * (index.div_ceil(2) as i64 * self.turns) as f64 / 256.0;
                let wave = |&x: &f64| match index {
                    _ if index == unknowns => (self.function)(x),
                    _ if index % 2 == 1 || index == 0 => libm::cos(rate * x),
                    _ => libm::sin(rate * x),
                };
                let pull = (0..unknowns).map(|row| if row == index { ERROR } else { 0.0 });
                Vec::from_iter(places.iter().map(wave).chain(pull))
            };
            least_squares((0..=unknowns).map(column).collect())
        })
    }
}

/// The factors with which the other columns come nearest to the last, by the modified method of Gram and Schmidt.
fn least_squares(mut columns: Vec<Vec<f64>>) -> Vec<f64> {
    let dot = |x: &[f64], y: &[f64]| x.iter().zip(y).map(|(x, y)| x * y).sum::<f64>();
    let mut triangle = Vec::new();
    while columns.len() > 1 {
        let pivot = columns.remove(0);
        let parts =
            Vec::from_iter(columns.iter().map(|column| dot(&pivot, column) / dot(&pivot, &pivot)));
        for (column, part) in columns.iter_mut().zip(&parts) {
            column.iter_mut().zip(&pivot).for_each(|(x, pivot)| *x -= part * pivot);
        }
        triangle.push(parts);
    }
    let mut factors = Vec::new();
    for row in triangle.into_iter().rev() {
        factors.insert(0, row[factors.len()] - dot(&row, &factors));
    }
    factors
}

impl Shared<'_> {
    /// Ready for a curve: within the limit, at a precision that curves work at.
    pub(super) fn for_curve(self) -> Result<Self, Error> {
        let (frac_bits, least, most) = (self.program.frac_bits, FRAC_BITS.start(), FRAC_BITS.end());
        if !FRAC_BITS.contains(&frac_bits) {
            return Err(Error::Setting(format!(
                "a curve needs {least} to {most} fractional bits, and this bound gives {frac_bits}"
            )));
        }
        let x = self.checked()?.encoded()?;
        Ok(if x.units() > super::range::MAX_LIMIT {
            x.held_to(self.program.limit, false)
        } else {
            x
        })
    }

    /// `gain` times the function of its words, which have `frac_bits` and lie in the interval. The `gain` is at most 2,
    /// and the result has [`FINE`] fractional bits.
    pub(super) fn through(self, fit: &Fit, frac_bits: u8, gain: f64) -> Result<Self, Error> {
        let angles = self.scaled_by((i128::from(fit.turns) << 56 >> frac_bits) as i64)?;
        let units = |factor: f64, bits: u8| libm::round(libm::ldexp(gain * factor, bits.into()));
        let (constant, factors) = (fit.factors()[0], fit.factors()[1..].as_chunks().0);
        let terms = factors
            .iter()
            .map(|pair| pair.map(|factor| units(factor, Series::BITS) as i64))
            .collect();
        let order = Order::Series(Series { len: self.values(), terms });
        if !order.is_valid() {
            return Err(Error::Shape(format!(
                "the shape {:?} is too large for a curve",
                self.shape()
            )));
        }
        // The waves alone may wrap, and the constant brings them back.
        let waves = self.program.push(
            "a curve",
            Op::Joint(order),
            &[angles],
            self.shape(),
            u64::MAX.into(),
        )?;
        let sum = waves.plus(self.program.word(units(constant, FINE) as i128 as i64)?)?;
        Ok(sum
            .bounded_by(units(1.001, FINE) as u128)
            .edit(|node| (node.error, node.what) = (units(ERROR, FINE) as u64, "a curve")))
    }

    /// The same at the program's precision, on both sides.
    pub(super) fn plainly_through(self, fit: &Fit) -> Result<Self, Error> {
        let frac_bits = self.program.frac_bits;
        self.through(fit, frac_bits, 1.0)?.coarsened(FINE - frac_bits)
    }

    /// The word that stands for `number`.
    pub(super) fn constant(self, number: f64) -> Result<Self, Error> {
        self.program.word(libm::round(libm::ldexp(number, self.program.frac_bits.into())) as i64)
    }

    /// Each value, or `limit` if that is less. None may be negative.
    pub(super) fn capped_at(self, limit: f64) -> Result<Self, Error> {
        let limit = self.constant(limit)?;
        if self.units() <= limit.units() {
            return Ok(self);
        }
        Ok(self
            .minus(self.minus(limit)?.bounded_by(self.units()).relu()?)?
            .bounded_by(limit.units()))
    }
}
