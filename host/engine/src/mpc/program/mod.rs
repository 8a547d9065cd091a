//! A computation, written down before it runs.

mod arithmetic;
mod comparison;
mod completion;
mod curves;
mod embedding;
mod fitting;
mod floating;
mod gradient;
mod half;
mod magnitude;
pub(super) mod node;
mod normalisation;
mod product;
mod product_gradient;
mod public;
mod range;
mod roots;
mod shaping;
mod shared;
mod softmax;
mod split;
mod twins;
mod units;
mod widening;

use std::collections::{HashMap, HashSet};

use hushsum_core::wire::{Digest, VERSION};
use parking_lot::{Mutex, MutexGuard};

pub use self::floating::{Floating, Limbs};
use self::gradient::Edge;
use self::node::{Node, Op, Part};
pub use self::range::{Trust, Window};
pub use self::shared::{Operand, Shared};
use super::fixed::{check_frac_bits, clip_at, real, units_of};
use super::verdict::{Concern, Finding};
use super::{Error, Seat};

use crate::tensor;

/// A computation on [`Shared`] tensors. It holds only what is public, and can be run many times.
/// Whatever leads to no output is left out of a run.
pub struct Program {
    parties: usize,
    frac_bits: u8,
    trust: Trust,
    /// In ring units, what a tensor is held to if its worst case would not fit.
    limit: u128,
    graph: Mutex<Graph>,
}

#[derive(Default)]
struct Graph {
    nodes: Vec<Node>,
    inputs: HashSet<String>,
    outputs: HashSet<String>,
    /// The wide copy of each node that has one.
    widened: HashMap<usize, usize>,
    /// In a training, where the gradient of a node goes, unless the node is linear.
    tape: HashMap<usize, Vec<Edge>>,
    /// What errors call the nodes before each of these.
    names: Vec<(usize, String)>,
    section: usize,
}

impl Program {
    /// The output in which a training tells all parties whether its checks have held.
    pub(super) const VERDICT: &str = "\0verdict";

    /// An empty program for 2 to 4 parties that needs no bounds, and checks itself as it runs. Its results
    /// are within 0.1% of their largest value, or else the run ends with a [verdict](Error::is_verdict).
    /// Values from about 1e-5 to 1e6 fit.
    pub fn checked(parties: usize) -> Result<Self, Error> {
        Self::checked_within(parties, Window::USUAL_BOUND)
    }

    /// The same for values from about `1e-11 * bound` to `bound`.
    pub fn checked_within(parties: usize, bound: f64) -> Result<Self, Error> {
        Self::with(parties, Window::up_to(clip_at(bound)?.get().into()), Trust::Nothing)
    }

    /// An empty program for 2 to 4 parties, in which every tensor has `frac_bits` fractional bits. It is
    /// cheaper than a [checked](Self::checked) one, but the precision is the caller's to judge.
    ///
    /// The bounds of its inputs must show that every value stays under `2^(62 - frac_bits)`.
    pub fn new(parties: usize, frac_bits: u8) -> Result<Self, Error> {
        Self::with(parties, Window { frac_bits, bound: f64::INFINITY }, Trust::Bounds)
    }

    /// An empty program for 2 to 4 parties whose tensors have [gradients](Shared::gradients). Its step is 2^-32, and
    /// values up to 8,192 fit. It checks their range as it runs, and every party gets the
    /// [verdict](Error::is_verdict), so that none goes on with spoilt weights.
    pub fn training(parties: usize) -> Result<Self, Error> {
        Self::training_within(parties, Window::TRAINING_BOUND)
    }

    /// The same for values up to `bound`, from 1 to 1e7. The step grows with it.
    pub fn training_within(parties: usize, bound: f64) -> Result<Self, Error> {
        Self::with(parties, Window::for_training(bound)?, Trust::Precision)
    }

    pub(crate) fn is_training(&self) -> bool {
        self.trust == Trust::Precision
    }

    pub(crate) fn with(parties: usize, window: Window, trust: Trust) -> Result<Self, Error> {
        Seat::new(0, parties)?;
        let frac_bits = check_frac_bits(window.frac_bits)?;
        Ok(Self { parties, frac_bits, trust, limit: window.limit(), graph: Mutex::default() })
    }

