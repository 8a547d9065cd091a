use std::path::{Path, PathBuf};
use std::time::Duration;

use hushsum_core::report::Reply;
use hushsum_engine::{ErrorKind, round};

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

    /// An aggregator has sent a share that is not as it was sealed. The round is lost.
    #[error("a stored share is damaged")]
    DamagedShare,

    /// Trying again may help.
    #[error("{host} is unavailable: {cause}")]
    Unavailable { host: String, cause: String, retry_after: Option<Duration> },
    /// `code` is the refusal's name in the protocol.
    #[error("{host} refuses: {message}")]
    Refused { host: String, code: String, message: String },
    #[error("{}", explain(*.0))]
    Reply(Reply),
    #[error(transparent)]
    Interrupted(#[from] hushsum_engine::Interrupted),
}

impl Error {
    /// What is wrong with a file.
    pub fn in_file(path: &Path, cause: impl ToString) -> Self {
        Self::File { path: path.into(), cause: cause.to_string() }
    }

    /// The refusal's name in the protocol, such as `below-minimum`, whether this host or another has
    /// found it. It is `internal` for what has none.
    pub fn code(&self) -> &str {
        code_and_status(self).0
    }

    /// What the caller can do about it.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Round(error) => error.kind(),
            Self::File { .. } => ErrorKind::Input,
            Self::Setup(_) => ErrorKind::Options,
            Self::Store(_) => ErrorKind::Machine,
            Self::Interrupted(_) => ErrorKind::Interrupted,
            Self::DamagedShare => ErrorKind::Damaged,
            Self::Unavailable { .. } => ErrorKind::Unavailable,
            Self::Refused { .. } | Self::Reply(_) => ErrorKind::Refused,
        }
    }
}

/// An error's name in the protocol, and its HTTP status.
pub fn code_and_status(error: &Error) -> (&str, u16) {
    use round::Error::*;
    match error {
        Error::Round(error) => match error {
            UnknownRound(_) => ("unknown-round", 404),
            RoundConflict(_) => ("round-conflict", 409),
            TooManyRounds(_) => ("too-many-rounds", 409),
            NotOpen(_) => ("not-open", 409),
            Released(_) => ("released", 409),
            Abandoned(_) => ("abandoned", 409),
            BelowMinimum { .. } => ("below-minimum", 409),
            AboveMaximum { .. } => ("above-maximum", 409),
            OtherList(_) => ("other-list", 409),
            BadList => ("bad-list", 409),
            NotAdmitted(_) => ("not-admitted", 409),
            BudgetSpent(_) | DevicesSpent { .. } => ("budget-spent", 409),
            TooFewTurns { .. } => ("too-few-turns", 409),
            TooManyAbandoned(_) => ("too-many-abandoned", 409),
            SecondVerdict(_) => ("second-verdict", 409),
            UnknownCheck(_) => ("unknown-check", 409),
            SecondSum => ("second-sum", 409),
            SecondAnswer => ("second-answer", 409),
            NotRepeatable(_) => ("not-repeatable", 409),
            NeedsNoise => ("needs-noise", 409),
            OtherDeal => ("other-deal", 503),
            Overtaken => ("overtaken", 503),
            ShareSet => ("not-released", 409),
            UnknownDevice(_) | UnknownHandle | Protocol(hushsum_core::Error::Tag) => {
                ("forbidden", 403)
            }
            Protocol(_) => ("malformed", 400),
            _ => ("internal", 500),
        },
        Error::DamagedShare => ("damaged", 409),
        Error::Store(_) | Error::Unavailable { .. } => ("unavailable", 503),
        Error::Refused { code, .. } => (code, 409),
        _ => ("internal", 500),
    }
}

impl From<Error> for hushsum_engine::Error {
    fn from(error: Error) -> Self {
        Self::new(error.kind(), error)
    }
}

impl From<hushsum_core::Error> for Error {
    fn from(error: hushsum_core::Error) -> Self {
        Self::Round(error.into())
    }
}

/// A reply's name in the protocol, and its HTTP status.
pub fn reply_code(reply: Reply) -> (&'static str, u16) {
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
