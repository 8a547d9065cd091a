use std::io;
use std::path::PathBuf;

use crate::{ErrorKind, mpc, tensor};

/// Why a model was refused, or could not be run. Only those that the client or the weights' owner gets say
/// anything of a secret.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("this is no ONNX model, or it is cut short; export one with torch.onnx.export")]
    NotOnnx,
    #[error("the side file {path:?}: {cause}")]
    SideFile { path: PathBuf, cause: String },
    #[error("{0}")]
    Invalid(String),
    /// Each entry names a node.
    #[error("the model cannot run on shares: {}", .0.join("; "))]
    Unsupported(Vec<String>),
    #[error("the model's weights are withheld, and they are needed here")]
    Withheld,
    /// Only their owner is told.
    #[error("a tensor of its weights is refused: {0}{advice}", advice = if matches!(.0, mpc::Error::BeyondBound(_)) { "; state a larger option `bound`" } else { "" })]
    Weights(mpc::Error),
    #[error("input {name:?} {fault}")]
    Input { name: String, fault: String },
    #[error("{node}: {cause}")]
    InNode { node: String, cause: Box<Error> },

    #[error("party {party} refuses: {cause}")]
    Refused { party: usize, cause: String },
    #[error("the link with party {party} failed: {cause}")]
    Link { party: usize, cause: String },
    #[error("output {0:?} is beyond its bound, so some layer was too; state a larger bound")]
    BeyondBound(String),

    /// Only a run in the clear knows the `peak`.
    #[error(
        "{place} overflows the bound of {bound:.1e}{}; state a larger one with option `bound`, or in a session's config",
        peak.map_or(String::new(), |peak| format!(", and reaches {peak:.1e}"))
    )]
    Overflow { place: String, bound: f64, peak: Option<f64> },
    #[error(
        "{place} is too small for the step of {step:.1e}, or too near a tie; scale its values or weights up, or get a \
         finer step by stating a smaller bound with option `bound`, or in a session's config"
    )]
    Vanished { place: String, step: f64 },
    #[error(
        "{place} is not defined for a value that it is given, such as a divisor of 0, an index beyond the end or a row that is all masked"
    )]
    Undefined { place: String },
    #[error("{place} overflows its type, or the {limit:.1e} that shares hold")]
    Wraps { place: String, limit: f64 },
    #[error(
        "output {output:?} is off by {share:.1e} of its peak from a run in the clear; option `check` shows where that begins"
    )]
    Differs { output: String, share: f64 },
    #[error(transparent)]
    Shares(#[from] mpc::Error),
    #[error(transparent)]
    Tensor(#[from] tensor::Error),
}

impl Error {
    /// What the caller can do about it.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::InNode { cause, .. } => cause.kind(),
            Self::Shares(error) => error.kind(),
            Self::Refused { .. } => ErrorKind::Refused,
            Self::Link { .. } => ErrorKind::Unavailable,
            _ => ErrorKind::Input,
        }
    }
}

pub type Result<T> = std::result::Result<T, Error>;

pub fn in_node<T>(node: &super::proto::Node, outcome: Result<T>) -> Result<T> {
    outcome.map_err(|cause| Error::InNode { node: node.describe(), cause: cause.into() })
}

/// An [`Error::Invalid`] with this message.
macro_rules! invalid {
    ($($message:tt)*) => {
        $crate::onnx::Error::Invalid(format!($($message)*))
    };
}

/// Returns one, unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::onnx::error::invalid!($($message)*));
        }
    };
}
pub(super) use invalid;
pub(super) use require;
