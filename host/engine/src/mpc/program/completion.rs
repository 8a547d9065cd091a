//! From a program as it was written to the one that runs: with its inputs converted, its checks carried
//! out, and its outputs wiped if one fails.

use std::collections::BTreeMap;

use hushsum_core::wire::Digest;

use super::node::{Audience, Check, Local, Node, Op, Part, Tolerance};
use super::{Floating, Program, Shared, Trust};
use crate::mpc::algebra::Linear;
use crate::mpc::fixed::{SAFE_RANGE, units_of};
use crate::mpc::verdict::{Concern, Finding};
use crate::mpc::{Error, Fixed, Value, Values};

/// A count that is 0 unless there is this to report.
pub type Test<'p> = (Finding, Shared<'p>);

/// A program's nodes with what they need, and for each the node of the written program that it stands for.
pub struct Draft {
    pub nodes: Vec<Node>,
    pub origins: Vec<usize>,
    pub is_live: Vec<bool>,
}

impl Program {
    /// The nodes to run on `inputs`, and their digest. They depend only on what is public about shares.
    pub(in crate::mpc) fn complete(&self, inputs: &Values) -> Result<(Vec<Node>, Digest), Error> {
        let shares = BTreeMap::from_iter(inputs.iter().filter_map(|(name, value)| match value {
            Value::Share(share) => Some((name.as_str(), &share.of)),
            _ => None,
        }));
        let (whole, origins) = self.fitted_to(&shares)?;
        let nodes = whole.graph().nodes.clone();
        let mut is_live = vec![false; nodes.len()];
        for (index, node) in nodes.iter().enumerate().rev() {
            is_live[index] |= node.is_result();
            if is_live[index] {
                node.needs().for_each(|needed| is_live[needed] = true);
            }
        }
        let (draft, whole) =
            (Draft { nodes, origins, is_live }, Self { trust: Trust::Bounds, ..whole });
        whole.graph().section = self.graph().section;
        let mut tests = whole.test_checks(&draft)?;
        if self.trust == Trust::Nothing {
            tests.extend(whole.test_precision(&draft)?);
        }
        if !tests.is_empty() || self.trust == Trust::Nothing {
            whole.pass_verdict(&draft, &tests, self.is_training())?;
        }
        let mut nodes = whole.graph.into_inner().nodes;
        delay_copies(&mut nodes);
        // Shares that would make other nodes are of other sharings, which the parties compare too.
        Ok((nodes, self.digest()))
    }

    /// A copy in which each shared input takes the form that its share has.
    fn fitted_to(&self, shares: &BTreeMap<&str, &Fixed>) -> Result<(Self, Vec<usize>), Error> {
        let copy = Self { graph: Default::default(), ..*self };
        let (mut places, mut origins) = (Vec::new(), Vec::new());
        let nodes = self.graph().nodes.clone();
        for (index, node) in nodes.into_iter().enumerate() {
            copy.graph().section = node.section;
            let share = match &node.op {
                Op::Input { name, part: Part::Words { .. } | Part::Mantissas { .. } }
                    if node.owner.is_none() =>
                {
                    shares.get(name.as_str()).map(|share| (name.clone(), *share))
                }
                _ => None,
            };
            let node = moved(node, |old| places[old]);
            places.push(match share {
                Some((name, share)) => copy.fit(node, &name, share)?.node,
                None => copy.append(node).node,
            });
            origins.resize(copy.graph().nodes.len(), index);
        }
        Ok((copy, origins))
    }

