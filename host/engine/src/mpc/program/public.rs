//! Tensors that all parties know.

use super::node::{Op, Public};
use super::{Program, Shared, Trust};
use crate::kernel::Kernels;
use crate::mpc::fixed::check_range;
use crate::mpc::{Error, Fixed};
use crate::tensor::{self, Tensor};

const WHAT: &str = "a public value";

impl Program {
    /// A tensor that all parties know. A product with it needs no triple.
    pub fn public(&self, tensor: &Tensor) -> Result<Shared<'_>, Error> {
        if self.trust != Trust::Bounds {
            return self.numbers(tensor.shape(), tensor.values());
        }
        let bound = tensor.peak()?.next_up().clamp(f32::MIN_POSITIVE.into(), f32::MAX.into());
        let words = Fixed::encode(tensor, self.frac_bits, bound, &Kernels::on_one_core())?.words;
        self.push_public(Public::new(words), tensor.shape().into())
    }

    /// The same for a program without stated bounds.
    pub(crate) fn numbers(
        &self,
        shape: &[usize],
        values: impl ExactSizeIterator<Item = f64>,
    ) -> Result<Shared<'_>, Error> {
        self.push_numbers(Public::of(values.map(|value| value.to_bits() as i64)), shape.into())
    }

    pub(super) fn push_public(
        &self,
        words: Public,
        shape: Vec<usize>,
    ) -> Result<Shared<'_>, Error> {
        let bound = words.peak();
        self.push(WHAT, Op::Public(words), &[], shape, bound)
    }

    pub(super) fn push_numbers(
        &self,
        numbers: Public,
        shape: Vec<usize>,
    ) -> Result<Shared<'_>, Error> {
        let peak = numbers.largest();
        if !peak.is_finite() {
            return Err(tensor::Error::NotFinite(
                numbers.numbers().take_while(|x| x.is_finite()).count(),
            )
            .into());
        }
        let bound = (libm::ldexp(peak, self.frac_bits.into()).ceil() as u128).min(u128::MAX / 4);
        self.push(WHAT, Op::Numbers(numbers), &[], shape, bound)
    }
}

impl Public {
    fn numbers(&self) -> impl ExactSizeIterator<Item = f64> {
        self.words().iter().map(|&bits| f64::from_bits(bits))
    }

    /// Of numbers, the largest magnitude. A NaN is larger than all.
    pub fn largest(&self) -> f64 {
        f64::from_bits(self.numbers().map(|x| x.abs().to_bits()).max().unwrap_or(0))
    }

    /// Of numbers, the fewest fractional bits that hold them all.
    pub fn bits_needed(&self) -> i32 {
        let lowest = |bits: u64| {
            (bits >> 52 & 0x7ff) as i32 - 1075 + (bits | 1 << 52).trailing_zeros() as i32
        };
        let nonzero = self.words().iter().filter(|&bits| bits << 1 != 0);
        nonzero.map(|&bits| -lowest(bits)).max().unwrap_or(0).max(0)
    }

    /// Numbers with so many fractional `bits`, and if that rounds any and it `is_watched`, 1 for those.
    pub fn encode(&self, bits: u8, is_watched: bool) -> (Self, Option<Self>) {
        let scale = libm::ldexp(1.0, bits.into());
        let nearest = |units: f64| {
            let whole = units as i64;
            whole + (2.0 * (units - whole as f64)) as i64
        };
        let is_rounded = |x: f64| i64::from(x * scale != (x * scale) as i64 as f64);
        let rounded = is_watched && self.bits_needed() > bits.into();
        (
            Self::of(self.numbers().map(|x| nearest(x * scale))),
            rounded.then(|| Self::of(self.numbers().map(is_rounded))),
        )
    }
}

impl Shared<'_> {
    /// Public numbers as words; anything else as it is.
    pub(super) fn encoded(self) -> Result<Self, Error> {
        let (Op::Numbers(numbers), program) = (self.op(), self.program) else { return Ok(self) };
        check_range(WHAT, self.units(), program.frac_bits)?;
        let (words, rounded) = numbers.encode(program.frac_bits, program.trust == Trust::Nothing);
        let rounded = rounded.map(|mask| program.push_public(mask, self.shape())).transpose()?;
        Ok(program
            .push_public(words, self.shape())?
            .edit(|node| node.rounded = rounded.map(|mask| mask.node)))
    }

    pub(super) fn is_public(self) -> bool {
        self.read(|node| matches!(node.op, Op::Public(_) | Op::Numbers(_)))
    }
}
