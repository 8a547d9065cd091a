use std::path::{Path, PathBuf};
use std::time::Duration;

use hushsum_core::report::Reply;

use crate::{round, store};

/// Why a server, or a call to one, failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error(transparent)]
    Round(#[from] round::Error),
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: String },
    #[error("{0}")]
    Setup(String),
    #[error("the store failed: {0}")]
    Store(String),

    // A server's own words, which reach its caller as one of the last three.
    #[doc(hidden)]
    #[error("the request is not well formed: {0}")]
    BadRequest(String),
    #[doc(hidden)]
    #[error("the request is over its limit of {0} bytes")]
    TooLarge(u64),
    #[doc(hidden)]
    #[error("this task is not served here")]
    UnknownTask,
    #[doc(hidden)]
    #[error("this key may not do that")]
    Forbidden,
    #[doc(hidden)]
    #[error("the server is at its limit of {}", .0.name().replace('_', " "))]
    Busy(Limit),
    #[doc(hidden)]
    #[error("{0}")]
    Interrupted(&'static str),
    #[doc(hidden)]
    #[error(transparent)]
    Damaged(store::Damage),

    /// Trying again may help.
    #[error("{host} is unavailable: {cause}")]
    #[non_exhaustive]
    Unavailable { host: String, cause: String, retry_after: Option<Duration> },
    /// `code` is the refusal's name in the protocol.
    #[error("{host} refuses: {message}")]
    #[non_exhaustive]
    Refused { host: String, code: String, message: String },
    #[error("{}", explain(*.0))]
    Reply(Reply),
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
    pub(super) fn in_file(path: &Path, cause: impl ToString) -> Self {
        Self::File { path: path.into(), cause: cause.to_string() }
    }

    /// The refusal's name in the protocol, such as `below-minimum`, whether this host or another has
    /// found it. It is `internal` for what has none.
    pub fn code(&self) -> &str {
        self.code_and_status().0
    }

    pub(super) fn code_and_status(&self) -> (&str, u16) {
        use round::Error::*;
        match self {
            Self::Round(UnknownRound(_)) => ("unknown-round", 404),
            Self::Round(RoundConflict(_)) => ("round-conflict", 409),
            Self::Round(TooManyRounds(_)) => ("too-many-rounds", 409),
            Self::Round(NotOpen(_)) => ("not-open", 409),
            Self::Round(Released(_)) => ("released", 409),
            Self::Round(Abandoned(_)) => ("abandoned", 409),
            Self::Round(BelowMinimum { .. }) => ("below-minimum", 409),
            Self::Round(AboveMaximum { .. }) => ("above-maximum", 409),
            Self::Round(OtherList(_)) => ("other-list", 409),
            Self::Round(BadList) => ("bad-list", 409),
            Self::Round(NotAdmitted(_)) => ("not-admitted", 409),
            Self::Round(BudgetSpent(_)) => ("budget-spent", 409),
            Self::Round(TooManyAbandoned(_)) => ("too-many-abandoned", 409),
            Self::Round(SecondVerdict(_)) => ("second-verdict", 409),
            Self::Round(UnknownCheck(_)) => ("unknown-check", 409),
            Self::Round(SecondSum) => ("second-sum", 409),
            Self::Damaged(_) => ("damaged", 409),
            Self::Round(OtherDeal) => ("other-deal", 503),
            Self::Round(Overtaken) => ("overtaken", 503),
            Self::Round(ShareSet) => ("not-released", 409),
            Self::Round(UnknownDevice(_) | UnknownHandle | Protocol(hushsum_core::Error::Tag))
            | Self::Forbidden => ("forbidden", 403),
            Self::Round(Protocol(_)) | Self::BadRequest(_) => ("malformed", 400),
            Self::TooLarge(_) => ("too-large", 413),
            Self::UnknownTask => ("unknown-task", 404),
            Self::Busy(Limit::Rate) => ("busy", 429),
            Self::Busy(_) | Self::Interrupted(_) => ("busy", 503),
            Self::Store(_) | Self::Unavailable { .. } => ("unavailable", 503),
            Self::Refused { code, .. } => (code, 409),
            _ => ("internal", 500),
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

impl From<hushsum_core::Error> for Error {
    fn from(error: hushsum_core::Error) -> Self {
        Self::Round(error.into())
    }
}

/// A reply's name in the protocol, and its HTTP status.
pub(super) fn reply_code(reply: Reply) -> (&'static str, u16) {
    match reply {
        Reply::Stored => ("stored", 200),
        Reply::Counted => ("counted", 200),
        Reply::BeginAgain => ("begin-again", 400),
        Reply::Late => ("late", 410),
        Reply::WrongModel => ("wrong-model", 409),
        Reply::UnknownTask => ("unknown-task", 404),
        Reply::Full => ("full", 409),
        _ => ("refused", 403),
    }
}

fn explain(reply: Reply) -> &'static str {
    match reply {
        Reply::Stored | Reply::Counted => {
            "the leader already has a report from this device in this round"
        }
        Reply::BeginAgain => "the report arrived damaged",
        Reply::Late => "the round has closed; fetch the next model",
        Reply::WrongModel => {
            "the round has another model than the one that this device trained from"
        }
        Reply::UnknownTask => "the leader serves no such task for this device",
        Reply::Full => "the round has its maximum of devices",
        _ => {
            "this device is not on every aggregator's roster for this round, or its report has failed the norm check, has an invalid ciphertext or was damaged in the store"
        }
    }
}
