//! `hushsum_report`

use core::ffi::{c_char, c_int, c_void};

use hushsum_core::brief::Brief;

use hushsum_core::report::{Draft, Quantization, Report, ReportOptions};

use hushsum_core::wire::Digest;

use crate::context::{self, Context};
use crate::hash::hushsum_digest;
use crate::nonce::{Nonces, hushsum_nonce_fn};
use crate::pointer::{self, array};
use crate::result::{
    HUSHSUM_ERROR_POINTER, HUSHSUM_ERROR_WRITE, HUSHSUM_OK, Outcome, hushsum_result, run,
};
use crate::round::{self, hushsum_round};
use crate::task::{self, hushsum_task};

/// Takes the next bytes of a report, at most 64, and returns 0. Anything else fails the report. It
/// may block, but must not begin the same report again.
pub type hushsum_write_fn =
    Option<unsafe extern "C" fn(context: *mut c_void, bytes: *const u8, size: usize) -> c_int>;

/// What the device brings to a report.
#[repr(C)]
pub struct hushsum_report_options {
    /// The digest of the model that it trained from, as it computed that itself.
    pub model: hushsum_digest,
    /// How much its update counts, such as its number of examples; 1 in a sum, or in a task without weights.
    pub weight: u32,
    /// The bytes under one tag: a multiple of 64. On a radio, take 4096. Otherwise a frame fits
    /// `HUSHSUM_PACKET_SIZE` up to 128.
    pub segment_size: u32,
    /// The clock of the latest news.
    pub clock: u64,
    /// Draws the report's nonce.
    pub nonce: hushsum_nonce_fn,
    /// Takes the report's bytes.
    pub write: hushsum_write_fn,
    /// Goes to both callbacks.
    pub context: *mut c_void,
}

/// A number that is summed beside the update, such as the loss.
#[repr(C)]
#[allow(missing_docs, reason = "the names say it")]
pub struct hushsum_metric {
    pub name: *const c_char,
    pub value: f32,
}

/// The words in a `hushsum_report`.
#[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
pub const HUSHSUM_REPORT_WORDS: usize = 160;

/// The words in a `hushsum_report`, with room for Poly1305 in SIMD.
#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
pub const HUSHSUM_REPORT_WORDS: usize = 356;

/// The context of a report on its way out.
#[repr(C)]
pub struct hushsum_report {
    aligned: u64,
    opaque: [usize; HUSHSUM_REPORT_WORDS],
}

#[repr(C)]
pub(crate) struct Sending {
    writer: Writer,
    report: Report<'static>,
}

struct Writer {
    write: unsafe extern "C" fn(*mut c_void, *const u8, usize) -> c_int,
    context: *mut c_void,
    failed: bool,
}

impl Context for hushsum_report {
    type State = Sending;
    const KIND: usize = 0x4853_7265;
}

type Sink<'a> = &'a mut dyn FnMut(&[u8]);

/// Runs one step of a report. If that fails, the report is wiped.
#[inline(never)]
pub(crate) unsafe fn step(
    report: *mut hushsum_report,
    work: &mut dyn FnMut(&mut Report<'static>, Sink<'_>) -> Outcome,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointer, and for the callback that it began with.
    run(|| unsafe {
        let outcome = context::with_callbacks(report, |Sending { writer, report }| {
            let outcome = work(report, &mut |bytes| {
                writer.failed = writer.failed
                    || (writer.write)(writer.context, bytes.as_ptr(), bytes.len()) != 0;
            });
            Ok(if writer.failed { Err(HUSHSUM_ERROR_WRITE.into()) } else { outcome })
        })?;
        outcome.or_else(|failure| context::clear(report).and(Err(failure)))
    })
}

/// Draws a nonce and writes the header. The report refers to `task`, and so to its bytes, keys and
/// layout, and to the round's bytes, until it ends. It ends, and is wiped, when it is finished or
/// when a measure, a push or the finish fails; no aggregator counts one that failed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_report_begin(
    report: *mut hushsum_report,
    task: *const hushsum_task,
    round: *const hushsum_round,
    options: *const hushsum_report_options,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers.
    unsafe {
        // Finding the brief hashes the round, whose stack must not add to that of preparing.
        let mut brief = Brief::default();
        let found = if cfg!(feature = "self-scaling") {
            round::read_brief(round, &mut brief)
        } else {
            Ok(())
        };
        match prepare(report, task, round, found.map(|()| &brief), options) {
            Ok(()) => step(report, &mut move |report, sink| {
                report.start(sink);
                Ok(())
            }),
            Err(failure) => failure.code(),
        }
    }
}

/// Out of line, so that its stack does not add to that of deriving the keys.
#[inline(never)]
unsafe fn prepare(
    report: *mut hushsum_report,
    task: *const hushsum_task,
    round: *const hushsum_round,
    brief: Outcome<&Brief<'static>>,
    options: *const hushsum_report_options,
) -> Outcome {
    // SAFETY: the caller vouches for its pointers, for as long as it uses the report.
    unsafe {
        context::clear(report)?;
        let (task::Checked { credentials, layout, task }, given) =
            (task::checked(task)?, pointer::one(options)?);
        let writer = Writer {
            write: given.write.ok_or(HUSHSUM_ERROR_POINTER)?,
            context: given.context,
            failed: false,
        };
        let mut options = ReportOptions::new(Digest(given.model.bytes));
        (options.weight, options.segment_size) = (given.weight, given.segment_size);
        options.clock = given.clock;
        let nonces = &mut Nonces::new(given.nonce, given.context)?;
        let round = (round::checked(round)?, brief?);
        let draft = Draft::with_brief(credentials, task, *layout, round, options, nonces)?;
        context::begin(report, Sending { writer, report: Report::unstarted(draft) })
    }
}

