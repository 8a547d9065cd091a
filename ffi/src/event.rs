//! `hushsum_event`

use core::ffi::c_char;
use core::ptr::{null, null_mut};

use hushsum_core::client::{Event, Outcome};

use crate::result::{Failure, HUSHSUM_OK, hushsum_result};

/// Sleep for `millis`. Unless `result` is `HUSHSUM_OK`, it says what has gone wrong; the client then tries again.
/// If `round` is not 0, the device sits out until that round to save its privacy budget.
pub const HUSHSUM_SLEEP: u32 = 0;
/// Send the `size` bytes of `data` to the leader, as one packet.
pub const HUSHSUM_SEND: u32 = 1;
/// Wait for a packet for up to `millis`, and hand any to `hushsum_client_receive`. You may read it into `data`, which
/// has room for `size` bytes.
pub const HUSHSUM_WAIT: u32 = 2;
/// Call `hushsum_client_store` for the tensor `name`, or for every tensor. Until the next event that verifies the
/// model, do not use it.
pub const HUSHSUM_MODEL: u32 = 3;
/// The same `in_pieces`: `data` has `size` bytes of the tensor `name`, from `offset` on. They are whole values,
/// little-endian, and may not be aligned.
pub const HUSHSUM_PIECE: u32 = 4;
/// The model is verified. Train it, and call `hushsum_client_answer`. `data` has the `size` bytes of the settings of
/// this `round`. Keep the result until the next model comes, since a round can be repeated.
pub const HUSHSUM_LEARN: u32 = 5;
/// The same, but only try the model.
pub const HUSHSUM_TRY: u32 = 6;
/// Call a `hushsum_client_give_` for the tensor `name`, or for every tensor. Each is asked for several times.
pub const HUSHSUM_VALUES: u32 = 7;
/// Give the `count` values of a sum, if this device means to take part in it. `data` has the `size` bytes of its name,
/// without a final 0.
pub const HUSHSUM_SUMMANDS: u32 = 8;
/// The training is over, and its last model is verified.
pub const HUSHSUM_FINISHED: u32 = 9;
/// An aggregator has a new key, and `data` is this device's `hushsum_keys` from now on. If they are not saved, it
/// gets them again after each boot.
pub const HUSHSUM_NEW_KEYS: u32 = 10;

/// What to do next. Its pointers hold until the next event. One that firmware has no use for can be passed over.
#[repr(C)]
#[allow(missing_docs, reason = "each kind says which fields it has")]
pub struct hushsum_event {
    /// `HUSHSUM_SLEEP`, or one of the kinds after it. That says which other fields are not 0.
    pub kind: u32,
    pub millis: u32,
    pub result: hushsum_result,
    /// In a sleep: 1 if the leader has just stored this device's report.
    pub has_reported: u32,
    pub round: u32,
    pub name: *const c_char,
    pub data: *mut u8,
    pub size: usize,
    pub offset: usize,
    pub count: usize,
}

impl hushsum_event {
    /// A client that has not started never will, so it need not be asked often.
    pub(crate) fn failed(result: hushsum_result) -> Self {
        Self {
            kind: HUSHSUM_SLEEP,
            millis: 60_000,
            result,
            has_reported: 0,
            round: 0,
            name: null(),
            data: null_mut(),
            size: 0,
            offset: 0,
            count: 0,
        }
    }

    #[inline(always)]
    pub(crate) fn of(event: Event<'_>, piece: &[u8], packet: *mut [u8]) -> Self {
        let mut own = Self { millis: 0, ..Self::failed(HUSHSUM_OK) };
        let raw = |bytes: &[u8]| core::ptr::from_ref(bytes).cast_mut();
        let mut data = core::ptr::slice_from_raw_parts_mut(null_mut(), 0);
        match event {
            Event::Send(len) => {
                (own.kind, data) =
                    (HUSHSUM_SEND, core::ptr::slice_from_raw_parts_mut(packet.cast(), len))
            }
            Event::Wait(millis) => (own.kind, own.millis, data) = (HUSHSUM_WAIT, millis, packet),
            Event::Model(name) => (own.kind, own.name) = (HUSHSUM_MODEL, name.as_ptr().cast()),
            Event::Piece { name, offset } => {
                (own.kind, own.name, own.offset, data) =
                    (HUSHSUM_PIECE, name.as_ptr().cast(), offset, raw(piece));
            }
            Event::Train(ask) => {
                (own.kind, own.round, data) = (HUSHSUM_LEARN, ask.round, raw(ask.settings))
            }
            Event::Evaluate(ask) => {
                (own.kind, own.round, data) = (HUSHSUM_TRY, ask.round, raw(ask.settings))
            }
            Event::Values(name) => (own.kind, own.name) = (HUSHSUM_VALUES, name.as_ptr().cast()),
            Event::Sum { name, len } => {
                (own.kind, own.count, data) = (HUSHSUM_SUMMANDS, len, raw(name))
            }
            Event::Finished => own.kind = HUSHSUM_FINISHED,
            Event::Keys(bytes) => (own.kind, data) = (HUSHSUM_NEW_KEYS, raw(bytes)),
            Event::Sleep { millis, outcome } => {
                (own.millis, own.has_reported) = (millis, (outcome == Outcome::Reported).into());
                if let Outcome::Resting(until) = outcome {
                    own.round = until;
                }
                own.result = match outcome {
                    Outcome::Refused(reply) => Failure::from(reply).code(),
                    Outcome::Failed(error) => Failure::from(error).code(),
                    _ => HUSHSUM_OK,
                };
            }
            _ => (),
        }
        Self { data: data.cast(), size: data.len(), ..own }
    }
}
