//! A computation, written down before it runs.

mod arithmetic;
mod comparison;
pub(super) mod node;
mod shaping;
mod shared;

use std::collections::HashSet;
use std::sync::Arc;

use hushsum_core::wire::{Digest, VERSION};
use parking_lot::{Mutex, MutexGuard};

use self::node::{Node, Op, Public};
pub use self::shared::{Operand, Shared};
use super::fixed::{check_frac_bits, clip_at, units_of};
use super::{Error, Fixed, Seat};
use crate::kernel::Kernels;
use crate::tensor::{self, Tensor};

/// A computation on [`Shared`] tensors. It holds only what is public, and can be run many times.
/// Whatever leads to no output is left out of a run.
pub struct Program {
    parties: usize,
    frac_bits: u8,
    graph: Mutex<Graph>,
    /// For public tensors.
    encoder: Kernels,
}

#[derive(Default)]
struct Graph {
    nodes: Vec<Node>,
    inputs: HashSet<String>,
    outputs: HashSet<String>,
    section: usize,
}

impl Program {
    /// An empty program for 2 to 4 parties, in which every tensor has `frac_bits` fractional bits.
    ///
    /// A value must stay under `2^(62 - frac_bits)`, and a product under `2^(62 - 2 * frac_bits)`.
    pub fn new(parties: usize, frac_bits: u8) -> Result<Self, Error> {
        Seat::new(0, parties)?;

        let (frac_bits, encoder) = (check_frac_bits(frac_bits)?, Kernels::on_one_core());
        Ok(Self { parties, frac_bits, graph: Mutex::default(), encoder })
    }

    /// A tensor that only party `owner` has, and gives to the run under `name`. Its shape and the
    /// `bound` on its magnitudes are public.
    pub fn input(
        &self,
        name: &str,
        owner: usize,
        shape: &[usize],
        bound: f64,
    ) -> Result<Shared<'_>, Error> {
        Seat::new(owner, self.parties)?;
        self.declare(name, Some(owner), shape, bound)
    }

    /// A tensor of which each party gives its [`Share`](super::Share) to the run under `name`.
    pub fn shared_input(
        &self,
        name: &str,
        shape: &[usize],
        bound: f64,
    ) -> Result<Shared<'_>, Error> {
        self.declare(name, None, shape, bound)
    }

    /// A tensor that all parties know. A product with it needs no triple.
    pub fn public(&self, tensor: &Tensor) -> Result<Shared<'_>, Error> {
        let bound = tensor.peak()?.next_up().clamp(f32::MIN_POSITIVE.into(), f32::MAX.into());
        let words = Fixed::encode(tensor, self.frac_bits, bound, &self.encoder)?.words;
        self.push_public(Public(Arc::new(words)), tensor.shape().into())
    }

    /// What is added from now on belongs to the next section, whose cost is told apart.
    pub(crate) fn end_section(&self) {
        self.graph().section += 1;
    }

    /// The values in its largest tensor.
    pub(crate) fn largest(&self) -> usize {
        self.graph().nodes.iter().map(|node| node.shape.iter().product()).max().unwrap_or(0)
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
        self.digest_of(&self.graph().nodes)
    }

    /// The program as it stands.
    pub(super) fn snapshot(&self) -> (Vec<Node>, Digest) {
        let nodes = &self.graph().nodes;
        (nodes.clone(), self.digest_of(nodes))
    }

    fn digest_of(&self, nodes: &[Node]) -> Digest {
        let bytes = postcard::to_allocvec(&(VERSION, self.parties, self.frac_bits, nodes));
        Digest::of(&bytes.expect("every list has a known length"))
    }

    fn declare(
        &self,
        name: &str,
        owner: Option<usize>,
        shape: &[usize],
        bound: f64,
    ) -> Result<Shared<'_>, Error> {
        let declare = || {
            let clip = clip_at(bound)?;
            let op = Op::Input { name: name.into(), owner, clip };
            self.push("a value", op, &[], shape.into(), units_of(clip, self.frac_bits))?.checked()
        };
        let input = declare().map_err(|error| error.in_tensor(name))?;
        let is_new = self.graph().inputs.insert(name.into());
        is_new.then_some(input).ok_or_else(|| Error::RepeatedName(name.into()))
    }

    fn push_public(&self, words: Public, shape: Vec<usize>) -> Result<Shared<'_>, Error> {
        let bound = words.peak();
        self.push("a public value", Op::Public(words), &[], shape, bound)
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
        let operands: Vec<_> = operands.iter().map(|operand| operand.node).collect();
        let Graph { nodes, section, .. } = &mut *self.graph();
        let start = operands.iter().map(|&operand| nodes[operand].end()).max().unwrap_or(0);
        nodes.push(Node { op, operands, shape, bound, start, section: *section });
        Ok(Shared { program: self, node: nodes.len() - 1, what, divided_by: 1 })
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
