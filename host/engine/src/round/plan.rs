//! From what a user wants to a task: the choice of scales and precision.

use std::collections::BTreeMap;

use hushsum_core::encode::Rounding;
use hushsum_core::frozen::Frozen;
use hushsum_core::keys::PublicKey;
use hushsum_core::layout::Role;
use hushsum_core::ring::Ring;
use hushsum_core::task::{BITS, Metric, Scales, Scheme, TaskFields, UpdateKind};
use hushsum_core::{Bound, Error as Refusal};
use rand::{CryptoRng, RngExt};

use super::budget::{Fleet, Promise, Terms, Turns};
use super::compact::Step;
use super::extension::Extension;
use super::fit::Window;
use super::question::{USUAL_WEIGHT, prescale};
use super::safeguards::{DEVIATIONS, NOT_UNDER_PAILLIER};
use super::{Error, Layout, Privacy, Safeguards, Task, message};
use crate::paillier;
use crate::tensor::{Tensors, by_name};

/// The largest magnitude seen in each tensor of some sample updates. A task's scales are public,
/// so they reveal each peak to within a factor of two: take the samples from public data.
#[derive(Clone, Debug, Default)]
pub struct Peaks(BTreeMap<String, f64>);

impl Peaks {
    /// Takes in one more sample. A NaN or an infinity is an error.
    pub fn observe(&mut self, sample: &Tensors) -> Result<(), Error> {
        for (name, tensor) in sample {
            let peak = tensor.peak().map_err(|error| error.in_tensor(name))?;
            self.0.insert(name.clone(), peak.max(self.of(name)));
        }
        Ok(())
    }

    pub(crate) fn set(&mut self, name: &str, peak: f64) {
        self.0.insert(name.into(), peak);
    }

    /// Leaves room for a tensor's values to grow by `factor`.
    pub fn widen(&mut self, name: &str, factor: f64) {
        self.0.entry(name.into()).and_modify(|peak| *peak = (*peak * factor).min(f64::MAX));
    }

    /// The peak of one tensor; 0 if it has not been seen.
    pub fn of(&self, name: &str) -> f64 {
        self.0.get(name).copied().unwrap_or(0.0)
    }

    /// The greatest power of two that keeps a tensor's peak within `clip`. Zeros say nothing of
    /// the values to come, so they count as a peak of 1.
    fn prescale(&self, name: &str, clip: Bound) -> i16 {
        let peak = Some(self.of(name)).filter(|&peak| peak > 0.0).unwrap_or(1.0);
        let (peak, clip) = (libm::frexp(peak), libm::frexp(clip.get().into()));
        (clip.1 - peak.1 - i32::from(peak.0 > clip.0)) as i16
    }
}

