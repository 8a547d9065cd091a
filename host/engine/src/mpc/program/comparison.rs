//! Exact comparisons, and what is built on them.

use super::node::Op;
use super::{Operand, Shared};

use crate::mpc::Error;
use crate::mpc::algebra::{Linear, ProductKind};
use crate::mpc::error::ensure_shape;
use crate::mpc::protocol::{Comparison, Order, Outcome};

impl<'p> Shared<'p> {
    /// 1 where `self < other`, and else 0.
    pub fn lt(self, other: impl Operand<'p>) -> Result<Self, Error> {
        let negative = (self - other)?.checked()?.is_negative()?;
        negative.times(ProductKind::Elementwise, &[], [1 << self.program.frac_bits])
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
        let x = self.checked()?.encoded()?;
        let order = Order::Compare(Comparison::new(x.values(), x.units() as u64, Outcome::Relu));
        self.program.push("a comparison", Op::Joint(order), &[x], x.shape(), x.units())
    }

    /// The magnitude of each value.
    pub fn abs(self) -> Result<Self, Error> {
        let positive = self.relu()?;
        Ok(positive.plus(positive)?.minus(self)?.tighten(self.units()))
    }

    /// The larger of each two values.
    pub fn maximum(self, other: impl Operand<'p>) -> Result<Self, Error> {
        let [x, y] = self.and(other)?;
        Ok(y.plus((x - y)?.relu()?)?.tighten(x.units().max(y.units())))
    }

    /// The smaller of each two values.
    pub fn minimum(self, other: impl Operand<'p>) -> Result<Self, Error> {
        let [x, y] = self.and(other)?;
        Ok(x.minus((x - y)?.relu()?)?.tighten(x.units().max(y.units())))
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

    /// `1 - self`, for zeros and ones.
    fn negation(self) -> Result<Self, Error> {
        Ok((1.0 - self)?.tighten(1 << self.program.frac_bits))
    }
}
