//! The roles of a round, without I/O or a clock.
//!
//! A [`Plan`] makes a [`Task`] for the [`Layout`] of a model. A [`Device`] turns an [`Update`] into a
//! report, the aggregators sum the reports, and the collector gets their [`Aggregate`], with which a
//! [`Rule`] moves the [`Model`]. [`Simulation`] runs all those roles in one process, and `service` over a
//! network. They also serve a task with one aggregator, under [Paillier](Plan::paillier).
//!
//! ```
//! # use hushsum_engine as hushsum;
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
//! Where there is only one operator, a [`committee`] of the devices can stand in for the others.
//!
//! # Over a transport and a store of your own
//!
//! Each step of an [`Aggregator`] or a [`Leader`] takes the [`record`]s that you have loaded and a
//! [`message`], and returns a [`Step`](record::Step): an answer, and writes. Commit the writes together,
//! and only then send the answer. The [`Collector`] adds up the shares that the aggregators release.

mod aggregate;
mod aggregator;
mod announcement;
mod body;
pub mod budget;
mod call;
mod check;
mod collector;
pub mod committee;
mod compact;

mod device;
mod error;
mod extension;
mod fit;
mod frames;
pub mod handover;
mod layout;
mod leader;
mod lineage;
mod local;
mod masks;
pub mod message;
mod model;
mod optimizer;
mod patching;
mod plan;
mod privacy;
mod published;
mod question;
pub mod record;
mod release;
mod safeguards;
mod scaling;
pub(crate) mod seal;
mod shape;
mod task;
mod upload;

pub use hushsum_core::brief::Kind;
pub use hushsum_core::encode::Rounding;
pub use hushsum_core::keys::{Credentials, DeviceId, PublicKey, SecretKey};
pub use hushsum_core::layout::Role;
pub use hushsum_core::report::Reply;
pub use hushsum_core::ring::Ring;
pub use hushsum_core::task::{Scales, Scheme, UpdateKind};
pub use hushsum_core::wire::Digest;

pub use self::aggregate::Aggregate;
pub use self::aggregator::{Aggregator, MAX_OPEN_ROUNDS};
pub use self::announcement::{Round, patch_bytes};
pub use self::call::{Call, Schedule, cut};
pub use self::check::{AskDealer, Link};
pub use self::collector::Collector;

pub(crate) use self::compact::Step;
pub(crate) use self::device::metrics;
pub use self::device::{Device, Report, Update};
pub use self::error::Error;
pub use self::fit::{Cause, Fit, MAX_ATTEMPTS, Misfit};
pub(crate) use self::fit::{MOST_IN_32_BITS, MOST_NARROW_DEVICES};
pub use self::layout::{Entry, Layout};
pub use self::leader::Leader;
pub(crate) use self::local::server::Server;
pub use self::local::{Sent, Simulation};
pub use self::model::{Model, OfMean, OfSum, Rule};
pub use self::optimizer::{Adam, Optimizer, Settings, Sgd};
pub use self::plan::{Peaks, Plan};
pub use self::privacy::Privacy;
pub use self::published::Published;
pub use self::question::{MAX_SUM_VALUES, Question, Summands};
pub use self::release::{Release, Sealed};
pub(crate) use self::safeguards::NOT_UNDER_PAILLIER;
pub use self::safeguards::Safeguards;
pub use self::shape::Shape;
pub use self::task::Task;
pub use self::upload::{Upload, VerifiedReport};

#[cfg(test)]
mod tests;
