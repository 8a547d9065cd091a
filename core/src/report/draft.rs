//! Everything about a report but its vector. The streaming [`Report`](super::Report) and the
//! host's bulk kernels both start from it, and so produce the same bytes.

use heapless::Vec;
use rand_core::TryRng;
use subtle::Choice;
use zeroize::{Zeroize, Zeroizing};

use super::{Binding, Geometry, Header, ReportKeys, SegmentKey, Tag};
use crate::dtype::{DType, Value};
use crate::encode::{Encoder, Rounding, Scale};
use crate::keys::Credentials;
use crate::layout::{Layout, Role};
use crate::mask::Seed;
use crate::ring::Ring;
use crate::round::Round;
use crate::task::{MAX_METRICS, Task};
use crate::wire::Digest;
use crate::{Error, MAX_PARTIES, ct};

const MAX_SCALAR_BYTES: usize = 8 * (1 + MAX_METRICS);
const MAX_TRAILER: usize = MAX_SCALAR_BYTES + Tag::LEN * (MAX_PARTIES - 1);

/// What the device brings to a report.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct ReportOptions {
    /// The digest of the model that it trained from, as it computed that itself.
    pub model: Digest,
    /// How much its update counts, such as its number of examples. This is secret.
    pub weight: u32,
    /// The payload bytes in a segment: a multiple of 64, up to 1 MiB.
    pub segment_size: u32,
    /// The leader's clock as the device last heard it.
    pub clock: u64,
}

impl ReportOptions {
    /// Weight 1, segments of 4 KiB and clock 0.
    pub fn new(model: Digest) -> Self {
        Self { model, weight: 1, segment_size: 4096, clock: 0 }
    }
}

/// A report with its nonce drawn and its public inputs checked. Its masks hide one vector only,
/// so it cannot be cloned, and finishing consumes it.
pub struct Draft<'a> {
    credentials: &'a Credentials,
    task: &'a Task<'a>,
    layout: Layout<'a>,
    binding: Binding,
    geometry: Geometry,
    round: u32,
    shift: i8,
    clock: u64,
    weight: u32,
}

impl<'a> Draft<'a> {
    /// Checks that the task and the round are meant for this device, and draws the nonce.
    ///
    /// `nonces` must never repeat 16 bytes, also across reboots: a true RNG, or a counter that
    /// is saved before it is returned. A repeat reveals the difference of two updates.
    pub fn new(
        credentials: &'a Credentials,
        task: &'a Task<'a>,
        layout: Layout<'a>,
        round: &Round,
        options: ReportOptions,
        nonces: &mut (impl TryRng + ?Sized),
    ) -> Result<Self, Error> {
        let fields = task.fields();
        if !credentials.aggregators.iter().map(|(key, _)| key).eq(&fields.aggregators) {
            return Err(Error::WrongAggregators);
        }
        task.check_layout(&layout)?;
        // So the round's digest, which binds every key, holds the device's own model digest.
        if options.model != round.model() {
            return Err(Error::WrongModel);
        }
        let bad_weight = match task.has_weights() {
            true => ct::less(fields.max_weight.into(), options.weight.into()),
            false => ct::nonzero(options.weight ^ 1),
        };
        if bad_weight != 0 {
            return Err(Error::Weight);
        }
        let geometry = Geometry::new(task, &layout, options.segment_size)?;
        let mut nonce = [0; 16];
        nonces.try_fill_bytes(&mut nonce).map_err(|_| Error::Nonce)?;
        Ok(Self {
            credentials,
            task,
            layout,
            binding: Binding { task: task.digest(), round: round.digest(), nonce },
            geometry,
            round: round.number(),
            shift: round.shift(),
            clock: options.clock,
            weight: options.weight,
        })
    }

    /// The report's sizes.
    pub fn geometry(&self) -> Geometry {
        self.geometry
    }
}

