//! What a client asks of the parties, and what they answer. Shares of the tensors that each names follow it.

use hushsum_core::wire::Digest;
use serde::{Deserialize, Serialize};

use super::Settings;
use crate::mpc::Optimizer;
use crate::onnx::error::Result;
use crate::onnx::remote::lobby::Id;
use crate::onnx::value::sized;

/// The most bytes of a request or a reply. A graph without its weights takes far fewer.
pub const MAX_BYTES: usize = 256 << 20;
/// The most forward passes that may wait for their backward pass.
pub const MAX_PENDING: usize = 64;

/// The gradient of a loss is scaled by a power of two, which is secret too. The last word of a backward pass undoes
/// that, and has these fractional bits and this bound.
pub const UNSCALING: (u8, f64) = (40, (1 << 20) as f64);

/// Names and shapes.
pub type Outline = Vec<(String, Vec<usize>)>;

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub id: Id,
    /// The same in all requests of one trainer.
    pub trainer: Id,
    pub settings: Settings,
    pub action: Action,
    pub tensors: Outline,
}

#[derive(Serialize, Deserialize)]
pub enum Action {
    /// With the first weights, and the graphs that any client may run. If there are weights, they stay.
    Start {
        graphs: Vec<Digest>,
    },
    /// With the inputs. It is kept for a backward pass if any gradients are `wanted`, and so are the `pending` ones.
    Forward {
        #[serde(with = "serde_bytes")]
        graph: Vec<u8>,
        wanted: Vec<String>,
        pending: Vec<Id>,
    },
    /// With a gradient for each output of that `pass`.
    Backward {
        pass: Id,
    },
    /// That backward pass gives these weights their gradients. With `true`, it adds to the one that they have.
    Accept {
        pass: Id,
        weights: Vec<(String, bool)>,
    },
    Step {
        groups: Vec<(Optimizer, Vec<String>)>,
        afresh: Vec<String>,
    },
    Reveal {
        gradients: bool,
    },
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub steps: u64,
    /// Whether this request has brought the weights.
    pub has_started: bool,
    pub round_trips: u64,
    pub tensors: Outline,
}

pub fn values(outline: &Outline) -> Result<usize> {
    outline.iter().map(|(_, shape)| sized(shape)).sum()
}
