//! What the collector asks of its devices, and at which scales.

use std::fmt;

use hushsum_core::Bound;
use hushsum_core::brief::{Brief, Kind, MAX_NAME};
use hushsum_core::layout::Role;
use hushsum_core::report::Contents;
use hushsum_core::ring::Ring;
use hushsum_core::task::{MAX_METRICS, MAX_PRESCALE, Metric, OVER_BOUND, Scales};
use hushsum_core::wire::Digest;
use serde::{Deserialize, Serialize};

use super::compact::Step;
use super::fit::Window;
use super::{Error, Peaks, Round, Task};

/// The most values in a sum.
pub const MAX_SUM_VALUES: u32 = 1 << 24;

/// Where no greatest weight is stated, the first round expects this one.
pub(super) const USUAL_WEIGHT: u32 = 16;

/// What the values of a sum are.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Summands {
    /// Their sum is exact.
    Integers,
    /// Their scale follows them.
    Floats,
    /// For a task with noise. A device scales its values down if their Euclidean norm is far enough above this.
    Within(f64),
}

/// All that a round asks but its number and its model. The [`Fit`](super::Fit) of one round has the next.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Question {
    kind: Kind,
    attempt: u8,
    values: u32,
    integers: bool,
    #[serde(with = "hex")]
    names: Vec<u8>,
    /// Empty in a round of training in format 1.
    prescales: Vec<i16>,
}

impl Question {
    /// The first round of a training, for about so many `devices`.
    pub fn train(task: &Task, devices: u32) -> Self {
        let plain = Round::new(0, task.digest(), 0, &[]).expect("it has no settings");
        let (mut question, most) = (Self::of(task, &plain), task.fields().max_devices);
        // The task's scales have room for its maximum.
        let finer = (most / devices.clamp(1, most)).ilog2() as i32;
        let follows = |(place, subject): (&super::shape::Place, Subject<'_>)| {
            if place.scales == Some(Scales::Following) && !subject.is_exact { finer } else { 0 }
        };
        question.adjust(
            task.plain_shape().sections.iter().zip(task.subjects(&plain)).map(follows),
            false,
        );
        question
    }

    /// The same for updates whose `peaks` and `weights` are known, so that no headroom is needed.
    pub(crate) fn train_on(task: &Task, peaks: &Peaks, weights: &[u32]) -> Self {
        let (mut question, frac_bits) = (Self::train(task, 1), i32::from(task.fields().frac_bits));
        let sized =
            |&weight: &u32| if weight == 0 { 0 } else { u64::from(weight).next_power_of_two() };
        let total = weights.iter().map(sized).sum::<u64>().max(1);
        let weight_bits = total.ilog2() as i32 + 1;
        let tensors = task.layout().entries().iter().zip(&task.plain_shape().sections);
        for ((entry, place), prescale) in tensors.zip(&mut question.prescales) {
            if entry.dtype.is_float() && place.scales == Some(Scales::Following) {
                let size = libm::frexp(peaks.of(&entry.name)).1.max(least_size(entry.dtype));
                let reach = (u128::from(total) << (place.ring.bits() - 1) >> weight_bits) as u64;
                let reserved = place.step.map_or(0, |step| step.room(weights.len() as u32));
                let lacks_room =
                    i32::from(reach > place.ring.max_magnitude().saturating_sub(reserved));
                *prescale =
                    (place.ring.bits() as i32 - 1 - weight_bits - lacks_room - size - frac_bits)
                        as i16;
            }
        }
        question
    }

    /// An evaluation with these `metrics`, for about so many `devices`. In a task with turns each has its bound, as
    /// in `loss=10`, and devices clip it at one to two times that.
    pub fn evaluate(task: &Task, metrics: &[String], devices: u32) -> Result<Self, Error> {
        let bounded =
            task.turns().map(|_| metrics.iter().map(|metric| bounded(task, metric)).collect());
        let (names, exponents): (Vec<_>, Vec<_>) = bounded.unwrap_or_else(|| {
            Ok(metrics
                .iter()
                .map(|name| (name.clone(), first_exponent(false, devices, USUAL_WEIGHT)))
                .collect())
        })?;
        let metrics = &names;
        let is_named = |(index, name): (usize, &String)| {
            (1..=32).contains(&name.len()) && !metrics[..index].contains(name)
        };
        if !(1..=MAX_METRICS).contains(&metrics.len()) || !metrics.iter().enumerate().all(is_named)
        {
            return Err(Error::Plan(
                "an evaluation has 1 to 16 metrics, with distinct names of 1 to 32 bytes",
            ));
        }
        let names = metrics.iter().fold(Vec::new(), |names, name| {
            let metric = Metric { name: name.as_bytes(), bound: Bound::ONE };
            postcard::to_extend(&metric, names).expect("a name has a known length")
        });
        let prescales = exponents
            .into_iter()
            .map(|exponent| prescale(exponent, task.fields().frac_bits))
            .collect();
        Self {
            kind: Kind::Evaluate,
            attempt: 0,
            values: 0,
            integers: task.turns().is_some(),
            names,
            prescales,
        }
        .checked(task)
    }

