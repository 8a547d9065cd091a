//! Sums, products and quotients.

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::node::Op;
use super::{Operand, Shared, Trust};
use crate::mpc::algebra::{Linear, ProductKind, broadcast};
use crate::mpc::fixed::SAFE_RANGE;
use crate::mpc::{Conv2d, Error};
use crate::tensor::Tensor;

impl<'p> Shared<'p> {
    /// Each value times itself, which opens less than another product.
    pub fn square(self) -> Result<Self, Error> {
        self.checked()?.product("a square", ProductKind::Elementwise, self)
    }

    /// The matrix product, by NumPy's rules: over the last two axes, with the others broadcast,
    /// and with a vector as a row on the left and as a column on the right.
    pub fn matmul(self, other: impl Operand<'p>) -> Result<Self, Error> {
        let [x, y] = self.and(other)?;
        x.with_matrices(y, |x, y| x.product("a matrix product", ProductKind::Matrix, y))
    }

    pub(super) fn with_matrices(
        self,
        other: Self,
        multiply: impl FnOnce(Self, Self) -> Result<Self, Error>,
    ) -> Result<Self, Error> {
        let (x, y) = (self, other);
        let (row, column) = (x.shape(), y.shape());
        let (is_row, is_column) = (row.len() == 1, column.len() == 1);
        let x = if is_row { x.reshape(&[1, row[0]])? } else { x };
        let y = if is_column { y.reshape(&[column[0], 1])? } else { y };
        let product = multiply(x, y)?;

        // The product itself takes the shape, so that a bound can still be stated for it.
        Ok(product.edit(|node| {
            let rank = node.shape.len();
            node.shape.drain(rank - 1 - usize::from(is_row)..rank - 1 + usize::from(is_column));
        }))
    }

    /// PyTorch's `conv2d` of images `[batch, channels, height, width]` with filters
    /// `[outputs, channels / groups, height, width]`.
    pub fn conv2d(self, filters: impl Operand<'p>, settings: Conv2d) -> Result<Self, Error> {
        let [images, filters] = self.and(filters)?;
        images.product("a convolution", ProductKind::Convolution(settings), filters)
    }

    /// The sum over `axes`, which are dropped from the shape.
    pub fn sum(self, axes: impl IntoIterator<Item = usize>) -> Result<Self, Error> {
        let axes = self.checked()?.falling_axes(axes)?;
        if self.program.trust != Trust::Comparison
            && self.units().saturating_mul(self.terms(&axes) as u128) >= SAFE_RANGE
        {
            return self.weighted_sum("a sum", axes, 1.0);
        }
        axes.into_iter().try_fold(self, |x, axis| {
            let mut shape = x.shape();
            let bound = x.units().saturating_mul(shape.remove(axis) as u128);
            let sum =
                self.program.push("a sum", Op::Linear(Linear::Sum { axis }), &[x], shape, bound)?;
            Ok(if bound < SAFE_RANGE { sum } else { sum.confined() })
        })
    }

    /// The mean over `axes`, which are dropped from the shape.
    pub fn mean(self, axes: impl IntoIterator<Item = usize>) -> Result<Self, Error> {
        let axes = self.checked()?.falling_axes(axes)?;
        match (self.terms(&axes), self.program.trust) {
            (0, _) => Err(Error::DivisionByZero),
            (count, Trust::Bounds) => self
                .sum(axes)?
                .edit(|node| node.what = "a mean")
                .checked()?
                .divide_words(count as u64),
            (_, Trust::Precision) => {
                let (shape, stays) = (self.shape(), |axis: &usize| !axes.contains(axis));
                self.mean_within(&axes)?.reshape(&Vec::from_iter(
                    (0..shape.len()).filter(stays).map(|axis| shape[axis]),
                ))
            }
            (count, _) => self.weighted_sum("a mean", axes, 1.0 / count as f64),
        }
    }

