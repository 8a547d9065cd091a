//! `hushsum_link`

use core::ffi::c_void;

use hushsum_core::link::radio::{self, Radio};
use hushsum_core::link::{OpenRound, PACKET_SIZE, Poll};
use hushsum_core::wire::Digest;

use crate::context::{self, Context};
use crate::errand::{Errand, Line, PLAIN, SHORT, Slot};
use crate::hash::hushsum_digest;
use crate::keys::{credentials, hushsum_keys};
use crate::nonce::{Nonces, hushsum_nonce_fn};
use crate::pointer;
use crate::result::{
    Failure, HUSHSUM_BUSY, HUSHSUM_ERROR_ORDER, HUSHSUM_NO_ROUND, HUSHSUM_NOTICE, HUSHSUM_OK,
    Outcome, hushsum_result, run,
};
use crate::task::{self, hushsum_layout};

/// Room for any packet, given segments of up to 128 bytes. A frame is 29 bytes more than a segment.
pub const HUSHSUM_PACKET_SIZE: usize = 180;

const _: () = assert!(HUSHSUM_PACKET_SIZE == PACKET_SIZE);

/// What the leader had for a device that polled.
#[repr(C)]
pub struct hushsum_news {
    /// `HUSHSUM_OK` if the leader wants a report for the round below. Otherwise why not:
    /// `HUSHSUM_NO_ROUND`, `HUSHSUM_STORED`, `HUSHSUM_COUNTED`, `HUSHSUM_FULL` or `HUSHSUM_REFUSED`; or
    /// `HUSHSUM_NOTICE`, if the round below only names the last model of a training that has ended.
    pub wanted: hushsum_result,
    /// The seconds until the device should poll again.
    pub poll_after: u32,
    /// The leader's clock, for the next report.
    pub clock: u64,
    /// The digest by which the task is fetched.
    pub task: hushsum_digest,
    /// Its bytes.
    pub task_size: u32,
    /// The digest by which the newest open round is fetched. From here on, zeros if there is none.
    pub round: hushsum_digest,
    /// Its bytes.
    pub round_size: u32,
    /// Its number.
    pub round_number: u32,
    /// The seconds until it closes at the latest.
    pub seconds_left: u32,
    /// The bytes of its model.
    pub model_size: u64,
}

/// The context of one exchange with the leader at a time: first a poll, and then any fetches and
/// uploads. Each of those calls ends the exchange before it, and refers to its buffer until it has
/// ended itself. All refer to the poll's keys. If one of those calls fails, poll again.
#[repr(C)]
pub struct hushsum_link {
    opaque: [usize; 64],
}

/// What a radio's link can take.
#[repr(C)]
pub struct hushsum_radio {
    /// The longest packet in either direction, from 51 bytes. Give `hushsum_link_transmit` room for that.
    pub packet_size: u16,
    /// How many packets it can receive in a row, from 1 to 32. The news take one for each `packet_size - 9` of
    /// their 105 bytes, whatever this is.
    pub burst: u8,
    /// Other than 0 asks for the latest model, as `hushsum_link_poll_latest` does.
    pub latest: u8,
}

impl Context for hushsum_link {
    type State = (Line, Slot);
    const KIND: usize = 0x4853_6c69;
}

#[inline(always)]
unsafe fn errand(
    link: *mut hushsum_link,
    work: impl FnOnce(&mut dyn Errand) -> Outcome,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointer.
    run(|| unsafe {
        context::with(link, |(line, slot)| {
            work((line.form.errand)(slot).ok_or(HUSHSUM_ERROR_ORDER)?)
        })
    })
}

/// Replaces the exchange. After a failure there is none, so nothing writes to the last one's buffer.
#[inline(always)]
unsafe fn follow_poll(
    link: *mut hushsum_link,
    next: impl FnOnce(Line) -> Outcome<Slot>,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointer.
    run(|| unsafe {
        let line = context::get(link)?.0;
        context::clear(link)?;
        line.caller.credentials().check()?;
        context::begin(link, (line, next(line)?))
    })
}