    /// A sum of so many `values` from about so many `devices`. They know by its `name` what to send.
    pub fn sum(
        task: &Task,
        name: &str,
        values: u32,
        summands: Summands,
        devices: u32,
    ) -> Result<Self, Error> {
        if !(1..=MAX_NAME).contains(&name.len()) || !(1..=MAX_SUM_VALUES).contains(&values) {
            return Err(Error::Plan(
                "a sum has a name of 1 to 64 bytes, and 1 to 16,777,216 values",
            ));
        }
        let (kind, exponent) = match summands {
            Summands::Integers => (Kind::Sum, 0),
            Summands::Floats => (Kind::Sum, first_exponent(true, devices, 1)),
            Summands::Within(_) if task.fields().norm_bound == 0 => {
                return Err(Error::Plan("a sum takes a bound only in a task with a norm bound"));
            }
            Summands::Within(bound) => {
                // A device leaves room for its rounding, twice over.
                let room =
                    f64::from(task.fields().norm_bound) - 2.0 * f64::from(values.isqrt() + 2);
                if !(room >= 1.0 && (1e-30..1e30).contains(&bound)) {
                    return Err(Error::Plan(
                        "the bound of a sum must be from 1e-30 to 1e30, in a task whose norm bound has room for so many values",
                    ));
                }
                (Kind::NoisySum, (room / bound).log2().floor() as i32)
            }
        };
        let (integers, prescales) =
            (summands == Summands::Integers, vec![prescale(exponent, task.fields().frac_bits)]);
        Self { kind, attempt: 0, values, integers, names: name.into(), prescales }.checked(task)
    }

    /// What a `round` of `task` asks.
    pub fn of(task: &Task, round: &Round) -> Self {
        let Brief { kind, attempt, values, integers, names, prescales, .. } = *round.brief();
        let prescales = match task.core().scales() {
            Some(_) if !round.has_brief() => task.fields().prescales,
            _ => prescales,
        };
        let prescales = prescales.as_chunks().0.iter().copied().map(i16::from_le_bytes).collect();
        Self { kind, attempt, values, integers, names: names.into(), prescales }
    }

    /// Refuses one that does not suit `task`.
    pub fn checked(self, task: &Task) -> Result<Self, Error> {
        task.check_round(&self.round(u32::MAX, task.digest(), 0, &[])?).map(|()| self)
    }

    /// What it is for.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// How many rounds in a row have asked this, at scales that did not fit.
    pub fn attempt(&self) -> u8 {
        self.attempt
    }

    /// Whether it asks what `other` does, at whatever scales.
    pub fn is_like(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other]
            .map(|it| (it.kind, it.values, it.integers, &it.names, it.prescales.len()));
        ours == theirs
    }

    /// The same scales, but not as a repeat, so that devices work their answers out anew.
    pub fn afresh(self) -> Self {
        Self { attempt: 0, ..self }
    }

    /// The same scales, as the repeat of `round`.
    pub fn repeating(self, round: &Round) -> Self {
        Self { attempt: round.brief().attempt.saturating_add(1), ..self }
    }

    /// Its round. A repeat must have the next `number` after the round that it repeats, and the same `model`
    /// and `settings`.
    pub fn round(
        &self,
        number: u32,
        model: Digest,
        shift: i8,
        settings: &[u8],
    ) -> Result<Round, Error> {
        let prescales = &Vec::from_iter(self.prescales.iter().copied().flat_map(i16::to_le_bytes));
        let mut brief = Brief::default();
        (brief.kind, brief.attempt, brief.values) = (self.kind, self.attempt, self.values);
        (brief.integers, brief.names, brief.prescales) = (self.integers, &self.names, prescales);
        let shift = if self.kind == Kind::Train { shift } else { 0 };
        Round::with_brief(number, model, shift, settings, (!prescales.is_empty()).then_some(brief))
    }

    /// For a layout with only those tensors that are `kept`.
    pub(super) fn only(mut self, kept: &[bool]) -> Self {
        let mut kept = kept.iter();
        self.prescales.retain(|_| kept.next() == Some(&true));
        self
    }

    pub(super) fn adjust(&mut self, changes: impl Iterator<Item = i32>, is_repeated: bool) {
        for (own, change) in self.prescales.iter_mut().zip(changes) {
            *own = prescale(i32::from(*own) + change, 0);
        }
        self.attempt = if is_repeated { self.attempt.saturating_add(1) } else { 0 };
    }
}

pub(super) fn prescale(exponent: i32, frac_bits: i16) -> i16 {
    (exponent - i32::from(frac_bits)).clamp(-i32::from(MAX_PRESCALE), MAX_PRESCALE.into()) as i16
}

/// The name in `name=bound`, and the greatest exponent at which that bound is not clipped.
fn bounded(task: &Task, metric: &str) -> Result<(String, i32), Error> {
    let parts =
        metric.rsplit_once('=').and_then(|(name, bound)| Some((name, bound.trim().parse().ok()?)));
    let (name, bound): (_, f64) = parts.filter(|(_, bound)| (1e-30..1e30).contains(bound)).ok_or(
        Error::Plan("under noise, give each metric of an evaluation its bound, as in accuracy=1"),
    )?;
    Ok((name.trim().into(), (task.fields().clip_units() as f64 / bound).log2().floor() as i32))
}

