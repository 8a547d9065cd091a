//! The streaming report: values in, bytes out, in constant memory.

use zeroize::Zeroizing;

use super::narrow::Narrow;
use super::output::Output;
use super::{Draft, MetricValues, NormCheck, Peak, Squares};
use crate::dtype::{DType, Float, Value};
use crate::encode::{Parts, Rounding, Scale};
use crate::layout::Role;
use crate::mask::{Block, Seed};
use crate::ring::Ring;
use crate::task::Scales;
use crate::{Error, SELF_SCALING, ct, float};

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

    /// The tensor being pushed, and how many of its values have been.
    tensor: usize,
    pushed: u32,
    clipped: Zeroizing<u32>,
    pub(super) measured: u32,
    /// Of the current section. A build with fixed scales has no room for it.
    peak: [Peak; SELF_SCALING as usize],
    pub(super) squares: Squares,
    norm: NormCheck,
    pub(super) draft: Draft<'a>,

    dither: Dither,
    pub(super) output: Output,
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
    ///
    /// In format 2, a value that is not finite but just as in `base` is sent as 0, and the model keeps it.
    pub fn push_difference<F: Float>(
        &mut self,
        values: &[F],
        base: &[F],
        sink: &mut dyn FnMut(&[u8]),
    ) -> Result<(), Error> {
        let passes = !self.draft.contents.has_scalars();
        let subtract = |pair: (&F, &F)| difference(pair, passes);
        // The model would not take a finite value in place of one that is not.
        let keep = |pair @ (a, b): (&F, &F)| match passes {
            true => {
                unless_constant(ct::select_wide(is_finite::<F>(b.bits()), a.bits(), b.bits()), pair)
            }
            false => *a,
        };
        self.push_pairs(values, base, &mut |report, role, values, base| match role {
            Role::Trained => report.push_each(values.iter().zip(base).map(subtract), sink),
            Role::Buffer if SELF_SCALING => {
                report.push_each(values.iter().zip(base).map(keep), sink)
            }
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

    /// How many values were clipped to a stated bound so far. This is secret, but may be sent as a metric.
    pub fn clipped(&self) -> u32 {
        *self.clipped
    }

    /// Sends the weight, the metrics and the admission tags. Give every metric that the device has, in any
    /// order: only those that the task or the evaluation names are sent.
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
            let span = self.draft.contents.span(self.tensor);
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
            let run;
            (run, values) = values.split_at(values.len().min(room as usize));
            self.push_run(run, sink)?;
        }
        Ok(())
    }

    /// Takes values that the current section has room for.
    #[cfg_attr(feature = "self-scaling", inline(never))]
    #[cfg_attr(not(feature = "self-scaling"), inline(always))]
    fn push_run<V: Value>(
        &mut self,
        mut run: &[V],
        sink: &mut dyn FnMut(&[u8]),
    ) -> Result<(), Error> {
        let section = self.draft.section(self.tensor, V::DTYPE)?;
        let scale = self.draft.scale::<V>(&section);
        let narrow = Narrow::new::<V>(&scale, &section, &self.draft);
        let (mut peak, before, is_bounded) = (0, *self.clipped, self.draft.norm_bound() != 0);
        self.pushed += run.len() as u32;
        while !run.is_empty() {
            let now;
            (now, run) = run.split_at(run.len().min(self.output.room()));
            let [clipped, infinite] = match &narrow {
                Some(narrow) => narrow.encode(now, self.output.free_words(), &mut peak),
                None => self.encode(&scale, now, &mut peak),
            };
            *self.clipped = self.clipped.wrapping_add(clipped);
            // A failed report is visible on the wire anyway, so this one bit is public.
            if ct::declassify(infinite) {
                return Err(Error::NotFinite);
            }
            if section.role == Role::Trained {
                self.output.mark_trained(now.len());
            }
            self.output.advance(
                now.len(),
                is_bounded.then_some(&mut self.norm),
                &mut self.dither.block,
                sink,
            );
        }
        match section.scales.zip(self.peak.first_mut()) {
            None => return Ok(()),
            Some((Scales::Stated, own)) => own.observe_clipping(self.clipped.wrapping_sub(before)),
            Some((Scales::Following, own)) => {
                *self.clipped = before;
                own.observe(V::DTYPE, peak);
            }
        }
        if self.pushed == section.len {
            self.close_sections(sink);
        }
        Ok(())
    }

    /// In format 2, sends the tallies of the sections that are complete, and turns to the next one's ring.
    #[inline(never)]
    fn close_sections(&mut self, sink: &mut dyn FnMut(&[u8])) {
        while let Some((section, peak)) =
            self.draft.contents.section(self.tensor).zip(self.peak.first_mut())
        {
            self.output.turn_to(section.ring, &mut self.dither.block, sink);
            if self.pushed != section.len {
                return;
            }
            let tallies = self.draft.tallies(&section, peak);
            tallies
                .iter()
                .take(section.tallies())
                .for_each(|&word| self.output.put(word, &mut self.dither.block, sink));
            (self.tensor, self.pushed, *peak) = (self.tensor + 1, 0, Peak::default());
        }
    }

    /// In format 2, ends the vector with the metrics and the weight.
    #[inline(never)]
    fn push_metrics(
        &mut self,
        value: MetricValues<'_>,
        sink: &mut dyn FnMut(&[u8]),
    ) -> Result<(), Error> {
        for metric in self.draft.contents.metrics() {
            self.push_run(&[value(metric.name).ok_or(Error::MetricCount)?], sink)?;
        }
        if self.draft.contents.ends_in_weight() {
            self.output.turn_to(Ring::Z64, &mut self.dither.block, sink);
            self.output.put(self.draft.weight, &mut self.dither.block, sink);
        }
        Ok(())
    }

    /// Returns how many values were clipped, and the mask of whether any is not finite.
    fn encode<V: Value>(&mut self, scale: &Scale, values: &[V], peak: &mut u64) -> [u32; 2] {
        let (mut count, mut any_infinite) = (0u32, 0);

        for (index, &value) in values.iter().enumerate() {
            let is_stochastic = self.draft.task().fields().rounding == Rounding::Stochastic;
            let dither = is_stochastic.then(|| self.dither.next());
            let (word, [clipped, infinite]) = scale.encode(value, self.draft.weight, dither);
            if !self.draft.contents.has_scalars() {
                let magnitude = Parts::of(V::DTYPE, value.bits()).magnitude;
                *peak = ct::select_wide(ct::less(*peak, magnitude), magnitude, *peak);
            }
            self.output.set(index, word);
            count = count.wrapping_sub(clipped);
            any_infinite |= infinite;
        }
        [count, any_infinite]
    }

    /// Fails the report unless the next value is the first of tensor number `index`, and that has `len` values.
    /// Call it before each tensor, so that none can land in another's place.
    pub fn expect(&mut self, index: usize, len: usize) -> Result<(), Error> {
        let has_room = self.room_in_tensor().is_some();
        let own = self.draft.contents.span(index).map(|span| span.len as usize);
        let is_next = (self.tensor, self.pushed, has_room) == (index, 0, true);
        if own != Some(len) || !(is_next || len == 0) {
            self.failure.get_or_insert(Error::Tensor);
        }
        self.failure.map_or(Ok(()), Err)
    }

    pub(super) fn has_pushed(&self) -> bool {
        (self.tensor, self.pushed) != (0, 0)
    }

    /// Moves past complete tensors, and says how many values the next one lacks.
    fn room_in_tensor(&mut self) -> Option<u32> {
        loop {
            match self.draft.contents.span(self.tensor)?.len - self.pushed {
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
            peak: Default::default(),
            output: Output::new(&draft),

            dither: Dither { drawn: 0, seed: Seed([0; _]), block: Block::default() },
            draft,
        }
    }

    /// Writes the header.
    #[inline(always)]
    pub fn start(&mut self, sink: &mut dyn FnMut(&[u8])) {
        if self.output.has_started() {
            return;
        }
        self.draft.write_rounding_seed(&mut self.dither.seed);
        self.output.start(&self.draft, sink);
        if !self.draft.contents.has_scalars() {
            self.close_sections(sink);
        }
        self.failure = None;
    }

    /// Writes the rest.
    #[inline(always)]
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
        if !self.draft.contents.has_scalars() {
            self.push_metrics(metrics, sink)?;
        }
        self.output.end_vector(&mut self.dither.block, sink);
        let scratch = (&mut self.dither.seed, &mut self.dither.block);
        self.draft
            .trailer_in::<true>(scratch, metrics, &mut |bytes| self.output.append(bytes, sink))?;
        self.output.flush(true, sink);
        Ok(())
    }
}

