//! The streaming report: values in, bytes out, in constant memory.

use zeroize::Zeroizing;

use super::narrow::Narrow;
use super::output::Output;
use super::{Draft, MetricValues, NormCheck, Squares};
use crate::dtype::{Float, Value};
use crate::encode::Scale;
use crate::layout::Role;
use crate::mask::{Block, Seed};
use crate::{Error, ct, float};

/// How many values are worked out at a time, for a push that takes no values as they are.
const BATCH: usize = 16;

/// Pushes a run of values and their base, all of one role.
type PushPairs<'p, 'a, V> =
    &'p mut dyn FnMut(&mut Report<'a>, Role, &[V], &[V]) -> Result<(), Error>;

/// What 8-bit values stand for: `scale * (value - zero_point)`, worked out in `f32`.
#[derive(Clone, Copy)]
#[allow(missing_docs, reason = "the formula says it")]
pub struct Quantization {
    pub scale: f32,
    pub zero_point: i8,
}

/// A report on its way out. It only goes forward, since encoding a value twice would reuse its
/// mask: a transport that resends must keep the bytes, and after a reboot a new report begins.
///
/// Each call hands its bytes to a `sink`, in order and at most 64
/// at a time. After any error the report has failed for good, and no aggregator can count it.
#[repr(C)] // See `Output`.
pub struct Report<'a> {
    pub(super) failure: Option<Error>,
    stochastic: bool,
    /// The tensor being pushed, and how many of its values have been.
    tensor: usize,
    pushed: u32,
    clipped: Zeroizing<u32>,
    pub(super) measured: u32,
    pub(super) squares: Squares,
    norm: NormCheck,
    pub(super) draft: Draft<'a>,
    dither: Dither,
    output: Output,
}

impl<'a> Report<'a> {
    /// Sends the header.
    pub fn begin(draft: Draft<'a>, sink: &mut dyn FnMut(&[u8])) -> Self {
        let mut report = Self::unstarted(draft);
        report.start(sink);
        report
    }

    /// Sends the next values in the layout's order. A slice may have any length, and may run
    /// from one tensor into the next.
    #[inline(never)]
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

    /// Sends `values - base`, as IEEE 754 rounds it, without room for the differences. Where they
    /// reach a buffer, it sends the `values` themselves.
    pub fn push_difference<F: Float>(
        &mut self,
        values: &[F],
        base: &[F],
        sink: &mut dyn FnMut(&[u8]),
    ) -> Result<(), Error> {
        let subtract =
            |(a, b): (&F, &F)| F::with_bits(float::subtract(F::DTYPE, a.bits(), b.bits()));
        self.push_pairs(values, base, &mut |report, role, values, base| match role {
            Role::Trained => report.push_each(values.iter().zip(base).map(subtract), sink),
            Role::Buffer => report.push(values, sink),
        })
    }

    /// Sends what 8-bit `values` stand for.
    pub fn push_quantized(
        &mut self,
        values: &[i8],
        Quantization { scale, zero_point }: Quantization,
        sink: &mut dyn FnMut(&[u8]),
    ) -> Result<(), Error> {
        self.push_each(values.iter().map(|&value| dequantize(scale, value, zero_point)), sink)
    }

    /// Sends `scale * (values - base)`, for two arrays of trained values that are quantized alike.
    pub fn push_quantized_difference(
        &mut self,
        values: &[i8],
        base: &[i8],
        scale: f32,
        sink: &mut dyn FnMut(&[u8]),
    ) -> Result<(), Error> {
        let subtract = |(&a, &b): (&i8, &i8)| dequantize(scale, a, b);
        self.push_pairs(values, base, &mut |report, role, values, base| match role {
            Role::Trained => report.push_each(values.iter().zip(base).map(subtract), sink),
            Role::Buffer => Err(Error::BufferDifference),
        })
    }

    /// How many values were clipped so far. This is secret, but may be sent as a metric.
    pub fn clipped(&self) -> u32 {
        *self.clipped
    }

    /// Sends the weight, the metrics and the admission tags. Give every metric that the device has, in any
    /// order: only those that the task names are sent.
    pub fn finish(
        mut self,
        metrics: &[(&str, f32)],
        sink: &mut dyn FnMut(&[u8]),
    ) -> Result<(), Error> {
        let value = &mut |wanted: &[u8]| {
            metrics.iter().find(|(name, _)| name.as_bytes() == wanted).map(|&(_, value)| value)
        };
        self.finish_in_place(value, sink)
    }

    /// Cuts both arrays at the ends of the tensors.
    fn push_pairs<V>(
        &mut self,
        mut values: &[V],
        mut base: &[V],
        push: PushPairs<'_, 'a, V>,
    ) -> Result<(), Error> {
        if values.len() != base.len() {
            self.failure.get_or_insert(Error::Length);
        }
        while self.failure.is_none() && !values.is_empty() {
            let len = values.len().min(self.room_in_tensor().unwrap_or(0) as usize);
            let span = self.draft.spans().get(self.tensor);
            self.failure = match (span, values.split_off(..len), base.split_off(..len)) {
                (Some(span), Some(values), Some(base)) => push(self, span.role, values, base).err(),
                _ => Some(Error::Length),
            };
        }
        self.failure.map_or(Ok(()), Err)
    }

