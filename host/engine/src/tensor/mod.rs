//! Named tensors and their files: safetensors, `.npy` and `.npz`, and for reading also PyTorch's.
//!
//! ```no_run
//! # use hushsum_engine as hushsum;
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
mod pytorch;
mod quantized;
mod safetensors;
mod shards;
mod values;

pub use hushsum_core::dtype::DType;

pub use self::error::{Error, FileError};
pub use self::file::{TensorFile, UNNAMED, digest};
pub(crate) use self::order::by_name;
pub use self::output::OutputFile;
pub(crate) use self::quantized::dequantize;
pub(crate) use self::shards::files_of;
pub(crate) use self::values::count;
#[cfg(feature = "onnx")]
pub(crate) use self::values::narrow_to_odd;
pub use self::values::{Tensor, bound_at_least};

/// Tensors by name, in the order of a layout.
pub type Tensors = std::collections::BTreeMap<String, Tensor>;