/// What a user chooses about a task. Start from [`Plan::new`].
///
/// ```
/// # use hushsum_engine as hushsum;
/// use hushsum::round::{Layout, Plan, Privacy, SecretKey};
/// use hushsum::tensor::{Tensor, Tensors};
///
/// let model = Tensors::from([("w".into(), Tensor::new(&[100], &[0f32; 100])?)]);
/// // For real, each host makes its own key, and hands over the public one.
/// let rng = &mut hushsum::rand::rng();
/// let [leader, helper, collector] = [(); 3].map(|()| SecretKey::random(rng).public());
///
/// let plan = Plan {
///     norm_bound: Some(1.5),
///     max_rounds: Some(100),
///     privacy: Some(Privacy { epsilon: 8.0, delta: 1e-5 }),
///     ..Plan::new(500, 10_000)
/// };
/// let task = plan.task(Layout::of(&model)?, &[leader, helper], collector, rng)?;
/// assert!(task.privacy_after(100).is_some_and(|spent| spent.epsilon <= 8.0));
/// let for_the_operators = task.to_file_bytes();
/// # Ok::<(), hushsum::round::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Plan {
    /// No sum over fewer devices is released.
    pub min_devices: u32,
    /// The ring must have room for this many.
    pub max_devices: u32,
    /// The greatest weight of a device; `None` if all count the same.
    pub max_weight: Option<u32>,
    /// What devices send.
    pub update: UpdateKind,
    /// Where the sum is taken.
    pub ring: Ring,
    /// By default stochastic in the 16-bit ring, and to the nearest in the others.
    pub rounding: Option<Rounding>,
    /// One bound for all trained values, unless there is a norm bound. Without
    /// either, each tensor is scaled so that its peak just fits, and float buffers always are.
    /// Integers are never scaled.
    pub clip: Option<f32>,
    /// The peaks of sample updates.
    pub peaks: Peaks,
    /// Each metric's name and bound. [`Device`](super::Device) fills in one called `clipped`.
    pub metrics: Vec<(String, f32)>,
    /// The Euclidean norm to which honest devices scale a longer update down. The aggregators reject
    /// a report that is far beyond it.
    pub norm_bound: Option<f64>,
    /// Leaves the norm bound to the devices, so that no dealer is needed.
    pub unchecked: bool,
    /// The most rounds that are ever released.
    pub max_rounds: Option<u32>,
    /// Adds the noise that keeps this promise. It needs a norm bound and `max_rounds`, and for metrics a `fleet`.
    /// The norm bound is then left to the devices, unless `checked` is set.
    pub privacy: Option<Privacy>,
    /// Gives each device a budget of its own under `privacy`, and so takes far less noise where few of them are in
    /// each round. Metrics and questions then get a share of it.
    pub fleet: Option<Fleet>,
    /// Has the aggregators check the norm bound of a task with `privacy` too. The promise then holds only
    /// while they and the dealer follow the protocol: one that cheats can learn a bit of each report.
    pub checked: bool,
    /// The order in which devices should write the model's tensors, if that is not by name.
    pub order: Vec<String>,
    /// The tensors that are left out of the layout. Firmware with other ones is refused.
    pub frozen: Frozen,
    /// Has workers encrypt under this key of the collector's, for one aggregator, in place of shares.
    /// Those two together can then read any update. It rules out a norm bound and noise.
    pub paillier: Option<paillier::PublicKey>,
    /// Makes a task of format 2, unless there is a norm bound. Scales then follow the updates from round to
    /// round, and `peaks`, `max_weight` and the metrics' bounds are only first guesses at their sizes. Trained
    /// tensors keep stated bounds if there is a `clip`, or in the 16-bit ring.
    pub self_scaling: bool,
    /// With 4 to 31, reports are *compact*: they have only so many bits of each trained value. That needs shares in
    /// the 32-bit ring, and `self_scaling` or a norm bound. Too few for the devices or for the norm check are refused.
    pub bits: u8,
}

impl Plan {
    /// Deltas in the 32-bit ring at fixed scales, without weights or metrics.
    pub fn new(min_devices: u32, max_devices: u32) -> Self {
        Self {
            min_devices,
            max_devices,
            max_weight: None,
            update: UpdateKind::Delta,
            ring: Ring::Z32,
            rounding: None,
            clip: None,
            peaks: Peaks::default(),
            metrics: Vec::new(),
            norm_bound: None,
            unchecked: false,
            max_rounds: None,
            privacy: None,
            fleet: None,
            checked: false,
            order: Vec::new(),
            frozen: Frozen::default(),
            paillier: None,
            self_scaling: false,
            bits: 32,
        }
    }

    /// Those of the trained tensors; `None` in format 1.
    pub(crate) fn scales(&self) -> Option<Scales> {
        match self.clip.is_some() || self.ring == Ring::Z16 {
            _ if !self.self_scaling || self.norm_bound.is_some() => None,
            true => Some(Scales::Stated),
            false => Some(Scales::Following),
        }
    }

    /// Makes the task, with the most fractional bits that cannot overflow.
    pub fn task(
        &self,
        layout: Layout,
        aggregators: &[PublicKey],
        collector: PublicKey,
        rng: &mut impl CryptoRng,
    ) -> Result<Task, Error> {
        let salt = &rng.random();
        let with =
            |bits| Self { bits, ..self.clone() }.task_with(salt, &layout, aggregators, collector);
        with(self.bits).map_err(|error| match error {
            Error::TooFewBits { bits, fault, .. } => Error::TooFewBits {
                bits,
                fault,
                enough: (self.bits..32).find(|&bits| with(bits).is_ok()),
            },
            other => other,
        })
    }

