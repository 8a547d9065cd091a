//! Sums, products and quotients.

use std::num::NonZeroU64;
use std::ops::{Add, Div, Mul, Neg, Sub};
use std::sync::Arc;

use super::node::{Op, Public};
use super::{Operand, Shared};
use crate::kernel::SecretWords;
use crate::mpc::algebra::{Linear, Product, ProductKind, broadcast};
use crate::mpc::protocol::Order;
use crate::mpc::{Conv2d, Error};

impl<'p> Shared<'p> {
    /// Each value times itself, which opens half as much as another product.
    pub fn square(self) -> Result<Self, Error> {
        let (x, shape) = (self.checked()?, self.shape());
        let order = Order::Square { len: shape.iter().product() };
        let square = self.program.push("a square", Op::Joint(order), &[x], shape, x.units().pow(2));
        square?.truncate(self.program.frac_bits)
    }

    /// The matrix product, by NumPy's rules: over the last two axes, with the others broadcast,
    /// and with a vector as a row on the left and as a column on the right.
    pub fn matmul(self, other: impl Operand<'p>) -> Result<Self, Error> {
        let [x, y] = self.and(other)?;
        let (row, column) = (x.shape(), y.shape());
        let (is_row, is_column) = (row.len() == 1, column.len() == 1);
        let x = if is_row { x.reshape(&[1, row[0]])? } else { x };
        let y = if is_column { y.reshape(&[column[0], 1])? } else { y };
        let product = x.product("a matrix product", ProductKind::Matrix, y)?;

        let mut shape = product.shape();
        let rank = shape.len();
        shape.drain(rank - 1 - usize::from(is_row)..rank - 1 + usize::from(is_column));
        product.rearrange(Linear::Reshape, shape)
    }

    /// PyTorch's `conv2d` of images `[batch, channels, height, width]` with filters
    /// `[outputs, channels / groups, height, width]`.
    pub fn conv2d(self, filters: impl Operand<'p>, settings: Conv2d) -> Result<Self, Error> {
        let [images, filters] = self.and(filters)?;
        images.product("a convolution", ProductKind::Convolution(settings), filters)
    }

    /// The sum over `axes`, which are dropped from the shape.
    pub fn sum(self, axes: impl IntoIterator<Item = usize>) -> Result<Self, Error> {
        self.checked()?.falling_axes(axes)?.into_iter().try_fold(self, |x, axis| {
            let mut shape = x.shape();
            let bound = x.units().saturating_mul(shape.remove(axis) as u128);
            self.program.push("a sum", Op::Linear(Linear::Sum { axis }), &[x], shape, bound)
        })
    }

    /// The mean over `axes`, which are dropped from the shape.
    pub fn mean(self, axes: impl IntoIterator<Item = usize>) -> Result<Self, Error> {
        let (axes, shape) = (self.falling_axes(axes)?, self.shape());
        let count = axes.iter().map(|&axis| shape[axis] as u64).product();
        let mean = self.sum(axes)?.divide(count)?;
        Ok(Self { what: "a mean", divided_by: count, ..mean })
    }

    pub(super) fn combine(self, linear: Linear, other: Self) -> Result<Self, Error> {
        let what = if matches!(linear, Linear::Add) { "a sum" } else { "a difference" };
        let (shape, bound) =
            (broadcast(&self.shape(), &other.shape())?, self.units() + other.units());
        self.program.push(what, Op::Linear(linear), &[self, other], shape, bound)
    }

    fn product(self, what: &'static str, kind: ProductKind, other: Self) -> Result<Self, Error> {
        let product = Product { kind, x: self.shape(), y: other.shape() };
        let frac_bits = self.program.frac_bits;
        let (secret, Public(factor), factor_first) = match (self.as_public(), other.as_public()) {
            (_, Some(factor)) => (self, factor, false),
            (Some(factor), None) => (other, factor, true),
            (None, None) => {
                let shape = product.shape()?;
                let bound = (self.units() * other.units()).saturating_mul(product.terms() as u128);
                let op = Op::Joint(Order::Product(product));
                return self
                    .program
                    .push(what, op, &[self, other], shape, bound)?
                    .truncate(frac_bits);
            }
        };
        // Bits that are zero throughout need no truncation: an integer costs no round at all.
        let spare = factor.iter().fold(1 << frac_bits, |bits, word| bits | word).trailing_zeros();
        let mut factor = SecretWords::clone(&factor);
        factor.iter_mut().for_each(|word| *word = (*word as i64 >> spare) as u64);
        secret.scale(what, product, factor, factor_first)?.truncate(frac_bits - spare as u8)
    }

    /// The product with the integers `factor`.
    pub(super) fn scale(
        self,
        what: &'static str,
        product: Product,
        factor: SecretWords,
        factor_first: bool,
    ) -> Result<Self, Error> {
        let (shape, factor) = (product.shape()?, Public(Arc::new(factor)));
        let bound = (self.units() * factor.peak()).saturating_mul(product.terms() as u128);
        self.program.push(what, Op::Scale { product, factor, factor_first }, &[self], shape, bound)
    }

    fn truncate(self, bits: u8) -> Result<Self, Error> {
        Ok(Self { divided_by: 1 << bits, ..self.divide(1 << bits)? })
    }

    fn divide(self, divisor: u64) -> Result<Self, Error> {
        if divisor == 1 {
            return Ok(self);
        }
        let (shape, divisor) =
            (self.shape(), NonZeroU64::new(divisor).ok_or(Error::DivisionByZero)?);
        let order = Order::Divide { len: shape.iter().product(), divisor };
        let bound = self.units().div_ceil(divisor.get().into());
        self.program.push(self.what, Op::Joint(order), &[self], shape, bound)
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
        let dividend = if divisor < 0 { self.neg()? } else { self.checked()? };
        dividend.divide(divisor.unsigned_abs())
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
