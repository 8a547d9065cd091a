//! Secure aggregation for federated learning: devices mask their updates, independent servers
//! sum them, and only the sum is ever revealed.
//!
//! [`round`] has the roles and an example. They work on [`tensor`]s, and leave the bulk
//! arithmetic to [`kernel`]. The part that runs on a microcontroller is [`hushsum_core`].
//!
//! [`service`] runs those roles over a network, from a [`config`]. With [`mpc`], servers also
//! multiply and compare shares, and with [`onnx`] they run a network on them. With [`paillier`], a
//! round needs only one server.
//!
//! ```
//! use hushsum::kernel::Kernels;
//! use hushsum::round::{Digest, Layout, Plan, Simulation, Update};
//! use hushsum::tensor::{Tensor, Tensors};
//!
//! let tensors = |w: [f32; 2]| Tensors::from([("w".into(), Tensor::new(&[2], &w).unwrap())]);
//! let updates = [tensors([0.5, -1.0]), tensors([0.25, 0.0])];
//!
//! let plan = Plan { clip: Some(1.0), ..Plan::new(2, 100) };
//! let mut fleet = Simulation::new(Layout::of(&updates[0])?, &plan, 2, Kernels::default())?;
//! let devices = [fleet.enroll()?, fleet.enroll()?];
//!
//! let model = Digest::of(b"the model's published bytes");
//! let round = fleet.open(model, 0)?;
//! for (device, tensors) in devices.iter().zip(&updates) {
//!     fleet.send(device, &round, &Update::new(model, tensors))?;
//! }
//! assert_eq!(fleet.close(&round)?.mean()?, tensors([0.375, -0.5]));
//! # Ok::<(), hushsum::round::Error>(())
//! ```
//!
//! # What is stable
//!
//! Whatever these pages show keeps working in later releases. What they hide is public only for the
//! command, the tests and the fuzzers, and may change. Make a struct that has `new` or `default` from
//! that. Take random generators from [`rand`] as it is exported here.
//!
//! # Features
//!
//! All are on by default. For a library, turn that off and name those that you need.
//!
//! | feature | adds |
//! |---|---|
//! | `service` | [`service`]: the device's client, the collector's loop, and the servers on SQLite |
//! | `replicas` | the servers' store on PostgreSQL and S3 |
//! | `gpu` | kernels on Vulkan, Metal and Direct3D 12 |
//! | `onnx` | [`onnx`] |
//! | `paillier` | [`paillier`]; without it, a task of that scheme is refused |
//! | `cli` | the command, and what it needs: `service`, `onnx`, `paillier` and `conformance` |

#![cfg_attr(
    not(all(feature = "conformance", feature = "replicas")),
    allow(dead_code, unused_imports, reason = "only the whole crate shows what nothing uses")
)]

pub mod config;
#[cfg(feature = "conformance")]
#[doc(hidden)]
pub mod conformance;
mod framing;
#[cfg(fuzzing)]
pub mod fuzzing;
pub mod kernel;
pub mod mpc;
#[cfg(feature = "onnx")]
pub mod onnx;
#[cfg(feature = "paillier")]
pub mod paillier;
#[cfg(not(feature = "paillier"))]
#[path = "paillier/left_out.rs"]
mod paillier;
pub mod round;
#[cfg(feature = "service")]
pub mod service;
#[cfg(feature = "service")]
mod store;
pub mod tensor;
#[doc(hidden)]
pub mod text;
#[cfg(feature = "service")]
mod trust;

pub use {hushsum_core, rand};
