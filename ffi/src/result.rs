//! The one result code. Its numbers never change.

#![allow(missing_docs, reason = "`hushsum_result_text` documents each code")]

use core::ffi::c_char;
use core::num::NonZeroU8;

use hushsum_core::Error;
use hushsum_core::report::Reply;

/// `HUSHSUM_OK`, or the cause of a failure, which `hushsum_result_text` puts in words.
pub type hushsum_result = u32;

pub const HUSHSUM_OK: hushsum_result = 0;
pub const HUSHSUM_BUSY: hushsum_result = 1;

/// The call itself is wrong.
pub const HUSHSUM_POINTER: hushsum_result = 10;
pub const HUSHSUM_ORDER: hushsum_result = 11;
pub const HUSHSUM_SHORT_BUFFER: hushsum_result = 12;
pub const HUSHSUM_LENGTH: hushsum_result = 13;
pub const HUSHSUM_KEYS: hushsum_result = 14;
pub const HUSHSUM_LAYOUT: hushsum_result = 15;
pub const HUSHSUM_PARTIES: hushsum_result = 16;
pub const HUSHSUM_BOUND: hushsum_result = 17;
pub const HUSHSUM_DIVISOR: hushsum_result = 18;
pub const HUSHSUM_SEGMENT_SIZE: hushsum_result = 19;
pub const HUSHSUM_WEAK_KEY: hushsum_result = 20;
pub const HUSHSUM_TAPE_END: hushsum_result = 21;

/// A task or a round is refused.
pub const HUSHSUM_MALFORMED: hushsum_result = 30;
pub const HUSHSUM_VERSION: hushsum_result = 31;
pub const HUSHSUM_BAD_TASK: hushsum_result = 32;
pub const HUSHSUM_OVERFLOW: hushsum_result = 33;
pub const HUSHSUM_PRECISION: hushsum_result = 34;
pub const HUSHSUM_WRONG_AGGREGATORS: hushsum_result = 35;
pub const HUSHSUM_WRONG_LAYOUT: hushsum_result = 36;
pub const HUSHSUM_WRONG_MODEL: hushsum_result = 37;

/// A report has failed for good.
pub const HUSHSUM_NONCE: hushsum_result = 50;
pub const HUSHSUM_WRITE: hushsum_result = 51;
pub const HUSHSUM_WEIGHT: hushsum_result = 52;
pub const HUSHSUM_NOT_FINITE: hushsum_result = 53;
pub const HUSHSUM_BEYOND_BOUND: hushsum_result = 54;
pub const HUSHSUM_TRAINED_INTEGER: hushsum_result = 55;
pub const HUSHSUM_METRIC: hushsum_result = 56;
pub const HUSHSUM_NORM: hushsum_result = 57;

/// What became of an exchange, or of a packet.
pub const HUSHSUM_STRAY: hushsum_result = 70;
pub const HUSHSUM_NO_ANSWER: hushsum_result = 71;
pub const HUSHSUM_NO_ROUND: hushsum_result = 72;
pub const HUSHSUM_STORED: hushsum_result = 73;
pub const HUSHSUM_COUNTED: hushsum_result = 74;
pub const HUSHSUM_BEGIN_AGAIN: hushsum_result = 75;
pub const HUSHSUM_LATE: hushsum_result = 76;
pub const HUSHSUM_UNKNOWN_TASK: hushsum_result = 77;
pub const HUSHSUM_FULL: hushsum_result = 78;
pub const HUSHSUM_REFUSED: hushsum_result = 79;