    /// The mean over `axes`, which stay with the size 1. Only the sums are multiplied.
    pub(super) fn mean_within(self, axes: &[usize]) -> Result<Self, Error> {
        let (count, program) = (self.terms(axes), self.program);
        let terms =
            if self.units() * (count as u128) < SAFE_RANGE { self } else { self.widened()? };
        let weight = program.numbers(&[], vec![1.0 / count as f64].into())?;
        let mean = terms
            .summed(axes)?
            .unconfined_product("a mean", ProductKind::Elementwise, weight)?
            .tighten(self.units());
        Ok(mean.detach()?.flowing_to(self, [], move |gradient, []| gradient * (1.0 / count as f64)))
    }

    pub(super) fn terms(self, axes: &[usize]) -> usize {
        let shape = self.shape();
        axes.iter().map(|&axis| shape[axis]).product()
    }

    /// As a matrix product, which has room for a sum that would not fit a word.
    fn weighted_sum(
        self,
        what: &'static str,
        axes: Vec<usize>,
        weight: f64,
    ) -> Result<Self, Error> {
        let (shape, terms) = (self.shape(), self.terms(&axes));
        let kept = Vec::from_iter((0..shape.len()).filter(|axis| !axes.contains(axis)));
        let columns =
            self.permute(&[&axes[..], &kept].concat())?.reshape(&[terms, self.terms(&kept)])?;
        let weights = self.program.public(&Tensor::new(&[1, terms], &vec![weight; terms])?)?;
        let sums = weights.product(what, ProductKind::Matrix, columns)?;
        Ok(sums.edit(|node| node.shape = kept.iter().map(|&axis| shape[axis]).collect()))
    }

    pub(super) fn combine(self, linear: Linear, other: Self) -> Result<Self, Error> {
        let what = if matches!(linear, Linear::Add) { "a sum" } else { "a difference" };
        if self.units() + other.units() >= SAFE_RANGE {
            _ = [self, other].map(Self::confined);
        }
        let (shape, bound) =
            (broadcast(&self.shape(), &other.shape())?, self.units() + other.units());
        self.program.push(what, Op::Linear(linear), &[self, other], shape, bound)
    }
}

impl<'p, T: Operand<'p>> Add<T> for Shared<'p> {
    type Output = Result<Self, Error>;

    fn add(self, other: T) -> Self::Output {
        self.and(other).and_then(|[x, y]| x.combine(Linear::Add, y))
    }
}

impl<'p, T: Operand<'p>> Sub<T> for Shared<'p> {
    type Output = Result<Self, Error>;

    fn sub(self, other: T) -> Self::Output {
        self.and(other).and_then(|[x, y]| x.combine(Linear::Subtract, y))
    }
}

impl<'p, T: Operand<'p>> Mul<T> for Shared<'p> {
    type Output = Result<Self, Error>;

    fn mul(self, other: T) -> Self::Output {
        match self.and(other)? {
            [x, y] if x.node == y.node => x.square(),
            [x, y] => x.product("a product", ProductKind::Elementwise, y),
        }
    }
}

impl Div<i64> for Shared<'_> {
    type Output = Result<Self, Error>;

    fn div(self, divisor: i64) -> Self::Output {
        if matches!(self.program.trust, Trust::Nothing | Trust::Precision) && divisor != 0 {
            return self * (1.0 / divisor as f64);
        }
        let dividend = if divisor < 0 { self.neg()? } else { self.checked()? };
        dividend.divide_words(divisor.unsigned_abs())
    }
}

impl Neg for Shared<'_> {
    type Output = Result<Self, Error>;

    fn neg(self) -> Self::Output {
        0.0 - self
    }
}

macro_rules! number_on_the_left {
    ($($operator:ident::$method:ident),*) => {$(
        impl<'p> $operator<Shared<'p>> for f64 {
            type Output = Result<Shared<'p>, Error>;

            fn $method(self, other: Shared<'p>) -> Self::Output {
                self.in_program(other.program)?.$method(other)
            }
        }
    )*};
}
number_on_the_left!(Add::add, Sub::sub, Mul::mul);
