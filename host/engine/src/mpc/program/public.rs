//! Tensors that all parties know.

use std::sync::Arc;

use super::node::{Op, Public};
use super::{Program, Shared, Trust};
use crate::kernel::Kernels;
use crate::mpc::algebra::checking::{nearest, rounded_off};
use crate::mpc::fixed::check_range;
use crate::mpc::{Error, Fixed};
use crate::tensor::{self, Tensor};

const WHAT: &str = "a public value";

impl Program {
    /// A tensor that all parties know. A product with it needs no triple.
    pub fn public(&self, tensor: &Tensor) -> Result<Shared<'_>, Error> {
        if self.trust != Trust::Bounds {
            return self.numbers(tensor.shape(), Arc::new(tensor.values().collect()));
        }
        let bound = tensor.peak()?.next_up().clamp(f32::MIN_POSITIVE.into(), f32::MAX.into());
        let words = Fixed::encode(tensor, self.frac_bits, bound, &Kernels::on_one_core())?.words;
        self.push_public(Public::new(words), tensor.shape().into())
    }

    /// The same for a program without stated bounds.
    pub(crate) fn numbers(
        &self,
        shape: &[usize],
        values: Arc<Vec<f64>>,
    ) -> Result<Shared<'_>, Error> {
        let peak = f64::from_bits(values.iter().map(|x| x.abs().to_bits()).max().unwrap_or(0));
        if !peak.is_finite() {
            return Err(tensor::Error::NotFinite(
                values.iter().take_while(|x| x.is_finite()).count(),
            )
            .into());
        }
        let bound = (libm::ldexp(peak, self.frac_bits.into()).ceil() as u128).min(u128::MAX / 4);
        self.push(WHAT, Op::Numbers(Numbers { values, peak }), &[], shape.into(), bound)
    }

    pub(super) fn push_public(
        &self,
        words: Public,
        shape: Vec<usize>,
    ) -> Result<Shared<'_>, Error> {
        let bound = words.peak();
        self.push(WHAT, Op::Public(words), &[], shape, bound)
    }
}

#[derive(Clone, Default)]
pub struct Numbers {
    pub values: Arc<Vec<f64>>,
    pub peak: f64,
}

impl Numbers {
    /// The fewest fractional bits that hold them all, or else `most`.
    pub fn bits_needed(&self, most: i32) -> i32 {
        let lowest = |bits: u64| {
            (bits >> 52 & 0x7ff) as i32 - 1075 + (bits | 1 << 52).trailing_zeros() as i32
        };
        let mut needs = self.values.iter().filter(|&&x| x != 0.0).map(|x| -lowest(x.to_bits()));
        needs
            .try_fold(0, |bits, need| (need < most).then_some(bits.max(need)))
            .unwrap_or(most)
            .min(most)
    }

    /// Whether at least half of those that are not 0 are within a thousandth of the largest in size.
    pub fn are_alike(&self) -> bool {
        self.values
            .iter()
            .map(|&x| 2 * i64::from(1000.0 * x.abs() > self.peak) - i64::from(x != 0.0))
            .sum::<i64>()
            >= 0
    }

    /// With so many fractional `bits`; and if it `is_watched`, what that takes from them.
    pub fn encode(&self, bits: u8, is_watched: bool) -> (Public, Option<Public>) {
        let (scale, bits) = (libm::ldexp(1.0, bits.into()), i32::from(bits));
        let units = self.values.iter().map(|x| x * scale);
        let is_rounded = is_watched && self.bits_needed(bits + 1) > bits;
        (
            Public::of(units.clone().map(nearest)),
            is_rounded.then(|| Public::of(units.map(rounded_off))),
        )
    }
}

impl Shared<'_> {
    /// Public numbers as words; anything else as it is.
    pub(super) fn encoded(self) -> Result<Self, Error> {
        let (Op::Numbers(numbers), program) = (self.op(), self.program) else { return Ok(self) };
        check_range(WHAT, self.units(), program.frac_bits)?;
        let (words, rounded) = numbers.encode(program.frac_bits, program.trust == Trust::Nothing);
        let rounded = rounded.map(|rests| program.push_public(rests, self.shape())).transpose()?;
        Ok(program
            .push_public(words, self.shape())?
            .edit(|node| node.rounded = rounded.map(|rests| rests.node)))
    }

    pub(super) fn is_public(self) -> bool {
        self.read(|node| matches!(node.op, Op::Public(_) | Op::Numbers(_)))
    }
}
