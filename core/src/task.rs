//! The task: one public, immutable message that fixes who aggregates what, and how precisely.

use serde::{Deserialize, Serialize};

use crate::encode::Rounding;
use crate::keys::PublicKey;
use crate::layout::{Layout, Role};
use crate::mask::Cipher;
use crate::ring::Ring;
use crate::wire::{self, Digest, Reader};
use crate::{Bound, Error, SELF_SCALING, ct, share};

/// The most metrics in a task.
pub const MAX_METRICS: usize = 16;

/// A clipped value at the greatest weight must span at least this many ring units: 4 bits.
const MIN_CLIP_UNITS: u64 = 16;

/// Keeps a prescale and a round's shift inside 16 bits, and still spans every `f64`.
pub const MAX_PRESCALE: u16 = 4096;

/// Twice a norm bound is at most 1/125 of the modulus, as a check on shares requires.
const MAX_NORM_BOUND: u32 = u32::MAX / 250;

/// The [bits](Task::bits) that a report may have for each trained value. The last are whole words.
pub const BITS: core::ops::RangeInclusive<u8> = 4..=32;

/// How updates are hidden.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Scheme {
    /// As additive shares, one for each aggregator.
    Shares,
    /// Under the collector's Paillier key, for one aggregator. Only the host library reports so.
    Paillier,
}

/// What a device sends for the trained tensors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum UpdateKind {
    /// Its trained values minus the round's.
    #[default]
    Delta,
    /// Its trained values.
    Weights,
    /// The gradient of its loss.
    Gradient,
}

/// In format 2, how a tensor is kept within the ring. Buffers and metrics always follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scales {
    /// It is clipped to the task's bound, and the collector learns by how many devices.
    Stated,
    /// Its scale follows its values from round to round, and a round in which it does not fit is repeated.
    Following,
}

/// A number that devices report beside their update, such as their loss.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Metric<'a> {
    /// 1 to 32 bytes of text.
    pub name: &'a [u8],
    /// Larger magnitudes are clipped to this.
    pub bound: Bound,
}

/// A task's fields, in their order on the wire. [`Task::parse`] checks them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct TaskFields<'a> {
    /// Random, so that two tasks never share a digest or a key.
    pub salt: &'a [u8; 16],
    /// How updates are hidden.
    pub scheme: Scheme,
    /// The aggregators' keys. The first is the leader's.
    pub aggregators: &'a [PublicKey],
    /// The key to which the aggregators seal their shares.
    pub collector: &'a PublicKey,
    /// The layout's digest.
    pub layout: &'a Digest,
    /// What an update is.
    pub update: UpdateKind,
    /// Where the sum is taken.
    pub ring: Ring,
    /// After its prescale, the value 1 is `2^frac_bits` ring units. May be negative.
    #[serde(with = "postcard::fixint::le")]
    pub frac_bits: i16,
    /// After its prescale, a larger magnitude is clipped to this.
    pub clip: Bound,
    /// How values are rounded to ring units.
    pub rounding: Rounding,
    /// No sum over fewer devices is released.
    #[serde(with = "postcard::fixint::le")]
    pub min_devices: u32,
    /// The ring has room for this many devices in a round.
    #[serde(with = "postcard::fixint::le")]
    pub max_devices: u32,
    /// The greatest weight of a report; 0 in a task without weights.
    #[serde(with = "postcard::fixint::le")]
    pub max_weight: u32,
    /// The greatest Euclidean norm of an update, in ring units; 0 for no bound.
    #[serde(with = "postcard::fixint::le")]
    pub norm_bound: u32,
    /// What devices report beside their update: each [`Metric`] in postcard.
    pub metrics: &'a [u8],
    /// For each tensor, and in format 2 then for each metric, a little-endian `i16`: the power of two that
    /// multiplies it first.
    pub prescales: &'a [u8],
    /// Fields from later versions.
    pub extensions: &'a [u8],
}

impl<'a> TaskFields<'a> {
    fn read(reader: &mut Reader<'a>) -> Self {
        Self {
            salt: reader.borrow(),
            scheme: if reader.flag() { Scheme::Paillier } else { Scheme::Shares },
            aggregators: bytemuck::try_cast_slice(reader.list(32)).unwrap_or_default(),
            collector: reader.borrow(),
            layout: reader.borrow(),
            update: reader.choice(&[UpdateKind::Delta, UpdateKind::Weights, UpdateKind::Gradient]),
            ring: reader.choice(&Ring::ALL),
            frac_bits: reader.int(2) as i16,
            clip: reader.bound(),
            rounding: if reader.flag() { Rounding::Stochastic } else { Rounding::Nearest },
            min_devices: reader.int(4),
            max_devices: reader.int(4),
            max_weight: reader.int(4),
            norm_bound: reader.int(4),
            metrics: reader.list(1),
            prescales: reader.list(1),
            extensions: reader.list(1),
        }
    }

