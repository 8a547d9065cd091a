//! Arithmetic on words as they are, for counts, flags and exponents. It ignores the program's precision, and
//! checks no range.

use super::node::{Local, Op, Public};
use super::{Program, Shared};
use crate::mpc::Error;
use crate::mpc::algebra::{Linear, Product, ProductKind, broadcast};
use crate::mpc::fixed::SAFE_RANGE;
use crate::mpc::protocol::{Comparison, Order, Outcome, Purpose};

const WHAT: &str = "a check";

impl Program {
    pub(super) fn words(
        &self,
        shape: &[usize],
        integers: impl IntoIterator<Item = i64>,
    ) -> Result<Shared<'_>, Error> {
        self.push_public(Public::of(Vec::from_iter(integers).into_iter()), shape.into())
    }

    pub(super) fn word(&self, integer: i64) -> Result<Shared<'_>, Error> {
        self.words(&[], [integer])
    }
}

impl<'p> Shared<'p> {
    pub(super) fn plus(self, other: Self) -> Result<Self, Error> {
        self.combine_words(Linear::Add, other, self.units() + other.units())
    }

    pub(super) fn minus(self, other: Self) -> Result<Self, Error> {
        self.combine_words(Linear::Subtract, other, self.units() + other.units())
    }

    pub(super) fn combine_words(
        self,
        linear: Linear,
        other: Self,
        bound: u128,
    ) -> Result<Self, Error> {
        let (shape, is_wide) = (broadcast(&self.shape(), &other.shape())?, self.is_wide());
        Ok(self
            .program
            .push(WHAT, Op::Linear(linear), &[self, other], shape, bound)?
            .edit(|node| node.is_wide = is_wide))
    }

    /// The word 1 for each negative value, and else 0.
    pub(super) fn is_negative(self) -> Result<Self, Error> {
        self.sign_for(Purpose::Result)
    }

    /// The word 1 for each value that is under its `limit`, where that only picks a piece of a curve.
    pub(super) fn is_under(self, limit: Self) -> Result<Self, Error> {
        self.combine_words(
            Linear::Subtract,
            limit,
            (self.units() + limit.units()).min(SAFE_RANGE - 1),
        )?
        .sign_for(Purpose::Piece)
    }

    fn sign_for(self, purpose: Purpose) -> Result<Self, Error> {
        let order = Order::Compare(Comparison::new(
            self.values(),
            self.units() as u64,
            Outcome::IsNegative,
            purpose,
        ));
        Ok(self
            .program
            .push("a comparison", Op::Joint(order), &[self], self.shape(), 1)?
            .without_gradient())
    }

    /// Its ReLU, and at no further cost the word 1 for each negative value.
    pub(super) fn relu_and_sign(self) -> Result<[Self; 2], Error> {
        let (len, order) = (
            self.values(),
            Comparison::new(self.values(), self.units() as u64, Outcome::Relu, Purpose::Piece),
        );
        let both = self
            .program
            .push(
                "a comparison",
                Op::Joint(Order::Compare(order)),
                &[self],
                vec![2 * len],
                self.units(),
            )?
            .without_gradient();
        let half = |start| both.slice(0, start..start + len)?.reshape(&self.shape());
        Ok([half(0)?, half(len)?.bounded_by(1)])
    }

    /// Of flags along the first axis, which are 1 up to some place and 0 from there on: `value` of that place.
    pub(super) fn pick(self, value: impl Fn(usize) -> i64) -> Result<Self, Error> {
        let shape = self.shape();
        let (len, rest) = (shape[0], &shape[1..]);
        let rises = self.times(
            ProductKind::Elementwise,
            &[&[len], &vec![1; rest.len()][..]].concat(),
            (0..len).map(|place| value(place + 1) - value(place)),
        )?;
        let sum = self.program.push(
            WHAT,
            Op::Linear(Linear::Sum { axis: 0 }),
            &[rises],
            rest.into(),
            0,
        )?;
        let peak = (0..=len).map(|place| value(place).unsigned_abs()).max().unwrap_or(0);
        Ok(sum.plus(self.program.word(value(0))?)?.bounded_by(peak.into()))
    }

    /// States its bound, which follows from more than the bounds of its operands.
    pub(super) fn bounded_by(self, units: u128) -> Self {
        self.edit(|node| node.bound = units)
    }

    /// The product with a public integer.
    pub(super) fn scaled_by(self, integer: i64) -> Result<Self, Error> {
        self.times(ProductKind::Elementwise, &[], [integer])
    }

    /// Divided by `2^bits`, in a way that twins know of.
    pub(super) fn coarsened(self, bits: u8) -> Result<Self, Error> {
        Ok(self
            .divide_words(1 << bits)?
            .edit(|node| node.error = node.error.max((bits != 0).into())))
    }

