//! What every workflow returns when it fails, and what a caller can do about any error.

use std::fmt::{self, Display};
use std::io;

use crate::kernel::GpuError;
use crate::{mpc, paillier, round, tensor};

/// What a workflow returns.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What a caller can do about an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The options or the config cannot work. Change them.
    Options,
    /// A file, a tensor or a key is not what is needed. Give another.
    Input,
    /// The protocol does not allow this step, such as a report for a round that has closed. Go on with the
    /// next round, or under a new task.
    Refused,
    /// A host is down or busy. Try again.
    Unavailable,
    /// Another host has sent something damaged or forged. Do not use it, and tell that host's operator.
    Damaged,
    /// This machine's disk, store or GPU has failed. Repair it.
    Machine,
    /// An [`Interrupt`](crate::Interrupt) has ended the work.
    Interrupted,
}

/// Why a workflow failed. The error of every module converts into it, and so has a [kind](Self::kind).
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    place: String,
    cause: Box<dyn std::error::Error + Send + Sync>,
}

impl Error {
    /// From a message, or from another error.
    pub fn new(
        kind: ErrorKind,
        cause: impl Into<Box<dyn std::error::Error + Send + Sync>>,
    ) -> Self {
        Self { kind, place: String::new(), cause: cause.into() }
    }

    /// What the caller can do about it.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The error that it was made from, if that is an `E`.
    pub fn downcast_ref<E: std::error::Error + 'static>(&self) -> Option<&E> {
        self.cause.downcast_ref()
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.place, self.cause)
    }
}

impl std::error::Error for Error {}

/// Says where an error is.
pub trait Context<T> {
    /// Puts `place`, such as a file's name, before the message.
    fn at(self, place: impl Display) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn at(self, place: impl Display) -> Result<T> {
        self.map_err(E::into)
            .map_err(|error| Error { place: format!("{place}: {}", error.place), ..error })
    }
}

/// Returns an [`Error`] of this kind and with this message.
#[macro_export]
macro_rules! bail {
    ($kind:ident, $($message:tt)*) => {
        return Err($crate::Error::new($crate::ErrorKind::$kind, format!($($message)*)))
    };
}

/// The same, unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($kind:ident, $condition:expr, $($message:tt)*) => {{
        let holds: bool = $condition;
        if !holds {
            $crate::bail!($kind, $($message)*);
        }
    }};
}

macro_rules! kinds {
    ($($(#[$only:meta])? $source:ty: $kind:expr,)*) => {$(
        $(#[$only])?
        impl From<$source> for Error {
            fn from(error: $source) -> Self {
                let kind: fn(&$source) -> ErrorKind = $kind;
                Self::new(kind(&error), error)
            }
        }
    )*};
}

kinds! {
    io::Error: of_io,
    crate::Interrupted: |_| ErrorKind::Interrupted,
    GpuError: |_| ErrorKind::Machine,
    hushsum_core::Error: |_| ErrorKind::Input,
    paillier::Error: |_| ErrorKind::Input,
    tensor::Error: of_tensor,
    tensor::FileError: |error| of_tensor(&error.cause),
    round::Error: round::Error::kind,
    mpc::Error: mpc::Error::kind,
    #[cfg(feature = "onnx")] crate::onnx::Error: crate::onnx::Error::kind,
    #[cfg(feature = "config")] crate::config::TextError: |_| ErrorKind::Options,
    #[cfg(feature = "config")] crate::config::KeyError: |_| ErrorKind::Input,
}

fn of_io(error: &io::Error) -> ErrorKind {
    use io::ErrorKind::*;
    match error.kind() {
        NotFound | PermissionDenied | IsADirectory | NotADirectory | Other => ErrorKind::Input,
        _ => ErrorKind::Machine,
    }
}

fn of_tensor(error: &tensor::Error) -> ErrorKind {
    if let tensor::Error::Io(error) = error { of_io(error) } else { ErrorKind::Input }
}
