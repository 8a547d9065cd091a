//! The steps that a program is made of.

use std::sync::{Arc, OnceLock};

use hushsum_core::Bound;
use hushsum_core::wire::Digest;
use serde::{Serialize, Serializer};

use super::public::Numbers;
use crate::kernel::SecretWords;
use crate::mpc::algebra::{Linear, Product};
use crate::mpc::protocol::Order;
use crate::mpc::verdict::Concern;

#[derive(Clone, Serialize)]
pub struct Node {
    pub op: Op,
    /// Earlier nodes.
    pub operands: Vec<usize>,
    pub shape: Vec<usize>,
    /// The largest magnitude, in ring units.
    pub bound: u128,
    /// Whether its values are modulo 2^128.
    pub is_wide: bool,
    /// The party whose share is the whole tensor, if there is one.
    pub owner: Option<usize>,
    /// What must be shown when the program runs.
    pub checks: Vec<Check>,
    /// An earlier node with what was rounded off each value before the program began.
    pub rounded: Option<usize>,
    /// By about how many units it is off, if it only approximates what it stands for.
    pub error: u64,
    /// The round in which its operands are ready.
    pub start: u32,
    #[serde(skip)]
    pub section: usize,
    /// What errors call it.
    #[serde(skip)]
    pub what: &'static str,
}

impl Node {
    /// The round in which its result is ready.
    pub fn end(&self) -> u32 {
        self.start + if let Op::Joint(order) = &self.op { order.rounds() } else { 0 }
    }

    pub fn values(&self) -> usize {
        self.shape.iter().product()
    }

    /// The bits that it drops from a wide operand, if it is the last step of a product.
    pub fn narrowed_by(&self) -> Option<u8> {
        match self.op {
            Op::Joint(Order::Narrow { bits, .. }) | Op::Local(Local::Narrow(bits)) => Some(bits),
            _ => None,
        }
    }

    /// Whether it is needed though no node uses it.
    pub fn is_result(&self) -> bool {
        matches!(self.op, Op::Output { .. } | Op::Save(_))
    }

    /// Its operands, and what its checks are made of.
    pub fn needs(&self) -> impl Iterator<Item = usize> {
        let counts = self.checks.iter().filter_map(|check| match check {
            Check::Zero { count: other, .. } | Check::Like(other) => Some(*other),
            Check::Range { .. } => None,
        });
        self.operands.iter().copied().chain(self.rounded).chain(counts)
    }
}

#[derive(Clone, Serialize)]
pub enum Op {
    /// Of a tensor that its owner holds whole, or without one, of which each party holds a share.
    Input {
        name: String,
        part: Part,
    },
    Public(Public),
    /// Public numbers. They are encoded where they are used, since a factor can keep more bits than a term.
    Numbers(#[serde(skip)] Numbers),
    Linear(Linear),
    Local(Local),
    /// A product with a public factor, which needs no triple.
    Scale {
        product: Product,
        factor: Public,
        factor_first: bool,
        /// What was rounded off the factor, in a program that checks its precision.
        rounded: Option<Public>,
        /// In a twin, what moves the factor.
        noise: Option<Noise>,
        /// For a light factor, the bits beyond a word that its wide product needs.
        in_pieces: Option<u8>,
    },
    Joint(Order),
    /// Its operands are the tensor and then any hidden words.
    Output {
        name: String,
        audience: Audience,
        tolerance: Tolerance,
    },
    /// Each party keeps its share of the operand under this number, for a later program.
    Save(usize),
    Saved(usize),
}

/// What a program takes from an input.
#[derive(Clone, Copy, Serialize)]
pub enum Part {
    /// Its words, at this precision and within this bound.
    Words {
        frac_bits: u8,
        clip: Bound,
    },
    /// What rounding takes from each value.
    Rounded {
        frac_bits: u8,
    },
    /// Its words, whatever their precision.
    Mantissas {
        bound: u128,
    },
    /// The power of two that a unit of those stands for.
    Exponent,
    Verdict,
}

/// What a party does to its share alone, beside the linear operations.
#[derive(Clone, Serialize)]
pub enum Local {
    /// Widens what one party has whole.
    Extend,
    /// Divides by a power of two, and keeps a word. With two parties that rounds down or up; with more it can
    /// be off by as many units.
    Shift(u8),
    /// The same as the last step of a product.
    Narrow(u8),
    /// Random sums of each block of so many values. Their terms are added or subtracted if it is `signed`,
    /// and otherwise added or left out.
    Project { block: usize, rows: usize, signed: bool },
    /// Moves the first operand. The second is a flag, or else what was rounded off each value.
    Jitter { noise: Noise, by_flag: bool },
    /// No share, but the same words at each party: 1 with a chance of so many in 2^32, and else 0.
    Toss(u64),
    /// Multiplies the first operand by the second, which was tossed.
    Keep,
}

/// The noise at one place in a twin. Twins come in pairs with opposite noise.
#[derive(Clone, Copy, Serialize)]
pub struct Noise {
    pub node: usize,
    pub twin: usize,
}

#[derive(Clone, Copy, Serialize)]
pub enum Check {
    /// Magnitudes that might be up to `before` are at most `limit`. Unless it `is_exact`, large tensors can
    /// fail well below that.
    Range { before: u128, limit: u128, is_exact: bool },
    /// The earlier node `count` is 0.
    Zero { count: usize, concern: Concern },
    /// It has the values of this earlier node, and relies on its checks.
    Like(usize),
}

/// Who learns an output.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Audience {
    All,
    Party(usize),
    /// Each party keeps its share.
    Nobody,
}

/// What an output's error must be small beside, in a program that checks its precision.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Tolerance {
    Peak,
    One,
    /// The smaller of the two.
    Both,
    Any,
}

/// Words that all parties know. In a program's digest, their own digest stands for them.
#[derive(Clone)]
pub struct Public(Arc<(SecretWords, OnceLock<Digest>)>);

impl Public {
    pub fn new(words: SecretWords) -> Self {
        Self(Arc::new((words, OnceLock::new())))
    }

    pub fn of(integers: impl ExactSizeIterator<Item = i64>) -> Self {
        let mut words = SecretWords::zeros(integers.len());
        words.iter_mut().zip(integers).for_each(|(word, integer)| *word = integer as u64);
        Self::new(words)
    }

    pub fn words(&self) -> &SecretWords {
        &self.0.0
    }

    pub fn peak(&self) -> u128 {
        self.words().iter().map(|&word| (word as i64).unsigned_abs()).max().unwrap_or(0).into()
    }
}

impl Serialize for Public {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.1.get_or_init(|| Digest::of(self.words().bytes())).serialize(serializer)
    }
}
