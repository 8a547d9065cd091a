use hushsum_core::keys::DeviceId;
use hushsum_core::report::Reply;

use super::{Fit, MAX_ATTEMPTS};
use crate::kernel::GpuError;
use crate::tensor::{self, DType};
use crate::{ErrorKind, paillier};

/// Why a role refused a step. A refused step writes nothing. Most callers need only its [kind](Self::kind).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error(transparent)]
    Protocol(#[from] hushsum_core::Error),
    #[error(transparent)]
    Gpu(#[from] GpuError),
    #[error(transparent)]
    Tensor(#[from] tensor::Error),
    #[error(transparent)]
    Paillier(#[from] paillier::Error),

    #[error(
        "the sum could overflow: a {bits}-bit ring cannot hold {devices} devices{} and keep \
         4 bits of each value; {}",
        weight.map_or(String::new(), |weight| format!(" of weight {weight}")),
        more_room(*bits)
    )]
    NoRoom { bits: u32, devices: u32, weight: Option<u32> },
    #[error(
        "tensor {name:?}: the sum could overflow: its integers reach {peak:.2e}, and the {bits}-bit \
         ring has room for {limit:.2e} from each device; {}",
        more_room(*bits)
    )]
    IntegerTooLarge { name: String, peak: f64, limit: f64, bits: u32 },
    #[error(
        "scales that follow the updates have no room for {devices} devices in the {bits}-bit ring; use a wider \
         ring, or state a clip"
    )]
    NoRoomToFollow { bits: u32, devices: u32 },
    #[error(
        "{0}: the weighted sum of its integers could reach 2^62, which 64 bits have no room for"
    )]
    IntegerOverflow(String),
    #[error(
        "nothing may go without noise in this task: a sum needs a bound, and an evaluation needs a task with option `questions`"
    )]
    NeedsNoise,
    #[error("tensor {0:?}: the task scales these integers, so their mean could not be exact")]
    ScaledInteger(String),

    #[error("{0}")]
    Safeguards(&'static str),
    #[error("{0}")]
    Plan(&'static str),
    #[error("a task with a norm bound can have no buffers: use GroupNorm in place of batch norm, \
         or compute them on public data and freeze {}", patterns(.0))]
    BufferUnderBound(Vec<String>),
    #[error(
        "the 32-bit ring cannot hold {devices} devices{} and keep the norm bound well above the \
         rounding of {values} values; use fewer devices{}",
        if *has_noise { " and their noise" } else { "" },
        if *has_noise { ", fewer rounds or a larger epsilon" } else { "" }
    )]
    NoRoomForBound { devices: u32, values: u32, has_noise: bool },

    #[error("reports of {bits} bits a value {fault}; {}use fewer devices in a round", enough.map_or(String::new(), |bits| format!("give option `bits` {bits} or more, or ")))]
    TooFewBits { bits: u32, fault: &'static str, enough: Option<u8> },

    #[error("a round's settings are at most 64 bytes")]
    Settings,

    #[error("the task is for Paillier, and this device was provisioned for shares")]
    WrongScheme,
    #[error(
        "the task is not the one that this worker was provisioned for; if its collector has really \
         moved on, provision the worker for the new task"
    )]
    WrongTask,
    #[error(
        "the leader's task protects this device less than the one that it was given: {0}; to accept \
         that, give the device the new task's file"
    )]
    WeakerTask(String),

    #[error("tensor {0:?} is missing")]
    MissingTensor(String),
    #[error("tensor {name:?} has shape {found:?}, where {expected:?} is expected")]
    WrongShape { name: String, expected: Vec<usize>, found: Vec<usize> },
    #[error("tensor {name:?} has type {found}, where {expected} is expected")]
    WrongType { name: String, expected: DType, found: DType },
    #[error("tensor {0:?} holds a NaN or an infinity")]
    NotFinite(String),
    #[error("the task needs the metric {0:?}, which was not given")]
    MissingMetric(String),
    #[error("the task has no metric {0:?}")]
    UnknownMetric(String),
    #[error("the leader did not take the report: {0:?}")]
    Reply(Reply),

    #[error("this key does not have that role in the task")]
    WrongKey,
    #[error("the collector of a Paillier task needs its private key")]
    NoPaillierKey,
    #[error("device {0} is not known here")]
    UnknownDevice(DeviceId),
    #[error("the frame belongs to no report that is under way")]
    UnknownHandle,
    #[error("round {0} is not known here")]
    UnknownRound(u32),
    #[error("round {0} was opened with other contents, or a later round has been opened")]
    RoundConflict(u32),
    #[error("{0} rounds are open; close or abandon one first")]
    TooManyRounds(u32),
    #[error("the task's cap of {0} rounds is spent")]
    BudgetSpent(u32),
    #[error("only {able} devices have privacy budget left for such a round, which needs {minimum}")]
    DevicesSpent { able: u32, minimum: u32 },
    #[error(
        "only {able} devices have their turn while {resting} sit out, and a round needs {minimum}; add devices to the roster"
    )]
    TooFewTurns { able: u32, resting: u32, minimum: u32 },
    #[error("{0} rounds were abandoned, which is all that this task allows; go on under a new one")]
    TooManyAbandoned(u32),
    #[error(
        "round {0} repeats none that was abandoned here, so devices must not send the same again"
    )]
    NotRepeatable(u32),
    /// The round has been abandoned. Ask [`Fit::next`] in the next one.
    #[error("{}, so the round must be repeated", .0.misfit.as_ref().map_or(String::new(), ToString::to_string))]
    Misfit(Box<Fit>),
    #[error(
        "{MAX_ATTEMPTS} rounds in a row were of no use, the last because {0}; if a device is hostile, take it off \
         the roster, or go on under a task with a norm bound or fixed scales"
    )]
    NoProgress(String),
    #[error("a sum wants one tensor, of {0}")]
    WrongSummands(String),
    #[error("round {0} is no longer open")]
    NotOpen(u32),
    #[error("round {0} has been released")]
    Released(u32),
    #[error("round {0} was abandoned")]
    Abandoned(u32),
    #[error("the round has {count} reports, and the task's minimum is {minimum}")]
    BelowMinimum { count: u32, minimum: u32 },
    #[error("the round has {count} reports, and the task's maximum is {maximum}")]
    AboveMaximum { count: u32, maximum: u32 },
    #[error(
        "a sum on this very model was released before a backup was restored or the training begun again, \
         and a second one over nearly the same devices would give the difference away; train with those \
         very devices, or go on under a task from `hushsum task new`"
    )]
    SecondSum,
    #[error(
        "this has been asked of nearly the same devices, and a second answer would give the difference away; wait \
         for those very devices, or give a sum of new data a new name"
    )]
    SecondAnswer,
    #[error("round {0} is closed over another list of members")]
    OtherList(u32),
    #[error("the members are not distinct and sorted, or do not match their list")]
    BadList,
    #[error("device {0} is not on this round's roster, or did not finish that report")]
    NotAdmitted(DeviceId),
    #[error("device {0} has had its norm check in this round")]
    SecondVerdict(DeviceId),
    #[error("device {0} has no verdict from that check")]
    UnknownCheck(DeviceId),
    #[error(
        "the aggregators' randomness does not match: the dealer has restarted, or they have different ones"
    )]
    OtherDeal,
    #[error("another norm check of these reports has come between")]
    Overtaken,
    #[error("the records or replies do not belong to this step: {0}")]
    Inconsistent(&'static str),

    #[error("the collector needs one share from each aggregator, all over the same members")]
    ShareSet,
    #[error("the share of aggregator {0} is damaged, forged, or for another round")]
    BadShare(u8),
    #[error(
        "the sum is beyond what its devices could have sent, so a device is hostile or a server has \
         a fault"
    )]
    OutOfReach,
    #[error(
        "the saved state has {0:?}, so it is another optimizer's; name that one, or start from its model in a new folder"
    )]
    OptimizerState(String),
    /// For a [`Rule`](super::Rule) of your own.
    #[error(transparent)]
    Rule(Box<dyn std::error::Error + Send + Sync>),
    #[error("all weights are 0, so there is nothing to combine")]
    ZeroWeight,
    #[error(
        "the weights add up to {0}, so far below the task's maximum that values keep under 4 bits"
    )]
    TooLight(u64),
}

