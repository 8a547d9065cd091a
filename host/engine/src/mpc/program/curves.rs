//! Activations, and the exponential.
//!
//! Far from 0, an activation is a straight line or a constant. What it differs from that by is its *tail*, a smooth
//! function of the magnitude alone.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2};

use libm::{erfc, exp};

use super::Shared;
use super::fitting::{FINE, Fit};
use crate::mpc::Error;
use crate::mpc::protocol::Series;

/// It is raised by its own error, so that a sigmoid is never negative.
static SIGMOID: Fit = Fit::new(|x| sigmoid(-x) + 1.5e-8, [0.0, 18.0], 9, 16);
static TANH: Fit = Fit::new(|x| 2.0 * sigmoid(-2.0 * x), [0.0, 9.25], 18, 16);
static ERF: Fit = Fit::new(erfc, [0.0, 4.0], 26, 8);
static ERF_SLOPE: Fit = Fit::new(|x| exp(-x * x), [0.0, 4.25], 33, 8);
static SOFTPLUS: Fit = Fit::new(|x| libm::log1p(exp(-x)), [0.0, 18.0], 9, 14);
static SILU: Fit = Fit::new(|x| -x * sigmoid(-x), [0.0, 20.0], 9, 18);
static SILU_SLOPE: Fit = Fit::new(|x| sigmoid(-x) * (1.0 - x * sigmoid(x)), [0.0, 20.0], 9, 19);
static GELU: Fit = Fit::new(|x| -x * above(x), [0.0, 5.75], 19, 8);
static GELU_SLOPE: Fit = Fit::new(|x| above(x) - x * PEAK * exp(-x * x / 2.0), [0.0, 6.25], 20, 9);
static TANH_GELU: Fit = Fit::new(|x| -x * sigmoid(-cubic(x)), [0.0, 5.25], 20, 8);
static TANH_GELU_SLOPE: Fit = Fit::new(
    |x| {
        sigmoid(-cubic(x)) * (1.0 - x * sigmoid(cubic(x)) * 4.0 * PEAK * (1.0 + 3.0 * CUBE * x * x))
    },
    [0.0, 5.5],
    21,
    9,
);
static HALF_EXP: Fit = Fit::new(|x| exp(x) / 2.0, [0.0, 0.7], 121, 7);

/// Of the normal distribution's density.
const PEAK: f64 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2 / 2.0;
const CUBE: f64 = 0.044715;

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + exp(-x))
}

/// The share of the normal distribution above `x`.
fn above(x: f64) -> f64 {
    erfc(x * FRAC_1_SQRT_2) / 2.0
}

fn cubic(x: f64) -> f64 {
    4.0 * PEAK * (x + CUBE * x * x * x)
}

/// Each curve is within 5e-8 of its true value, for any input in range, and then rounded to the program's step.
/// That must be 2^-16 to 2^-52.
impl<'p> Shared<'p> {
    /// `1 / (1 + e^-x)`, which is never outside 0 to 1.
    pub fn sigmoid(self) -> Result<Self, Error> {
        let [_, size, is_negative] = self.folded(&SIGMOID)?;
        let y = step(size.plainly_through(&SIGMOID)?, is_negative, 0.0)?.detach()?;
        Ok(y.flowing_to(self, [y], |gradient, [y]| gradient * (y * (1.0 - y)?)?))
    }

    /// The hyperbolic tangent.
    pub fn tanh(self) -> Result<Self, Error> {
        let [_, size, is_negative] = self.folded(&TANH)?;
        let y = step(size.plainly_through(&TANH)?, is_negative, -1.0)?.detach()?;
        Ok(y.flowing_to(self, [y], |gradient, [y]| gradient * (1.0 - y.square()?)?))
    }

    /// The error function.
    pub fn erf(self) -> Result<Self, Error> {
        let [_, size, is_negative] = self.folded(&ERF)?;
        let y = step(size.plainly_through(&ERF)?, is_negative, -1.0)?.detach()?;
        Ok(y.flowing_to(self, [size], |gradient, [size]| {
            let frac_bits = size.program.frac_bits;
            gradient
                * size
                    .through(&ERF_SLOPE, frac_bits, FRAC_2_SQRT_PI)?
                    .coarsened(FINE - frac_bits)?
        }))
    }

