//! The handle of a tensor in a program: what is known about it, and how it gets out.

use std::fmt;

use super::node::{Audience, Node, Op, Tolerance};
use super::{Program, Trust};
use crate::mpc::algebra::Linear;
use crate::mpc::fixed::{check_range, real};
use crate::mpc::{Error, Seat};
use crate::tensor::Tensor;

/// A secret fixed-point tensor in a [`Program`], with a public shape and a public bound.
///
/// `+`, `-` and `*` take any [`Operand`] and broadcast as NumPy does; `/` takes a public integer.
/// A product or a quotient is rounded down or up by under one unit, without bias. All else is exact.
///
/// Each operation works out the worst case for its result. If that is out of range, a
/// [checked](Program::checked) program tests the real values as it runs. Any other refuses the result where it is
/// used, unless [`within`](Self::within) has stated a tighter bound:
///
/// ```
/// # use hushsum_engine as hushsum;
/// # let program = hushsum::mpc::Program::new(2, 16)?;
/// let x = program.input("x", 0, &[1_000_000], 1e5)?;
/// assert!(x.matmul(x)?.reveal("norm").is_err());
/// x.matmul(x)?.within(1e9)?.reveal("norm")?;
/// # Ok::<(), hushsum::mpc::Error>(())
/// ```
#[derive(Clone, Copy)]
#[must_use = "a tensor that leads to no output is never computed"]
pub struct Shared<'p> {
    pub(super) program: &'p Program,
    pub(super) node: usize,
    /// The fractional bits that it has beyond the program's.
    pub(super) finer: i8,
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
        match self != 0.0 && number.units() == 0 && program.trust == Trust::Bounds {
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

    pub(in crate::mpc) fn step(self) -> f64 {
        real(1, self.program.frac_bits)
    }

    /// Gives it to all parties, as the output `name`.
    pub fn reveal(self, name: &str) -> Result<(), Error> {
        self.output(name, Audience::All, Tolerance::Peak)
    }

    /// Gives it to one party only, as the output `name`.
    pub fn reveal_to(self, party: usize, name: &str) -> Result<(), Error> {
        Seat::new(party, self.program.parties)?;
        self.output(name, Audience::Party(party), Tolerance::Peak)
    }

    /// Gives each party its [`Share`](crate::mpc::Share) of a new sharing, as the output `name`.
    /// If a check has failed, nobody learns that until those shares are joined or used.
    pub fn keep(self, name: &str) -> Result<(), Error> {
        self.output(name, Audience::Nobody, Tolerance::Peak)
    }

    pub(crate) fn output(
        self,
        name: &str,
        audience: Audience,
        tolerance: Tolerance,
    ) -> Result<(), Error> {
        self.confined().checked()?.output_with(name, audience, tolerance, None)
    }

    pub(super) fn output_with(
        self,
        name: &str,
        audience: Audience,
        tolerance: Tolerance,
        exponent: Option<Self>,
    ) -> Result<(), Error> {
        if !self.program.graph().outputs.insert(name.into()) {
            return Err(Error::RepeatedName(name.into()));
        }
        let mut operands = vec![self];
        if let Some(exponent) = exponent {
            operands.extend([self.program.word(0)?, exponent]);
        }
        let op = Op::Output { name: name.into(), audience, tolerance };
        self.program.push("an output", op, &operands, self.shape(), self.units()).map(drop)
    }

    /// The same shared input, from which rounding has taken the words of `rests`.
    pub(crate) fn rounded_by(self, rests: Self) -> Result<Self, Error> {
        let same = self.program.push(
            "a value",
            Op::Linear(Linear::Reshape),
            &[self],
            self.shape(),
            self.units(),
        )?;
        Ok(same.edit(|node| node.rounded = Some(rests.node)))
    }

    pub(super) fn read<T>(self, read: impl FnOnce(&Node) -> T) -> T {
        read(&self.program.graph().nodes[self.node])
    }

    pub(super) fn edit(self, edit: impl FnOnce(&mut Node)) -> Self {
        edit(&mut self.program.graph().nodes[self.node]);
        self
    }

    pub(super) fn op(self) -> Op {
        self.read(|node| node.op.clone())
    }

    pub(super) fn what(self) -> &'static str {
        self.read(|node| node.what)
    }

    pub(super) fn values(self) -> usize {
        self.read(Node::values)
    }

    pub(super) fn is_wide(self) -> bool {
        self.read(|node| node.is_wide)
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
        // How large a public number may be depends on its use.
        match self.read(|node| matches!(node.op, Op::Numbers(_))) {
            true => Ok(self),
            false => check_range(self.what(), self.units(), self.program.frac_bits).map(|()| self),
        }
    }

    /// Both operands of an operation, in range.
    pub(super) fn and(self, other: impl Operand<'p>) -> Result<[Self; 2], Error> {
        Ok([self.checked()?, other.in_program(self.program)?.checked()?])
    }
}

impl fmt::Debug for Shared<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Shared({:?} within {})", self.shape(), self.bound())
    }
}
