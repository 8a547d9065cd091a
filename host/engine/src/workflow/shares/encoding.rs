//! How a tensor becomes words, given what its owner has stated. Without a bound, nothing public depends on its
//! values.

use hushsum_core::mask::Seed;
use serde::{Deserialize, Serialize};

use crate::kernel::Kernels;
use crate::mpc::{Error, Fixed, MAX_FRAC_BITS, Share, Value};
use crate::tensor::{DType, Tensor};
use crate::{Context, Result, Warning, ensure};

/// A stated bound gets as many bits below it as an `f32` has.
const BOUND_BITS: i32 = 24;
/// And no fewer fractional bits than this, where they fit, since a bound may be loose.
const LEAST_FRAC_BITS: i32 = 16;
/// A tensor may lose this share of its peak to a step that its owner has not stated.
const TOLERANCE: f64 = 1e-4;

#[derive(Clone, Copy)]
pub struct Stated {
    pub frac_bits: Option<u8>,
    pub bound: Option<f64>,
    /// Whether its values go into sums, where their rounding errors must not lean one way.
    pub is_summed: bool,
}

/// What is public about a tensor's words.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Form {
    Fixed {
        frac_bits: u8,
        bound: f64,
    },
    /// With a secret exponent, and words of so many bits.
    Floating(u8),
}

impl Stated {
    /// A tensor that floats gets so many `bits`.
    pub fn form(self, dtype: DType, bits: u8) -> Form {
        let widest = |frac_bits: u8| {
            let of_type = if dtype.is_float() {
                f64::INFINITY
            } else {
                libm::ldexp(1.0, 8 * dtype.bytes() as i32)
            };
            f64::from((libm::ldexp(1.0, 62 - i32::from(frac_bits)) as f32).next_down()).min(of_type)
        };
        let frac_bits = match (self.frac_bits, self.bound) {
            (Some(frac_bits), _) => frac_bits,
            _ if !dtype.is_float() => 0,
            (None, None) => return Form::Floating(bits),
            (None, Some(bound)) => {
                let exponent = libm::frexp(bound).1;
                (BOUND_BITS - exponent)
                    .max(LEAST_FRAC_BITS)
                    .min(62 - exponent)
                    .clamp(0, MAX_FRAC_BITS.into()) as u8
            }
        };
        Form::Fixed { frac_bits, bound: self.bound.unwrap_or_else(|| widest(frac_bits)) }
    }

    /// Refuses to lose much of `tensor` to a step that follows from its bound, and warns of one that is stated.
    /// A tensor that is to float stays plain.
    pub fn encode(
        self,
        tensor: Tensor,
        form: Form,
        place: &str,
        kernels: &Kernels,
        warnings: &mut Vec<Warning>,
    ) -> Result<Value> {
        let (frac_bits, bound) = match form {
            Form::Floating(_) => {
                let peak = tensor.peak().at(place)?;
                let beyond = self.bound.filter(|&bound| peak > bound).map(Error::BeyondBound);
                return beyond.map_or(Ok(tensor.into()), Err).at(place);
            }
            Form::Fixed { frac_bits, bound } => (frac_bits, bound),
        };
        let seed =
            (self.is_summed && self.frac_bits.is_none()).then(|| Seed::random(&mut rand::rng()));
        let (fixed, step) = (
            Fixed::encode_with(&tensor, (frac_bits, bound), seed.as_ref(), kernels).at(place)?,
            libm::ldexp(1.0, -i32::from(frac_bits)),
        );
        let (mut error, mut nonzero, mut lost) = (0f64, 0, 0);
        for (x, &word) in tensor.values().zip(fixed.words()) {
            error = error.max((x - word as i64 as f64 * step).abs());
            (nonzero, lost) =
                (nonzero + u64::from(x != 0.0), lost + u64::from((x != 0.0) & (word == 0)));
        }
        ensure!(
            Options,
            self.frac_bits.is_some() || error <= TOLERANCE * tensor.peak()?,
            "{place}: its values are too small for a bound of {}; state a tighter one, or none",
            bound as f32
        );
        if self.frac_bits.is_some() && 2 * lost > nonzero {
            warnings.push(Warning::RoundedToZero { place: place.into(), lost, nonzero, frac_bits });
        }
        Ok(if self.frac_bits.is_some() || self.is_summed {
            fixed
        } else {
            fixed.keeping_nonzero(&tensor)
        }
        .into())
    }
}

impl Form {
    pub fn of(share: &Share) -> Self {
        match share.bound().is_finite() {
            true => Self::Fixed { frac_bits: share.frac_bits(), bound: share.bound() },
            false => Self::Floating(share.units().next_power_of_two().ilog2() as u8),
        }
    }

    /// No word is larger.
    pub fn units(self) -> u128 {
        match self {
            Self::Fixed { frac_bits, bound } => {
                let clip = crate::tensor::bound_at_least(bound).map_or(f32::MAX, |clip| clip.get());
                libm::ldexp(clip.into(), frac_bits.into()).ceil() as u128
            }
            Self::Floating(bits) => 1 << bits,
        }
    }
}
