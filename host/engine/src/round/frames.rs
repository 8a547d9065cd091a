//! A report that reaches the leader as frames: in any order, repeated or resumed.

use hushsum_core::link::radio::{self, Opening};
use hushsum_core::link::{Answer, Handle, Progress, Request};
use hushsum_core::report::{Header, Reply};

use super::aggregator::on_roster;
use super::call::{self, Call};
use super::record::{DeviceRecord, PartialReport, RoundRecord, Standing, Step, Write};
use super::{Error, Leader};
use crate::kernel::Kernels;

/// How far past the first missing segment one is kept. It bounds the record that each frame rewrites.
const MAX_AHEAD: u32 = 1024;

/// How many of a device's nonces in a round are kept.
const MAX_NONCES: usize = 64;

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
        let (refuse, pair) =
            (|reply| Ok(Step::unchanged(call.reply(reply))), &call.device.pair_key);
        let known = standing.map(|standing| standing.round);
        let begun = match call.request() {
            Request::Begin { header, .. } => {
                self.upload(header, known, Some(call.device)).map(|upload| {
                    (
                        *header,
                        upload.header().clock,
                        Handle::of(pair, header),
                        upload.geometry().segments(),
                    )
                })
            }
            Request::Open(opening) => self.frames(&opening, known, call.device).map(|frames| {
                let (name, mut padded) = (opening.name(), [0; Header::LEN]);
                padded[..name.len()].copy_from_slice(&name);
                (padded, opening.clock, opening.handle(pair), frames)
            }),
            _ => return Err(Error::Inconsistent("the call begins no report")),
        };
        let ((header, clock, handle, segments), Standing { round, report, partial, held }) =
            match (begun, standing) {
                (Ok(begun), Some(standing)) => (begun, standing),
                (begun, _) => return refuse(begun.err().unwrap_or(Reply::Late)),
            };
        if let Some(reply) = self.answer(round, report, held) {
            return refuse(reply);
        }
        if let Some(same) = partial.filter(|partial| partial.header == header) {
            return Ok(Step::unchanged(call.answer(same.progress())));
        }

        if partial.is_some_and(|partial| partial.clock >= clock) || is_taken(&handle) {
            return refuse(Reply::BeginAgain);
        }
        let (round, device) = (round.round.number(), call.device.id);
        let mut fresh = PartialReport {
            round,
            device,
            handle,
            header,
            clock,
            segments,
            missing: 0,
            later: Default::default(),
            nonces: partial.map_or(Vec::new(), |partial| partial.nonces.clone()),
        };
        // A radio's header comes in its frames.
        if matches!(call.request(), Request::Begin { .. }) && !fresh.note_nonce(&header) {
            return Ok(Step {
                writes: vec![Write::RepeatedNonce(round, device)],
                output: call.reply(Reply::BeginAgain),
            });
        }
        let output = call.answer(fresh.progress());
        Ok(Step { writes: vec![Write::DropPartial(round, device), Write::Partial(fresh)], output })
    }

    /// How many frames the report of an `opening` has.
    fn frames(
        self,
        opening: &Opening,
        round: Option<&RoundRecord>,
        device: &DeviceRecord,
    ) -> Result<u32, Reply> {
        if !self.task().digest().0.starts_with(&opening.task) {
            return Err(Reply::UnknownTask);
        }
        let round =
            round.filter(|known| known.round.number() == opening.round).ok_or(Reply::Late)?;
        on_roster(round, opening.device, Some(device)).ok_or(Reply::Refused)?;
        let shape = self.task().shape(&round.round).or(Err(Reply::Refused))?;
        let len = shape.geometry(opening.segment_size).or(Err(Reply::Refused))?.report();
        let frames = len.div_ceil(opening.frame_size() as u64);
        (frames <= 1 << 24).then_some(frames as u32).ok_or(Reply::Refused)
    }

    /// Takes a frame of the partial report in `standing`, and answers if the frame asks. `kept` gives
    /// that report's stored segments in order; it is read only for the frame that
    /// [completes](PartialReport::lacks_only) it or its header. A frame that fails its tag is an error.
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
        let (opening, other) = (
            Opening::from_name(&partial.header),
            Error::Inconsistent("the records of another report"),
        );
        let is_authentic = match (opening, radio::packet_size(packet)) {
            _ if partial.handle != frame.handle => return Err(other),
            (Some(opening), Some(_)) => {
                Request::verify(packet, &device.pair_key).is_ok()
                    && frame.index < partial.segments
                    && frame.tagged.len() <= opening.frame_size()
            }
            (None, None) => self
                .upload(&partial.header, Some(round), Some(device))
                .or(Err(other))?
                .verify_segment(frame.index, frame.tagged, kernels)
                .is_ok(),
            _ => false,
        };
        if !is_authentic {
            return Err(hushsum_core::Error::Tag.into());
        }

        let step = |writes, answer| {
            Ok(Step { writes, output: frame.asks.then(|| call::packet(answer, packet, device)) })
        };
        let drop_partial = Write::DropPartial(partial.round, partial.device);
        if let Some(reply) = self.answer(round, report, held) {
            // A full round may get room again, if a report in it is refused.
            let writes = if reply == Reply::Full { Vec::new() } else { vec![drop_partial] };
            return step(writes, Answer::Reply(reply));
        }
        if !partial.wants(frame.index) {
            return step(Vec::new(), partial.progress());
        }
        let (is_last, mut next) = (partial.lacks_only(frame.index), partial.clone());
        next.insert(frame.index);
        let has_header = |partial: &PartialReport| {
            opening.is_none_or(|opening| {
                partial.missing as usize * opening.frame_size() >= Header::LEN
            })
        };
        let brings_header = has_header(&next) && !has_header(partial);
        let mut body = opening.map_or(partial.header.to_vec(), |_| Vec::new());
        if is_last || brings_header {
            let mut kept = kept.into_iter();
            kept.by_ref()
                .take(frame.index as usize)
                .for_each(|segment| body.extend_from_slice(segment.as_ref()));
            body.extend_from_slice(frame.tagged);
            kept.for_each(|segment| body.extend_from_slice(segment.as_ref()));
        }
        // The frame is not kept, so the report never gets further.
        if brings_header && !next.note_nonce(&body) {
            return step(
                vec![Write::RepeatedNonce(partial.round, partial.device)],
                Answer::Reply(Reply::BeginAgain),
            );
        }
        if is_last {
            // The store may have lost or damaged a segment, and a radio's header is checked only now.
            let verified = match self
                .upload(&body, Some(round), Some(device))
                .and_then(|upload| upload.verify(body, kernels))
            {
                Ok(verified) => verified,
                Err(reply) => return step(vec![drop_partial], Answer::Reply(reply)),
            };
            let Step { writes, output } = self.store(round, verified, report, held)?;
            return step(writes, Answer::Reply(output));
        }
        let (segment, progress) = (
            Write::Segment(next.round, next.device, frame.index, frame.tagged.into()),
            next.progress(),
        );
        step(vec![segment, Write::Partial(next)], progress)
    }
}

impl PartialReport {
    /// The bytes in all its frames but the last.
    pub fn least_len(&self) -> u64 {
        let of_segments =
            || Header::peek(&self.header).map_or(0, |header| header.segment_size as usize);
        let each = Opening::from_name(&self.header)
            .map_or_else(of_segments, |opening| opening.frame_size());
        u64::from(self.segments.saturating_sub(1)) * each as u64
    }

    /// Whether segment `index` is the last one missing.
    pub fn lacks_only(&self, index: u32) -> bool {
        index == self.missing && self.missing + self.later.len() as u32 + 1 == self.segments
    }

    /// Returns whether the nonce in the header at the `start` of this report is new.
    fn note_nonce(&mut self, start: &[u8]) -> bool {
        let Ok(Header { nonce, .. }) = Header::peek(start) else { return true };
        let is_new = !self.nonces.contains(&nonce);
        self.nonces.insert(0, nonce);
        self.nonces.truncate(MAX_NONCES);
        is_new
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
