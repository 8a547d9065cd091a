//! A report that reaches the leader as frames: in any order, repeated or resumed.

use hushsum_core::link::{Answer, Handle, Progress, Request};
use hushsum_core::report::Reply;

use super::call::{self, Call};
use super::record::{DeviceRecord, PartialReport, Standing, Step, Write};
use super::{Error, Leader};
use crate::kernel::Kernels;

/// How far past the first missing segment one is kept. It bounds the record that each frame rewrites.
const MAX_AHEAD: u32 = 1024;

impl Leader<'_> {
    /// Answers a header, given the device's standing in the round that it names. A device has one
    /// partial report in a round, and only a header with a later clock displaces it, so a replayed
    /// one cannot. `is_taken` says whether any partial report has this handle.
    pub fn begin(
        self,
        call: &Call<'_>,
        standing: Option<Standing<'_>>,
        is_taken: impl FnOnce(&Handle) -> bool,
    ) -> Result<Step<Vec<u8>>, Error> {
        let Request::Begin { header, .. } = call.request() else {
            return Err(Error::Inconsistent("the call begins no report"));
        };
        let refuse = |reply| Ok(Step::unchanged(call.reply(reply)));
        let upload =
            self.upload(header, standing.map(|standing| standing.round), Some(call.device));
        let (upload, Standing { round, report, partial, held }) = match (upload, standing) {
            (Ok(upload), Some(standing)) => (upload, standing),
            (upload, _) => return refuse(upload.err().unwrap_or(Reply::Late)),
        };
        if let Some(reply) = self.answer(round, report, held) {
            return refuse(reply);
        }
        if let Some(same) = partial.filter(|partial| partial.header == *header) {
            return Ok(Step::unchanged(call.answer(same.progress())));
        }
        let (clock, handle) = (upload.header().clock, Handle::of(&call.device.pair_key, header));
        if partial.is_some_and(|partial| partial.clock >= clock) || is_taken(&handle) {
            return refuse(Reply::BeginAgain);
        }
        let (round, device) = (round.round.number(), call.device.id);
        let fresh = PartialReport {
            round,
            device,
            handle,
            header: *header,
            clock,
            segments: upload.geometry().segments(),
            missing: 0,
            later: Default::default(),
        };
        let output = call.answer(fresh.progress());
        Ok(Step { writes: vec![Write::DropPartial(round, device), Write::Partial(fresh)], output })
    }

    /// Takes a frame of the partial report in `standing`, and answers if the frame asks. `kept` gives
    /// that report's stored segments in order; it is read only for the frame that
    /// [completes](PartialReport::lacks_only) it. A frame that fails its tag is an error.
    pub fn frame(
        self,
        packet: &[u8],
        device: &DeviceRecord,
        Standing { round, report, partial, held }: Standing<'_>,
        kept: impl IntoIterator<Item: AsRef<[u8]>>,
        kernels: &Kernels,
    ) -> Result<Step<Option<Vec<u8>>>, Error> {
        let (Request::Frame(frame), Some(partial)) = (Request::peek(packet)?, partial) else {
            return Err(Error::Inconsistent("no frame, or none of a partial report"));
        };
        let upload = self.upload(&partial.header, Some(round), Some(device));
        let upload = upload.ok().filter(|_| partial.handle == frame.handle);
        let upload = upload.ok_or(Error::Inconsistent("the records of another report"))?;
        upload
            .verify_segment(frame.index, frame.tagged, kernels)
            .map_err(|_| hushsum_core::Error::Tag)?;

        let step = |writes, answer| {
            Ok(Step { writes, output: frame.asks.then(|| call::packet(answer, packet, device)) })
        };
        let drop_partial = Write::DropPartial(partial.round, partial.device);
        if let Some(reply) = self.answer(round, report, held) {
            // A full round may get room again, if a report in it is refused.
            let writes = if reply == Reply::Full { Vec::new() } else { vec![drop_partial] };
            return step(writes, Answer::Reply(reply));
        }
        if partial.lacks_only(frame.index) {
            let (mut body, mut kept) = (partial.header.to_vec(), kept.into_iter());
            kept.by_ref()
                .take(frame.index as usize)
                .for_each(|segment| body.extend_from_slice(segment.as_ref()));
            body.extend_from_slice(frame.tagged);
            kept.for_each(|segment| body.extend_from_slice(segment.as_ref()));
            let Ok(verified) = upload.verify(body, kernels) else {
                // The store has lost or damaged a segment.
                return step(vec![drop_partial], Answer::Reply(Reply::BeginAgain));
            };
            let Step { writes, output } = self.store(round, verified, report, held)?;
            return step(writes, Answer::Reply(output));
        }
        if !partial.wants(frame.index) {
            return step(Vec::new(), partial.progress());
        }
        let mut partial = partial.clone();
        partial.insert(frame.index);
        let progress = partial.progress();
        let segment =
            Write::Segment(partial.round, partial.device, frame.index, frame.tagged.into());
        step(vec![segment, Write::Partial(partial)], progress)
    }
}

impl PartialReport {
    /// Whether segment `index` is the last one missing.
    pub fn lacks_only(&self, index: u32) -> bool {
        index == self.missing && self.missing + self.later.len() as u32 + 1 == self.segments
    }

    fn wants(&self, index: u32) -> bool {
        (self.missing..self.missing + MAX_AHEAD).contains(&index) && !self.later.contains(&index)
    }

    fn insert(&mut self, index: u32) {
        self.later.insert(index);
        while self.later.remove(&self.missing) {
            self.missing += 1;
        }
    }

    fn progress(&self) -> Answer<'static> {
        let near = self.later.range(..self.missing + u32::BITS);
        let held = near.fold(0, |held, index| held | 1 << (index - self.missing));
        Answer::Progress(Progress { missing: self.missing, held })
    }
}
