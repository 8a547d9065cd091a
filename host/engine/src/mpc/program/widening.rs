//! The wide copy of a tensor. Making one costs messages, so it is made once, and from others where that is less.

use super::Shared;
use super::node::{Check, Op};
use crate::mpc::Error;
use crate::mpc::algebra::Linear;
use crate::mpc::fixed::SAFE_RANGE;
use crate::mpc::protocol::Order;

/// How far back a wide copy is looked for.
const DEPTH: usize = 6;

impl Shared<'_> {
    pub(super) fn widened(self) -> Result<Self, Error> {
        self.widened_within(DEPTH)
    }

    fn widened_within(self, depth: usize) -> Result<Self, Error> {
        if let Some(wide) = self.wide_copy() {
            return Ok(wide.tighten(self.units()));
        }
        let wide = match self.sources(depth).filter(|sources| cost(sources, depth) <= self.values())
        {
            Some(sources) => {
                let sources = sources.into_iter().map(|source| source.widened_within(depth - 1));
                let sources = sources.collect::<Result<Vec<_>, _>>()?;
                let wide = self.program.push(
                    self.what(),
                    self.op(),
                    &sources,
                    self.shape(),
                    self.units(),
                )?;
                wide.edit(|node| node.checks.push(Check::Like(self.node)))
            }
            None => {
                let op = Op::Joint(Order::Widen { len: self.values() });
                self.program.push(self.what(), op, &[self], self.shape(), self.units())?
            }
        };
        self.program.graph().widened.insert(self.node, wide.node);
        Ok(wide.made_wide())
    }

    fn wide_copy(self) -> Option<Self> {
        let earlier = self.program.graph().widened.get(&self.node).copied();
        earlier.map(|wide| self.program.at(wide)).or(self.is_wide().then_some(self))
    }

    /// Its operands, if the same operation on their wide copies gives its own.
    fn sources(self, depth: usize) -> Option<Vec<Self>> {
        let operands = self.read(|node| {
            // Twins move a rounded node, and not its operand.
            let is_exact = node.rounded.is_none() && node.error == 0;
            let is_linear =
                matches!(&node.op, Op::Linear(linear) if !matches!(linear, Linear::Sum { .. }));
            (is_exact && is_linear && depth != 0).then(|| node.operands.clone())
        })?;
        let sources = Vec::from_iter(operands.into_iter().map(|operand| self.program.at(operand)));
        sources.iter().all(|source| source.units() < SAFE_RANGE).then_some(sources)
    }

    pub(super) fn made_wide(self) -> Self {
        self.edit(|node| node.is_wide = true)
    }
}

/// The fewest values that must be widened for the sake of all `sources`.
fn cost(sources: &[Shared<'_>], depth: usize) -> usize {
    let cost_of = |source: &Shared<'_>| {
        let through = source.sources(depth - 1).map(|further| cost(&further, depth - 1));
        through.unwrap_or(usize::MAX).min(source.values())
    };
    sources.iter().filter(|source| source.wide_copy().is_none()).map(cost_of).sum()
}