/// A static text for any number, never null.
#[unsafe(no_mangle)]
pub extern "C" fn hushsum_result_text(result: hushsum_result) -> *const c_char {
    let text = match result {
        HUSHSUM_OK => c"success",
        HUSHSUM_BUSY => c"the exchange has not ended yet",
        HUSHSUM_POINTER => c"a pointer is null or misaligned",
        HUSHSUM_ORDER => c"the call is out of order, or its context has not begun or is a copy",
        HUSHSUM_SHORT_BUFFER => c"a buffer is too short",
        HUSHSUM_LENGTH => c"the number of values is wrong",
        HUSHSUM_KEYS => c"the keys are blank, damaged or of another version",
        HUSHSUM_LAYOUT => c"the layout is empty, too large or damaged",
        HUSHSUM_PARTIES => c"there must be 2 to 4 parties, counted from 0",
        HUSHSUM_BOUND => c"a bound must be positive, finite and no subnormal",
        HUSHSUM_DIVISOR => c"the divisor is 0",
        HUSHSUM_SEGMENT_SIZE => {
            c"a segment is a multiple of 64 bytes up to 1 MiB, and a report has at most 2^24"
        }
        HUSHSUM_WEAK_KEY => c"a public key is a point of low order",
        HUSHSUM_TAPE_END => c"a run has at most 4294967295 operations",
        HUSHSUM_MALFORMED => c"the message is cut short, too long or malformed",
        HUSHSUM_VERSION => {
            c"the message has a version or a critical extension that this build does not know"
        }
        HUSHSUM_BAD_TASK => c"the task's keys, limits, metrics or norm bound contradict each other",
        HUSHSUM_OVERFLOW => c"the values could overflow the ring",
        HUSHSUM_PRECISION => c"the task would keep under 4 bits of a value",
        HUSHSUM_WRONG_AGGREGATORS => {
            c"the task's aggregators are not those that this device was provisioned with"
        }
        HUSHSUM_WRONG_LAYOUT => c"the task is for another layout",
        HUSHSUM_WRONG_MODEL => {
            c"the round is for another model than the one that this device trained from"
        }
        HUSHSUM_NONCE => c"the nonce callback failed",
        HUSHSUM_WRITE => c"the write callback failed",
        HUSHSUM_WEIGHT => {
            c"the weight is above the task's maximum, or is not 1 in a task without weights"
        }
        HUSHSUM_NOT_FINITE => c"a value is NaN or infinite",
        HUSHSUM_BEYOND_BOUND => c"a value is beyond its bound",
        HUSHSUM_TRAINED_INTEGER => {
            c"a trained tensor takes floats or scaled values, and no integers"
        }
        HUSHSUM_METRIC => c"the task needs a metric that was not given",
        HUSHSUM_NORM => c"the update is longer than the task's norm bound",
        HUSHSUM_STRAY => c"the packet is damaged, forged or out of date, and was ignored",
        HUSHSUM_NO_ANSWER => c"the leader has not answered for many tries",
        HUSHSUM_NO_ROUND => c"no round is open",
        HUSHSUM_STORED => c"the leader holds a report from this device for this round",
        HUSHSUM_COUNTED => c"this device's report is in the round's sum",
        HUSHSUM_BEGIN_AGAIN => c"the leader lacks part of the report; poll, and begin a new one",
        HUSHSUM_LATE => c"the round has closed",
        HUSHSUM_UNKNOWN_TASK => c"the leader serves no such task",
        HUSHSUM_FULL => c"the round has its maximum of devices",
        HUSHSUM_REFUSED => c"an aggregator does not accept this device",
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
            Ended => HUSHSUM_ORDER,
            BufferTooSmall => HUSHSUM_SHORT_BUFFER,
            Length => HUSHSUM_LENGTH,
            LayoutSize | LayoutOrder => HUSHSUM_LAYOUT,
            Parties | Seat => HUSHSUM_PARTIES,
            Bound => HUSHSUM_BOUND,
            SegmentSize => HUSHSUM_SEGMENT_SIZE,
            WeakKey => HUSHSUM_WEAK_KEY,
            TapeEnd => HUSHSUM_TAPE_END,
            Malformed | TrailingBytes => HUSHSUM_MALFORMED,
            Version(_) | CriticalExtension(_) => HUSHSUM_VERSION,
            RepeatedKey | DeviceLimits | Metrics | NormBoundTask | NormBoundSize => {
                HUSHSUM_BAD_TASK
            }
            Overflow => HUSHSUM_OVERFLOW,
            Precision => HUSHSUM_PRECISION,
            WrongAggregators => HUSHSUM_WRONG_AGGREGATORS,
            WrongLayout => HUSHSUM_WRONG_LAYOUT,
            WrongModel => HUSHSUM_WRONG_MODEL,
            Nonce => HUSHSUM_NONCE,
            Weight => HUSHSUM_WEIGHT,
            NotFinite => HUSHSUM_NOT_FINITE,
            BeyondBound => HUSHSUM_BEYOND_BOUND,
            TrainedInteger => HUSHSUM_TRAINED_INTEGER,
            MetricCount => HUSHSUM_METRIC,
            NormExceeded => HUSHSUM_NORM,
            Stray | Tag => HUSHSUM_STRAY,
            NoAnswer => HUSHSUM_NO_ANSWER,
            _ => HUSHSUM_MALFORMED,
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
            Reply::WrongModel => HUSHSUM_WRONG_MODEL,
            Reply::UnknownTask => HUSHSUM_UNKNOWN_TASK,
            Reply::Full => HUSHSUM_FULL,
            Reply::Refused => HUSHSUM_REFUSED,
        })
    }
}
