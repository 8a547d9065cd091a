//! `hushsum_client`

use core::ffi::{c_char, c_void};
use core::mem::MaybeUninit;

use hushsum_core::client::{Client, Room, Turn};

use hushsum_core::report::Quantization;

use crate::config::hushsum_config;
use crate::context::{self, Context};
use crate::event::{HUSHSUM_SLEEP, hushsum_event};
use crate::keys::credentials;
use crate::pointer::{self, array, text};
use crate::report::{hushsum_metric, named};
use crate::result::{
    Failure, HUSHSUM_ERROR_ORDER, HUSHSUM_ERROR_SHORT_BUFFER, Outcome, hushsum_result, run,
};

/// The words in a `hushsum_client`.
#[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
pub const HUSHSUM_CLIENT_WORDS: usize = 480;

/// The words in a `hushsum_client`, with room for Poly1305 in SIMD.
#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
pub const HUSHSUM_CLIENT_WORDS: usize = 1000;

/// The context of a device: it polls, fetches and verifies the model, has it trained, and reports.
#[repr(C)]
pub struct hushsum_client {
    aligned: u64,
    opaque: [usize; HUSHSUM_CLIENT_WORDS],
}

#[repr(C)]
pub(crate) struct Running {
    packet: *mut [u8],
    arena: *mut [u8],
    /// The first mistake in the arguments of a call. It ends the turn, so that it is not lost.
    mistake: Option<Failure>,
    /// It refers to the fields after it, which nothing else may touch meanwhile.
    turn: Option<Turn<'static>>,
    room: MaybeUninit<Room<'static>>,
    client: Client<'static>,
}

impl Context for hushsum_client {
    type State = Running;
    const KIND: usize = 0x4853_636c;
}

/// Starts a client, or refuses a `config` that could never work. It owns the `size` bytes of `arena` from then on:
/// at least the `_ARENA_SIZE` of `layout.h`, and more make for fewer round trips.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_client_start(
    client: *mut hushsum_client,
    config: *const hushsum_config,
    arena: *mut c_void,
    size: usize,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers, for as long as it uses the client.
    run(|| unsafe {
        context::clear(client)?;
        let (config, arena) =
            (pointer::one(config)?, pointer::array_mut(arena.cast::<u8>(), size)?);
        let (packet, arena) = arena
            .split_at_mut_checked(config.packet_size.into())
            .ok_or(HUSHSUM_ERROR_SHORT_BUFFER)?;
        let own = Client::new(credentials(config.keys)?, &config.read()?, arena.len())?;
        context::begin(
            client,
            Running {
                packet,
                arena,
                mistake: None,
                turn: None,
                room: MaybeUninit::uninit(),
                client: own,
            },
        )
    })
}

/// What to do `now`, which is the milliseconds of any clock. That may wrap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_client_next(
    client: *mut hushsum_client,
    now: u32,
) -> hushsum_event {
    // SAFETY: the caller vouches for its pointer. A turn ends before the next borrows what it has borrowed.
    unsafe {
        let own = match context::parts(client) {
            Ok(own) => own,
            Err(failure) => return hushsum_event::failed(failure.code()),
        };
        if (*own).turn.is_none() {
            begin_turn(own, now);
        }
        let Some(turn) = &mut (*own).turn else {
            return hushsum_event::failed(HUSHSUM_ERROR_ORDER);
        };
        let mut event =
            hushsum_event::of(turn.next(now, &mut *(*own).packet), turn.piece(), (*own).packet);
        if event.kind == HUSHSUM_SLEEP {
            (*own).turn = None;
            event.result = (*own).mistake.take().map_or(event.result, Failure::code);
        }
        event
    }
}

/// Out of line, so that its stack does not add to that of the turn.
#[inline(never)]
unsafe fn begin_turn(own: *mut Running, now: u32) {
    // SAFETY: the caller has checked the pointer, and there is no turn.
    unsafe {
        let room = (*own).room.write(Room::new(&mut *(*own).arena));
        (&raw mut (*own).turn).write(Some((*own).client.turn(room, now)));
    }
}

