//! Arithmetic on words as they are, for counts, flags and exponents. It ignores the program's precision, and
//! checks no range.

use super::node::{Local, Op, Public};
use super::{Program, Shared};
use crate::mpc::Error;
use crate::mpc::algebra::{Linear, Product, ProductKind, broadcast};
use crate::mpc::fixed::SAFE_RANGE;
use crate::mpc::protocol::{Comparison, Order, Outcome};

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
        let shape = broadcast(&self.shape(), &other.shape())?;
        self.program.push(WHAT, Op::Linear(linear), &[self, other], shape, bound)
    }

    /// The word 1 for each negative value, and else 0.
    pub(super) fn is_negative(self) -> Result<Self, Error> {
        let order = Order::Compare(Comparison::new(
            self.values(),
            self.units() as u64,
            Outcome::IsNegative,
        ));
        self.program.push("a comparison", Op::Joint(order), &[self], self.shape(), 1)
    }

    pub(super) fn is_positive(self) -> Result<Self, Error> {
        self.program.word(0)?.minus(self)?.is_negative()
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