/// For the host's bulk kernels, and no part of the public API: used wrongly, these reuse a mask
/// or complete a report that should have failed.
#[doc(hidden)]
impl<'a> Draft<'a> {
    /// The report's first bytes.
    pub fn header(&self) -> [u8; Header::LEN] {
        let header = Header {
            task: self.binding.task.prefix(),
            device: self.credentials.id(),
            round: self.round,
            round_digest: self.binding.round.prefix(),
            nonce: self.binding.nonce,
            segment_size: self.geometry.segment,
            clock: self.clock,
        };
        header.tagged(&self.segment_key())
    }

    /// The encoder for tensor number `tensor`, given as values of `dtype`.
    pub fn encoder(&self, tensor: usize, dtype: DType) -> Result<Encoder, Error> {
        let role = self.layout.spans().get(tensor).ok_or(Error::Length)?.role;
        if role == Role::Trained && !dtype.is_float() {
            return Err(Error::TrainedInteger);
        }
        let prescale = self.task.prescale(tensor, role, self.shift).ok_or(Error::Length)?;
        let fields = self.task.fields();
        let scale = Scale::new(dtype, prescale, fields.clip, fields.frac_bits);
        Ok(Encoder::new(scale, self.task.has_weights().then_some(self.weight)))
    }

    /// Under stochastic rounding, the seed whose 32-bit word `i` is the dither of value `i`.
    pub fn rounding_seed(&self) -> Option<Seed> {
        let stochastic = self.task.fields().rounding == Rounding::Stochastic;
        stochastic.then(|| self.binding.rounding_seed(self.credentials))
    }

    /// The seeds whose masks are all added to the vector.
    pub fn vector_seeds(&self) -> Vec<Seed, MAX_PARTIES> {
        self.keys().map(|keys| keys.vector_seed()).collect()
    }

    /// The key that tags the segments.
    pub fn segment_key(&self) -> SegmentKey {
        self.binding.keys(&self.credentials.aggregators[0].1, 0).segment_key()
    }

    /// The payload after the vector. Its admission tags make the report count, so call this only
    /// once the whole vector has proved valid.
    pub fn finish(self, metrics: &[f32]) -> Result<Vec<u8, MAX_TRAILER>, Error> {
        let expected = &self.task.fields().metrics;
        if metrics.len() != expected.len() {
            return Err(Error::MetricCount);
        }
        let mut finite = Choice::from(1);
        let weight = self.task.has_weights().then_some(self.weight.into());
        let words = expected.iter().zip(metrics).map(|(metric, value)| {
            let scale = Scale::new(DType::F32, 0, metric.bound, Task::metric_frac_bits(metric));
            let encoded = Encoder::new(scale, None).encode(value.bits(), None);
            finite &= encoded.finite;
            encoded.word
        });
        let mut scalars = Zeroizing::new([0; MAX_SCALAR_BYTES]);
        for (slot, word) in
            scalars.as_chunks_mut().0.iter_mut().zip(weight.into_iter().chain(words))
        {
            *slot = word.to_le_bytes();
        }
        if !bool::from(finite) {
            return Err(Error::NotFinite);
        }
        let scalars = &mut scalars[..self.geometry.scalars];
        self.keys().for_each(|keys| keys.scalar_seed().add_mask(Ring::Z64, 0, scalars));
        let tags = self.keys().skip(1).flat_map(|keys| keys.admission_tag().0);
        Ok(scalars.iter().copied().chain(tags).collect())
    }

    pub(super) fn task(&self) -> &'a Task<'a> {
        self.task
    }

    pub(super) fn layout(&self) -> Layout<'a> {
        self.layout
    }

    fn keys(&self) -> impl Iterator<Item = ReportKeys<'_>> {
        let pairs = self.credentials.aggregators.iter().zip(0..);
        pairs.map(|((_, pair), index)| self.binding.keys(pair, index))
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        self.weight.zeroize();
    }
}