#[inline(never)]
unsafe fn in_turn(
    client: *mut hushsum_client,
    work: &mut dyn FnMut(&mut Turn<'static>) -> Outcome,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointer.
    run(|| unsafe {
        let own = context::parts(client)?;
        let turn = (*own).turn.as_mut().ok_or(HUSHSUM_ERROR_ORDER)?;
        work(turn).inspect_err(|&failure| {
            turn.fail(hushsum_core::Error::Ended);
            (*own).mistake.get_or_insert(failure);
        })
    })
}

/// Takes a packet that has arrived `now`. After a failure it was ignored, and the client goes on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_client_receive(
    client: *mut hushsum_client,
    packet: *const u8,
    size: usize,
    now: u32,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers.
    run(|| unsafe {
        let (turn, packet) = ((*context::parts(client)?).turn.as_mut(), array(packet, size)?);
        let is_taken = turn.is_some_and(|turn| turn.receive(packet, now).is_ok());
        is_taken.then_some(()).ok_or(crate::HUSHSUM_STRAY.into())
    })
}

/// Offers the `size` bytes in which the model's tensor of this `name` is kept, in the type of the model's file. The
/// client takes the tensor that it has asked for, and passes over the others. Any failure of this call or those below
/// comes again as the `result` of the next event.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_client_store(
    client: *mut hushsum_client,
    name: *const c_char,
    tensor: *mut c_void,
    size: usize,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers.
    unsafe {
        in_turn(client, &mut |turn| {
            Ok(turn.store(text(name)?, pointer::array_mut(tensor.cast::<u8>(), size)?)?)
        })
    }
}

/// Says that the model has been trained or tried. The `weight` is how much this device counts, such as its number of
/// examples; a task without weights counts all alike. With 0, or with no answer, it sits the round out. Give every
/// metric that it has: only those that the round names are sent.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_client_answer(
    client: *mut hushsum_client,
    weight: u32,
    metrics: *const hushsum_metric,
    count: usize,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers.
    unsafe {
        in_turn(client, &mut |turn| Ok(turn.answer_with(weight, &mut named(metrics, count)?)?))
    }
}

/// Offers the `count` `trained` values of the tensor or the sum of this `name`. A task of deltas needs the model's as
/// the `base` of each trained tensor; one of weights does not use that, and one of gradients needs it to be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_client_give_f32(
    client: *mut hushsum_client,
    name: *const c_char,
    trained: *const f32,
    base: *const f32,
    count: usize,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers.
    unsafe {
        in_turn(client, &mut |turn| {
            Ok(turn.give(text(name)?, array(trained, count)?, optional(base, count)?)?)
        })
    }
}

/// The same for doubles.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_client_give_f64(
    client: *mut hushsum_client,
    name: *const c_char,
    trained: *const f64,
    base: *const f64,
    count: usize,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers.
    unsafe {
        in_turn(client, &mut |turn| {
            Ok(turn.give(text(name)?, array(trained, count)?, optional(base, count)?)?)
        })
    }
}

/// The same for values that stand for `scale * (value - zero_point)`, as those of the base do.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_client_give_i8(
    client: *mut hushsum_client,
    name: *const c_char,
    trained: *const i8,
    base: *const i8,
    count: usize,
    scale: f32,
    zero_point: i8,
) -> hushsum_result {
    let quantization = Quantization { scale, zero_point };
    // SAFETY: the caller vouches for its pointers.
    unsafe {
        in_turn(client, &mut |turn| {
            Ok(turn.give_quantized(
                text(name)?,
                array(trained, count)?,
                optional(base, count)?,
                quantization,
            )?)
        })
    }
}

/// The same for the integers of a buffer or a sum.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_client_give_i64(
    client: *mut hushsum_client,
    name: *const c_char,
    values: *const i64,
    count: usize,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers.
    unsafe {
        in_turn(client, &mut |turn| Ok(turn.give_integers(text(name)?, array(values, count)?)?))
    }
}

/// Wipes a client, with its keys.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_client_wipe(client: *mut hushsum_client) -> hushsum_result {
    // SAFETY: the caller vouches for its pointer.
    run(|| unsafe { context::clear(client) })
}

#[inline(always)]
unsafe fn optional<'a, T>(base: *const T, count: usize) -> Outcome<Option<&'a [T]>> {
    // SAFETY: the caller vouches for its pointer.
    (!base.is_null()).then(|| unsafe { array(base, count) }).transpose()
}
