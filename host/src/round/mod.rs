//! The roles of a round, without I/O or a clock.
//!
//! A [`Plan`] makes a [`Task`] for the [`Layout`] of a model. A [`Device`] turns an [`Update`] into a
//! report, the aggregators sum the reports, and the collector gets their [`Aggregate`], with which a
//! [`Rule`] moves the [`Model`]. [`Simulation`] runs all those roles in one process, and `service` over a
//! network. They also serve a task with one aggregator, under [Paillier](Plan::paillier).

mod aggregate;
mod aggregator;
mod announcement;
mod body;
mod call;
mod check;
mod collector;
mod device;
mod error;
mod extension;
mod frames;
mod layout;
mod leader;
mod local;
#[doc(hidden)]
pub mod message;
mod model;
mod optimizer;
mod plan;
mod privacy;
mod published;
#[doc(hidden)]
pub mod record;
mod release;
mod safeguards;
mod scaling;
pub(crate) mod seal;
mod sum;
mod task;
mod upload;

pub use hushsum_core::encode::Rounding;
pub use hushsum_core::keys::{Credentials, DeviceId, PublicKey, SecretKey};
pub use hushsum_core::layout::Role;
pub use hushsum_core::report::Reply;
pub use hushsum_core::ring::Ring;
pub use hushsum_core::task::UpdateKind;
pub use hushsum_core::wire::Digest;

pub use self::aggregate::Aggregate;
pub(crate) use self::aggregator::Aggregator;
#[cfg(feature = "service")]
pub(crate) use self::aggregator::MAX_OPEN_ROUNDS;
pub use self::announcement::Round;
pub(crate) use self::call::{Call, cut};
pub(crate) use self::check::AskDealer;
pub use self::device::{Device, Report, Update};
pub use self::error::Error;
pub use self::layout::{Entry, Layout};
pub(crate) use self::leader::Leader;
pub(crate) use self::local::server::Server;
pub use self::local::{Sent, Simulation};
pub use self::model::{Model, OfMean, OfSum, Rule};
pub(crate) use self::optimizer::settings;
pub use self::optimizer::{Adam, Optimizer, Settings, Sgd};
pub use self::plan::{Peaks, Plan};
pub use self::privacy::Privacy;
pub use self::published::Published;
pub(crate) use self::release::Release;
pub use self::task::Task;
pub(crate) use self::upload::{Upload, VerifiedReport};
#[doc(hidden)]
pub use self::{call::Schedule, check::Link, collector::Collector, safeguards::Safeguards};

#[cfg(test)]
mod tests;
