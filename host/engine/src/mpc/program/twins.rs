//! Whether rounding has spoilt a result that nobody may look at.
//!
//! A bound on the error explodes through a deep network, as one on the values does. So the error is measured:
//! a *twin* repeats the run with noise wherever the real one has rounded. The noise is some hundred times a
//! rounding error, and must still move each output by only a small part of its peak.

use std::collections::BTreeSet;

use super::completion::{Draft, Test};
use super::node::{Local, Node, Noise, Op, Tolerance};
use super::{Program, Shared};
use crate::kernel::Plane;
use crate::mpc::Error;

use crate::mpc::algebra::checking::NOISE;
use crate::mpc::fixed::SAFE_RANGE;
use crate::mpc::protocol::Order;
use crate::mpc::verdict::{Concern, Finding};

/// A lone twin may be off by one part in so many, which is a rounding error of 0.003%. That margin is for
/// noise from several places that cancels by chance. Each further pair of twins makes that less likely, and so
/// allows as much again.
const PARTS: u64 = 2 * NOISE;
/// A program gets as many twins as keep them all under this many joint steps on a value.
const BUDGET: usize = if cfg!(fuzzing) { 0 } else { 1 << 20 };
const MAX_TWINS: usize = 24;
/// So many multiply-adds cost as much as one such step.
const PRODUCTS_PER_STEP: usize = 64;

impl Program {
    pub(super) fn test_precision(&self, draft: &Draft) -> Result<Vec<Test<'_>>, Error> {
        // Noise in only one direction would miss half of the near ties.
        let least = if may_have_near_ties(draft) { 4 } else { 1 };
        let count = (BUDGET / draft.live().map(|(_, node)| work(node)).sum::<usize>().max(1))
            .clamp(least, MAX_TWINS);
        let ((twins, steps), parts) =
            (self.twins(draft, count)?, PARTS / (count as u64 / 2).max(1));
        let finding =
            |index: usize| Finding { concern: Concern::Precision, node: draft.origins[index] };

        let mut outputs = Vec::new();
        for (index, node) in draft.live() {
            let Op::Output { tolerance, .. } = node.op else { continue };
            let real = self.at(node.operands[0]);
            let flat = |x: usize| self.at(x).reshape(&[real.values()]);
            if tolerance != Tolerance::Any && twins[0][real.node] != real.node && real.values() != 0
            {
                let twins: Vec<_> =
                    twins.iter().map(|twin| flat(twin[real.node])).collect::<Result<_, _>>()?;
                outputs.push((
                    finding(index),
                    flat(real.node)?.count_drifts(&twins, tolerance, parts)?,
                ));
            }
        }
        if outputs.is_empty() {
            return Ok(outputs);
        }
        // A step that has drifted is no fault in itself, but the first one is the likeliest cause.
        let has_failed = Shared::stack(&Vec::from_iter(outputs.iter().map(|(_, count)| *count)))?
            .total()?
            .is_positive()?;

