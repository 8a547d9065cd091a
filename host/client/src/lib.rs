//! All of hushsum that calls other hosts: a device, the collector and its training, and sessions on shares.
//! Programs use it as `hushsum::service`, whose page is the guide.
//!
//! The modules other than [`session`] and [`x25519`] serve `hushsum-server`, and `hushsum` does not export them.

mod asking;
mod collector;
mod deployment;
mod device;
mod error;
pub mod files;
pub mod http;
mod identity;
pub mod mark;
mod pkcs8;
pub mod remote;
pub mod session;
mod status;
pub mod tls;
mod training;
pub mod trust;
mod waiting;
pub mod x25519;

pub use hushsum_engine::config::{IdentityKey, KeyError};

pub use self::collector::{AggregatorLink, Collector};
pub use self::deployment::{Deployment, Trial, TrialOptions};
pub use self::device::{DeviceClient, Invite, LeaderLink, Receipt, Relay, Work};
pub use self::error::Error;
pub use self::files::{read_config, read_task};
pub use self::identity::Identity;
pub use self::remote::Remote;
pub use self::session::{Peer, Peers, connect};
#[cfg(feature = "onnx")]
pub use self::session::{accept_clients, accept_trainers, call_parties};
pub use self::status::{
    Absence, Absent, Budget, Notice, Phase, Refusal, RoundStatus, Status, Unknown,
};
pub use self::training::{
    CloseAt, End, Event, OptimizerKind, Outcome, Pace, TrainOptions, Training,
};

/// Milliseconds since 1970.
pub fn now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64)
}
