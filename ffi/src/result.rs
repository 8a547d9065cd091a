//! The one result code. Its numbers never change.

use core::ffi::c_char;
use core::num::NonZeroU8;

use hushsum_core::Error;
use hushsum_core::report::Reply;

/// What became of a call. The codes are grouped by what to do about them:
///
/// - 10 to 29: the call itself is wrong, so mend the firmware or its keys.
/// - 30 to 49: a task or a round is refused; poll again later.
/// - 50 to 69: a value is refused, and the report has ended; a new one may begin.
/// - 70 to 89: news of the link or from the leader; after any but `HUSHSUM_STRAY`, poll again later.
pub type hushsum_result = u32;

/// Success.
pub const HUSHSUM_OK: hushsum_result = 0;
/// The exchange has not ended yet.
pub const HUSHSUM_BUSY: hushsum_result = 1;

/// A pointer is null or misaligned.
pub const HUSHSUM_ERROR_POINTER: hushsum_result = 10;
/// The call is out of order, or its context has not begun or is a copy.
pub const HUSHSUM_ERROR_ORDER: hushsum_result = 11;
/// A buffer is too short.
pub const HUSHSUM_ERROR_SHORT_BUFFER: hushsum_result = 12;
/// The number of values is wrong.
pub const HUSHSUM_ERROR_LENGTH: hushsum_result = 13;
/// The keys are blank, damaged or of another version.
pub const HUSHSUM_ERROR_KEYS: hushsum_result = 14;
/// The layout is empty, too large or damaged.
pub const HUSHSUM_ERROR_LAYOUT: hushsum_result = 15;
/// There must be 2 to 4 parties, counted from 0.
pub const HUSHSUM_ERROR_PARTIES: hushsum_result = 16;
/// A bound must be positive, finite and no subnormal.
pub const HUSHSUM_ERROR_BOUND: hushsum_result = 17;
/// The divisor is 0.
pub const HUSHSUM_ERROR_DIVISOR: hushsum_result = 18;
/// A segment is a multiple of 64 bytes up to 1 MiB, and a report has at most 2^24.
pub const HUSHSUM_ERROR_SEGMENT_SIZE: hushsum_result = 19;
/// A public key is a point of low order.
pub const HUSHSUM_ERROR_WEAK_KEY: hushsum_result = 20;
/// A run has at most 4294967295 operations.
pub const HUSHSUM_ERROR_TAPE_END: hushsum_result = 21;
/// An engine of the chip failed, or gave a wrong answer.
pub const HUSHSUM_ERROR_ENGINE: hushsum_result = 22;
/// The tensor that was wanted was not given.
pub const HUSHSUM_ERROR_TENSOR: hushsum_result = 23;
/// A delta needs the values from before the training, and a gradient has none.
pub const HUSHSUM_ERROR_BASE: hushsum_result = 24;

/// The message is cut short, too long or malformed.
pub const HUSHSUM_ERROR_MALFORMED: hushsum_result = 30;
/// The message has a version or a critical extension that this build does not know.
pub const HUSHSUM_ERROR_VERSION: hushsum_result = 31;
/// The task contradicts itself, or does not suit this firmware.
pub const HUSHSUM_ERROR_BAD_TASK: hushsum_result = 32;
/// The values could overflow the ring.
pub const HUSHSUM_ERROR_OVERFLOW: hushsum_result = 33;
/// The task would keep under 4 bits of a value.
pub const HUSHSUM_ERROR_PRECISION: hushsum_result = 34;
/// The task's aggregators are not those that this device was provisioned with.
pub const HUSHSUM_ERROR_WRONG_AGGREGATORS: hushsum_result = 35;
/// The task is for another layout.
pub const HUSHSUM_ERROR_WRONG_LAYOUT: hushsum_result = 36;
/// The round is for another model than the one that this device trained from.
pub const HUSHSUM_ERROR_WRONG_MODEL: hushsum_result = 37;
/// The task has a lower minimum of devices or less noise than the one that this device was given.
pub const HUSHSUM_ERROR_WEAKER_TASK: hushsum_result = 38;
/// The round takes no report or does not suit the task, or its bytes have changed since they were checked.
pub const HUSHSUM_ERROR_BAD_ROUND: hushsum_result = 39;
/// This device's frozen tensors are not the task's.
pub const HUSHSUM_ERROR_WRONG_FROZEN: hushsum_result = 40;

