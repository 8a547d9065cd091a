//! The rows of a table at secret places.

use super::node::{Op, Public};
use super::{Operand, Shared};
use crate::mpc::Error;
use crate::mpc::algebra::{Product, ProductKind};
use crate::mpc::error::ensure_shape;
use crate::mpc::protocol::Order;

const WHAT: &str = "an embedding";

impl<'p> Shared<'p> {
    /// For each of its values, which are whole numbers, that row of `table`. A negative one counts from the end,
    /// and one beyond the table ends the run with a [verdict](Error::is_verdict).
    pub fn rows_of(self, table: impl Operand<'p>) -> Result<Self, Error> {
        let ([indices, table], program) = (self.and(table)?, self.program);
        let shape = table.shape();
        ensure_shape!(
            shape.first().is_some_and(|&rows| rows != 0),
            "a table of the shape {shape:?} has no rows"
        );
        let (len, rows, columns) = (indices.values(), shape[0], shape[1..].iter().product());
        let indices = indices.encoded()?.reshape(&[len])?.divide_words(1 << program.frac_bits)?;
        let (end, zero) = (program.word(rows as i64)?, program.word(0)?);
        let places = indices.plus(indices.is_under(zero)?.scaled_by(rows as i64)?)?;
        let strays = places.is_under(zero)?.plus(program.word(1)?.minus(places.is_under(end)?)?)?;
        let flags = places.detach()?.bounded_by(rows as u128).one_hot(rows)?;

        // Each sum has one term that is not 0, so it fits a word and needs no rounding.
        let (matrix, product) = (
            table.reshape(&[rows, columns])?,
            Product { kind: ProductKind::Matrix, x: vec![len, rows], y: vec![rows, columns] },
        );
        let words = matrix.encoded()?;
        let found = match words.op() {
            Op::Public(factor) => flags.looked_up(product, factor)?,
            _ => program.push(
                WHAT,
                Op::Joint(Order::Product(product)),
                &[flags, words],
                vec![len, columns],
                0,
            )?,
        };
        let found = found.bounded_by(words.units()).defined_unless(strays)?.flowing_to(
            matrix,
            [flags],
            |gradient, [flags]| {
                let flags = Shared { finer: -(flags.program.frac_bits as i8), ..flags };
                flags.transpose()?.matmul(gradient.encoded()?.detach()?)
            },
        );
        found.reshape(&[&self.shape()[..], &shape[1..]].concat())
    }

    /// The table has been rounded to the step, which twins must know.
    fn looked_up(self, product: Product, table: Public) -> Result<Self, Error> {
        Ok(self.scale(WHAT, product, table, false, None)?.edit(|node| node.error = 1))
    }

    /// For each of its words, a row of `len` flags with a 1 at that place. It is the outer product of two short
    /// ones, so it takes few comparisons.
    fn one_hot(self, len: usize) -> Result<Self, Error> {
        let (count, side, program) = (self.values(), (len - 1).isqrt() + 1, self.program);
        let (mut rest, mut digits) = (self, Vec::new());
        for stride in [side, 1] {
            let border = |place: usize| (stride * place) as i64;
            let is_reached = program
                .words(&[side + 1, 1], (0..=side).map(|place| border(place) - 1))?
                .is_under(rest)?;
            rest = rest.minus(is_reached.slice(0, 1..)?.pick(border)?)?.bounded_by(side as u128);
            digits.push(
                is_reached
                    .slice(0, ..side)?
                    .minus(is_reached.slice(0, 1..)?)?
                    .bounded_by(1)
                    .transpose()?,
            );
        }
        let flags =
            digits[0].reshape(&[count, side, 1])?.only_if(digits[1].reshape(&[count, 1, side])?)?;
        flags.reshape(&[count, side * side])?.slice(1, ..len)
    }
}