    fn task_with(
        &self,
        salt: &[u8; 16],
        layout: &Layout,
        aggregators: &[PublicKey],
        collector: PublicKey,
    ) -> Result<Task, Error> {
        let step = (self.bits != 32).then_some(Step { bits: self.bits.into() });
        let can_be_compact = self.paillier.is_none()
            && self.ring == Ring::Z32
            && self.rounding != Some(Rounding::Stochastic)
            && (self.self_scaling || self.norm_bound.is_some());
        if self.paillier.is_some() && (self.norm_bound.is_some() || self.privacy.is_some()) {
            return Err(Error::Safeguards(NOT_UNDER_PAILLIER));
        }
        for (is_wrong, fault) in [
            (self.max_rounds == Some(0), "a cap on the rounds is at least 1"),
            (self.checked && self.unchecked, "a norm bound is either checked or unchecked"),
            (
                self.fleet.is_some() && (self.privacy.is_none() || self.max_rounds.is_none()),
                "turns need noise",
            ),
            (
                self.fleet.is_some_and(|fleet| {
                    !(self.min_devices.max(1)..=self.max_devices.min(fleet.devices))
                        .contains(&fleet.per_round)
                }),
                "option `per_round` must be at least the minimum of devices, and at most the maximum and the fleet",
            ),
            (self.max_weight == Some(0), "a maximum weight is at least 1"),
            (!BITS.contains(&self.bits), "option `bits` is from 4 to 32"),
            (
                step.is_some() && !can_be_compact,
                "option `bits` needs shares in the 32-bit ring, nearest rounding, and no option `fixed_scales`",
            ),
        ] {
            if is_wrong {
                return Err(Error::Plan(fault));
            }
        }
        let mut metrics = Vec::new();
        for (name, bound) in &self.metrics {
            let metric = Metric { name: name.as_bytes(), bound: Bound::new(*bound)? };
            metrics = postcard::to_extend(&metric, metrics).expect("a name has a known length");
        }
        let default_rounding =
            if self.ring == Ring::Z16 { Rounding::Stochastic } else { Rounding::Nearest };
        let clip = self.norm_bound.map(|bound| (bound as f32).next_up()).or(self.clip);
        let mut fields = TaskFields {
            salt,
            scheme: if self.paillier.is_some() { Scheme::Paillier } else { Scheme::Shares },
            aggregators,
            collector: &collector,
            layout: layout.core().digest(),
            update: self.update,
            ring: self.ring,
            frac_bits: 0,
            clip: clip.map_or(Ok(Bound::ONE), Bound::new)?,
            rounding: self.rounding.unwrap_or(default_rounding),
            min_devices: self.min_devices,
            max_devices: self.max_devices,
            max_weight: self.max_weight.unwrap_or(0),
            norm_bound: 0,
            metrics: &metrics,
            prescales: &[],
            extensions: &[],
        };
        let no_room = || Error::NoRoom {
            bits: self.ring.bits(),
            devices: self.max_devices,
            weight: self.max_weight,
        };
        let drowned = || Error::TooFewBits {
            bits: self.bits.into(),
            fault: "would drown the mean",
            enough: None,
        };
        let reserved = step.map_or(0, |step| step.room(self.max_devices));
        if reserved > self.ring.max_magnitude() / 2 {
            return Err(drowned());
        }
        let room = (self.ring.max_magnitude() - reserved) / u64::from(self.max_devices.max(1));
        let most = fields.clip.most_frac_bits(fields.max_weight.max(1), room);
        fields.frac_bits = most.ok_or_else(no_room)?;
        let (safeguards, turns) = self.fit_safeguards(&mut fields, layout, reserved)?;
        let mut extensions = safeguards.to_extensions();
        extensions.extend(turns.into_iter().flat_map(Turns::to_extension));
        extensions.extend(step.into_iter().flat_map(|_| Extension::Compact.write(&[self.bits])));
        if let Some(key) = &self.paillier {
            extensions.extend(Extension::PaillierKey.write(&key.to_bytes()));
        }
        if let Some(places) = self.places(layout) {
            let places = postcard::to_allocvec(&places).expect("it has a known length");
            extensions.extend(Extension::Order.write(&places));
        }

        if self.frozen != Frozen::default() {
            extensions.extend(Extension::Frozen.write(&self.frozen.0));
        }

        let scales = self.scales();
        if let Some(scales) = scales {
            extensions.extend(Extension::Scaling.write(&[(scales == Scales::Following).into()]));
        }
        let weight =
            self.max_weight.map_or(1, |most| if most == u32::MAX { USUAL_WEIGHT } else { most });
        let guess = |ring, needs_range, peak: f64| {
            let peak = if peak > 0.0 { peak } else { 1.0 };
            let window = match step.filter(|_| ring == Ring::Z32) {
                Some(step) => Window::compact(step, self.max_devices),
                None => Window::new(ring, needs_range, self.max_devices),
            };
            prescale(window.exponent(ring, self.max_devices, weight, peak), fields.frac_bits)
        };
        let of_tensors = layout.entries().iter().map(|entry| match (entry.role, scales) {
            _ if !entry.dtype.is_float() => -fields.frac_bits,
            (Role::Buffer, Some(_)) => guess(Ring::Z64, true, self.peaks.of(&entry.name)),
            (_, Some(Scales::Following)) => guess(self.ring, false, self.peaks.of(&entry.name)),
            (Role::Trained, _) if clip.is_some() => 0,
            _ => self.peaks.prescale(&entry.name, fields.clip),
        });
        let of_metrics = self.metrics.iter().filter(|_| scales.is_some());
        let of_metrics = of_metrics.map(|&(_, bound)| guess(Ring::Z64, false, bound.into()));
        let prescales = Vec::from_iter(of_tensors.chain(of_metrics).flat_map(i16::to_le_bytes));
        let fields = TaskFields { prescales: &prescales, extensions: &extensions, ..fields };
        let task =
            Task::parse(message::encode(&fields), layout.clone()).map_err(|error| match error {
                Error::Protocol(Refusal::Precision | Refusal::NormBoundSize)
                    if self.norm_bound.is_some() =>
                {
                    self.no_room_for_bound(layout)
                }
                Error::Protocol(Refusal::Precision) => no_room(),
                other => other,
            })?;
        if step.is_some_and(|step| drowns(step, &task)) {
            return Err(drowned());
        }
        self.check_integers(&task).map(|()| task)
    }

