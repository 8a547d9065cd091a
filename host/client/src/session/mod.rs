//! Sessions between the hosts that compute on shares, and a model's clients.

mod channel;
#[cfg(feature = "onnx")]
mod clients;
#[cfg(feature = "onnx")]
mod config;
pub(crate) mod handshake;
#[cfg(feature = "onnx")]
mod member;
mod mesh;
mod pending;

pub use self::mesh::{Peer, Peers, connect};
#[cfg(feature = "onnx")]
pub use self::{
    clients::{accept_clients, accept_trainers, call_parties},
    config::{Client, Config, Work},
    member::{Member, read_as_client, trainer},
};
