//! Secure aggregation for federated learning: devices mask their updates, independent servers sum them, and
//! only the sum is ever revealed.
//!
//! ```
//! use hushsum::tensor::{Tensor, Tensors};
//! use hushsum::workflow::{self, AverageOptions, Source};
//!
//! let tensors = |w: [f32; 2]| Tensors::from([("w".into(), Tensor::new(&[2], &w).unwrap())]);
//! let models = [Source::named("a", tensors([0.5, -1.0])), Source::named("b", tensors([0.25, 0.0]))];
//! let options = AverageOptions { weights: Some(vec![1, 3]), ..AverageOptions::default() };
//! assert_eq!(workflow::average(&models, &options)?.result.tensors, tensors([0.3125, -0.25]));
//! # Ok::<(), hushsum::Error>(())
//! ```
//!
//! | to | use |
//! |---|---|
//! | do what a command does in one process | [`workflow`] |
//! | train over a network, as a device, the collector or a server | [`service`], and `examples/train.rs` |
//! | run the roles of a round over a transport of your own | [`round`] |
//! | multiply and compare shares, or run a network on them | [`mpc`], [`onnx`] |
//! | write firmware in Rust | [`hushsum_core`] |
//!
//! # Conventions
//!
//! - **Options** are structs with public fields. Start from `default` or `new`, and end a literal or a
//!   pattern with `..`, since a later release may add fields to any struct.
//! - **Errors** of every module convert into [`Error`], whose [kind](ErrorKind) says what you can do.
//! - **Warnings** are returned as [`Warning`]s. Show them to your user.
//! - Take random generators from [`rand`] as it is exported here.
//!
//! # Features
//!
//! All are on by default. For a library, turn that off and name those that you need.
//!
//! | feature | adds |
//! |---|---|
//! | `client` | [`service`] without its servers: a device, the collector's loop, and sessions on shares |
//! | `service` | the servers too, on SQLite |
//! | `replicas` | their store on PostgreSQL and S3 |
//! | `gpu` | kernels on Vulkan, Metal and Direct3D 12 |
//! | `onnx`, `paillier`, `conformance` | the module of that name |
//! | `cli` | the command, and what it needs: all but `replicas` and `gpu` |

#[cfg(feature = "cli")]
extern crate self as hushsum;

#[cfg(feature = "cli")]
mod cli;

#[cfg(feature = "cli")]
pub use self::cli::command;
pub use hushsum_core;
#[cfg(feature = "conformance")]
pub use hushsum_engine::conformance;
#[cfg(feature = "onnx")]
pub use hushsum_engine::onnx;
#[cfg(feature = "paillier")]
pub use hushsum_engine::paillier;
pub use hushsum_engine::{
    Error, ErrorKind, Interrupt, Interrupted, Result, Warning, config, kernel, mpc, round, tensor,
    workflow,
};
pub use rand;

/// The roles of a round over a network.
///
/// An operator starts a [`Server`](service::Server). The [`Collector`](service::Collector) runs a
/// [`Training`](service::Training), a PC takes part as a [`DeviceClient`](service::DeviceClient), and a
/// [`Relay`](service::Relay) carries the packets of firmware. A [`Trial`](service::Trial) sets all of that up
/// on one machine, and `docs/operating.md` is the guide.
#[cfg(feature = "client")]
pub mod service {
    pub use hushsum_client::mark::{Mark, Marks};
    pub use hushsum_client::{
        Absence, Absent, AggregatorLink, Budget, CloseAt, Collector, Deployment, DeviceClient, End,
        Error, Event, Identity, IdentityKey, Invite, KeyError, LeaderLink, Notice, OptimizerKind,
        Outcome, Pace, Peer, Peers, Phase, Receipt, Refusal, Relay, Remote, RoundStatus, Status,
        TrainOptions, Training, Trial, TrialOptions, Unknown, Work, connect, read_config,
        read_task, x25519,
    };
    #[cfg(feature = "onnx")]
    pub use hushsum_client::{accept_clients, accept_trainers, call_parties, session};
    #[cfg(feature = "service")]
    pub use hushsum_server::{Listening, Server};
}