    /// `x` times the share of the normal distribution below `x`.
    pub fn gelu(self) -> Result<Self, Error> {
        self.ramp(&GELU, &GELU_SLOPE)
    }

    /// The variant of [`gelu`](Self::gelu) that PyTorch has as `approximate="tanh"`.
    pub fn gelu_tanh(self) -> Result<Self, Error> {
        self.ramp(&TANH_GELU, &TANH_GELU_SLOPE)
    }

    /// `x` times its sigmoid.
    pub fn silu(self) -> Result<Self, Error> {
        self.ramp(&SILU, &SILU_SLOPE)
    }

    /// `ln(1 + e^x)`.
    pub fn softplus(self) -> Result<Self, Error> {
        self.ramp(&SOFTPLUS, &SIGMOID)
    }

    /// `e^x`, to within 1e-7 of itself or one step. A result that is out of range overflows.
    pub fn exp(self) -> Result<Self, Error> {
        /// The most doublings of one step that a word holds, and a little more.
        const DOUBLINGS: f64 = 61.9;
        let (x, program) = (self.for_curve()?, self.program);
        let start = x.constant(f64::from(program.frac_bits) * LN_2)?;
        let (mut rest, mut powers) =
            (x.plus(start)?.relu()?.capped_at(DOUBLINGS * LN_2)?, Vec::new());
        for stride in [8, 1] {
            let border = |place: usize| {
                libm::ldexp((stride * place) as f64 * LN_2, program.frac_bits.into()) as i64
            };
            let borders = program.words(
                &[&[7], &vec![1; x.shape().len()][..]].concat(),
                (1..8).map(|place| border(place) - 1),
            )?;
            let is_reached = borders.is_under(rest)?;
            rest = rest.minus(is_reached.pick(border)?)?.bounded_by(border(1) as u128 + 1);
            powers.push(is_reached.pick(|place| 1 << (stride * place))?);
        }
        let mantissas = rest.through(&HALF_EXP, program.frac_bits, 1.0)?.coarsened(Series::BITS)?;
        let power = powers[0].only_if(powers[1])?.bounded_by(1 << 61);
        let most = libm::ldexp(1.01 * exp(x.bound().min(100.0)), program.frac_bits.into()) as u128;
        let y = mantissas
            .times_shifted("an exponential", power, i32::from(Series::BITS) - 1)?
            .tighten(most.saturating_add(2));
        let y = y.confined().without_gradient();
        Ok(y.flowing_to(self, [y], |gradient, [y]| gradient * y))
    }

    /// The ReLU and its `tail`. The derivative is a step with the tail `slope`.
    fn ramp(self, tail: &Fit, slope: &'static Fit) -> Result<Self, Error> {
        let [relu, size, is_negative] = self.folded(tail)?;
        let y = relu.plus(size.plainly_through(tail)?)?;
        // No tail carries a value past the larger of its bound and 1.
        let y = y.tighten(relu.units().max(2 << self.program.frac_bits));
        Ok(y.flowing_to(self, [size, is_negative], |gradient, [size, is_negative]| {
            gradient * step(size.plainly_through(slope)?, is_negative, 0.0)?
        }))
    }

    /// Its ReLU, its magnitudes up to where the `tail` ends, and its signs.
    fn folded(self, tail: &Fit) -> Result<[Self; 3], Error> {
        let x = self.for_curve()?;
        let [relu, is_negative] = x.relu_and_sign()?;
        let size = relu.plus(relu)?.minus(x)?.bounded_by(x.units());
        Ok([relu, size.capped_at(tail.interval[1])?, is_negative])
    }
}

/// A curve that rises from `low` to 1, and is a `tail` away from the nearer.
fn step<'p>(tail: Shared<'p>, is_negative: Shared<'p>, low: f64) -> Result<Shared<'p>, Error> {
    let upper = tail.constant(1.0)?.minus(tail)?;
    let drop = tail.constant(low)?.plus(tail)?.minus(upper)?;
    Ok(upper.plus(drop.only_if(is_negative)?)?.bounded_by(2 << tail.program.frac_bits))
}
