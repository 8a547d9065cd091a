/// Why an input was refused. No variant carries a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error("the message is cut short or malformed")]
    Malformed,
    #[error("the message is followed by extra bytes")]
    TrailingBytes,
    #[error("the message has version {0}, which this build does not speak")]
    Version(u8),
    #[error("the message needs extension {0}, which this build does not know")]
    CriticalExtension(u16),
    #[error("the output buffer is too small")]
    BufferTooSmall,

    #[error("a layout needs 1 to 65,535 tensors and 1 to 4,294,967,295 values")]
    LayoutSize,
    #[error("tensor names must be distinct and sorted")]
    LayoutOrder,
    #[error("a trained tensor holds floats; integers must be buffers")]
    TrainedInteger,

    #[error("there must be 2 to 4 parties, or under Paillier one aggregator")]
    Parties,
    #[error("there is no party with this number")]
    Seat,
    #[error("a run has at most 4,294,967,295 operations")]
    TapeEnd,
    #[error("every aggregator and the collector need a key of their own")]
    RepeatedKey,
    #[error("the minimum of devices must be at least 1 and at most the maximum")]
    DeviceLimits,
    #[error("a bound must be positive, finite and no subnormal")]
    Bound,
    #[error("a task has at most 16 metrics, with distinct names of 1 to 32 bytes")]
    Metrics,
    #[error("the worst-case sum could overflow the ring")]
    Overflow,
    #[error("a value would keep under 4 bits if the sum is not to overflow the ring")]
    Precision,
    #[error(
        "a norm bound needs deltas or gradients in the 32-bit ring, one prescale, \
         fixed scales, no buffers and no weights"
    )]
    NormBoundTask,
    #[error("the norm bound is too small to outweigh rounding")]
    NormBoundSize,

    #[error("the keys are blank or damaged")]
    Keys,
    #[error("the public key is a point of low order")]
    WeakKey,
    #[error("the task's aggregators are not those that this device was provisioned with")]
    WrongAggregators,
    #[error("the task is for another layout")]
    WrongLayout,
    #[error("the round is for another model than the one this device holds")]
    WrongModel,
    #[error("a report's weight is from 1 to the task's maximum; with 0, a device abstains")]
    Weight,
    #[error("a segment is a multiple of 64 bytes up to 1 MiB, and a report has at most 2^24")]
    SegmentSize,
    #[error("the nonce source failed")]
    Nonce,
    #[error("a value is NaN or infinite")]
    NotFinite,
    #[error("a value is beyond its bound")]
    BeyondBound,
    #[error("the number of values is wrong")]
    Length,
    #[error("a buffer is sent as its value, which a quantized difference does not give")]
    BufferDifference,
    #[error("a metric of the task was not given")]
    MetricCount,
    #[error("the update is longer than the task's norm bound")]
    NormExceeded,
    #[error("the report has ended")]
    Ended,
    #[error("a tag does not match its bytes")]
    Tag,

    #[error("the packet answers nothing that is still being asked")]
    Stray,
    #[error("the leader has not answered for many tries")]
    NoAnswer,
    #[error("the round's brief was not given, takes no report, or does not suit the task")]
    WrongRound,
    #[error("only a task of shares in format 2 allows the AES mask")]
    Cipher,

    #[error(
        "the task has a lower minimum of devices or less noise than the one that this device was given"
    )]
    WeakerTask,
    #[error("the task wants another kind of update than this device makes")]
    WrongUpdate,
    #[error("this device's frozen tensors are not the task's")]
    WrongFrozen,
    #[error("the tensor that was wanted was not given")]
    Tensor,
    #[error("a delta needs the values from before the training, and a gradient has none")]
    Base,
    #[error("the values changed while they were being reported")]
    Changed,
    #[error("an engine of the chip failed, or gave a wrong answer")]
    Engine,
    #[error("this device is not on the leader's roster")]
    NotOnRoster,
    #[error("this device's keys are for other aggregators, and the leader has no new ones for it")]
    OldKeys,
}