/// The first exponent of a metric or a sum, for values of about 1.
fn first_exponent(needs_range: bool, devices: u32, weight: u32) -> i32 {
    Window::new(Ring::Z64, needs_range, devices).exponent(Ring::Z64, devices, weight, 1.0)
}

/// The size that a subnormal counts as.
fn least_size(dtype: crate::tensor::DType) -> i32 {
    2 - (dtype.max_finite() >> dtype.fraction_bits().unwrap_or(0)) as i32 / 2
}

/// What one section of a round holds.
pub(super) struct Subject<'a> {
    noun: &'static str,
    pub name: std::borrow::Cow<'a, str>,
    /// Integers, which are never scaled.
    pub is_exact: bool,
    pub needs_range: bool,
}

impl fmt::Display for Subject<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.noun, self.name)
    }
}

impl Task {
    /// What the reports of `round` hold.
    pub(crate) fn contents<'a>(&'a self, round: &'a Round) -> Result<Contents<'a>, Error> {
        let mut contents = Contents::plain(self.core(), &self.layout().core(), round.shift());
        if round.has_brief() {
            contents.follow(round.brief())?;
        }
        Ok(contents)
    }

    /// Refuses a round that does not suit this task, or that would get a sum past its noise.
    pub fn check_round(&self, round: &Round) -> Result<(), Error> {
        let exponents = self.exponents_in(round)?;
        let is_scaled = |(subject, exponent): (Subject<'_>, i32)| subject.is_exact && exponent != 0;
        if self.subjects(round).zip(exponents).any(is_scaled)
            || round.brief().values > MAX_SUM_VALUES
        {
            return Err(hushsum_core::Error::WrongRound.into());
        }
        let spoils_check = |step: &Step| {
            self.is_checked() && !step.suits_check(self.fields().norm_bound, round.brief().values)
        };
        match round.kind() {
            Kind::NoisySum if Step::of(self.core()).filter(spoils_check).is_some() => {
                Err(hushsum_core::Error::WrongRound.into())
            }
            Kind::Evaluate | Kind::NoisySum
                if self.turns().is_some_and(|turns| turns.questions == 0) =>
            {
                Err(Error::NeedsNoise)
            }
            Kind::Evaluate if self.turns().is_some() && round.brief().integers => Ok(()),
            Kind::Evaluate | Kind::Sum if self.safeguards().sigma != 0 => Err(Error::NeedsNoise),
            _ => Ok(()),
        }
    }

    /// For each section of `round`, the power of two that turns its values into ring units.
    pub(super) fn exponents_in(&self, round: &Round) -> Result<Vec<i32>, Error> {
        let (contents, frac_bits) = (self.contents(round)?, i32::from(self.fields().frac_bits));
        let sections = (0..).map_while(|index| contents.section(index));
        Ok(sections.map(|section| i32::from(section.prescale) + frac_bits).collect())
    }

    /// What one ring unit is worth in each of a round's tensors, or in its sum, and then in each metric.
    pub fn units_in(&self, round: &Round) -> Result<Vec<f64>, Error> {
        Ok(self
            .exponents_in(round)?
            .into_iter()
            .map(|exponent| libm::scalbn(1.0, -exponent))
            .collect())
    }

    /// The names of the metrics that `round` wants, in order.
    pub fn metrics_in(&self, round: &Round) -> Vec<String> {
        let names = self.contents(round).into_iter().flat_map(|contents| contents.metrics());
        names.map(|metric| String::from_utf8_lossy(metric.name).into()).collect()
    }

    /// Those of them that a device's own code must give.
    pub fn metrics_to_give(&self, round: &Round) -> Vec<String> {
        self.metrics_in(round).into_iter().filter(|name| name != OVER_BOUND).collect()
    }

    pub(super) fn subjects<'a>(&'a self, round: &'a Round) -> impl Iterator<Item = Subject<'a>> {
        let entries = if round.kind() == Kind::Train { self.layout().entries() } else { &[] };
        let tensors = entries.iter().map(|entry| Subject {
            noun: "tensor",
            name: entry.name.as_str().into(),
            is_exact: !entry.dtype.is_float(),
            needs_range: entry.role == Role::Buffer,
        });
        let sum = round.sum_name().map(|name| Subject {
            noun: "the sum",
            name,
            is_exact: round.brief().integers,
            needs_range: true,
        });
        let metric = |name: String| Subject {
            noun: "metric",
            name: name.into(),
            is_exact: false,
            needs_range: false,
        };
        tensors.chain(sum).chain(self.metrics_in(round).into_iter().map(metric))
    }
}

impl Round {
    /// What devices know a sum by.
    pub fn sum_name(&self) -> Option<std::borrow::Cow<'_, str>> {
        self.kind().is_sum().then(|| String::from_utf8_lossy(self.brief().names))
    }
}