        let mut tests = Vec::new();
        if !steps.is_empty() {
            let pairs = Vec::from_iter(
                steps.iter().map(|&index| (self.at(index), self.at(twins[0][index]))),
            );
            let is_cause = have_drifted(&pairs, parts)?.only_if(has_failed)?;
            for (place, &index) in steps.iter().enumerate() {
                tests.push((finding(index), is_cause.slice(0, place..=place)?.total()?));
            }
        }
        Ok([tests, outputs].concat())
    }

    /// For each of so many twins, its copy of each node; and the nodes that may have been rounded. A node that
    /// no rounding reaches is its own copy.
    fn twins(&self, draft: &Draft, count: usize) -> Result<(Vec<Vec<usize>>, Vec<usize>), Error> {
        let (mut twins, mut steps) =
            (vec![Vec::from_iter(0..draft.nodes.len()); count], Vec::new());
        let section = self.graph().section;
        for (index, real) in draft.live().filter(|(_, node)| !matches!(node.op, Op::Output { .. }))
        {
            // An exact product gets no noise, so zeros stay zeros. But it must be exact in the twins too, or
            // it could round their noise away.
            let mask = match real.narrowed_by() {
                Some(bits @ 1..) => {
                    let wide = BTreeSet::from_iter(
                        twins
                            .iter()
                            .map(|copies| copies[real.operands[0]])
                            .chain([real.operands[0]]),
                    );
                    Some(
                        Shared::have_low_bits(wide.into_iter().map(|node| self.at(node)), bits)?
                            .node,
                    )
                }
                _ if real.error != 0 => Some(self.word(real.error as i64)?.node),
                _ => real.rounded,
            };
            steps.extend(mask.filter(|_| real.values() != 0).map(|_| index));
            for (twin, copies) in twins.iter_mut().enumerate() {
                let operands = real.operands.iter().map(|&operand| copies[operand]).collect();
                let (mut node, own) = (
                    Node { operands, section, checks: Vec::new(), ..real.clone() },
                    Noise { node: index, twin },
                );
                let mut is_moved = node.operands != real.operands;
                if let Op::Scale { rounded: Some(_), noise, .. } = &mut node.op {
                    (*noise, is_moved) = (Some(own), true);
                }
                if is_moved {
                    copies[index] = self.append(node.clone()).node;
                }
                if let Some(mask) = mask {
                    let (op, operands) = (
                        Op::Local(Local::Jitter { noise: own, by_flag: real.rounded.is_none() }),
                        vec![copies[index], mask],
                    );
                    copies[index] = self.append(Node { op, operands, ..node }).node;
                }
            }
        }
        Ok((twins, steps))
    }
}

impl Shared<'_> {
    fn count_drifts(self, twins: &[Self], tolerance: Tolerance, parts: u64) -> Result<Self, Error> {
        let (peak, one) = (self.abs()?.max([0])?, self.program.word(1 << self.program.frac_bits)?);
        let scale = match tolerance {
            Tolerance::One => one,
            Tolerance::Both => peak.minimum(one)?,
            _ => peak,
        };
        Self::stack(twins)?.minus(self)?.outside(scale.divide_words(parts)?, SAFE_RANGE)?.total()
    }
}

/// For each node and its twin, the word 1 if they seem to be far apart. A few random sums stand for each.
fn have_drifted<'p>(pairs: &[(Shared<'p>, Shared<'p>)], parts: u64) -> Result<Shared<'p>, Error> {
    const SUMS: usize = 4;
    let sums = |x: Shared<'p>| x.project_onto(SUMS, usize::MAX, true);
    let (mut sizes, mut drifts) = (Vec::new(), Vec::new());
    for &(real, twin) in pairs {
        sizes.push(sums(real)?);
        drifts.push(sums(twin.minus(real)?)?);
    }
    // Sums that are too large for a word come out as random numbers, and may then mislead.
    let size =
        |sums: &[Shared<'p>]| Shared::stack(sums)?.edit(|node| node.bound = SAFE_RANGE - 1).abs();
    let allowed = size(&sizes)?.divide_words(parts)?.sum([1])?;
    size(&drifts)?.tighten(SAFE_RANGE / 16).sum([1])?.minus(allowed)?.is_positive()
}

/// Whether a comparison decides on a value that rounding may have reached.
fn may_have_near_ties(draft: &Draft) -> bool {
    let mut is_rounded = vec![false; draft.nodes.len()];
    draft.live().any(|(index, node)| {
        is_rounded[index] = node.narrowed_by().is_some_and(|bits| bits != 0)
            || node.rounded.is_some()
            || node.error != 0
            || node.operands.iter().any(|&operand| is_rounded[operand]);
        is_rounded[index]
            && matches!(node.op, Op::Joint(Order::Compare(comparison)) if comparison.decides())
    })
}

fn work(node: &Node) -> usize {
    let terms = match &node.op {
        Op::Joint(Order::WideProduct(wide)) => wide.product.terms(),
        Op::Scale { product, .. } | Op::Joint(Order::Doubled(product)) => product.terms(),
        Op::Joint(_) | Op::Output { .. } => 0,
        _ => return 0,
    };
    // A comparison is padded to a whole plane.
    node.values().max(Plane::VALUES).saturating_mul(1 + terms / PRODUCTS_PER_STEP)
}