    pub(super) fn is_positive(self) -> Result<Self, Error> {
        self.program.word(0)?.minus(self)?.is_negative()
    }

    /// The sum over `axes`, which stay with the size 1. It may be wide.
    pub(super) fn summed(self, axes: &[usize]) -> Result<Self, Error> {
        let is_wide = self.is_wide();
        self.falling_axes(axes.iter().copied())?.into_iter().rev().try_fold(self, |x, axis| {
            let mut shape = x.shape();
            let bound = x.units().saturating_mul(std::mem::replace(&mut shape[axis], 1) as u128);
            Ok(self
                .program
                .push(self.what(), Op::Linear(Linear::Sum { axis }), &[x], shape, bound)?
                .edit(|node| node.is_wide = is_wide))
        })
    }

    /// The sum of all its values.
    pub(super) fn total(self) -> Result<Self, Error> {
        let (flat, bound) = (
            self.rearrange(Linear::Reshape, vec![self.values()])?,
            self.units() * self.values() as u128,
        );
        self.program.push(WHAT, Op::Linear(Linear::Sum { axis: 0 }), &[flat], vec![], bound)
    }

    /// Joins tensors of one shape along a new first axis.
    pub(super) fn stack(parts: &[Self]) -> Result<Self, Error> {
        let (inner, program) = (parts[0].shape(), parts[0].program);
        let with = |len| [&[len], &inner[..]].concat();
        let rows: Vec<_> = parts
            .iter()
            .map(|part| part.rearrange(Linear::Reshape, with(1)))
            .collect::<Result<_, _>>()?;
        let bound = parts.iter().map(|part| part.units()).max().unwrap_or(0);
        program.push(
            WHAT,
            Op::Linear(Linear::Concatenate { axis: 0 }),
            &rows,
            with(parts.len()),
            bound,
        )
    }

    /// The product with public integers, modulo 2^64.
    pub(super) fn times(
        self,
        kind: ProductKind,
        shape: &[usize],
        integers: impl IntoIterator<Item = i64>,
    ) -> Result<Self, Error> {
        let product = Product { kind, x: self.shape(), y: shape.into() };
        self.scale(WHAT, product, Public::of(Vec::from_iter(integers).into_iter()), false, None)
    }

    /// The sum of its values, each times a public integer.
    pub(super) fn dot(self, integers: impl IntoIterator<Item = i64>) -> Result<Self, Error> {
        let flat = self.rearrange(Linear::Reshape, vec![self.values()])?;
        flat.times(ProductKind::Elementwise, &[self.values()], integers)?.total()
    }

    /// The product with the word `flag`, modulo 2^64. Its bound is right if that is 0 or 1.
    pub(super) fn only_if(self, flag: Self) -> Result<Self, Error> {
        let product = Product { kind: ProductKind::Elementwise, x: self.shape(), y: flag.shape() };
        let shape = product.shape()?;
        self.program.push(
            WHAT,
            Op::Joint(Order::Product(product)),
            &[self, flag],
            shape,
            self.units(),
        )
    }

    /// A word of each value from bit number `bits` on, to within a few units.
    pub(super) fn shifted(self, bits: u8) -> Result<Self, Error> {
        self.local(Local::Shift(bits), self.shape(), 0)
    }

    pub(super) fn local(self, local: Local, shape: Vec<usize>, bound: u128) -> Result<Self, Error> {
        self.program.push(WHAT, Op::Local(local), &[self], shape, bound)
    }

    /// The word 1 if any value of these `tensors` has one of its lowest `bits` set, and else 0.
    pub(super) fn have_low_bits(
        tensors: impl IntoIterator<Item = Self>,
        bits: u8,
    ) -> Result<Self, Error> {
        let sums: Vec<_> = tensors
            .into_iter()
            .map(|tensor| tensor.project(usize::MAX, false)?.shifted(0))
            .collect::<Result<_, _>>()?;
        let low = Self::stack(&sums)?.times(ProductKind::Elementwise, &[], [1 << (63 - bits)])?;
        low.outside(low.program.word(0)?, SAFE_RANGE)?.total()?.is_positive()
    }

    /// This one word held to 0 to 61, and 2 to the power of that.
    pub(super) fn power_of_two(self) -> Result<[Self; 2], Error> {
        let above = self.minus(self.program.words(&[61], 0..61)?)?.is_positive()?;
        let power =
            above.dot((0..61).map(|bit| 1 << bit))?.tighten(1 << 61).plus(self.program.word(1)?)?;
        Ok([above.total()?, power.tighten(1 << 61)])
    }
}
