//! Exact comparisons, and what is built on them.

use super::node::Op;
use super::{Operand, Shared};
use crate::kernel::SecretWords;
use crate::mpc::Error;
use crate::mpc::algebra::{Linear, Product, ProductKind};
use crate::mpc::error::ensure_shape;
use crate::mpc::protocol::{Comparison, Order, Outcome};

impl<'p> Shared<'p> {
    /// 1 where `self < other`, and else 0.
    pub fn lt(self, other: impl Operand<'p>) -> Result<Self, Error> {
        let negative = (self - other)?.compare(Outcome::IsNegative)?;
        let product = Product { kind: ProductKind::Elementwise, x: negative.shape(), y: vec![] };
        let mut one = SecretWords::zeros(1);
        one[0] = 1 << self.program.frac_bits;
        negative.scale(negative.what, product, one, false)
    }

    /// 1 where `self > other`, and else 0.
    pub fn gt(self, other: impl Operand<'p>) -> Result<Self, Error> {
        other.in_program(self.program)?.lt(self)
    }

    /// 1 where `self <= other`, and else 0.
    pub fn le(self, other: impl Operand<'p>) -> Result<Self, Error> {
        self.gt(other)?.negation()
    }

    /// 1 where `self >= other`, and else 0.
    pub fn ge(self, other: impl Operand<'p>) -> Result<Self, Error> {
        self.lt(other)?.negation()
    }

    /// 1 where the two are the same fixed-point number, and else 0.
    pub fn eq(self, other: impl Operand<'p>) -> Result<Self, Error> {
        let [x, y] = self.and(other)?;
        let either = x.lt(y)?.combine(Linear::Add, x.gt(y)?)?;
        either.tighten(1 << self.program.frac_bits).negation()
    }

    /// Each value, or 0 if it is negative.
    pub fn relu(self) -> Result<Self, Error> {
        self.compare(Outcome::Relu)
    }

    /// The larger of each two values.
    pub fn maximum(self, other: impl Operand<'p>) -> Result<Self, Error> {
        let [x, y] = self.and(other)?;
        Ok(y.combine(Linear::Add, (x - y)?.relu()?)?.tighten(x.units().max(y.units())))
    }

    /// The smaller of each two values.
    pub fn minimum(self, other: impl Operand<'p>) -> Result<Self, Error> {
        let [x, y] = self.and(other)?;
        Ok(x.combine(Linear::Subtract, (x - y)?.relu()?)?.tighten(x.units().max(y.units())))
    }

    /// The largest value over `axes`, which are dropped from the shape.
    pub fn max(self, axes: impl IntoIterator<Item = usize>) -> Result<Self, Error> {
        let (axes, shape) = (self.checked()?.falling_axes(axes)?, self.shape());
        let kept: Vec<_> = (0..shape.len()).filter(|axis| !axes.contains(axis)).collect();
        let kept_shape: Vec<_> = kept.iter().map(|&axis| shape[axis]).collect();
        let mut rivals: usize = axes.iter().map(|&axis| shape[axis]).product();
        ensure_shape!(rivals > 0, "there is no largest of no values, in the shape {shape:?}");

        // A tournament along one first axis. Of an odd number, the middle one meets both halves.
        let field = self.permute(&[axes, kept].concat())?;
        let mut field = field.reshape(&[rivals, kept_shape.iter().product()])?;
        while rivals > 1 {
            let half = rivals.div_ceil(2);
            field = field.slice(0, ..half)?.maximum(field.slice(0, rivals - half..)?)?;
            rivals = half;
        }
        field.reshape(&kept_shape)
    }

    fn compare(self, outcome: Outcome) -> Result<Self, Error> {
        let (x, shape) = (self.checked()?, self.shape());
        let comparison = Comparison::new(shape.iter().product(), x.units() as u64, outcome);
        let bound = if outcome == Outcome::Relu { x.units() } else { 1 };
        self.program.push("a comparison", Op::Joint(Order::Compare(comparison)), &[x], shape, bound)
    }

    /// `1 - self`, for zeros and ones.
    fn negation(self) -> Result<Self, Error> {
        Ok((1.0 - self)?.tighten(1 << self.program.frac_bits))
    }
}
