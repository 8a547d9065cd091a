//! Computing on shares: fixed-point tensors that 2 to 4 parties multiply and compare without
//! seeing them, with randomness from a dealer.
//!
//! Every party builds the same [`Program`] out of [`Shared`] tensors, which checks all shapes
//! before a message goes. A [`Party`] then runs it over a [`Network`], beside a host that
//! calls [`deal`]. Operations that do not depend on each other share their round trips.
//!
//! ```
//! # use hushsum_engine as hushsum;
//! use hushsum::kernel::Kernels;
//! use hushsum::mpc::{self, Program};
//! use hushsum::tensor::Tensor;
//!
//! // Party 0 has the features and party 1 the weights.
//! let program = Program::checked(2)?;
//! let x = program.private("x", 0, &[1, 2])?;
//! let w = program.private("w", 1, &[2, 2])?;
//! (x.matmul(w)? + 0.5)?.relu()?.reveal_to(0, "y")?;
//!
//! let outputs = mpc::in_memory(2, &Kernels::default(), |party| {
//!     let input = match party.seat().index() {
//!         0 => ("x", Tensor::new(&[1, 2], &[3.0, -2.0])?),
//!         _ => ("w", Tensor::new(&[2, 2], &[0.5, -1.0, 0.25, 1.0])?),
//!     };
//!     party.run(&program, [input])
//! })?;
//! assert_eq!(outputs[0]["y"].to_tensor()?, Tensor::new(&[1, 2], &[1.5, 0.0])?);
//! assert!(outputs[1].is_empty());
//! # Ok::<(), mpc::Error>(())
//! ```
//!
//! A [`Program::training`] also has gradients, with which [`Weights`] take their steps.
//!
//! `service::connect` makes a [`Network`] over TLS, and any other [`Channel`] will do. The inputs
//! stay secret while all hosts follow the protocol, one party is honest, and the dealer colludes
//! with none.

mod algebra;
mod cost;
mod dealer;
mod error;
mod evaluate;
mod exchange;
mod fixed;
mod handshake;
mod inputs;
mod local;
mod network;
pub mod norm;
mod party;
mod program;
mod protocol;
mod record;
mod share;
mod training;
pub(crate) mod transcript;
mod value;
mod verdict;

pub use hushsum_core::mpc::{Fault, Host, Seat};

pub use self::algebra::Conv2d;
#[cfg(feature = "onnx")]
pub(crate) use self::algebra::checking::rounded_off;
pub(crate) use self::algebra::{broadcast, take};
pub use self::cost::Cost;
pub use self::dealer::deal;
pub(crate) use self::dealer::read_orders;
pub use self::error::{Error, Failure};
#[cfg(feature = "onnx")]
pub(crate) use self::evaluate::Saved;
pub(crate) use self::fixed::SHARE_BITS;
pub use self::fixed::{Fixed, MAX_FRAC_BITS};
pub use self::local::in_memory;
pub(crate) use self::network::encode;
pub use self::network::{Channel, MAX_MESSAGE, MemoryChannel, Network, Patience, Traffic};
pub use self::party::Party;
pub(crate) use self::program::node::{Audience, Tolerance};
pub(crate) use self::program::{Floating, Limbs, Trust, Window};
pub use self::program::{Operand, Program, Shared};
pub use self::record::{Record, RecordFile};
pub use self::share::Share;
pub use self::training::{Checkpoints, Optimizer, Weights};
pub use self::value::{Value, Values};
pub(crate) use self::verdict::{Concern, Finding};
