//! A network whose weights the parties keep as shares, and train for a client that has the data and the loss.
//!
//! Each party runs a [`Server`], and the client calls them through a [`Trainer`]. The network is an ONNX [`Model`](super::Model)
//! that takes its weights as inputs, by their names. An output `next/NAME` replaces the weight `NAME`, as a batch norm
//! does its running statistics.

mod client;
mod desk;
mod graphs;
mod local;
mod pass;
mod request;
mod server;

pub use self::client::{Ticket, Trainer};
pub use self::server::Server;
use super::error::Result;
use crate::mpc::{Program, Window};

/// What all hosts and the client must agree on.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Settings {
    /// 2 to 4.
    pub parties: usize,
    /// As in [`Program::training_within`].
    pub bound: f64,
}

impl Settings {
    /// With a bound of 8,192.
    pub fn new(parties: usize) -> Self {
        Self { parties, bound: Window::TRAINING_BOUND }
    }

    /// Refuses what no program can have.
    pub fn check(self) -> Result<Self> {
        self.program().map(|_| self)
    }

    fn program(self) -> Result<Program> {
        Ok(Program::training_within(self.parties, self.bound)?)
    }

    /// The fractional bits of a share, and its largest magnitude.
    fn precision(self) -> Result<(u8, f64)> {
        self.program().map(|program| (program.frac_bits(), program.widest()))
    }
}
