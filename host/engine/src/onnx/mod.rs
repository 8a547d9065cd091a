//! ONNX graphs on shares: a client's inputs go through a network that 2 to 4 parties run without
//! seeing them, and only the client gets the result. [`training`] has the backward pass.
//!
//! Everyone makes the same [`Plan`] from the [`Model`] and the inputs' shapes. Each party runs a
//! [`Server`], and the client calls [`ask`] over a [`Channel`](crate::mpc::Channel) to each.
//! [`in_memory`] does all of that in one process. Each output is within 0.1% of its peak, or else the
//! client gets an error that names the node at fault.
//!
//! ```no_run
//! # use hushsum_engine as hushsum;
//! use hushsum::kernel::Kernels;
//! use hushsum::onnx::{self, Model, Settings};
//! use hushsum::tensor::TensorFile;
//!
//! let (model, features) = (Model::read("decoder.onnx")?, TensorFile::read("features.npz")?);
//! let answer = onnx::in_memory(&model, &features.tensors, Settings::new(2), &Kernels::default())?;
//! TensorFile::from(answer.outputs).write("mask.npz")?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod builder;
mod call;
mod clear;
mod drift;
mod error;
mod file;
mod graph;
mod lowering;
mod model;
mod operators;
mod plan;
mod proto;
mod reference;
mod remote;
mod settings;
pub mod training;
mod value;

pub use self::drift::Drift;
pub use self::error::Error;
pub use self::model::Model;
pub use self::plan::{Layer, Plan};
pub(crate) use self::remote::Message;
pub use self::remote::{Answer, Served, Server, ask, in_memory};
pub use self::settings::Settings;

/// The most values in one tensor of a graph: 2 GiB as words.
pub const MAX_VALUES: usize = if cfg!(fuzzing) { 1 << 12 } else { 1 << 28 };