/// The nonce callback failed.
pub const HUSHSUM_ERROR_NONCE: hushsum_result = 50;
/// The write callback failed.
pub const HUSHSUM_ERROR_WRITE: hushsum_result = 51;
/// A report's weight is from 1 to the task's maximum; with 0, a device abstains.
pub const HUSHSUM_ERROR_WEIGHT: hushsum_result = 52;
/// A value is NaN or infinite.
pub const HUSHSUM_ERROR_NOT_FINITE: hushsum_result = 53;
/// A value is beyond its bound.
pub const HUSHSUM_ERROR_BEYOND_BOUND: hushsum_result = 54;
/// A trained tensor takes floats or scaled values, and no integers.
pub const HUSHSUM_ERROR_TRAINED_INTEGER: hushsum_result = 55;
/// The task needs a metric that was not given.
pub const HUSHSUM_ERROR_METRIC: hushsum_result = 56;
/// The update is longer than the task's norm bound.
pub const HUSHSUM_ERROR_NORM: hushsum_result = 57;
/// A buffer is sent as its value, which a difference of int8 does not give.
pub const HUSHSUM_ERROR_BUFFER_DIFFERENCE: hushsum_result = 58;
/// The values changed while they were being reported.
pub const HUSHSUM_ERROR_CHANGED: hushsum_result = 59;

/// The packet is damaged, forged or out of date, and was ignored.
pub const HUSHSUM_STRAY: hushsum_result = 70;
/// The leader has not answered for many tries.
pub const HUSHSUM_NO_ANSWER: hushsum_result = 71;
/// No round is open.
pub const HUSHSUM_NO_ROUND: hushsum_result = 72;
/// The leader holds a report from this device for this round.
pub const HUSHSUM_STORED: hushsum_result = 73;
/// This device's report is in the round's sum.
pub const HUSHSUM_COUNTED: hushsum_result = 74;
/// The leader lacks part of the report; poll, and begin a new one.
pub const HUSHSUM_BEGIN_AGAIN: hushsum_result = 75;
/// The round has closed, or the leader lacks the bytes that were asked for.
pub const HUSHSUM_LATE: hushsum_result = 76;
/// The leader serves no such task.
pub const HUSHSUM_UNKNOWN_TASK: hushsum_result = 77;
/// The round has its maximum of devices.
pub const HUSHSUM_FULL: hushsum_result = 78;
/// An aggregator does not accept this device or its report.
pub const HUSHSUM_REFUSED: hushsum_result = 79;
/// No report is wanted: the training has ended, or the latest model was asked for.
pub const HUSHSUM_NOTICE: hushsum_result = 80;
/// This device is not on the leader's roster.
pub const HUSHSUM_NOT_ON_ROSTER: hushsum_result = 81;
/// This device's keys are for other aggregators, and the leader has no new ones for it.
pub const HUSHSUM_OLD_KEYS: hushsum_result = 82;

