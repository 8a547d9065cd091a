use std::fmt;

use super::{Fault, Host};
use crate::kernel::GpuError;
use crate::{ErrorKind, tensor};

/// Why a program, an input or a session failed. Only a [verdict](Self::is_verdict) tells anything of a secret.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error("{0}")]
    Shape(String),
    #[error(
        "{what} could reach {worst:.3e}, but with {frac_bits} fractional bits it must stay under \
         {limit:.3e}; state a tighter bound, or use fewer fractional bits"
    )]
    Range { what: &'static str, worst: f64, limit: f64, frac_bits: u8 },
    #[error("there can be at most {max} fractional bits", max = super::MAX_FRAC_BITS)]
    FracBits,
    #[error("a bound must be a positive number from 1.2e-38 to 3.4e38")]
    Bound,
    #[error("the number {0:e} rounds to 0 with {1} fractional bits")]
    NumberLost(f64, u8),
    #[error("division by zero")]
    DivisionByZero,
    #[error("the name {0:?} is used twice")]
    RepeatedName(String),
    #[error("the operands belong to different programs")]
    ForeignOperand,

    #[error("it was not given")]
    Missing,
    #[error("it holds a value beyond its bound, {}", *.0 as f32)]
    BeyondBound(f64),
    #[error("its bound is {found}, but the program allows {allowed}")]
    LooseBound { found: f64, allowed: f64 },
    #[error("the precision differs: {0} and {1} fractional bits")]
    Precision(u8, u8),
    #[error("it is one party's share, and not a whole tensor")]
    IsShare,
    #[error("it is a whole tensor, and not one party's share")]
    NotShare,
    #[error("it is for party {} of {}, and not for party {} of {}",
        .0.index(), .0.parties(), .1.index(), .1.parties())]
    WrongSeat(super::Seat, super::Seat),
    #[error("the program is for {0} parties, but the session has {1}")]
    PartyCount(usize, usize),
    #[error("{0} cannot play this role")]
    Role(Host),
    #[error("the shares are from different sharings")]
    MixedSharings,
    #[error("party {0}'s share is missing")]
    MissingShare(usize),
    #[error("party {0}'s share is given twice")]
    RepeatedShare(usize),
    #[error("the result is beyond its bound: a share is damaged, or a stated bound does not hold")]
    Implausible,
    #[error(
        "{what} overflows the range of {limit:.1e}; scale its operands down, or state a larger bound"
    )]
    Overflow { what: String, limit: f64 },
    #[error(
        "{what} is too small for the step of {step:.1e}; scale its operands up, or state a smaller bound with `Program::checked_within`"
    )]
    Vanished { what: String, step: f64 },
    #[error(
        "{what} is not defined for a value that it is given, such as a divisor of 0 or an index beyond the end"
    )]
    Undefined { what: String },
    #[error("{0}")]
    Setting(String),
    #[error("the checkpoint {path}: {cause}")]
    Checkpoint { path: std::path::PathBuf, cause: String },
    #[error("it comes from a run in which a value overflowed or vanished")]
    Unsound,
    #[error("the result is too large or too small for its type, {0}")]
    Unrepresentable(tensor::DType),
    #[error("its record is damaged: {0}")]
    Record(String),

    #[error("{0}")]
    Session(Failure),
    #[error("tensor {0:?}: {1}")]
    InTensor(String, Box<Error>),
    #[error(transparent)]
    Core(#[from] hushsum_core::Error),
    #[error(transparent)]
    Tensor(#[from] tensor::Error),
    #[error(transparent)]
    Gpu(#[from] GpuError),
}

impl Error {
    /// What the caller can do about it.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::InTensor(_, error) => error.kind(),
            Self::Range { .. }
            | Self::FracBits
            | Self::Bound
            | Self::Role(_)
            | Self::Setting(_) => ErrorKind::Options,
            Self::Session(Failure {
                fault: Fault::Lost | Fault::Stalled | Fault::Absent, ..
            }) => ErrorKind::Unavailable,
            Self::Session(_) => ErrorKind::Refused,
            Self::Gpu(_) | Self::Checkpoint { .. } => ErrorKind::Machine,
            _ => ErrorKind::Input,
        }
    }

    /// Whether a run has gone well, but its result has failed a check. Only those who get that result know,
    /// and the session stays sound. So they should [finish](super::Party::finish) it as usual.
    pub fn is_verdict(&self) -> bool {
        match self {
            Self::InTensor(_, error) => error.is_verdict(),
            _ => matches!(
                self,
                Self::Overflow { .. }
                    | Self::Vanished { .. }
                    | Self::Undefined { .. }
                    | Self::Unsound
            ),
        }
    }

    /// Names the tensor that the error is about.
    pub fn in_tensor(self, name: &str) -> Self {
        Self::InTensor(name.into(), Box::new(self))
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Session(failure)
    }
}

/// What ended a session. Each host passes it on to the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Failure {
    /// The host at fault.
    pub host: Host,
    /// What it did.
    pub fault: Fault,
    /// Who said so, unless this host saw it for itself.
    pub witness: Option<Host>,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.host, self.fault)?;
        match self.witness.filter(|&witness| witness != self.host) {
            Some(witness) => write!(f, ", as {witness} reports"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Failure {}

/// Returns an [`Error::Shape`] with this message, unless the condition holds.
macro_rules! ensure_shape {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err($crate::mpc::Error::Shape(format!($($message)*)));
        }
    };
}
pub(super) use ensure_shape;