    fn fit(&self, mut node: Node, name: &str, share: &Fixed) -> Result<Shared<'_>, Error> {
        if !share.hidden.is_empty() {
            let count = self.part(name, None, Part::Verdict, &[], 1 << 40)?.node;
            node.checks.insert(0, Check::Zero { count, concern: Concern::Inherited });
        }
        let Op::Input { part: Part::Words { frac_bits, clip }, .. } = node.op else {
            return Ok(self.append(node));
        };
        let is_alike =
            share.frac_bits == frac_bits && u128::from(share.bound) <= units_of(clip, frac_bits);
        if !share.is_floating() && (is_alike || self.trust == Trust::Bounds) {
            return Ok(self.append(node));
        }
        let floating = Floating::input(self, name, None, &node.shape, share.bound.into())?;
        let fixed =
            floating.to_fixed()?.held_to(units_of(clip, frac_bits).min(SAFE_RANGE / 2 - 1), true);
        Ok(self.append(Node {
            op: Op::Linear(Linear::Reshape),
            operands: vec![fixed.node],
            ..node
        }))
    }

    fn test_checks(&self, draft: &Draft) -> Result<Vec<Test<'_>>, Error> {
        let mut tests = Vec::new();
        for (index, node) in draft.live() {
            for check in &node.checks {
                let (concern, count) = match *check {
                    Check::Range { before, limit, is_exact } => {
                        (Concern::Overflow, self.at(index).count_beyond(before, limit, is_exact)?)
                    }
                    Check::Zero { count, concern } => (concern, self.at(count)),
                    Check::Like(_) => continue,
                };
                tests.push((Finding { concern, node: draft.origins[index] }, count));
            }
        }
        // The zeros of a run that has failed would fail other checks too.
        tests.sort_by_key(|(finding, _)| finding.concern != Concern::Inherited);
        Ok(tests)
    }

    /// Gives each output the first of the `tests` that fails, and only zeros beside that. If that
    /// `is_for_all`, what the parties keep is left alone, since they know to drop it.
    fn pass_verdict(
        &self,
        draft: &Draft,
        tests: &[Test<'_>],
        is_for_all: bool,
    ) -> Result<(), Error> {
        let mut sums = vec![self.word(0)?];
        for (_, count) in tests {
            sums.push(sums[sums.len() - 1].plus(*count)?);
        }
        let has_failed = Shared::stack(&sums)?.is_positive()?;
        // The flags rise once, so all other terms cancel.
        let word = |place: usize| {
            place
                .checked_sub(1)
                .and_then(|place| tests.get(place))
                .map_or(0, |(finding, _)| finding.word())
        };
        let verdict = has_failed.dot((0..sums.len()).map(|place| word(place) - word(place + 1)))?;
        let is_sound = self.word(1)?.minus(has_failed.slice(0, tests.len()..)?.total()?)?;
        if is_for_all {
            let op = Op::Output {
                name: Self::VERDICT.into(),
                audience: Audience::All,
                tolerance: Tolerance::Any,
            };
            _ = self.push("an output", op, &[self.word(0)?, verdict], Vec::new(), 0)?;
        }
        let is_wiped = |node: &Node| matches!(node.op, Op::Output { audience, .. } if !is_for_all || audience != Audience::Nobody);
        for (index, node) in draft.live().filter(|(_, node)| is_wiped(node)) {
            let mut operands = vec![self.at(node.operands[0]).only_if(is_sound)?, verdict];
            operands.extend(
                node.operands
                    .get(2)
                    .map(|&exponent| self.at(exponent).only_if(is_sound))
                    .transpose()?,
            );
            _ = self.push(node.what, node.op.clone(), &operands, node.shape.clone(), node.bound)?;
            _ = self.at(index).edit(|node| node.op = Op::Linear(Linear::Reshape));
        }
        Ok(())
    }
}

impl Draft {
    pub fn live(&self) -> impl Iterator<Item = (usize, &Node)> {
        self.nodes.iter().enumerate().filter(|(index, _)| self.is_live[*index])
    }
}

/// The same node among others that have other places.
fn moved(mut node: Node, place: impl Fn(usize) -> usize) -> Node {
    node.operands.iter_mut().chain(&mut node.rounded).for_each(|other| *other = place(*other));
    for check in &mut node.checks {
        if let Check::Zero { count: other, .. } | Check::Like(other) = check {
            *other = place(*other);
        }
    }
    node
}

/// Copies of weights wait for their use, so that they are not all in memory at once.
fn delay_copies(nodes: &mut [Node]) {
    let mut first_uses = vec![None; nodes.len()];
    for (index, node) in nodes.iter_mut().enumerate().rev() {
        if let (Op::Local(Local::Extend | Local::Jitter { .. }), Some(first_use)) =
            (&node.op, first_uses[index])
        {
            node.start = first_use;
        }
        for &operand in &node.operands {
            first_uses[operand] = Some(first_uses[operand].unwrap_or(u32::MAX).min(node.start));
        }
    }
}
