//! The device's side of hushsum: the arithmetic that touches secrets, and the messages.
//!
//! The crate needs no standard library, allocator or floating-point unit. No branch, index or
//! length depends on a secret, except in functions whose names end in `_vartime`. It is also the
//! reference that every CPU and GPU kernel of the host must match bit for bit.
//!
//! Firmware starts with [`client`], which does all of a round. Under that, a device checks a
//! [`Task`](task::Task) and a [`Round`](round::Round), makes a [`Draft`](report::Draft), and streams its
//! update through a [`Report`](report::Report).
//! [`link`] carries all of that in small packets that may get lost. With [`mpc`] it can also be a
//! party that multiplies shares.
//!
//! Whatever these pages show keeps working in later releases. What they hide is public only for the
//! other crates of hushsum, and may change.

#![cfg_attr(not(test), no_std)]
#![cfg_attr(not(test), deny(clippy::float_arithmetic))]

mod bound;
mod cipher;
mod ct;
mod error;
mod float;
mod hkdf;
mod secret;

pub mod brief;
pub mod client;
pub mod dtype;
pub mod encode;
pub mod engines;
pub mod floor;
pub mod frozen;
pub mod keys;
pub mod layout;
pub mod link;
pub mod mask;
pub mod mpc;
pub mod patch;
pub mod report;
pub mod ring;
pub mod round;
pub mod share;
pub mod task;
pub mod wire;

pub use bound::Bound;
pub use error::Error;
pub use rand_core;

/// The most aggregators of a task, and the most parties to a sharing.
pub const MAX_PARTIES: usize = 4;

/// Secret sharing needs a second party.
pub const MIN_PARTIES: usize = 2;

/// A constant, so that one body of code serves both builds.
const SELF_SCALING: bool = cfg!(feature = "self-scaling");
