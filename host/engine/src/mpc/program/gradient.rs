//! The backward pass. A linear node says by itself where its gradient goes. Any other operation puts that on the
//! program's *tape*, with the tensors that it needs again.

use std::collections::BTreeMap;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

use super::node::{Local, Op};
use super::{Operand, Shared};
use crate::mpc::Error;
use crate::mpc::algebra::{Linear, broadcast};
use crate::mpc::error::ensure_shape;
use crate::mpc::fixed::SAFE_RANGE;

type Rule = dyn for<'q> Fn(Shared<'q>, &[Shared<'q>]) -> Result<Shared<'q>, Error>
    + Send
    + Sync
    + RefUnwindSafe;

/// How the gradient of a node adds to that of an earlier one.
#[derive(Clone)]
pub struct Edge {
    to: usize,
    /// Nodes, each with its further fractional bits.
    saved: Vec<(usize, i8)>,
    rule: Arc<Rule>,
}

impl<'p> Shared<'p> {
    /// In a [training](super::Program::training), the gradient of the sum of its values by each of `inputs`.
    ///
    /// ```
    /// # use hushsum_engine as hushsum;
    /// # let program = hushsum::mpc::Program::training(2)?;
    /// let (x, y) = (program.private("x", 0, &[8, 3])?, program.private("y", 0, &[8])?);
    /// let w = program.shared("w", &[3])?;
    /// let loss = (x.matmul(w)?.tanh()? - y)?.square()?.mean([0])?;
    /// loss.gradients(&[w])?[0].keep("w")?;
    /// # Ok::<(), hushsum::mpc::Error>(())
    /// ```
    pub fn gradients(self, inputs: &[Self]) -> Result<Vec<Self>, Error> {
        self.gradients_from(1.0, inputs)
    }

    /// The same for a loss whose `gradient` by this tensor is given.
    pub fn gradients_from(
        self,
        gradient: impl Operand<'p>,
        inputs: &[Self],
    ) -> Result<Vec<Self>, Error> {
        Self::backward(&[self.and(gradient)?], inputs)
    }

    /// The same values, through which no gradient passes.
    pub fn detach(self) -> Result<Self, Error> {
        let copy = self.program.push(
            self.what(),
            Op::Linear(Linear::Reshape),
            &[self.checked()?],
            self.shape(),
            self.units(),
        )?;
        Ok(copy.without_gradient())
    }

    /// Each value is 0 with this `chance`, and the others are scaled up to make up for it. Each run draws anew, and
    /// the parties know which are dropped.
    pub fn dropout(self, chance: f64) -> Result<Self, Error> {
        if !(0.0..1.0).contains(&chance) {
            return Err(Error::Setting(format!(
                "the chance of a dropout is from 0 to under 1, and not {chance}"
            )));
        }
        let toss = Op::Local(Local::Toss(libm::ldexp(1.0 - chance, 32) as u64));
        let tosses = self.program.push("a dropout", toss, &[], self.checked()?.shape(), 1)?;
        let kept = self
            .kept_by(tosses)?
            .flowing_to(self, [tosses], |gradient, [tosses]| gradient.kept_by(tosses));
        kept * (1.0 - chance).recip()
    }

    fn kept_by(self, tosses: Self) -> Result<Self, Error> {
        self.program.push(
            "a dropout",
            Op::Local(Local::Keep),
            &[self, tosses],
            self.shape(),
            self.units(),
        )
    }

    /// Takes results with their gradients. An input that none of them depends on gets zeros.
    pub(crate) fn backward(results: &[[Self; 2]], inputs: &[Self]) -> Result<Vec<Self>, Error> {
        let Some(program) = inputs.first().map(|input| input.program) else {
            return Ok(Vec::new());
        };
        if !program.is_training() {
            return Err(Error::Setting(
                "only a program from `Program::training` has gradients".into(),
            ));
        }
        let mut is_needed = vec![false; program.graph().nodes.len()];
        for input in inputs {
            is_needed[input.in_program(program)?.node] = true;
        }
        for index in 0..is_needed.len() {
            is_needed[index] |=
                program.at(index).targets().into_iter().any(|target| is_needed[target]);
        }

        let (mut waiting, mut found) = (BTreeMap::new(), vec![None; inputs.len()]);
        for &[result, gradient] in results {
            let (shape, given) = (result.shape(), gradient.shape());
            ensure_shape!(
                broadcast(&shape, &given)? == shape,
                "a gradient of {given:?} does not fit {shape:?}"
            );
            result.in_program(program)?.receive(gradient, &mut waiting)?;
        }
        while let Some((index, gradient)) = waiting.pop_last() {
            let node = program.at(index);
            for (place, target) in
                node.targets().into_iter().enumerate().filter(|&(_, to)| is_needed[to])
            {
                let target = program.at(target);
                target.receive(node.passed(gradient, place, target)?, &mut waiting)?;
            }
            for (found, _) in found.iter_mut().zip(inputs).filter(|(_, input)| input.node == index)
            {
                *found = Some(gradient);
            }
            program.name_gradient(index);
        }
        let zeros = |input: &Self| program.word(0)?.spread(&input.shape());
        found
            .into_iter()
            .zip(inputs)
            .map(|(found, input)| found.map_or_else(|| zeros(input), Ok))
            .collect()
    }

    /// Records that the gradient of this new tensor adds `rule(gradient, saved)` to that of `target`. That term may
    /// be broadcast to the target, or the target to it.
    pub(super) fn flowing_to<const N: usize>(
        self,
        target: Self,
        saved: [Self; N],
        rule: impl for<'q> Fn(Shared<'q>, [Shared<'q>; N]) -> Result<Shared<'q>, Error>
        + Send
        + Sync
        + RefUnwindSafe
        + 'static,
    ) -> Self {
        if self.program.is_training() {
            let rule: Arc<Rule> =
                Arc::new(move |gradient, saved| rule(gradient, std::array::from_fn(|i| saved[i])));
            let edge =
                Edge { to: target.node, saved: saved.map(|it| (it.node, it.finer)).into(), rule };
            self.program.graph().tape.entry(self.node).or_default().push(edge);
        }
        self
    }

    /// Its gradient goes nowhere, until [`flowing_to`](Self::flowing_to) says otherwise.
    pub(super) fn without_gradient(self) -> Self {
        if self.program.is_training() {
            self.program.graph().tape.insert(self.node, Vec::new());
        }
        self
    }

    fn targets(self) -> Vec<usize> {
        let graph = self.program.graph();
        let edges =
            graph.tape.get(&self.node).map(|edges| edges.iter().map(|edge| edge.to).collect());
        edges.unwrap_or_else(|| graph.nodes[self.node].operands.clone())
    }

    /// What its `gradient` adds to that of the `target` at this `place` among its own.
    fn passed(self, gradient: Self, place: usize, target: Self) -> Result<Self, Error> {
        let edge = self.program.graph().tape.get(&self.node).map(|edges| edges[place].clone());
        if let Some(Edge { saved, rule, .. }) = edge {
            let saved = saved.into_iter().map(|(node, finer)| Self { node, finer, ..self });
            return rule(gradient, &Vec::from_iter(saved));
        }
        let (Op::Linear(linear), mut shape) = (self.op(), target.shape()) else {
            return Err(Error::Setting(format!(
                "{} has no gradient",
                self.program.name_of(self.node)
            )));
        };
        match linear {
            Linear::Subtract if place == 1 => -gradient,
            Linear::Add | Linear::Subtract => Ok(gradient),
            Linear::Reshape => gradient.reshape(&shape),
            Linear::Sum { axis } => {
                shape[axis] = 1;
                gradient.reshape(&shape)
            }
            Linear::Permute(axes) => {
                let mut back = Vec::from_iter(0..axes.len());
                back.sort_by_key(|&axis| axes[axis]);
                gradient.permute(&back)
            }
            Linear::Concatenate { axis } => {
                let start: usize = self.targets()[..place]
                    .iter()
                    .map(|&part| self.program.at(part).shape()[axis])
                    .sum();
                gradient.slice(axis, start..start + shape[axis])
            }
            Linear::Slice { axis, start, end, step } => {
                let first = if step > 0 { start } else { end.saturating_sub(1) };
                let places =
                    (0..self.shape()[axis] as isize).map(|i| first.checked_add_signed(i * step));
                gradient.scatter(axis, places.collect(), shape)
            }
            Linear::Take { axis, places } => gradient.scatter(axis, places, shape),
            Linear::Scatter { axis, places } => gradient.take(axis, places),
        }
    }

    /// Adds a `term` to its gradient.
    fn receive(self, term: Self, waiting: &mut BTreeMap<usize, Self>) -> Result<(), Error> {
        let (shape, given) = (self.shape(), term.shape());
        let axes = broadcast_axes(&shape, &given);
        let term = match axes.is_empty() {
            true => term.spread(&shape)?,
            false => term.sum(axes)?.reshape(&shape)?,
        };
        let sum = waiting.remove(&self.node).map_or(Ok(term), |sum| sum + term)?;
        waiting.insert(self.node, sum);
        Ok(())
    }

    /// Broadcast to `shape`.
    pub(crate) fn spread(self, shape: &[usize]) -> Result<Self, Error> {
        let own = self.shape();
        let x = self.reshape(&[&vec![1; shape.len() - own.len()][..], &own].concat())?;
        let repeat = |x: Self, axis| match x.shape()[axis] == shape[axis] {
            true => Ok(x),
            false => x.take(axis, vec![Some(0); shape[axis]]),
        };
        (0..shape.len()).rev().try_fold(x, repeat)
    }

    fn scatter(
        self,
        axis: usize,
        places: Vec<Option<usize>>,
        shape: Vec<usize>,
    ) -> Result<Self, Error> {
        let mut counts = vec![0; shape[axis]];
        places.iter().flatten().for_each(|&place| counts[place] += 1);
        let most = counts.into_iter().max().unwrap_or(0).max(1);
        let terms = self.encoded()?;
        let terms = if terms.units() * most < SAFE_RANGE {
            terms
        } else {
            terms.confined().lowered_to((SAFE_RANGE - 1) / most)
        };
        let op = Op::Linear(Linear::Scatter { axis, places });
        self.program.push("a sum", op, &[terms], shape, terms.units() * most)
    }
}

/// The axes of `whole` along which a tensor of `shape` is repeated in it.
pub(super) fn broadcast_axes(shape: &[usize], whole: &[usize]) -> Vec<usize> {
    let own = |axis: usize| (axis + shape.len()).checked_sub(whole.len()).map(|axis| shape[axis]);
    (0..whole.len())
        .filter(|&axis| own(axis).is_none_or(|size| size == 1 && whole[axis] != 1))
        .collect()
}