/// Begins to ask for the news. It draws one nonce.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_link_poll(
    link: *mut hushsum_link,
    keys: *const hushsum_keys,
    layout: *const hushsum_layout,
    nonce: hushsum_nonce_fn,
    context: *mut c_void,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers, for as long as it uses the link.
    run(|| unsafe { begin_poll(link, (keys, layout), (nonce, context), |poll| poll) })
}

/// The same, but the news are of the latest model, whether a round is open or not: `HUSHSUM_NOTICE` with a
/// round that names it, or `HUSHSUM_NO_ROUND` if no training has begun.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_link_poll_latest(
    link: *mut hushsum_link,
    keys: *const hushsum_keys,
    layout: *const hushsum_layout,
    nonce: hushsum_nonce_fn,
    context: *mut c_void,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers, for as long as it uses the link.
    run(|| unsafe { begin_poll(link, (keys, layout), (nonce, context), Poll::for_latest) })
}

#[inline(always)]
unsafe fn begin_poll(
    link: *mut hushsum_link,
    (keys, layout): (*const hushsum_keys, *const hushsum_layout),
    (nonce, context): (hushsum_nonce_fn, *mut c_void),
    kind: impl FnOnce(Poll<'static>) -> Poll<'static>,
) -> Outcome {
    // SAFETY: the caller vouches for its pointers, for as long as it uses the link.
    unsafe {
        context::clear(link)?;
        let (credentials, layout) = (credentials(keys)?, task::layout(layout)?);
        let poll = kind(Poll::new(credentials, &layout, &mut Nonces::new(nonce, context)?)?);
        context::begin(
            link,
            (Line { caller: poll.caller(), form: &PLAIN, radio: None }, Slot::Poll(poll)),
        )
    }
}

/// Begins a poll in short packets, and has the fetches and uploads after it use those too. They need a leader that
/// is newer than 0.1.0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_link_poll_radio(
    link: *mut hushsum_link,
    radio: *const hushsum_radio,
    keys: *const hushsum_keys,
    layout: *const hushsum_layout,
    nonce: hushsum_nonce_fn,
    context: *mut c_void,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers, for as long as it uses the link.
    run(|| unsafe {
        context::clear(link)?;
        let &hushsum_radio { packet_size, burst, latest } = pointer::one(radio)?;
        let (radio, credentials, layout) =
            (Radio::new(packet_size, burst)?, credentials(keys)?, task::layout(layout)?);
        let poll =
            radio::Poll::new(credentials, &layout, radio, &mut Nonces::new(nonce, context)?)?;
        let poll = if latest == 0 { poll } else { poll.for_latest() };
        context::begin(
            link,
            (
                Line { caller: poll.caller(), form: &SHORT, radio: Some(radio) },
                Slot::RadioPoll(poll),
            ),
        )
    })
}

/// The news, after a poll that ended well.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_link_news(
    link: *const hushsum_link,
    news: *mut hushsum_news,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers.
    run(|| unsafe {
        let output = pointer::output(news)?;
        let (line, slot) = context::get(link)?;
        let news = (line.form.news)(slot).ok_or(HUSHSUM_ERROR_ORDER)?;
        let wanted = |round: OpenRound| match round.reply {
            None => HUSHSUM_OK,
            Some(_) if round.is_notice() => HUSHSUM_NOTICE,
            Some(reply) => Failure::from(reply).code(),
        };
        let round = news.round.as_ref();
        output.write(hushsum_news {
            wanted: news.round.map_or(HUSHSUM_NO_ROUND, wanted),
            poll_after: news.poll_after,
            clock: news.clock,
            task: news.task.into(),
            task_size: news.task_len,
            round: round.map_or(Digest([0; _]), |round| round.digest).into(),
            round_size: round.map_or(0, |round| round.len),
            round_number: round.map_or(0, |round| round.number),
            seconds_left: round.map_or(0, |round| round.seconds_left),
            model_size: round.map_or(0, |round| round.model_len),
        });
        Ok(())
    })
}

