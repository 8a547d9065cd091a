//! What the `hushsum` command does in one process, with its defaults, refusals and warnings.
//!
//! | command | here |
//! |---|---|
//! | `task new`, `task renew` | [`new_task`], [`renew_task`], [`write_task`] |
//! | `provision`, `layout` | [`provision`], [`Roles::layout`], [`c_header`], [`rust_module`] |
//! | `task renew --replace`, `handover` | [`replace_key`], [`write_consent`], [`write_tickets`] |
//! | `submit`, without its network | [`Submission::prepare`] |
//! | `simulate` | [`average`] |
//! | `share`, `reveal`, `compute`, `party` | [`shares`] |
//! | `infer` | `inference` |
//!
//! An option has the name of its flag, so `--max-devices` is `max_devices`, and `docs/commands.md` says
//! more of each.

mod average;
mod c_header;
#[cfg(feature = "config")]
mod handover;
#[cfg(feature = "onnx")]
pub mod inference;
mod progress;
mod provision;
mod rust_module;
mod samples;
mod servers;
pub mod shares;
mod source;
mod submit;
mod summary;
mod task;

pub use self::average::{Average, AverageOptions, Finding, Of, average};
pub use self::c_header::{DEFAULT_PREFIX, c_header, check_prefix, write_layout};
#[cfg(feature = "config")]
pub use self::handover::{replace_key, write_consent, write_tickets};
pub use self::progress::{Progress, Step};
pub use self::provision::{
    Batch, Image, ImageFormat, MAX_DEVICES, ProvisionOptions, Provisioned, Trust, provision,
};
pub use self::rust_module::rust_module;
pub use self::samples::{NormBound, median_norm, norm};
pub use self::servers::{Keys, ServerOptions, Servers, check_scheme, write_paillier_keys};
pub use self::source::Source;

pub use self::submit::{Prepared, Submission};
pub use self::summary::{NoiseEstimate, Range};
pub use self::task::{Noise, Roles, TaskOptions, new_task, renew_task, write_task};