/// Fails the report unless the next value is the first of the `tensor` with this `_INDEX` from `layout.h`, and that
/// has `count` values. Call it before each tensor's pushes, so that none can land in another's place.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_report_expect(
    report: *mut hushsum_report,
    tensor: usize,
    count: usize,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointer.
    unsafe { step(report, &mut move |report, _| Ok(report.expect(tensor, count)?)) }
}

/// Writes the next `count` values in the layout's order. A push may have any length, may run from
/// one tensor into the next, and may follow a push of another kind.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_report_push_f32(
    report: *mut hushsum_report,
    values: *const f32,
    count: usize,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers.
    unsafe { step(report, &mut move |report, sink| Ok(report.push(array(values, count)?, sink)?)) }
}

/// The same for doubles.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_report_push_f64(
    report: *mut hushsum_report,
    values: *const f64,
    count: usize,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers.
    unsafe { step(report, &mut move |report, sink| Ok(report.push(array(values, count)?, sink)?)) }
}

/// The same for the integers of a buffer, such as a step counter.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_report_push_i64(
    report: *mut hushsum_report,
    values: *const i64,
    count: usize,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers.
    unsafe { step(report, &mut move |report, sink| Ok(report.push(array(values, count)?, sink)?)) }
}

/// Pushes `scale * (values[i] - zero_point)`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_report_push_i8(
    report: *mut hushsum_report,
    values: *const i8,
    count: usize,
    scale: f32,
    zero_point: i8,
) -> hushsum_result {
    let quantization = Quantization { scale, zero_point };
    // SAFETY: the caller vouches for its pointers.
    unsafe {
        step(report, &mut move |report, sink| {
            Ok(report.push_quantized(array(values, count)?, quantization, sink)?)
        })
    }
}

/// Pushes `values[i] - base[i]`, as IEEE 754 rounds it; in a buffer, `values[i]` itself.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_report_push_f32_difference(
    report: *mut hushsum_report,
    values: *const f32,
    base: *const f32,
    count: usize,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers.
    unsafe {
        step(report, &mut move |report, sink| {
            Ok(report.push_difference(array(values, count)?, array(base, count)?, sink)?)
        })
    }
}

/// The same for doubles.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_report_push_f64_difference(
    report: *mut hushsum_report,
    values: *const f64,
    base: *const f64,
    count: usize,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers.
    unsafe {
        step(report, &mut move |report, sink| {
            Ok(report.push_difference(array(values, count)?, array(base, count)?, sink)?)
        })
    }
}

/// Pushes `scale * (values[i] - base[i])`, for trained tensors only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_report_push_i8_difference(
    report: *mut hushsum_report,
    values: *const i8,
    base: *const i8,
    count: usize,
    scale: f32,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers.
    unsafe {
        step(report, &mut move |report, sink| {
            Ok(report.push_quantized_difference(
                array(values, count)?,
                array(base, count)?,
                scale,
                sink,
            )?)
        })
    }
}

/// How many values were clipped to a stated bound so far. This is secret, but may be sent as a metric.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_report_clipped(
    report: *const hushsum_report,
    clipped: *mut u32,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers.
    run(|| unsafe {
        Ok(_ = pointer::output(clipped)?.write(context::get(report)?.report.clipped()))
    })
}

/// Writes the weight, the metrics and the tags that make the report count. Give every metric that
/// the device has, in any order: only those that the task or the evaluation names are sent.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_report_finish(
    report: *mut hushsum_report,
    metrics: *const hushsum_metric,
    count: usize,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers.
    unsafe {
        let result = step(report, &mut move |report, sink| {
            Ok(report.finish_in_place(&mut named(metrics, count)?, sink)?)
        });
        if result == HUSHSUM_OK { run(|| context::clear(report)) } else { result }
    }
}

/// Wipes a report that will not be finished.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_report_wipe(report: *mut hushsum_report) -> hushsum_result {
    // SAFETY: the caller vouches for its pointer.
    run(|| unsafe { context::wipe(report) })
}

#[inline(always)]
pub(crate) unsafe fn named<'a>(
    metrics: *const hushsum_metric,
    count: usize,
) -> Outcome<impl FnMut(&[u8]) -> Option<f32> + 'a> {
    // SAFETY: the caller vouches for its pointers.
    unsafe {
        let metrics = array(metrics, count)?;
        metrics.iter().try_for_each(|metric| pointer::check(metric.name))?;
        Ok(move |name: &[u8]| {
            // Nothing is read past a string's end.
            let is_named = |metric: &&hushsum_metric| {
                let given = |i| *metric.name.cast::<u8>().add(i);
                name.iter().enumerate().all(|(i, &byte)| byte != 0 && given(i) == byte)
                    && given(name.len()) == 0
            };
            metrics.iter().find(is_named).map(|metric| metric.value)
        })
    }
}
