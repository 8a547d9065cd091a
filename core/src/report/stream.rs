//! The streaming report: values in, bytes out, in constant memory.

use heapless::Vec;
use zeroize::Zeroizing;

use super::segment::SegmentWriter;
use super::{Draft, NormCheck};
use crate::dtype::Value;
use crate::encode::Encoder;
use crate::mask::{BLOCK, Seed};
use crate::ring::Ring;
use crate::{Error, MAX_PARTIES};

/// A report on its way out. It only goes forward, since encoding a value twice would reuse its
/// mask: a transport that resends must keep the bytes, and after a reboot a new report begins.
///
/// Each call hands its bytes to a `sink`, in order and at most [`Header::LEN`](super::Header::LEN)
/// at a time. After any error the report has failed for good, and no aggregator can count it.
pub struct Report<'a> {
    draft: Draft<'a>,
    output: Output,
    dither: Option<Dither>,
    norm: Option<NormCheck>,
    /// The tensor being pushed, and how many of its values have been.
    tensor: usize,
    pushed: u32,
    clipped: Zeroizing<u32>,
    failure: Option<Error>,
}

impl<'a> Report<'a> {
    /// Sends the header.
    pub fn begin(draft: Draft<'a>, sink: &mut dyn FnMut(&[u8])) -> Self {
        sink(&draft.header());
        Self {
            output: Output {
                ring: draft.task().fields().ring,
                seeds: draft.vector_seeds(),
                block: Zeroizing::new([0; BLOCK]),
                filled: 0,
                index: 0,
                segments: SegmentWriter::new(draft.segment_key(), draft.geometry().segment),
            },
            dither: draft.rounding_seed().map(Dither::new),
            norm: NormCheck::new(draft.task()),
            tensor: 0,
            pushed: 0,
            clipped: Zeroizing::new(0),
            failure: None,
            draft,
        }
    }

    /// Sends the next values in the layout's order. A slice may have any length, and may run
    /// from one tensor into the next.
    pub fn push<V: Value>(
        &mut self,
        values: &[V],
        sink: &mut dyn FnMut(&[u8]),
    ) -> Result<(), Error> {
        if self.failure.is_none() {
            self.failure = self.push_values(values, sink).err();
        }
        self.failure.map_or(Ok(()), Err)
    }

    /// How many values were clipped so far. This is secret, but may be sent as a metric.
    pub fn clipped(&self) -> u32 {
        *self.clipped
    }

    /// Sends the weight, the task's `metrics` and the admission tags.
    pub fn finish(mut self, metrics: &[f32], sink: &mut dyn FnMut(&[u8])) -> Result<(), Error> {
        self.failure.map_or(Ok(()), Err)?;
        if self.room_in_tensor().is_some() {
            return Err(Error::Length);
        }
        self.norm.map_or(Ok(()), NormCheck::finish)?;
        self.output.finish(&self.draft.finish(metrics)?, sink);
        Ok(())
    }

    fn push_values<V: Value>(
        &mut self,
        mut values: &[V],
        sink: &mut dyn FnMut(&[u8]),
    ) -> Result<(), Error> {
        while !values.is_empty() {
            let room = self.room_in_tensor().ok_or(Error::Length)?;
            let encoder = self.draft.encoder(self.tensor, V::DTYPE)?;
            let run;
            (run, values) = values.split_at(values.len().min(room as usize));
            for value in run {
                self.push_bits(&encoder, value.bits(), sink)?;
            }
            self.pushed += run.len() as u32;
        }
        Ok(())
    }

    fn push_bits(
        &mut self,
        encoder: &Encoder,
        bits: u64,
        sink: &mut dyn FnMut(&[u8]),
    ) -> Result<(), Error> {
        let encoded = encoder.encode(bits, self.dither.as_mut().map(Dither::next));
        // A failed report is visible on the wire anyway, so this one bit is public.
        if !bool::from(encoded.finite) {
            return Err(Error::NotFinite);
        }
        *self.clipped = self.clipped.wrapping_add(encoded.clipped.unwrap_u8().into());
        if let Some(norm) = &mut self.norm {
            norm.add(encoded.word as u32);
        }
        self.output.push(encoded.word, sink);
        Ok(())
    }

    /// Moves past complete tensors, and says how many values the next one lacks.
    fn room_in_tensor(&mut self) -> Option<u32> {
        loop {
            match self.draft.layout().spans().get(self.tensor)?.len - self.pushed {
                0 => (self.tensor, self.pushed) = (self.tensor + 1, 0),
                room => return Some(room),
            }
        }
    }
}

/// Gathers words into a block, and lets none leave unmasked.
struct Output {
    ring: Ring,
    seeds: Vec<Seed, MAX_PARTIES>,
    block: Zeroizing<[u8; BLOCK]>,
    filled: usize,
    index: u32,
    segments: SegmentWriter,
}

impl Output {
    fn push(&mut self, word: u64, sink: &mut dyn FnMut(&[u8])) {
        let size = self.ring.bytes();
        self.block[self.filled..][..size].copy_from_slice(&word.to_le_bytes()[..size]);
        self.filled += size;
        if self.filled == BLOCK {
            self.mask();
            self.flush(sink);
        }
    }

    fn finish(&mut self, trailer: &[u8], sink: &mut dyn FnMut(&[u8])) {
        self.mask();
        for &byte in trailer {
            if self.filled == BLOCK {
                self.flush(sink);
            }
            self.block[self.filled] = byte;
            self.filled += 1;
        }
        self.flush(sink);
        self.segments.end_segment(sink);
    }

    fn mask(&mut self) {
        for seed in &self.seeds {
            seed.add_mask(self.ring, self.index, &mut self.block[..self.filled]);
        }
        self.index += 1;
    }

    fn flush(&mut self, sink: &mut dyn FnMut(&[u8])) {
        self.segments.write(&self.block[..self.filled], sink);
        self.filled = 0;
    }
}

/// The random words of stochastic rounding, in order.
struct Dither {
    seed: Seed,
    block: Zeroizing<[u8; BLOCK]>,
    drawn: u32,
}

impl Dither {
    fn new(seed: Seed) -> Self {
        Self { seed, block: Zeroizing::new([0; BLOCK]), drawn: 0 }
    }

    fn next(&mut self) -> u32 {
        let word = self.drawn as usize % 16;
        if word == 0 {
            self.seed.write_block(self.drawn / 16, &mut self.block);
        }
        self.drawn += 1;
        u32::from_le_bytes(self.block.as_chunks().0[word])
    }
}
