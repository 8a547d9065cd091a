//! What a workflow has done, though its caller may not have meant it.

use thousands::Separable;

use crate::tensor::DType;
use crate::text::count;

/// Something that a person should know of a result. Its `Display` is a sentence for them.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Warning {
    #[error(
        "no tensor is trained: integers are only averaged, so export a quantized model with its scales, or as floats"
    )]
    NothingTrained,
    #[error(
        "tensors of 8 bits with scales, such as {tensor:?}, are trained as f32, and the trained model has them so"
    )]
    TrainedAsFloats { tensor: String },
    #[error("the model is its own sample, but an update is far smaller; give trained minus model")]
    ModelAsSample,
    #[error("without option `sample` or option `clip`, each trained value is taken to be within 1")]
    NoScale,
    #[error(
        "buffers of zeros, such as {tensor:?}, are taken to stay within 1; option `buffer_clip` says otherwise"
    )]
    NoBufferScale { tensor: String },
    #[error("in a sum over fewer than 3 devices, one that knows its own update can read the rest")]
    SmallMinimum,
    #[error("tensor {tensor:?}: {values} of the samples' values would be clipped to {clip:.3e}")]
    SampleClipped { tensor: String, values: u64, clip: f64 },
    #[error(
        "tensor {tensor:?}: {lost} of the samples' {nonzero} nonzero values are at most half a step of \
         {step:.1e}, so they lose their precision; lower option `clip` or option `max_devices`, or widen option `ring`"
    )]
    SampleTooFine { tensor: String, lost: u64, nonzero: u64, step: f64 },
    #[error("a worker takes part in one task only, so each must be provisioned again")]
    WorkersNeedKeys,
    #[error(
        "{devices} of the roster's devices are not on every other aggregator's, and so get no ticket"
    )]
    NoTicket { devices: usize },
    #[error(
        "with the norm check, epsilon holds against the collector, the devices and servers that follow the \
         protocol, but not against an aggregator or a dealer that cheats: that can learn one bit of each \
         update in each round"
    )]
    CheckBesideNoise,
    #[error(
        "the noise will swamp the mean of {}; it takes over {} in a round, or a smaller model or a larger epsilon",
        count(*devices, "device"), needed.separate_with_commas()
    )]
    NoiseSwampsMean { devices: u32, needed: u64 },
    #[error("a delta of {delta:e} would allow one of {} to be given away outright", count(*devices, "device"))]
    LargeDelta { delta: f64, devices: u32 },

    #[error("{input}: this looks like a trained model, and is sent as a change to one")]
    ModelSentAsChange { input: String },
    #[error("tensor {tensor:?}: {} clipped", count(*values, "value"))]
    Clipped { tensor: String, values: u64 },
    #[error("metric {metric:?}: clipped to {bound}")]
    MetricClipped { metric: String, bound: f32 },
    #[error("this device has already reported in round {round}, so this update is not used")]
    AlreadyReported { round: u32 },

    #[error("option `close_at`: this task's rounds have {fewest} to {most} devices")]
    CloseAtOutOfRange { fewest: u32, most: u32 },
    #[error("option `rounds`: this task stops at its cap of {}", count(*cap, "round"))]
    RoundsOverCap { cap: u32 },
    #[error(
        "buffer {tensor:?} has reached its bound of {clip:e}; go on under a task with more room for it"
    )]
    BufferFull { tensor: String, clip: f64 },
    #[error(
        "tensor {tensor:?} has kept only {bits:.1} bits in round {round}: the updates are far below a fixed scale, \
         or cancel out, or a device has overstated its own"
    )]
    FewBits { tensor: String, bits: f64, round: u32 },
    #[error(
        "in round {round} the error of compact reports was {error:.0} times the mean itself; if the training suffers, go on under a task with more of option `bits`"
    )]
    MeanDrowned { error: f64, round: u32 },
    #[error("devices were not told that the training is over: {cause}; run it once more")]
    EndUntold { cause: String },
    #[error("{cause}; if the round is repeated, this device must answer it anew")]
    UpdateNotKept { cause: String },
    #[error("a round is left open: {cause}")]
    RoundLeftOpen { cause: String },

    #[error(
        "the files differ in their types, so the result has the wider ones: tensor {tensor:?} is {narrow} in \
         {input}, and becomes {wide}"
    )]
    WiderTypes { tensor: String, input: String, narrow: DType, wide: DType },
    #[error(
        "tensor {tensor:?} holds {what} for the 32-bit ring; using 64 bits, which doubles the upload"
    )]
    WiderRing { tensor: String, what: &'static str },
    #[error(
        "tensor {tensor:?}: precision is lost: {percent}% of its nonzero values round to zero or to noise, as the \
         ring's step is {step:.1e}; try a wider option `ring`, or lower any option `clip` or option `max_devices`"
    )]
    PrecisionLost { tensor: String, percent: u64, step: f64 },

    #[error(
        "{place}: {lost} of its {nonzero} nonzero values round to 0 with {frac_bits} fractional bits"
    )]
    RoundedToZero { place: String, lost: u64, nonzero: u64, frac_bits: u8 },
    #[error(
        "result {tensor:?} is at most {bound:.1e}, so it keeps under 4 bits with {frac_bits} fractional bits"
    )]
    CoarseResult { tensor: String, bound: f64, frac_bits: u8 },
    #[error("party {party} gets no result, so option `out` is unused")]
    NoResult { party: usize },
    #[error("party 0 ends the session, so option `max_requests` is unused")]
    NotFirstParty,
    #[error("{place} is no input of the model{}", if *more == 0 { String::new() } else { format!(", nor are {more} more") })]
    UnusedInput { place: String, more: usize },
    #[error("{model}: its weights are passed over, since the parties have their own")]
    WeightsPassedOver { model: String },
    #[error(
        "{model} holds the weights, which only party {owner} needs; `hushsum strip` leaves them out"
    )]
    WeightsNotNeeded { model: String, owner: usize },
    #[error("{layer} reaches {peak:.3e}, which is beyond the bound of {bound}; state a larger one")]
    BeyondBound { layer: String, peak: f64, bound: f64 },
}