    /// The ring units that the sum has room for from each device.
    pub fn room_per_device(&self) -> u64 {
        self.ring.max_magnitude() / u64::from(self.max_devices.max(1))
    }

    /// The greatest magnitude of a word in one report.
    #[inline(always)]
    pub fn clip_units(&self) -> u64 {
        self.clip.ring_units(self.max_weight.max(1), self.frac_bits)
    }

    /// The greatest `norm_bound` that the ring has room for, at twice the bound for each device.
    pub fn max_norm_bound(&self) -> u32 {
        (self.room_per_device() / 2).min(MAX_NORM_BOUND.into()) as u32
    }

    fn prescales(&self) -> &'a [[u8; 2]] {
        self.prescales.as_chunks().0
    }

    /// Whether the ring has room for `units` from each device. A device is spared the division.
    #[inline(never)]
    fn has_room_for(&self, units: u64) -> bool {
        let [low, high] = ct::halves(units);
        let low = u64::from(low) * u64::from(self.max_devices);
        let high = u64::from(high) * u64::from(self.max_devices) + (low >> 32);
        match self.ring {
            Ring::Z64 => high >> 31 == 0,
            narrow => high == 0 && low as u32 >> (narrow.bits() - 1) == 0,
        }
    }

    /// Returns the number of metrics, and the scales of the trained tensors.
    #[inline(never)]
    fn check(&self, dropped: &mut Dropped) -> Result<(u8, Option<Scales>), Error> {
        let mut found = [None; 2];
        wire::find_extensions(self.extensions, &mut found)?;
        let [scaling, compact] = if SELF_SCALING { found } else { [None; 2] };
        let scales = match scaling {
            None => None,
            Some([0]) => Some(Scales::Stated),
            Some([1]) => Some(Scales::Following),
            Some(_) => return Err(Error::Malformed),
        };
        let can_drop = self.ring == Ring::Z32 && self.rounding == Rounding::Nearest;
        match compact {
            None => (),
            Some(&[bits @ 4..32]) if can_drop => *dropped = [32 - bits; _],
            Some(_) => return Err(Error::Malformed),
        }
        match self.scheme {
            Scheme::Shares => share::check_parties(self.aggregators.len())?,
            Scheme::Paillier => require(self.aggregators.len() == 1, Error::Parties)?,
        }
        let mut keys = self.aggregators;
        while let [key, later @ ..] = keys {
            require(key != self.collector && !later.contains(key), Error::RepeatedKey)?;
            keys = later;
        }
        require((1..=self.max_devices).contains(&self.min_devices), Error::DeviceLimits)?;
        let metrics = check_metrics(self.metrics)?;
        require(prescales_are_valid(self.prescales), Error::Malformed)?;

        let clip_units = self.clip_units();
        require(self.has_room_for(clip_units), Error::Overflow)?;
        require(clip_units >= MIN_CLIP_UNITS, Error::Precision)?;

        if self.norm_bound != 0 {
            let suits = self.ring == Ring::Z32
                && self.update != UpdateKind::Weights
                && self.max_weight == 0
                && scales.is_none()
                && self.prescales().iter().all(|one| Some(one) == self.prescales().first());
            require(suits, Error::NormBoundTask)?;
            let fits = self.has_room_for(2 * u64::from(self.norm_bound));
            require(fits && self.norm_bound <= MAX_NORM_BOUND, Error::Overflow)?;
        }
        Ok((metrics, scales))
    }
}

#[inline(always)]
pub(crate) fn prescales_are_valid(bytes: &[u8]) -> bool {
    let (prescales, rest) = bytes.as_chunks();
    rest.is_empty()
        && prescales.iter().all(|&one| i16::from_le_bytes(one).unsigned_abs() <= MAX_PRESCALE)
}

/// Returns their number.
#[cfg_attr(not(feature = "self-scaling"), inline(always))]
pub(crate) fn check_metrics(bytes: &[u8]) -> Result<u8, Error> {
    let (mut metrics, mut count) = (Metrics(Reader::new(bytes)), 0);
    while let Some(Metric { name, .. }) = metrics.next() {
        let repeated = Metrics(metrics.0.clone()).any(|later| later.name == name);
        count += 1;
        let valid = (1..=32).contains(&name.len()) && usize::from(count) <= MAX_METRICS;
        require(valid && !repeated, Error::Metrics)?;
    }
    metrics.0.end().map(|()| count)
}

pub(crate) struct Metrics<'a>(pub Reader<'a>);

impl<'a> Iterator for Metrics<'a> {
    type Item = Metric<'a>;

    #[inline(never)]
    fn next(&mut self) -> Option<Metric<'a>> {
        (!self.0.is_empty()).then(|| Metric { name: self.0.list(1), bound: self.0.bound() })
    }
}

/// The bits that a report leaves out of a trained value. A build with fixed scales has no room for them.
type Dropped = [u8; SELF_SCALING as usize];