/// A static text for any number, never null.
#[unsafe(no_mangle)]
pub extern "C" fn hushsum_result_text(result: hushsum_result) -> *const c_char {
    let text = match result {
        HUSHSUM_OK => c"success",
        HUSHSUM_BUSY => c"the exchange has not ended yet",
        HUSHSUM_ERROR_POINTER => c"a pointer is null or misaligned",
        HUSHSUM_ERROR_ORDER => {
            c"the call is out of order, or its context has not begun or is a copy"
        }
        HUSHSUM_ERROR_SHORT_BUFFER => c"a buffer is too short",
        HUSHSUM_ERROR_LENGTH => c"the number of values is wrong",
        HUSHSUM_ERROR_KEYS => c"the keys are blank, damaged or of another version",
        HUSHSUM_ERROR_LAYOUT => c"the layout is empty, too large or damaged",
        HUSHSUM_ERROR_PARTIES => c"there must be 2 to 4 parties, counted from 0",
        HUSHSUM_ERROR_BOUND => c"a bound must be positive, finite and no subnormal",
        HUSHSUM_ERROR_DIVISOR => c"the divisor is 0",
        HUSHSUM_ERROR_SEGMENT_SIZE => {
            c"a segment is a multiple of 64 bytes up to 1 MiB, and a report has at most 2^24"
        }
        HUSHSUM_ERROR_WEAK_KEY => c"a public key is a point of low order",
        HUSHSUM_ERROR_TAPE_END => c"a run has at most 4294967295 operations",
        HUSHSUM_ERROR_MALFORMED => c"the message is cut short, too long or malformed",
        HUSHSUM_ERROR_VERSION => {
            c"the message has a version or a critical extension that this build does not know"
        }
        HUSHSUM_ERROR_BAD_TASK => c"the task contradicts itself, or does not suit this firmware",
        HUSHSUM_ERROR_OVERFLOW => c"the values could overflow the ring",
        HUSHSUM_ERROR_PRECISION => c"the task would keep under 4 bits of a value",
        HUSHSUM_ERROR_WRONG_AGGREGATORS => {
            c"the task's aggregators are not those that this device was provisioned with"
        }
        HUSHSUM_ERROR_WRONG_LAYOUT => c"the task is for another layout",
        HUSHSUM_ERROR_WRONG_MODEL => {
            c"the round is for another model than the one that this device trained from"
        }
        HUSHSUM_ERROR_WEAKER_TASK => {
            c"the task has a lower minimum of devices or less noise than the one that this device was given"
        }
        HUSHSUM_ERROR_BAD_ROUND => {
            c"the round takes no report or does not suit the task, or its bytes have changed since they were checked"
        }
        HUSHSUM_NOTICE => {
            c"no report is wanted: the training has ended, or the latest model was asked for"
        }
        HUSHSUM_ERROR_NONCE => c"the nonce callback failed",
        HUSHSUM_ERROR_WRITE => c"the write callback failed",
        HUSHSUM_ERROR_WEIGHT => {
            c"a report's weight is from 1 to the task's maximum; with 0, a device abstains"
        }
        HUSHSUM_ERROR_NOT_FINITE => c"a value is NaN or infinite",
        HUSHSUM_ERROR_BEYOND_BOUND => c"a value is beyond its bound",
        HUSHSUM_ERROR_TRAINED_INTEGER => {
            c"a trained tensor takes floats or scaled values, and no integers"
        }
        HUSHSUM_ERROR_METRIC => c"the task needs a metric that was not given",
        HUSHSUM_ERROR_NORM => c"the update is longer than the task's norm bound",
        HUSHSUM_ERROR_BUFFER_DIFFERENCE => {
            c"a buffer is sent as its value, which a difference of int8 does not give"
        }
        HUSHSUM_STRAY => c"the packet is damaged, forged or out of date, and was ignored",
        HUSHSUM_NO_ANSWER => c"the leader has not answered for many tries",
        HUSHSUM_NO_ROUND => c"no round is open",
        HUSHSUM_STORED => c"the leader holds a report from this device for this round",
        HUSHSUM_COUNTED => c"this device's report is in the round's sum",
        HUSHSUM_BEGIN_AGAIN => c"the leader lacks part of the report; poll, and begin a new one",
        HUSHSUM_LATE => c"the round has closed, or the leader lacks the bytes that were asked for",
        HUSHSUM_UNKNOWN_TASK => c"the leader serves no such task",
        HUSHSUM_FULL => c"the round has its maximum of devices",
        HUSHSUM_REFUSED => c"an aggregator does not accept this device or its report",
        HUSHSUM_ERROR_ENGINE => c"an engine of the chip failed, or gave a wrong answer",
        HUSHSUM_ERROR_TENSOR => c"the tensor that was wanted was not given",
        HUSHSUM_ERROR_BASE => c"a delta needs the values from before the training, and a gradient has none",
        HUSHSUM_ERROR_WRONG_FROZEN => c"this device's frozen tensors are not the task's",
        HUSHSUM_ERROR_CHANGED => c"the values changed while they were being reported",
        HUSHSUM_NOT_ON_ROSTER => c"this device is not on the leader's roster",
        HUSHSUM_OLD_KEYS => c"this device's keys are for other aggregators, and the leader has no new ones for it",
        _ => c"an unknown result code",
    };
    text.as_ptr()
}

/// Any result but `HUSHSUM_OK`.
#[derive(Clone, Copy)]
pub(crate) struct Failure(NonZeroU8);

impl Failure {
    pub fn code(self) -> hushsum_result {
        self.0.get().into()
    }
}