impl Error {
    /// What the caller can do about it.
    pub fn kind(&self) -> ErrorKind {
        use Error::*;
        match self {
            NoRoom { .. } | IntegerTooLarge { .. } | ScaledInteger(_) | Safeguards(_) => {
                ErrorKind::Options
            }
            Plan(_) | TooFewBits { .. } | BufferUnderBound(_) | NoRoomForBound { .. } => {
                ErrorKind::Options
            }
            Settings | OptimizerState(_) | NoRoomToFollow { .. } | NeedsNoise => ErrorKind::Options,
            Protocol(_) | Tensor(_) | Paillier(_) | Rule(_) | Inconsistent(_) => ErrorKind::Input,
            MissingTensor(_) | WrongShape { .. } | WrongType { .. } => ErrorKind::Input,
            NotFinite(_) | MissingMetric(_) | UnknownMetric(_) | ZeroWeight => ErrorKind::Input,
            WrongKey | NoPaillierKey | IntegerOverflow(_) | WrongSummands(_) => ErrorKind::Input,
            OtherDeal | Overtaken => ErrorKind::Unavailable,
            BadList | ShareSet | BadShare(_) | OutOfReach => ErrorKind::Damaged,
            Gpu(_) => ErrorKind::Machine,
            _ => ErrorKind::Refused,
        }
    }
}

fn more_room(bits: u32) -> &'static str {
    match bits {
        64 => "use fewer devices or smaller weights",
        _ => "use a wider ring, fewer devices or smaller weights",
    }
}

/// Names that end alike, as those of batch norms do, are given once, as `*.running_mean`.
fn patterns(names: &[String]) -> String {
    let pattern = |name: &String| match name.rfind('.').map(|dot| &name[dot..]) {
        Some(end) if names.iter().any(|other| other != name && other.ends_with(end)) => {
            format!("{:?}", format!("*{end}"))
        }
        _ => format!("{name:?}"),
    };
    let patterns = std::collections::BTreeSet::from_iter(names.iter().take(1000).map(pattern));
    Vec::from_iter(patterns).join(", ")
}