    /// Gives up fractional bits until the ring has room for the norm bound and the noise too, beside what
    /// is `reserved`.
    fn fit_safeguards(
        &self,
        fields: &mut TaskFields<'_>,
        layout: &Layout,
        reserved: u64,
    ) -> Result<(Safeguards, Option<Turns>), Error> {
        let max_rounds = self.max_rounds.unwrap_or(0);
        let (multiplier, delta) = match self.privacy {
            None => (0.0, 0.0),
            Some(privacy)
                if privacy.epsilon > 0.0 && privacy.delta > 0.0 && privacy.delta < 1.0 =>
            {
                (privacy.multiplier(max_rounds), privacy.delta)
            }
            Some(_) => {
                return Err(Error::Safeguards(
                    "epsilon must be positive, and delta between 0 and 1",
                ));
            }
        };
        let choices =
            self.fleet.map(|fleet| Turns::choices(fleet, max_rounds, !self.metrics.is_empty()));
        let rho = 2.0 * f64::from(max_rounds) / (multiplier * multiplier);
        let promise = Promise::new(fields, rho, max_rounds, layout.values());
        let terms =
            |turns, bound: f64| Terms::new(turns, Promise { bound, clip: bound + 1.0, ..promise });
        if let Some(bound) = self.norm_bound {
            let buffers = layout.entries().iter().filter(|entry| entry.role == Role::Buffer);
            let buffers = Vec::from_iter(buffers.map(|entry| entry.name.clone()));
            if !buffers.is_empty() {
                return Err(Error::BufferUnderBound(buffers));
            }
            let deviations = f64::from(DEVIATIONS) * (fields.aggregators.len() as f64).sqrt();
            // Sigma is rounded up, by less than two units. With turns it has a part that does not grow with the bound.
            let widest = |bound| {
                choices
                    .iter()
                    .flatten()
                    .map(|&turns| terms(turns, bound).widest())
                    .fold(0.0, f64::max)
            };
            let (least, slope) =
                (2.0 + 1.01 * widest(0.0), multiplier.max(1.01 * widest(1e9) / 1e9));
            let room = ((fields.ring.max_magnitude() - reserved) as f64 - least * deviations)
                / (2.0 * f64::from(fields.max_devices) + deviations * slope);
            let room = u64::from(fields.max_norm_bound())
                .min(if self.privacy.is_some() || reserved != 0 { room as u64 } else { u64::MAX });
            let most = fields
                .clip
                .most_frac_bits(1, room)
                .ok_or_else(|| self.no_room_for_bound(layout))?;
            fields.frac_bits = fields.frac_bits.min(most);
            // Never 0, which would mean no bound.
            fields.norm_bound = (libm::scalbn(bound, fields.frac_bits.into()) as u32).max(1);
        }
        let sigma =
            self.privacy.map_or(0, |_| (multiplier * f64::from(fields.norm_bound) + 1.0) as u32);
        let unchecked = self.unchecked
            || (self.privacy.is_some() && !self.checked && self.norm_bound.is_some());
        let lasting = |turns: &Turns| terms(*turns, fields.norm_bound.into()).lasting();
        let turns = choices.map(|[correlated, plain]| {
            if lasting(&correlated) < 0.98 * lasting(&plain) { correlated } else { plain }
        });
        Ok((Safeguards { sigma, delta, max_rounds, unchecked }, turns))
    }

