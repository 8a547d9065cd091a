//! Named tensors and their files: safetensors, `.npy` and `.npz`.
//!
//! ```no_run
//! use hushsum::tensor::TensorFile;
//!
//! let file = TensorFile::read("model.npz")?;
//! for (name, tensor) in &file.tensors {
//!     println!("{name}: {} {:?}", tensor.dtype(), tensor.shape());
//! }
//! file.write("model.safetensors")?;
//! # Ok::<(), hushsum::tensor::FileError>(())
//! ```

mod error;
mod file;
mod npy;
mod npz;
mod order;
mod output;
mod safetensors;
mod values;

pub use hushsum_core::dtype::DType;

pub use self::error::{Error, FileError};
pub(crate) use self::file::digest;
pub use self::file::{TensorFile, UNNAMED};
pub(crate) use self::order::by_name;
#[doc(hidden)]
pub use self::output::OutputFile;
pub use self::values::Tensor;
#[doc(hidden)]
pub use self::values::bound_at_least;
pub(crate) use self::values::count;

/// Tensors by name, in the order of a layout.
pub type Tensors = std::collections::BTreeMap<String, Tensor>;
