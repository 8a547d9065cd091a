//! The roles of a round over a network, which is where the clock is.
//!
//! An operator starts a [`Server`]. The [`Collector`] runs a [`Training`], a PC takes part as a
//! [`DeviceClient`], and a [`Relay`] carries the packets of firmware. `docs/operating.md` is the guide.
//! [`connect`] links the hosts that compute on shares, and [`call_parties`] a model's client with them.

mod device;
mod error;
mod files;
mod http;
mod identity;
mod mark;
mod node;
mod pkcs8;
mod remote;
mod server;
mod session;
mod status;
mod tls;
mod training;
pub mod x25519;

pub use self::device::{DeviceClient, LeaderLink, Receipt, Relay, Work};
pub use self::error::Error;
pub use self::files::{read_config, read_task};
pub use self::identity::Identity;
pub use self::remote::{Collector, Remote};
pub use self::server::{Listening, Server};
pub use self::session::{Peer, Peers, connect};
#[cfg(feature = "onnx")]
pub use self::session::{accept_clients, call_parties};
pub use self::status::{Absence, Absent, Budget, Phase, Refusal, RoundStatus, Status};
pub use self::training::{Event, Outcome, Pace, Training, TrainingFolder};
pub use crate::config::{IdentityKey, KeyError};
use crate::store::lock;

/// Milliseconds since 1970.
fn now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64)
}
