//! The handle of a tensor in a program: what is known about it, and how it gets out.

use std::fmt;

use super::Program;
use super::node::{Audience, Op, Public};
use crate::mpc::fixed::{check_range, clip_at, real, units_of};
use crate::mpc::{Error, Seat};
use crate::tensor::Tensor;

/// A secret fixed-point tensor in a [`Program`], with a public shape and a public bound.
///
/// `+`, `-` and `*` take any [`Operand`] and broadcast as NumPy does; `/` takes a public integer.
/// A product or a quotient is rounded down or up by under one unit, without bias. All else is exact.
///
/// Each operation works out the worst case for its result. If that is out of range, the result is
/// refused where it is used, unless [`within`](Self::within) has stated a tighter bound:
///
/// ```
/// # use hushsum_engine as hushsum;
/// # let program = hushsum::mpc::Program::new(2, 16)?;
/// let x = program.input("x", 0, &[1_000_000], 1000.0)?;
/// assert!(x.matmul(x)?.reveal("norm").is_err());
/// x.matmul(x)?.within(1e9)?.reveal("norm")?;
/// # Ok::<(), hushsum::mpc::Error>(())
/// ```
#[derive(Clone, Copy)]
#[must_use = "a tensor that leads to no output is never computed"]
pub struct Shared<'p> {
    pub(super) program: &'p Program,
    pub(super) node: usize,
    pub(super) what: &'static str,
    /// The range must hold for what it was before its division, too.
    pub(super) divided_by: u64,
}

/// The other side of an operation: a [`Shared`] tensor, or a public [`Tensor`] or number. It is not
/// for implementing.
pub trait Operand<'p> {
    /// This operand as a tensor of `program`.
    fn in_program(self, program: &'p Program) -> Result<Shared<'p>, Error>;
}

impl<'p> Operand<'p> for Shared<'p> {
    fn in_program(self, program: &'p Program) -> Result<Self, Error> {
        std::ptr::eq(self.program, program).then_some(self).ok_or(Error::ForeignOperand)
    }
}

impl<'p> Operand<'p> for &Tensor {
    fn in_program(self, program: &'p Program) -> Result<Shared<'p>, Error> {
        program.public(self)
    }
}

impl<'p> Operand<'p> for f64 {
    fn in_program(self, program: &'p Program) -> Result<Shared<'p>, Error> {
        let number = program.public(&Tensor::new(&[], &[self])?)?;
        match self != 0.0 && number.units() == 0 {
            true => Err(Error::NumberLost(self, program.frac_bits)),
            false => Ok(number),
        }
    }
}

impl<'p> Operand<'p> for i32 {
    fn in_program(self, program: &'p Program) -> Result<Shared<'p>, Error> {
        f64::from(self).in_program(program)
    }
}

impl<'p> Shared<'p> {
    /// Its dimensions.
    pub fn shape(self) -> Vec<usize> {
        self.program.graph().nodes[self.node].shape.clone()
    }

    /// No magnitude in it is larger.
    pub fn bound(self) -> f64 {
        real(self.units(), self.program.frac_bits)
    }

    /// States that no magnitude in it is above `bound`, with the rounding so far counted in. A tight
    /// bound also makes comparisons cheaper. Nobody can check it: if it is false, results can be
    /// wrong, though the messages still give nothing away.
    pub fn within(self, bound: f64) -> Result<Self, Error> {
        self.tighten(units_of(clip_at(bound)?, self.program.frac_bits)).checked()
    }

    /// Gives it to all parties, as the output `name`.
    pub fn reveal(self, name: &str) -> Result<(), Error> {
        self.output(name, Audience::All)
    }

    /// Gives it to one party only, as the output `name`.
    pub fn reveal_to(self, party: usize, name: &str) -> Result<(), Error> {
        Seat::new(party, self.program.parties)?;
        self.output(name, Audience::Party(party))
    }

    /// Gives each party its [`Share`](crate::mpc::Share) of a new sharing, as the output `name`.
    pub fn keep(self, name: &str) -> Result<(), Error> {
        self.output(name, Audience::Nobody)
    }

    fn output(self, name: &str, audience: Audience) -> Result<(), Error> {
        let result = self.checked()?;
        if !self.program.graph().outputs.insert(name.into()) {
            return Err(Error::RepeatedName(name.into()));
        }
        let op = Op::Output { name: name.into(), audience };
        self.program.push(self.what, op, &[result], self.shape(), self.units()).map(drop)
    }

    pub(super) fn units(self) -> u128 {
        self.program.graph().nodes[self.node].bound
    }

    pub(super) fn tighten(self, units: u128) -> Self {
        let node = &mut self.program.graph().nodes[self.node];
        node.bound = node.bound.min(units);
        self
    }

    pub(super) fn checked(self) -> Result<Self, Error> {
        check_range(self.what, self.units(), self.divided_by, self.program.frac_bits).map(|()| self)
    }

    /// Both operands of an operation, in range.
    pub(super) fn and(self, other: impl Operand<'p>) -> Result<[Self; 2], Error> {
        Ok([self.checked()?, other.in_program(self.program)?.checked()?])
    }

    pub(super) fn as_public(self) -> Option<Public> {
        match &self.program.graph().nodes[self.node].op {
            Op::Public(words) => Some(words.clone()),
            _ => None,
        }
    }
}

impl fmt::Debug for Shared<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Shared({:?} within {})", self.shape(), self.bound())
    }
}