    /// A tensor that only party `owner` has, and gives to the run under `name`. Only its shape is public.
    pub fn private(&self, name: &str, owner: usize, shape: &[usize]) -> Result<Shared<'_>, Error> {
        self.input(name, owner, shape, self.widest())
    }

    /// The same with a public `bound` on its magnitudes.
    pub fn input(
        &self,
        name: &str,
        owner: usize,
        shape: &[usize],
        bound: f64,
    ) -> Result<Shared<'_>, Error> {
        Seat::new(owner, self.parties)?;
        self.declare(name, Some(owner), shape, (self.frac_bits, bound))
    }

    /// A tensor of which each party gives its [`Share`](super::Share) to the run under `name`.
    pub fn shared(&self, name: &str, shape: &[usize]) -> Result<Shared<'_>, Error> {
        self.shared_input(name, shape, self.widest())
    }

    /// The same with a public `bound` on its magnitudes.
    pub fn shared_input(
        &self,
        name: &str,
        shape: &[usize],
        bound: f64,
    ) -> Result<Shared<'_>, Error> {
        self.declare(name, None, shape, (self.frac_bits, bound))
    }

    /// What is added from now on belongs to the next section, whose cost is told apart. No public tensor may
    /// be used again.
    pub(crate) fn end_section(&self) {
        let Graph { nodes, section, .. } = &mut *self.graph();
        for node in nodes.iter_mut().rev().take_while(|node| node.section == *section) {
            if let Op::Numbers(numbers) = &mut node.op {
                *numbers = Default::default();
            }
        }
        *section += 1;
    }

    /// Errors call the nodes since the last name by this one.
    pub(crate) fn name_latest(&self, name: String) {
        let Graph { nodes, names, .. } = &mut *self.graph();
        names.push((nodes.len(), name));
    }

    /// If `node` has a name, errors call the nodes since the last name its gradient.
    fn name_gradient(&self, node: usize) {
        let Graph { nodes, names, .. } = &mut *self.graph();
        if let Some((_, name)) = names.get(names.partition_point(|(end, _)| *end <= node)) {
            names.push((nodes.len(), format!("the gradient of {name}")));
        }
    }

    pub(crate) fn name_of(&self, node: usize) -> String {
        let graph = self.graph();
        let named = graph.names.iter().find(|(end, _)| node < *end);
        match (named, graph.nodes.get(node).map(|node| (&node.op, node.what))) {
            (Some((_, name)), _) => name.clone(),
            (_, Some((Op::Input { name, .. }, _))) => format!("input {name:?}"),
            (_, Some((Op::Output { name, .. }, _))) => format!("output {name:?}"),
            (_, Some((_, what))) => {
                // Within a product, only the last node is not wide.
                let alike =
                    graph.nodes[..node].iter().filter(|other| other.what == what && !other.is_wide);
                format!("{what} (number {} of its kind)", alike.count() + 1)
            }
            (None, None) => "a value".into(),
        }
    }

    /// How large a factor with `frac_bits` may be, if so many of its products with values in range are added.
    pub(crate) fn widest_factor(&self, frac_bits: u8, terms: usize) -> f64 {
        let units = (range::WIDE_RANGE / self.limit / terms.max(1) as u128).min(range::MAX_LIMIT);
        (real(units, frac_bits) as f32).next_down().into()
    }

    /// The values in its largest tensor.
    pub(crate) fn largest(&self) -> usize {
        self.graph().nodes.iter().map(Node::values).max().unwrap_or(0)
    }

    /// How many parties run it.
    pub fn parties(&self) -> usize {
        self.parties
    }

    /// The precision of its tensors.
    pub fn frac_bits(&self) -> u8 {
        self.frac_bits
    }

    /// What the parties compare, to be sure that they run the same program. It may change from one
    /// release to the next, so the parties of a session need the same.
    pub fn digest(&self) -> Digest {
        let Self { parties, frac_bits, trust, .. } = self;
        let bytes =
            postcard::to_allocvec(&(VERSION, parties, frac_bits, trust, &self.graph().nodes));
        Digest::of(&bytes.expect("every list has a known length"))
    }

    /// What a failed check means to the caller.
    pub(super) fn explain(&self, Finding { concern, node }: Finding) -> Error {
        let what = self.name_of(node);
        let Some(found) = self.graph().nodes.get(node).cloned() else { return Error::Implausible };
        match concern {
            Concern::Overflow => Error::Overflow { what, limit: real(found.bound, self.frac_bits) },
            Concern::Domain => Error::Undefined { what },
            Concern::Precision => Error::Vanished { what, step: real(1, self.frac_bits) },
            Concern::Inherited => match &found.op {
                Op::Input { name, .. } => Error::Unsound.in_tensor(name),
                _ => Error::Unsound,
            },
        }
    }

    /// The largest bound of an input that is within the limit.
    pub(crate) fn widest(&self) -> f64 {
        let limit = real(self.limit, self.frac_bits);
        // A training's is a power of two, so what one run keeps fits the next.
        if self.is_training() { limit } else { (limit as f32).next_down().into() }
    }

    /// An input may have other fractional bits than the program, if it is only a factor.
    pub(crate) fn declare(
        &self,
        name: &str,
        owner: Option<usize>,
        shape: &[usize],
        (frac_bits, bound): (u8, f64),
    ) -> Result<Shared<'_>, Error> {
        let declare = || {
            let clip = clip_at(bound)?;
            let is_watched = self.trust == Trust::Nothing && owner.is_some() && frac_bits != 0;
            let rounded = is_watched
                .then(|| self.part(name, owner, Part::Rounded { frac_bits }, shape, 32))
                .transpose()?;
            let input = self.part(
                name,
                owner,
                Part::Words { frac_bits, clip },
                shape,
                units_of(clip, frac_bits),
            )?;
            _ = input.edit(|node| node.rounded = rounded.map(|rests| rests.node));
            Shared { finer: frac_bits as i8 - self.frac_bits as i8, ..input }.checked()
        };
        let input = declare().map_err(|error| error.in_tensor(name))?;
        let is_new = self.graph().inputs.insert(name.into());
        is_new.then_some(input).ok_or_else(|| Error::RepeatedName(name.into()))
    }

    fn part(
        &self,
        name: &str,
        owner: Option<usize>,
        part: Part,
        shape: &[usize],
        bound: u128,
    ) -> Result<Shared<'_>, Error> {
        let input =
            self.push("a value", Op::Input { name: name.into(), part }, &[], shape.into(), bound)?;
        Ok(input.edit(|node| node.owner = owner))
    }

    /// Adds a node. Its range is checked only when it is used, so that the caller can still
    /// state a tighter bound; `what` names it then.
    fn push(
        &self,
        what: &'static str,
        op: Op,
        operands: &[Shared<'_>],
        shape: Vec<usize>,
        bound: u128,
    ) -> Result<Shared<'_>, Error> {
        tensor::count(&shape)?;
        let operands = operands
            .iter()
            .map(|operand| Ok(operand.encoded()?.node))
            .collect::<Result<_, Error>>()?;
        let (checks, section) = (Vec::new(), self.graph().section);
        let node = Node {
            op,
            operands,
            shape,
            bound,
            is_wide: false,
            owner: None,
            checks,
            rounded: None,
            error: 0,
            start: 0,
            section,
            what,
        };
        Ok(self.append(node))
    }

    /// It starts as soon as its operands are ready.
    fn append(&self, mut node: Node) -> Shared<'_> {
        let nodes = &mut self.graph().nodes;
        node.start = node.operands.iter().map(|&operand| nodes[operand].end()).max().unwrap_or(0);
        nodes.push(node);
        self.at(nodes.len() - 1)
    }

    fn at(&self, node: usize) -> Shared<'_> {
        Shared { program: self, node, finer: 0 }
    }

    fn graph(&self) -> MutexGuard<'_, Graph> {
        self.graph.lock()
    }
}

impl std::fmt::Debug for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Program({})", self.digest())
    }
}
