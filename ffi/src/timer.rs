//! `hushsum_timer`

use hushsum_core::link::Timer;

use crate::pointer;
use crate::result::{Outcome, hushsum_result, run};

/// Learns how long to wait for the leader's answers, and backs off while there are none. It starts as all zeros,
/// and serves every exchange on one link. Its times are milliseconds of any clock, which may wrap.
#[repr(C)]
pub struct hushsum_timer {
    opaque: [u32; 5],
}

unsafe fn timer<'a>(timer: *mut hushsum_timer) -> Outcome<&'a mut Timer> {
    const { assert!(size_of::<hushsum_timer>() == size_of::<Timer>()) };
    // SAFETY: the caller vouches for the pointer, and any five words are a `Timer`.
    unsafe { pointer::check(timer).map(|()| &mut *timer.cast()) }
}

/// Says how long to `wait` from `now`, once the link has nothing more to transmit. `sent` is how many packets
/// it has sent since the last wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_timer_start(
    timer: *mut hushsum_timer,
    now: u32,
    sent: usize,
    wait: *mut u32,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers.
    run(|| unsafe {
        Ok(_ = pointer::output(wait)?.write(self::timer(timer)?.start(now, sent != 0)))
    })
}

/// Ends the wait at `now`, since `hushsum_link_receive` has taken a packet.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_timer_answered(
    timer: *mut hushsum_timer,
    now: u32,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointer.
    run(|| unsafe { self::timer(timer).map(|timer| timer.answered(now)) })
}

/// Notes that the wait has passed. Call `hushsum_link_timeout` too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_timer_expired(timer: *mut hushsum_timer) -> hushsum_result {
    // SAFETY: the caller vouches for its pointer.
    run(|| unsafe { self::timer(timer).map(Timer::expired) })
}