/// Begins to fill `buffer` with `size` bytes, from `offset` on, of the task, round or model that has
/// `digest`. It ends with `HUSHSUM_LATE` if the leader has no such bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_link_fetch(
    link: *mut hushsum_link,
    digest: *const hushsum_digest,
    offset: u64,
    buffer: *mut c_void,
    size: usize,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers, for as long as it uses the link.
    unsafe {
        follow_poll(link, |line| {
            let (digest, buffer) =
                (Digest(pointer::one(digest)?.bytes), pointer::array_mut(buffer.cast(), size)?);
            (line.form.fetch)(line, digest, offset, buffer)
        })
    }
}

/// How many bytes at the end of its buffer a fetch still lacks. A later fetch can go on from there, also after
/// another poll.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_link_lacking(
    link: *mut hushsum_link,
    size: *mut usize,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers.
    unsafe {
        errand(link, |errand| {
            Ok(_ = pointer::output(size)?.write(errand.lacking().ok_or(HUSHSUM_ERROR_ORDER)?))
        })
    }
}

/// Begins to send one report as frames. `window` keeps those that may be lost: it needs room for a
/// segment and 16 bytes, and has use for 32 of them. On a radio a frame takes `packet_size - 17`
/// bytes, and the frames that fit must have 81. The exchange ends well once a report from this
/// device is stored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_link_upload(
    link: *mut hushsum_link,
    window: *mut u8,
    size: usize,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers, for as long as it uses the link.
    unsafe { follow_poll(link, |line| (line.form.upload)(line, pointer::array_mut(window, size)?)) }
}

/// Takes as many of the report's next `bytes` as the window has room for, and says how many. Drive
/// the exchange to make room for the rest. Once it has ended, all bytes are taken and dropped.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_link_write(
    link: *mut hushsum_link,
    bytes: *const u8,
    size: usize,
    taken: *mut usize,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers.
    unsafe {
        errand(link, |upload| {
            let taken = pointer::output(taken)?;
            taken.write(upload.write(pointer::array(bytes, size)?)?);
            Ok(())
        })
    }
}

/// Says that the report has been finished, so that its last frame can go.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_link_end(link: *mut hushsum_link) -> hushsum_result {
    // SAFETY: the caller vouches for its pointer.
    unsafe { errand(link, |upload| Ok(upload.end()?)) }
}

/// Writes the next packet to send, and its `size`, which is 0 if there is none for now. A fetch
/// asks for chunks that fit `capacity` too; other answers have at most 121 bytes. On a radio,
/// its `packet_size` decides all that.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_link_transmit(
    link: *mut hushsum_link,
    packet: *mut u8,
    capacity: usize,
    size: *mut usize,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers.
    unsafe {
        errand(link, |exchange| {
            let size = pointer::output(size)?;
            size.write(exchange.transmit(pointer::array_mut(packet, capacity)?)?.unwrap_or(0));
            Ok(())
        })
    }
}

/// Takes a packet that has arrived. After a failure it was ignored, and the exchange goes on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_link_receive(
    link: *mut hushsum_link,
    packet: *const u8,
    size: usize,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers.
    unsafe { errand(link, |exchange| Ok(exchange.receive(pointer::array(packet, size)?)?)) }
}

/// Notes that no answer came in time, so that there is a packet to transmit again. Every 16th call
/// without progress returns `HUSHSUM_NO_ANSWER`; give up then, or go on later.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_link_timeout(link: *mut hushsum_link) -> hushsum_result {
    // SAFETY: the caller vouches for its pointer.
    unsafe { errand(link, |exchange| Ok(exchange.timeout()?)) }
}

/// `HUSHSUM_BUSY` until the exchange has ended; then `HUSHSUM_OK`, or the leader's reason.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_link_status(link: *mut hushsum_link) -> hushsum_result {
    // SAFETY: the caller vouches for its pointer.
    unsafe { errand(link, |exchange| Ok(exchange.outcome().ok_or(HUSHSUM_BUSY)??)) }
}
