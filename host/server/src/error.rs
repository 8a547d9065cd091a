use std::path::Path;

use hushsum_client::Error as ServiceError;
use hushsum_client::http::{Problem, code_and_status};
use hushsum_engine::round;

use crate::store;

/// Why a server could not do something. A caller learns it by its [code](Self::code_and_status).
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file, a step of the round or a call to another host has failed.
    #[error(transparent)]
    Service(#[from] ServiceError),
    #[error("the store failed: {0}")]
    Store(String),
    #[error("the request is not well formed: {0}")]
    BadRequest(String),
    #[error("the request is over its limit of {0} bytes")]
    TooLarge(u64),
    #[error("this task is not served here")]
    UnknownTask,
    #[error("this key may not do that")]
    Forbidden,
    #[error("the server is at its limit of {}", .0.name().replace('_', " "))]
    Busy(Limit),
    #[error("{0}")]
    Interrupted(&'static str),
    #[error(transparent)]
    Damaged(store::Damage),
}

/// A limit on load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Rate,
    Connections,
    PartialReports,
    DiskSpace,
    Uploads,
    Writes,
    NormChecks,
    Packets,
}

impl Limit {
    /// As the config and the metrics have it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Rate => "rate",
            Self::Connections => "connections",
            Self::PartialReports => "partial_reports",
            Self::DiskSpace => "disk_space",
            Self::Uploads => "uploads",
            Self::Writes => "writes",
            Self::NormChecks => "norm_checks",
            Self::Packets => "packets",
        }
    }
}

impl Error {
    pub fn in_file(path: &Path, cause: impl ToString) -> Self {
        ServiceError::in_file(path, cause).into()
    }

    pub fn setup(cause: impl Into<String>) -> Self {
        ServiceError::Setup(cause.into()).into()
    }

    /// Its name in the protocol, and its HTTP status.
    pub fn code_and_status(&self) -> (&str, u16) {
        match self {
            Self::Service(error) => code_and_status(error),
            Self::Store(_) => ("unavailable", 503),
            Self::BadRequest(_) => ("malformed", 400),
            Self::TooLarge(_) => ("too-large", 413),
            Self::UnknownTask => ("unknown-task", 404),
            Self::Forbidden => ("forbidden", 403),
            Self::Busy(Limit::Rate) => ("busy", 429),
            Self::Busy(_) | Self::Interrupted(_) => ("busy", 503),
            Self::Damaged(_) => ("damaged", 409),
        }
    }
}

impl From<&Error> for Problem {
    fn from(error: &Error) -> Self {
        let code = error.code_and_status().0;
        match error {
            Error::Service(ServiceError::Unavailable { host, cause, .. }) => {
                Self { host: Some(host.clone()), ..Self::new(code, cause) }
            }
            _ => Self::new(code, error),
        }
    }
}

impl From<Error> for ServiceError {
    fn from(error: Error) -> Self {
        match error {
            Error::Service(error) => error,
            Error::Store(cause) => Self::Store(cause),
            other => Problem::from(&other).into_error("the server", false, None),
        }
    }
}

impl From<store::Error> for Error {
    fn from(error: store::Error) -> Self {
        match error {
            store::Error::LeaseLost => {
                Self::Interrupted("another replica has taken this work over")
            }
            store::Error::Damaged(damage) => Self::Damaged(damage),
            error => Self::Store(error.to_string()),
        }
    }
}

impl From<round::Error> for Error {
    fn from(error: round::Error) -> Self {
        Self::Service(error.into())
    }
}

impl From<hushsum_core::Error> for Error {
    fn from(error: hushsum_core::Error) -> Self {
        Self::Service(error.into())
    }
}
