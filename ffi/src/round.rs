//! `hushsum_round`

use hushsum_core::brief::{Brief, Kind};
use hushsum_core::round::Round;

use crate::context::{self, Context};
use crate::hash::hushsum_digest;
use crate::pointer;
use crate::result::{Outcome, hushsum_result, run};

/// Room for any round of a model with up to 48 tensors, unless it has patches.
/// `hushsum layout --c` writes the size for a given model.
pub const HUSHSUM_ROUND_SIZE: usize = 256;

/// Train the round's model, and report the update.
pub const HUSHSUM_TRAIN: u32 = 0;
/// Try the round's model, and finish a report with the metrics, without any push.
pub const HUSHSUM_EVALUATE: u32 = 1;
/// Push the values of the sum that the brief names, with a weight of 1.
pub const HUSHSUM_SUM: u32 = 2;
/// The same under noise: measure the values first, and push them as floats.
pub const HUSHSUM_NOISY_SUM: u32 = 3;
/// A notice: this is the latest model, and the training goes on.
pub const HUSHSUM_LATEST: u32 = 4;
/// A notice: the training has had all its rounds, and this is its model.
pub const HUSHSUM_DONE: u32 = 5;
/// A notice: the task's cap on rounds is spent, and this is the last model.
pub const HUSHSUM_SPENT: u32 = 6;

const _: () =
    assert!(Kind::Evaluate as u32 == HUSHSUM_EVALUATE && Kind::Spent as u32 == HUSHSUM_SPENT);

/// What a round asks for.
#[repr(C)]
pub struct hushsum_brief {
    /// `HUSHSUM_TRAIN`, or one of the kinds after it.
    pub kind: u32,
    /// The number of the first round that asked the same. A device that still has its answer to that round,
    /// or to a later one, sends it again without training.
    pub first_round: u32,
    /// How many values a sum has; else 0.
    pub values: u32,
    /// The name of a sum, among the round's bytes and without a final 0.
    pub name: *const u8,
    /// Its bytes; 0 for any other kind.
    pub name_size: usize,
}

/// A checked round.
#[repr(C)]
pub struct hushsum_round {
    /// Rises from round to round.
    pub number: u32,
    /// The digest of the model to train from, by which it is also fetched.
    pub model: hushsum_digest,
    /// For the application, such as a learning rate: up to 64 of the round's bytes.
    pub settings: *const u8,
    /// Their number.
    pub settings_size: usize,
    opaque: hushsum_round_state,
}

/// The private part of a `hushsum_round`.
#[repr(C)]
pub struct hushsum_round_state {
    opaque: [usize; 21],
}

impl Context for hushsum_round_state {
    /// A build with fixed scales does not keep the bytes.
    type State = (Round, [&'static [u8]; cfg!(feature = "self-scaling") as usize]);
    const KIND: usize = 0x4853_726f;
}

/// Checks that `bytes` are a round. Keep them until the round's report has ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_round_check(
    round: *mut hushsum_round,
    bytes: *const u8,
    size: usize,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers.
    run(|| unsafe {
        pointer::output(round)?;
        context::clear(&raw mut (*round).opaque)?;
        let bytes = pointer::array(bytes, size)?;
        let (parsed, settings) = Round::parse_with_settings(bytes)?;
        ((*round).number, (*round).model) = (parsed.number(), parsed.model().into());
        ((*round).settings, (*round).settings_size) = (settings.as_ptr(), settings.len());
        context::begin(&raw mut (*round).opaque, (parsed, [bytes; _]))
    })
}

/// What a checked round asks for.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_round_brief(
    round: *const hushsum_round,
    brief: *mut hushsum_brief,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers.
    run(|| unsafe {
        let (output, mut brief) = (pointer::output(brief)?, Brief::default());
        read_brief(round, &mut brief)?;
        let round = checked(round)?;
        let name = if brief.kind.is_sum() { brief.names } else { &[] };
        output.write(hushsum_brief {
            kind: brief.kind as u32,
            first_round: round.number().saturating_sub(brief.attempt.into()),
            values: brief.values,
            name: name.as_ptr(),
            name_size: name.len(),
        });
        Ok(())
    })
}

#[inline(always)]
pub(crate) unsafe fn checked<'a>(round: *const hushsum_round) -> Outcome<&'a Round> {
    // SAFETY: the caller vouches for the pointer.
    unsafe { Ok(&context::get(&pointer::one(round)?.opaque)?.0) }
}

#[inline(always)]
pub(crate) unsafe fn read_brief(
    round: *const hushsum_round,
    brief: &mut Brief<'static>,
) -> Outcome {
    // SAFETY: the caller vouches for the pointer.
    let (round, bytes) = unsafe { context::get(&pointer::one(round)?.opaque)? };
    match bytes.first() {
        Some(bytes) if round.has_brief() => Ok(round.read_brief(bytes, brief)?),
        _ => Ok(()),
    }
}
