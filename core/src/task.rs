//! The task: one public, immutable message that fixes who aggregates what, and how precisely.

use heapless::Vec;
use serde::{Deserialize, Serialize};

use crate::encode::Rounding;
use crate::keys::PublicKey;
use crate::layout::{Layout, Role};
use crate::ring::Ring;
use crate::wire::{self, Digest};
use crate::{Bound, Error, MAX_PARTIES, share};

/// The most metrics in a task.
pub const MAX_METRICS: usize = 16;

/// A clipped value at the greatest weight must span at least this many ring units: 4 bits.
const MIN_CLIP_UNITS: u64 = 16;

/// Keeps a prescale and a round's shift inside 16 bits, and still spans every `f64`.
const MAX_PRESCALE: u16 = 4096;

/// Twice a norm bound is at most 1/125 of the modulus, as a check on shares requires.
const MAX_NORM_BOUND: u32 = u32::MAX / 250;

/// How updates are hidden.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Scheme {
    /// As additive shares, one for each aggregator.
    Shares,
}

/// What a device sends for the trained tensors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum UpdateKind {
    /// Its trained values minus the round's.
    #[default]
    Delta,
    /// Its trained values.
    Weights,
    /// The gradient of its loss.
    Gradient,
}

/// A number that devices report beside their update, such as their loss.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Metric<'a> {
    /// 1 to 32 bytes.
    pub name: &'a str,
    /// Larger magnitudes are clipped to this.
    pub bound: Bound,
}

/// A task's fields, in their order on the wire. [`Task::parse`] checks them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskFields<'a> {
    /// Random, so that two tasks never share a digest or a key.
    pub salt: [u8; 16],
    /// How updates are hidden.
    pub scheme: Scheme,
    /// The aggregators' keys. The first is the leader's.
    pub aggregators: Vec<PublicKey, MAX_PARTIES>,
    /// The key to which the aggregators seal their shares.
    pub collector: PublicKey,
    /// The layout's digest.
    pub layout: Digest,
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
    /// What devices report beside their update.
    #[serde(borrow)]
    pub metrics: Vec<Metric<'a>, MAX_METRICS>,
    /// For each tensor a little-endian `i16`: the power of two that multiplies it first.
    pub prescales: &'a [u8],
    /// Fields from later versions.
    pub extensions: &'a [u8],
}

impl TaskFields<'_> {
    /// The ring units that the sum has room for from each device.
    pub fn room_per_device(&self) -> u64 {
        self.ring.max_magnitude() / u64::from(self.max_devices.max(1))
    }

    /// The greatest `norm_bound` that the ring has room for, at twice the bound for each device.
    pub fn max_norm_bound(&self) -> u32 {
        (self.room_per_device() / 2).min(MAX_NORM_BOUND.into()) as u32
    }

    fn prescales(&self) -> impl ExactSizeIterator<Item = i16> {
        self.prescales.as_chunks().0.iter().map(|&bytes| i16::from_le_bytes(bytes))
    }

    fn check(&self) -> Result<(), Error> {
        wire::check_extensions(self.extensions)?;
        share::check_parties(self.aggregators.len())?;
        let keys = &self.aggregators;
        require(distinct(keys, |key| key) && !keys.contains(&self.collector), Error::RepeatedKey)?;
        require((1..=self.max_devices).contains(&self.min_devices), Error::DeviceLimits)?;
        let named = self.metrics.iter().all(|metric| (1..=32).contains(&metric.name.len()));
        require(named && distinct(&self.metrics, |metric| metric.name), Error::Metrics)?;
        let in_range = self.prescales().all(|prescale| prescale.unsigned_abs() <= MAX_PRESCALE);
        require(in_range && self.prescales.len().is_multiple_of(2), Error::Malformed)?;

        let clip_units = self.clip.ring_units(self.max_weight.max(1), self.frac_bits);
        require(clip_units <= self.room_per_device(), Error::Overflow)?;
        require(clip_units >= MIN_CLIP_UNITS, Error::Precision)?;

        if self.norm_bound != 0 {
            let first = self.prescales().next();
            let suits = self.ring == Ring::Z32
                && self.update != UpdateKind::Weights
                && self.max_weight == 0
                && self.prescales().all(|prescale| Some(prescale) == first);
            require(suits, Error::NormBoundTask)?;
            require(self.norm_bound <= self.max_norm_bound(), Error::Overflow)?;
        }
        Ok(())
    }
}

/// A task that has passed every check: above all, no sum of honest reports can wrap its ring.
#[derive(Clone, Debug)]
pub struct Task<'a> {
    fields: TaskFields<'a>,
    digest: Digest,
}

impl<'a> Task<'a> {
    /// Reads, checks and hashes a task.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let fields: TaskFields<'a> = wire::decode(bytes)?;
        fields.check()?;
        Ok(Self { fields, digest: Digest::of(bytes) })
    }

    /// Its fields.
    pub fn fields(&self) -> &TaskFields<'a> {
        &self.fields
    }

    /// The SHA-256 of its bytes.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// Checks that the task is for `layout`.
    pub fn check_layout(&self, layout: &Layout<'_>) -> Result<(), Error> {
        let (fields, spans) = (&self.fields, layout.spans());
        let same = fields.layout == layout.digest() && fields.prescales().len() == spans.len();
        require(same, Error::WrongLayout)?;
        let all_trained = spans.iter().all(|span| span.role == Role::Trained);
        let bound = u64::from(fields.norm_bound);
        require(bound == 0 || all_trained, Error::NormBoundTask)?;
        // Rounding can add sqrt(values) units to a norm, and must leave the update half of it.
        require(bound == 0 || bound * bound > 4 * u64::from(layout.values()), Error::NormBoundSize)
    }

    /// The power of two that multiplies tensor `index` before clipping, in a round with `shift`.
    pub fn prescale(&self, index: usize, role: Role, shift: i8) -> Option<i16> {
        let prescale = i16::from_le_bytes(*self.fields.prescales.as_chunks().0.get(index)?);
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

    /// The number of 64-bit words that follow a report's vector: the weight, then the metrics.
    pub fn scalars(&self) -> usize {
        usize::from(self.has_weights()) + self.fields.metrics.len()
    }

    /// The fractional bits of a metric: its bound is at least 2^30 units and under 2^31, which
    /// leaves a 64-bit sum room for any number of devices.
    pub fn metric_frac_bits(metric: &Metric<'_>) -> i16 {
        (7 - metric.bound.exponent()) as i16
    }
}

fn require(condition: bool, error: Error) -> Result<(), Error> {
    condition.then_some(()).ok_or(error)
}

fn distinct<'a, T, K: PartialEq>(items: &'a [T], key: impl Fn(&'a T) -> K) -> bool {
    let repeats = |(i, item)| items[..i].iter().any(|earlier| key(earlier) == key(item));
    !items.iter().enumerate().any(repeats)
}
