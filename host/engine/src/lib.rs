//! All of hushsum that needs no network, database or async runtime. Programs use it through the crate
//! `hushsum`, whose page is the guide.
//!
//! [`files`], [`framing`], [`interrupt`] and [`text`] serve the other crates of hushsum, and `hushsum` does not export them.

#![cfg_attr(
    not(feature = "conformance"),
    allow(dead_code, unused_imports, reason = "only the whole crate shows what nothing uses")
)]

#[cfg(feature = "config")]
pub mod config;
#[cfg(feature = "conformance")]
pub mod conformance;
mod error;
pub mod files;
pub mod framing;
#[cfg(fuzzing)]
pub mod fuzzing;
pub mod interrupt;
pub mod kernel;
pub mod mpc;
#[cfg(feature = "onnx")]
pub mod onnx;
pub mod paillier;
pub mod round;
pub mod tensor;
pub mod text;
mod warning;
pub mod workflow;

pub use rand;

pub use self::error::{Context, Error, ErrorKind, Result};
pub use self::interrupt::{Interrupt, Interrupted};
pub use self::warning::Warning;