/// A task that has passed every check: above all, no sum of honest reports can wrap its ring.
#[derive(Clone, Copy, Debug)]
pub struct Task<'a> {
    fields: TaskFields<'a>,
    pub(crate) digest: Digest,
    metrics: u8,
    scales: Option<Scales>,
    dropped: Dropped,
}

impl<'a> Task<'a> {
    /// Reads, checks and hashes a task.
    #[inline(always)]
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        Self::read(bytes, &Digest::of(bytes))
    }

    /// Out of line, so that its stack does not add to that of hashing.
    #[inline(never)]
    fn read(bytes: &'a [u8], digest: &Digest) -> Result<Self, Error> {
        let mut reader = Reader::message(bytes)?;
        let mut task = Self {
            fields: TaskFields::read(&mut reader),
            digest: *digest,
            metrics: 0,
            scales: None,
            dropped: [0; _],
        };
        reader.end()?;
        (task.metrics, task.scales) = task.fields.check(&mut task.dropped)?;
        Ok(task)
    }

    /// Its fields.
    pub fn fields(&self) -> &TaskFields<'a> {
        &self.fields
    }

    /// The SHA-256 of its bytes.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// What devices report beside their update, in order.
    pub fn metrics(&self) -> impl Iterator<Item = Metric<'a>> + use<'a> {
        Metrics(Reader::new(self.fields.metrics))
    }

    /// Those of its trained tensors; `None` in format 1, where all scales are fixed.
    #[inline(always)]
    pub fn scales(&self) -> Option<Scales> {
        self.scales.filter(|_| SELF_SCALING)
    }

    /// How many bits of each trained value's masked word a report has, if it is *compact* and has only the top ones.
    pub fn bits(&self) -> Option<u32> {
        Some(32 - self.dropped()).filter(|&bits| bits != 32)
    }

    #[inline(always)]
    pub(crate) fn dropped(&self) -> u32 {
        self.dropped.first().map_or(0, |&dropped| dropped.into())
    }

    /// Whether its reports may be masked with `cipher`.
    pub fn allows(&self, cipher: Cipher) -> bool {
        cipher == Cipher::ChaCha20
            || (self.scales().is_some() && self.fields.scheme == Scheme::Shares)
    }

    /// Checks that the task is for `layout`.
    pub fn check_layout(&self, layout: &Layout<'_>) -> Result<(), Error> {
        let (fields, spans) = (&self.fields, layout.spans());
        let parts = spans.len() + self.scales().map_or(0, |_| self.metrics.into());
        let same = fields.layout == layout.digest() && fields.prescales().len() == parts;
        require(same, Error::WrongLayout)?;
        let all_trained = spans.iter().all(|span| span.role == Role::Trained);
        require(fields.norm_bound == 0 || all_trained, Error::NormBoundTask)?;
        self.check_norm_bound(layout.values())
    }

    /// Rounding can add sqrt(values) units to a norm, and must leave the update half of it.
    #[inline(always)]
    pub(crate) fn check_norm_bound(&self, values: u32) -> Result<(), Error> {
        let bound = u64::from(self.fields.norm_bound);
        require(bound == 0 || bound * bound > 4 * u64::from(values), Error::NormBoundSize)
    }

    /// The power of two that multiplies tensor `index` before clipping, in a round with `shift`.
    pub fn prescale(&self, index: usize, role: Role, shift: i8) -> Option<i16> {
        let prescale = i16::from_le_bytes(*self.fields.prescales().get(index)?);
        Some(match role {
            Role::Trained => prescale + i16::from(shift),
            Role::Buffer => prescale,
        })
    }

    /// Whether values with `weight` in all keep 4 bits. A round of light devices only may not.
    pub fn is_precise_at(&self, weight: u64) -> bool {
        let weight = weight.try_into().unwrap_or(u32::MAX);
        self.fields.clip.ring_units(weight, self.fields.frac_bits) >= MIN_CLIP_UNITS
    }

    /// Whether reports carry a weight.
    pub fn has_weights(&self) -> bool {
        self.fields.max_weight != 0
    }

    /// The number of 64-bit words that follow a report's vector in format 1: the weight, then the metrics.
    pub fn scalars(&self) -> usize {
        usize::from(self.has_weights()) + usize::from(self.metrics)
    }

    /// The fractional bits of a metric in format 1: its bound is at least 2^30 units and under 2^31, which
    /// leaves a 64-bit sum room for any number of devices.
    pub fn metric_frac_bits(metric: &Metric<'_>) -> i16 {
        (7 - metric.bound.exponent()) as i16
    }
}

/// The metric by which a training finds its norm bound: 1 if the device has scaled its update down, and else -1.
pub const OVER_BOUND: &str = "over_bound";

fn require(condition: bool, error: Error) -> Result<(), Error> {
    condition.then_some(()).ok_or(error)
}
