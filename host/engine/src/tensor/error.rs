use std::io;
use std::path::PathBuf;

use super::DType;

/// What is wrong with a tensor or a file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error("{0}")]
    Io(io::Error),
    #[error("this is not a safetensors, .pt, .npy or .npz file: {0}")]
    Foreign(&'static str),
    #[error("{0}")]
    Incomplete(String),
    #[error("the file is cut short")]
    Cut,
    #[error("the file is damaged: {0}")]
    Damaged(String),
    #[error("its type {0} is not supported; use f16, bf16, f32, f64, an integer or bool")]
    Unsupported(String),
    #[error("{0}")]
    Limit(&'static str),
    #[error("its data does not fill its shape {0:?} exactly")]
    Shape(Vec<usize>),
    #[error("its scales or zero points have the shape {0:?}, which does not divide its own")]
    Scales(Vec<usize>),
    #[error("the value at index {0} is NaN or infinite")]
    NotFinite(usize),
    #[error("the value at index {0} does not fit its type, {1}")]
    OutOfRange(usize, DType),
    #[error("{0}")]
    Unwritable(&'static str),
    #[error("tensor {0:?}: {1}")]
    InTensor(String, Box<Error>),
}

impl Error {
    /// Names the tensor that the error is about.
    pub fn in_tensor(self, name: &str) -> Self {
        Self::InTensor(name.into(), Box::new(self))
    }

    pub(super) fn damaged(cause: impl ToString) -> Self {
        // A parser's message may quote the file, at any length and with terminal codes.
        Self::Damaged(cause.to_string().chars().take_while(|c| !c.is_control()).take(200).collect())
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::Cut,
            io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput => Self::damaged(error),
            _ => Self::Io(error),
        }
    }
}

/// An [`Error`] with the file that it is about.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
#[non_exhaustive]
pub struct FileError {
    /// The file.
    pub path: PathBuf,
    /// What is wrong.
    pub cause: Error,
}