/// `passes` says whether a constant of the model that is not finite becomes 0.
#[inline(always)]
pub(super) fn difference<F: Float>(pair @ (a, b): (&F, &F), passes: bool) -> F {
    if F::DTYPE == DType::F32 {
        let (a, b) = (a.bits() as u32, b.bits() as u32);
        // Whether finite or not, equal values then give 0.
        let kept = if SELF_SCALING && passes { ct::nonzero(a ^ b) } else { u32::MAX };
        return F::with_bits((float::subtract_f32(a, b) & kept).into());
    }
    let bits = float::subtract(F::DTYPE, a.bits(), b.bits());
    if SELF_SCALING && passes { unless_constant(bits, pair) } else { F::with_bits(bits) }
}

#[inline(always)]
fn unless_constant<F: Float>(bits: u64, (a, b): (&F, &F)) -> F {
    F::with_bits(bits & ct::widen(is_finite::<F>(bits) | ct::nonzero_wide(a.bits() ^ b.bits())))
}

#[inline(always)]
fn is_finite<F: Float>(bits: u64) -> u32 {
    ct::less(bits & !F::DTYPE.sign_bit(), F::DTYPE.max_finite() + 1)
}

pub(super) fn dequantize(scale: f32, value: i8, zero_point: i8) -> f32 {
    f32::from_bits(float::multiply(scale.to_bits(), i32::from(value) - i32::from(zero_point)))
}

/// The random words of stochastic rounding, in order.
struct Dither {
    seed: Seed,
    /// A compact report rounds to the nearest, and gathers its bytes here.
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