pub(crate) type Outcome<T = ()> = Result<T, Failure>;

/// Lets the body of a C function use `?`.
#[inline(always)]
pub(crate) fn run(body: impl FnOnce() -> Outcome) -> hushsum_result {
    body().map_or_else(Failure::code, |()| HUSHSUM_OK)
}

impl From<hushsum_result> for Failure {
    fn from(code: hushsum_result) -> Self {
        Self(NonZeroU8::new(code as u8).unwrap_or(NonZeroU8::MAX))
    }
}

impl From<Error> for Failure {
    #[inline(never)]
    fn from(error: Error) -> Self {
        use Error::*;
        Self::from(match error {
            Ended => HUSHSUM_ERROR_ORDER,
            BufferTooSmall => HUSHSUM_ERROR_SHORT_BUFFER,
            Length => HUSHSUM_ERROR_LENGTH,
            LayoutSize | LayoutOrder => HUSHSUM_ERROR_LAYOUT,
            Parties | Seat => HUSHSUM_ERROR_PARTIES,
            Bound => HUSHSUM_ERROR_BOUND,
            SegmentSize => HUSHSUM_ERROR_SEGMENT_SIZE,
            WeakKey => HUSHSUM_ERROR_WEAK_KEY,
            TapeEnd => HUSHSUM_ERROR_TAPE_END,
            Malformed | TrailingBytes => HUSHSUM_ERROR_MALFORMED,
            Version(_) | CriticalExtension(_) => HUSHSUM_ERROR_VERSION,
            RepeatedKey | DeviceLimits | Metrics | NormBoundTask | NormBoundSize | WrongUpdate => {
                HUSHSUM_ERROR_BAD_TASK
            }
            Overflow => HUSHSUM_ERROR_OVERFLOW,
            Precision => HUSHSUM_ERROR_PRECISION,
            WrongAggregators => HUSHSUM_ERROR_WRONG_AGGREGATORS,
            WrongLayout => HUSHSUM_ERROR_WRONG_LAYOUT,
            WrongModel => HUSHSUM_ERROR_WRONG_MODEL,
            WrongRound => HUSHSUM_ERROR_BAD_ROUND,
            Nonce => HUSHSUM_ERROR_NONCE,
            Weight => HUSHSUM_ERROR_WEIGHT,
            NotFinite => HUSHSUM_ERROR_NOT_FINITE,
            BeyondBound => HUSHSUM_ERROR_BEYOND_BOUND,
            TrainedInteger => HUSHSUM_ERROR_TRAINED_INTEGER,
            MetricCount => HUSHSUM_ERROR_METRIC,
            NormExceeded => HUSHSUM_ERROR_NORM,
            BufferDifference => HUSHSUM_ERROR_BUFFER_DIFFERENCE,
            Keys => HUSHSUM_ERROR_KEYS,
            Stray | Tag => HUSHSUM_STRAY,
            Engine => HUSHSUM_ERROR_ENGINE,
            Tensor => HUSHSUM_ERROR_TENSOR,
            Base => HUSHSUM_ERROR_BASE,
            WrongFrozen => HUSHSUM_ERROR_WRONG_FROZEN,
            Changed => HUSHSUM_ERROR_CHANGED,
            NotOnRoster => HUSHSUM_NOT_ON_ROSTER,
            OldKeys => HUSHSUM_OLD_KEYS,
            WeakerTask => HUSHSUM_ERROR_WEAKER_TASK,
            NoAnswer => HUSHSUM_NO_ANSWER,
            _ => HUSHSUM_ERROR_MALFORMED,
        })
    }
}

impl From<Reply> for Failure {
    fn from(reply: Reply) -> Self {
        Self::from(match reply {
            Reply::Stored => HUSHSUM_STORED,
            Reply::Counted => HUSHSUM_COUNTED,
            Reply::BeginAgain => HUSHSUM_BEGIN_AGAIN,
            Reply::Late => HUSHSUM_LATE,
            Reply::WrongModel => HUSHSUM_ERROR_WRONG_MODEL,
            Reply::UnknownTask => HUSHSUM_UNKNOWN_TASK,
            Reply::Full => HUSHSUM_FULL,
            _ => HUSHSUM_REFUSED,
        })
    }
}
