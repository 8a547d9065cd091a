//! A report from firmware's own arrays: one pass for its nonce and its norm, and a second to send it.

use core::ops::Range;

use super::Answer;
use super::tensors::{Cursor, Tensor};
use crate::layout::Layout;
use crate::link::Exchange;
use crate::link::radio::Upload;
use crate::report::{Fingerprint, Nonce, Report};
use crate::task::OVER_BOUND;
use crate::{Error, wire};

/// The values that are taken at a time.
pub const STEP: usize = 16;

/// The most bytes that a report puts out in one step, or at its end. Each tensor that is empty adds its tallies
/// and a block of padding, and each metric its word and its tallies.
pub fn most_at_once(layout: &Layout<'_>, metrics: usize) -> usize {
    336 + 104 * layout.spans().iter().filter(|span| span.len == 0).count() + 48 * metrics
}

pub type Sink<'s> = &'s mut dyn FnMut(&[u8]);

/// Measures some of a tensor's values, or given a sink sends them.
pub type Feed<'f, 't> =
    &'f dyn Fn(&mut Report<'t>, Range<usize>, Option<Sink<'_>>) -> Result<(), Error>;

/// A tensor as firmware gives it.
pub struct Given<'g, 't> {
    pub len: usize,
    /// The bytes in a value.
    pub size: usize,
    /// Its bytes now and before, and what they stand for.
    pub arrays: [&'g [u8]; 2],
    pub form: &'g [u8],
    pub feed: Feed<'g, 't>,
}

#[repr(C)] // A Cortex-M0 reaches the small fields in one instruction.
pub struct Reporting<'t> {
    pass: Pass,
    outbox: Outbox<'t>,
    cursor: Cursor<'t>,
    start: Cursor<'t>,
    pub upload: Upload<'t>,
    fingerprint: Option<Fingerprint>,
    pub report: Report<'t>,
}

#[derive(Clone, Copy, PartialEq)]
enum Pass {
    First,
    Second,
    Finished,
}

/// The report's bytes that wait for room in the window.
struct Outbox<'t> {
    bytes: &'t mut [u8],
    waiting: Range<usize>,
}

impl Outbox<'_> {
    fn push(&mut self, bytes: &[u8]) {
        wire::copy(self.bytes.get_mut(self.waiting.end..).unwrap_or_default(), bytes);
        self.waiting.end += bytes.len();
    }
}

pub enum Need<'t> {
    Link,
    Tensor(Tensor<'t>),
}

impl<'t> Reporting<'t> {
    #[inline(always)]
    pub fn new(
        report: Report<'t>,
        upload: Upload<'t>,
        outbox: &'t mut [u8],
        start: Cursor<'t>,
    ) -> Self {
        let (outbox, cursor) = (Outbox { bytes: outbox, waiting: 0..0 }, start.clone());
        Self { pass: Pass::First, outbox, cursor, start, upload, fingerprint: None, report }
    }

    /// The `poll`'s nonce makes the report's differ from boot to boot too, as far as the device can tell those apart.
    #[inline(never)]
    pub fn advance(&mut self, answer: &Answer, poll: &Nonce) -> Result<Need<'t>, Error> {
        while self.has_room()? && self.pass != Pass::Finished {
            let fingerprint =
                self.fingerprint.get_or_insert_with(|| Fingerprint::new(&self.report));
            if let Some(tensor) = self.cursor.tensor() {
                return Ok(Need::Tensor(tensor));
            }
            [poll, bytemuck::bytes_of(&answer.weight), bytemuck::bytes_of(&answer.metrics)]
                .iter()
                .for_each(|part: &&[u8]| fingerprint.add(part));
            let sink = &mut |bytes: &[u8]| self.outbox.push(bytes);
            if self.pass == Pass::First {
                self.report.start_after(fingerprint, sink);
                (self.pass, self.cursor, self.fingerprint) =
                    (Pass::Second, self.start.clone(), None);
            } else {
                self.report.check_same(fingerprint)?;
                let mut metrics = answer.metrics.iter().copied().map(f32::from_bits);
                let own = self.report.over_bound();
                let metric = &mut |name: &[u8]| {
                    metrics
                        .next()
                        .map(|given| if name == OVER_BOUND.as_bytes() { own } else { given })
                };
                self.report.finish_in_place(metric, sink)?;
                self.pass = Pass::Finished;
            }
        }
        if self.pass == Pass::Finished && self.outbox.waiting.is_empty() {
            self.upload.end();
        }
        Ok(Need::Link)
    }

    /// Moves what it can to the window, and says whether the report may go on.
    #[inline(never)]
    fn has_room(&mut self) -> Result<bool, Error> {
        self.report.check_engine()?;
        let Outbox { bytes, waiting } = &mut self.outbox;
        if waiting.start != waiting.end {
            waiting.start +=
                self.upload.write(bytes.get(waiting.clone()).ok_or(Error::BufferTooSmall)?)?;
        }
        if waiting.start == waiting.end {
            *waiting = 0..0;
        }
        Ok(waiting.end == 0 && self.upload.outcome().is_none())
    }

    /// Takes as much of the tensor that was asked for as there is room for.
    #[inline(never)]
    pub fn take(&mut self, given: &Given<'_, 't>) -> Result<(), Error> {
        if self.cursor.tensor().map(|tensor| tensor.len) != Some(given.len) {
            return Err(Error::Length);
        }
        while self.cursor.at < given.len && self.has_room()? {
            let (at, end) = (self.cursor.at, given.len.min(self.cursor.at + STEP));
            let fingerprint = self.fingerprint.as_mut().ok_or(Error::Ended)?;
            fingerprint.add(given.form);
            for array in given.arrays {
                fingerprint.add(array.get(at * given.size..end * given.size).unwrap_or_default());
            }
            let sink: Sink<'_> = &mut |bytes: &[u8]| self.outbox.push(bytes);
            (given.feed)(&mut self.report, at..end, (self.pass == Pass::Second).then_some(sink))?;
            self.cursor.at = end;
        }
        Ok(())
    }
}