    /// Each tensor's place in the layout, in the order that is wanted; `None` if that is by name.
    fn places(&self, layout: &Layout) -> Option<Vec<u16>> {
        let place =
            |name: &str| layout.entries().binary_search_by(|entry| entry.name.as_str().cmp(name));
        let names = Vec::from_iter(
            self.order.iter().map(String::as_str).filter(|name| place(name).is_ok()),
        );
        let places = names.iter().flat_map(|name| place(name)).map(|place| place as u16);
        (names != by_name(names.iter().copied())).then(|| places.collect())
    }

    fn no_room_for_bound(&self, layout: &Layout) -> Error {
        Error::NoRoomForBound {
            devices: self.max_devices,
            values: layout.values(),
            has_noise: self.privacy.is_some(),
        }
    }

    /// A clipped integer would spoil the exact mean. In format 2 the tallies watch over that.
    fn check_integers(&self, task: &Task) -> Result<(), Error> {
        let fields = task.fields();
        if task.core().scales().is_some() {
            return Ok(());
        }
        let limit = libm::scalbn(fields.clip.get().into(), fields.frac_bits.into()).floor();
        for entry in task.layout().entries().iter().filter(|entry| !entry.dtype.is_float()) {
            let peak = self.peaks.of(&entry.name);
            // A peak above 2^53 was rounded, perhaps down to the limit.
            if peak > limit || (peak == limit && peak >= 2f64.powi(53)) {
                return Err(Error::IntegerTooLarge {
                    name: entry.name.clone(),
                    peak,
                    limit,
                    bits: fields.ring.bits(),
                });
            }
        }
        Ok(())
    }
}

/// Whether the error in a mean of the fewest devices is too large beside a bound that is stated, or that of the most for scales to follow.
fn drowns(step: Step, task: &Task) -> bool {
    let fields = task.fields();
    let error = task.compact_error(fields.min_devices).unwrap_or(0.0);
    let noise = f64::from(task.safeguards().sigma) * (fields.aggregators.len() as f64).sqrt();
    match task.core().scales() {
        Some(Scales::Following) => !step.bears(fields.max_devices),
        Some(_) => error > 1.0 / 16.0,
        // It is bearable if it hides under the noise, or is shorter than an update at the bound.
        None => {
            step.deviation(fields.max_devices) > noise
                && error * f64::from(task.layout().values()).sqrt() > 1.0
        }
    }
}
