//! Exact comparisons, and what is built on them.

use super::node::Op;
use super::{Operand, Shared};

use crate::mpc::Error;
use crate::mpc::algebra::Linear;
use crate::mpc::error::ensure_shape;
use crate::mpc::protocol::{Comparison, Order, Outcome, Purpose};

impl<'p> Shared<'p> {
    /// 1 where `self < other`, and else 0.
    pub fn lt(self, other: impl Operand<'p>) -> Result<Self, Error> {
        let negative = (self - other)?.checked()?.is_negative()?;
        Ok(negative.scaled_by(1 << self.program.frac_bits)?.without_gradient())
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
        if self.program.is_training() {
            // By way of the negative, so that no gradient passes at 0.
            let [deficit, is_positive] = self.program.word(0)?.minus(x)?.relu_and_sign()?;
            let y = x.plus(deficit)?.tighten(x.units());
            return Ok(y.flowing_to(x, [is_positive], |gradient, [flags]| gradient.only_if(flags)));
        }
        let order = Order::Compare(Comparison::new(
            x.values(),
            x.units() as u64,
            Outcome::Relu,
            Purpose::Result,
        ));
        self.program.push("a comparison", Op::Joint(order), &[x], x.shape(), x.units())
    }

    /// The magnitude of each value.
    pub fn abs(self) -> Result<Self, Error> {
        let positive = self.relu()?;
        if self.program.is_training() {
            // Its gradient at 0 is 0.
            return Ok(positive.plus((-self)?.relu()?)?.tighten(self.units()));
        }
        Ok(positive.plus(positive)?.minus(self)?.tighten(self.units()))
    }

    /// The larger of each two values. In a tie, the gradient goes to this one.
    pub fn maximum(self, other: impl Operand<'p>) -> Result<Self, Error> {
        let [x, y] = self.and(other)?;
        Ok(x.plus((y - x)?.relu()?)?.tighten(x.units().max(y.units())))
    }

    /// The smaller of each two values.
    pub fn minimum(self, other: impl Operand<'p>) -> Result<Self, Error> {
        let [x, y] = self.and(other)?;
        Ok(x.minus((x - y)?.relu()?)?.tighten(x.units().max(y.units())))
    }

    /// `yes` where this is 1, and `no` where it is 0. It must hold nothing else, as the result of a comparison does.
    pub fn select(self, yes: impl Operand<'p>, no: impl Operand<'p>) -> Result<Self, Error> {
        let ([_, yes], [condition, no]) = (self.and(yes)?, self.and(no)?);
        let (flags, gap) = (condition.divide_words(1 << self.program.frac_bits)?, (yes - no)?);
        let part = gap
            .only_if(flags)?
            .flowing_to(gap, [flags], |gradient, [flags]| gradient.only_if(flags));
        Ok(no.plus(part)?.tighten(yes.units().max(no.units())))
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
