//! The steps that a program is made of.

use std::sync::Arc;

use hushsum_core::Bound;
use hushsum_core::wire::Digest;
use serde::{Serialize, Serializer};

use crate::kernel::SecretWords;
use crate::mpc::algebra::{Linear, Product};
use crate::mpc::protocol::Order;

#[derive(Clone, Serialize)]
pub struct Node {
    pub op: Op,
    /// Earlier nodes.
    pub operands: Vec<usize>,
    pub shape: Vec<usize>,
    /// The largest magnitude, in ring units.
    pub bound: u128,
    /// The round in which its operands are ready.
    pub start: u32,
    #[serde(skip)]
    pub section: usize,
}

impl Node {
    /// The round in which its result is ready.
    pub fn end(&self) -> u32 {
        self.start + if let Op::Joint(order) = &self.op { order.rounds() } else { 0 }
    }
}

#[derive(Clone, Serialize)]
pub enum Op {
    /// A tensor that its owner holds whole, or without one, of which each party holds a share.
    Input {
        name: String,
        owner: Option<usize>,
        clip: Bound,
    },
    Public(Public),
    Linear(Linear),
    /// A product with a public factor, which needs no triple.
    Scale {
        product: Product,
        factor: Public,
        factor_first: bool,
    },
    Joint(Order),
    Output {
        name: String,
        audience: Audience,
    },
}

/// Who learns an output.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Audience {
    All,
    Party(usize),
    /// Each party keeps its share.
    Nobody,
}

/// Words that all parties know. In a program's digest, their own digest stands for them.
#[derive(Clone)]
pub struct Public(pub Arc<SecretWords>);

impl Public {
    pub fn peak(&self) -> u128 {
        self.0.iter().map(|&word| (word as i64).unsigned_abs()).max().unwrap_or(0).into()
    }
}

impl Serialize for Public {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Digest::of(self.0.bytes()).serialize(serializer)
    }
}