    fn push_each<F: Float>(
        &mut self,
        mut values: impl Iterator<Item = F>,
        sink: &mut dyn FnMut(&[u8]),
    ) -> Result<(), Error> {
        let mut batch = Zeroizing::new([F::default(); BATCH]);
        loop {
            let len = batch.iter_mut().zip(&mut values).map(|(slot, value)| *slot = value).count();
            self.push(&batch[..len.min(BATCH)], sink)?;
            if len < BATCH {
                return Ok(());
            }
        }
    }

    fn push_values<V: Value>(
        &mut self,
        mut values: &[V],
        sink: &mut dyn FnMut(&[u8]),
    ) -> Result<(), Error> {
        while !values.is_empty() {
            let room = self.room_in_tensor().ok_or(Error::Length)?;
            let prescale = self.draft.prescale(self.tensor, V::DTYPE)?;
            let scale = Scale::of::<V>(prescale, self.draft.clip, self.draft.frac_bits);
            let narrow = Narrow::new::<V>(&scale, &self.draft);
            let mut run;
            (run, values) = values.split_at(values.len().min(room as usize));
            self.pushed += run.len() as u32;
            while !run.is_empty() {
                let now;
                (now, run) = run.split_at(run.len().min(self.output.room()));
                let [clipped, infinite] = match &narrow {
                    Some(narrow) => narrow.encode(now, self.output.free_words()),
                    None => self.encode(&scale, now),
                };
                *self.clipped = self.clipped.wrapping_add(clipped);
                // A failed report is visible on the wire anyway, so this one bit is public.
                if ct::declassify(infinite) {
                    return Err(Error::NotFinite);
                }
                let norm = (self.draft.norm_bound() != 0).then_some(&mut self.norm);
                self.output.advance(now.len(), norm, sink);
            }
        }
        Ok(())
    }

    /// Returns how many values were clipped, and the mask of whether any is not finite.
    fn encode<V: Value>(&mut self, scale: &Scale, values: &[V]) -> [u32; 2] {
        let (mut count, mut any_infinite) = (0u32, 0);
        for (index, &value) in values.iter().enumerate() {
            let dither = self.stochastic.then(|| self.dither.next());
            let (word, [clipped, infinite]) = scale.encode(value, self.draft.weight, dither);
            self.output.set(index, word);
            count = count.wrapping_sub(clipped);
            any_infinite |= infinite;
        }
        [count, any_infinite]
    }

    pub(super) fn has_pushed(&self) -> bool {
        (self.tensor, self.pushed) != (0, 0)
    }

    /// Moves past complete tensors, and says how many values the next one lacks.
    fn room_in_tensor(&mut self) -> Option<u32> {
        loop {
            match self.draft.spans().get(self.tensor)?.len - self.pushed {
                0 => (self.tensor, self.pushed) = (self.tensor + 1, 0),
                room => return Some(room),
            }
        }
    }
}

/// [`begin`](Self::begin) and [`finish`](Self::finish) without a move, which would put a second copy
/// of the report on a microcontroller's stack.
impl<'a> Report<'a> {
    /// A report that refuses everything until it is [started](Self::start).
    #[inline(always)]
    pub fn unstarted(draft: Draft<'a>) -> Self {
        Self {
            tensor: 0,
            pushed: 0,
            measured: 0,
            squares: Squares::default(),
            clipped: Zeroizing::new(0),
            failure: Some(Error::Ended),
            norm: NormCheck::default(),
            output: Output::new(&draft),
            stochastic: false,
            dither: Dither { drawn: 0, seed: Seed([0; _]), block: Block::default() },
            draft,
        }
    }

    /// Writes the header.
    pub fn start(&mut self, sink: &mut dyn FnMut(&[u8])) {
        if self.output.has_started() {
            return;
        }
        self.stochastic = self.draft.write_rounding_seed(&mut self.dither.seed);
        self.output.start(&self.draft, sink);
        self.failure = None;
    }

    /// Writes the rest.
    pub fn finish_in_place(
        &mut self,
        metrics: MetricValues<'_>,
        sink: &mut dyn FnMut(&[u8]),
    ) -> Result<(), Error> {
        self.failure.map_or(Ok(()), Err)?;
        self.failure = Some(Error::Ended);
        if self.room_in_tensor().is_some() {
            return Err(Error::Length);
        }
        self.norm.finish(self.draft.norm_bound())?;
        self.output.mask();
        let scratch = (&mut self.dither.seed, &mut self.dither.block);
        self.draft
            .trailer_in::<true>(scratch, metrics, &mut |bytes| self.output.append(bytes, sink))?;
        self.output.flush(true, sink);
        Ok(())
    }
}

pub(super) fn dequantize(scale: f32, value: i8, zero_point: i8) -> f32 {
    f32::from_bits(float::multiply(scale.to_bits(), i32::from(value) - i32::from(zero_point)))
}

/// The random words of stochastic rounding, in order.
struct Dither {
    seed: Seed,
    block: Block,
    drawn: u32,
}

impl Dither {
    fn next(&mut self) -> u32 {
        let word = self.drawn as usize % 16;
        if word == 0 {
            self.seed.write_block(self.drawn / 16, &mut self.block);
        }
        self.drawn += 1;
        u32::from_le_bytes(self.block.bytes().as_chunks().0[word])
    }
}
