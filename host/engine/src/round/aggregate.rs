//! A round's sum, and its way back from ring units to tensors.

use std::borrow::Cow;
use std::num::NonZeroU64;
use std::sync::Arc;

use hushsum_core::brief::Kind;
use hushsum_core::layout::Role;
use hushsum_core::ring::Ring;
use hushsum_core::task::{Scales, Task as CoreTask};

use super::budget::DROPPED_BITS;
use super::compact::Step;
use super::safeguards::DEVIATIONS;
use super::{Entry, Error, Fit, Round, Shape, Task};
use crate::kernel::SecretBytes;
use crate::tensor::{DType, Tensor, Tensors};

/// All that a round reveals.
#[derive(Debug)]
pub struct Aggregate {
    pub(super) task: Task,
    pub(super) round: Round,
    devices: u32,
    shape: Arc<Shape>,
    exponents: Vec<i32>,
    fit: Fit,
    pub(crate) sum: SecretBytes,
}

impl Aggregate {
    /// Refuses a sum whose scales did not fit, or that so many `devices` could not have sent.
    pub(super) fn new(
        task: &Task,
        round: &Round,
        devices: u32,
        mut sum: SecretBytes,
    ) -> Result<Self, Error> {
        let (shape, exponents) = (task.shape(round)?, task.exponents_in(round)?);
        let fit = Fit::of(task, round, &shape, &shape.gather_tallies(&sum), devices)?;
        if fit.misfit.is_some() {
            return Err(Error::Misfit(fit.into()));
        }
        // A tensor that no device has changed must not drift with the error of compact reports.
        for (place, _) in shape
            .sections
            .iter()
            .zip(&fit.reaches)
            .filter(|(place, reach)| place.step.is_some() && **reach == Some(0))
        {
            sum[place.values.clone()].fill(0);
        }
        let aggregate =
            Self { task: task.clone(), round: round.clone(), devices, shape, exponents, fit, sum };
        aggregate.is_within_reach()?.then_some(aggregate).ok_or(Error::OutOfReach)
    }

    /// Whether its devices could have sent it, if they were honest or have passed a norm check.
    fn is_within_reach(&self) -> Result<bool, Error> {
        let (task, devices) = (&self.task, u64::from(self.devices));
        let (fields, contents) = (task.fields(), task.contents(&self.round)?);
        let each = match u64::from(contents.norm_bound()) {
            0 => fields.clip_units(),
            bound if task.is_checked() => 2 * bound,
            bound => bound,
        };
        let reach = |sigma: u64| {
            ((u128::from(DEVIATIONS) * u128::from(sigma)).pow(2) * fields.aggregators.len() as u128)
                .isqrt() as u64
        };
        let (noise, of_metrics) = match task.terms() {
            Some(terms) => (
                reach(terms.widest() as u64),
                reach(terms.sigma_of_metrics() as u64) << DROPPED_BITS,
            ),
            None => (reach(task.safeguards().sigma.into()), 0),
        };
        let errors = self
            .shape
            .sections
            .iter()
            .map(|place| place.step.map_or(0, |step| step.worst(self.devices)));
        let mut peaks = self
            .peaks()
            .zip(errors)
            .map(|(peak, error)| peak.saturating_sub(error))
            .zip(&self.fit.reaches);
        let mut metrics = self.scalars().skip(task.core().has_weights().into());
        Ok(peaks.all(|(peak, reach)| peak <= reach.unwrap_or(devices * each + noise))
            && metrics.all(|sum| sum.unsigned_abs() <= (devices << 31) + of_metrics)
            && self.weight() <= devices * u64::from(contents.max_weight().max(1)))
    }

    /// The largest magnitude in each section, in ring units.
    fn peaks(&self) -> impl Iterator<Item = u64> {
        self.shape.sections.iter().map(|place| {
            place
                .ring
                .signed(&self.sum[place.values.clone()])
                .fold(0, |peak, word| word.unsigned_abs().max(peak))
        })
    }

    /// What its tallies say, and so what to ask next.
    pub fn fit(&self) -> &Fit {
        &self.fit
    }

    /// With compact reports, the norm of the error that they have left in the mean, over that of the exact mean. It is
    /// an estimate, which is too low where the error hides the mean altogether. The error has no bias, so over many rounds most of it cancels.
    pub fn compact_error(&self) -> Option<f64> {
        let (mut error, mut all, mut doubt) = (0.0, 0.0, 0f64);
        for (sum, reach) in self.tensors().zip(&self.fit.reaches) {
            if let Some(step) = sum.step.filter(|_| *reach != Some(0)) {
                let (variance, values) = (
                    libm::scalbn(step.deviation(self.devices), -sum.exponent).powi(2),
                    sum.entry.values() as f64,
                );
                (error, doubt) =
                    (error + variance * values, doubt.hypot(variance * (2.0 * values).sqrt()));
                all += sum.values(NonZeroU64::MIN).map(|value| value * value).sum::<f64>();
            }
        }
        // The square of the error's own norm varies by `doubt`, so no smaller mean can be told from none.
        (error > 0.0 && error.is_finite()).then(|| (error / (all - error).max(doubt)).sqrt())
    }

    /// The float tensor that has kept the fewest bits, and their number: its largest value is 2 to that power
    /// times the most that rounding can have moved it. A tensor that is compact, or that every device has sent as
    /// zeros, does not count.
    pub fn fewest_bits(&self) -> Option<(String, f64)> {
        let sums = self.tensors().zip(self.peaks()).zip(&self.fit.reaches);
        let sums = sums.filter(|((sum, peak), reach)| {
            sum.entry.dtype.is_float() && sum.step.is_none() && (*peak != 0 || **reach > Some(0))
        });
        let bits = sums.map(|((sum, peak), _)| {
            (sum.entry, (2.0 * peak as f64 / f64::from(self.devices)).log2().max(0.0))
        });
        bits.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(entry, bits)| (entry.name.clone(), bits))
    }

    /// Its task.
    pub fn task(&self) -> &Task {
        &self.task
    }

    /// Its round.
    pub fn round(&self) -> &Round {
        &self.round
    }

    /// How many devices are in it.
    pub fn devices(&self) -> u32 {
        self.devices
    }

    /// The sum of their weights; in a task without weights, their number.
    pub fn weight(&self) -> u64 {
        let contents = self.task.contents(&self.round).expect("it has a shape");
        let at = self.shape.vector_len - if contents.ends_in_weight() { 8 } else { 0 };
        let reported =
            Ring::Z64.signed(&self.sum[at..]).next().filter(|_| contents.max_weight() != 0);
        reported.map_or(self.devices.into(), |weight| weight as u64)
    }

    /// The [mean](Self::mean_metric) of a metric, times the number of devices.
    pub fn metric(&self, name: &str) -> Option<f64> {
        self.metric_sum(name).map(|(sum, weight)| sum * (f64::from(self.devices) / weight))
    }

    /// The mean of a metric, weighted as the update is. Only a training in format 1 has it without weights.
    pub fn mean_metric(&self, name: &str) -> Option<f64> {
        self.metric_sum(name).map(|(sum, weight)| sum / weight)
    }

    fn metric_sum(&self, name: &str) -> Option<(f64, f64)> {
        let contents = self.task.contents(&self.round).ok()?;
        let (index, metric) =
            contents.metrics().enumerate().find(|(_, metric)| metric.name == name.as_bytes())?;
        let (sum, exponent, weight) = if contents.has_scalars() {
            let sum = self.scalars().nth(index + usize::from(self.task.core().has_weights()))?;
            (sum, CoreTask::metric_frac_bits(&metric).into(), self.devices.into())
        } else {
            let index = self.exponents.len() - contents.metrics().count() + index;
            let place = &self.shape.sections[index];
            let sum = place.ring.signed(&self.sum[place.values.clone()]).next()?;
            (sum, self.exponents[index], self.weight().max(1))
        };
        Some((libm::scalbn(sum as f64, -exponent), weight as f64))
    }

    /// The weighted sum, in the layout's types. A value beyond its type is an error. A round for a sum has
    /// one tensor, of `i64` or `f64`, under the sum's name.
    pub fn sum(&self) -> Result<Tensors, Error> {
        self.usable_weight()?;
        self.tensors().map(|sum| Ok((sum.entry.name.clone(), sum.sum()?))).collect()
    }

    /// The weighted mean, in the layout's types. For integers it is exact, with ties to even.
    pub fn mean(&self) -> Result<Tensors, Error> {
        let weight = self.usable_weight()?;
        self.tensors().map(|sum| Ok((sum.entry.name.clone(), sum.mean(weight)?))).collect()
    }

    pub(super) fn usable_weight(&self) -> Result<NonZeroU64, Error> {
        let weight = NonZeroU64::new(self.weight()).ok_or(Error::ZeroWeight)?;
        let is_stated = self.round.kind() == Kind::Train
            && self.task.core().scales() != Some(Scales::Following);
        let is_precise = !is_stated || self.task.core().is_precise_at(weight.get());
        is_precise.then_some(weight).ok_or(Error::TooLight(weight.get()))
    }

    pub(super) fn tensors(&self) -> impl Iterator<Item = TensorSum<'_>> {
        let (brief, layout) = (self.round.brief(), self.task.layout().entries());
        let sum = self.round.sum_name().map(|name| Entry {
            name: name.into(),
            shape: vec![brief.values as usize],
            dtype: if brief.integers { DType::I64 } else { DType::F64 },
            role: Role::Buffer,
        });
        let entries = layout
            .iter()
            .filter(|_| brief.kind == Kind::Train)
            .map(Cow::Borrowed)
            .chain(sum.map(Cow::Owned));
        entries.zip(&self.shape.sections).zip(&self.exponents).map(|((entry, place), &exponent)| {
            TensorSum {
                entry,
                ring: place.ring,
                step: place.step,
                exponent,
                words: &self.sum[place.values.clone()],
            }
        })
    }

    /// Only format 1 has any.
    fn scalars(&self) -> impl Iterator<Item = i64> {
        Ring::Z64.signed(&self.sum[self.shape.vector_len..])
    }
}

/// One tensor's part of the sum.
pub(super) struct TensorSum<'a> {
    pub entry: Cow<'a, Entry>,
    ring: Ring,
    step: Option<Step>,
    exponent: i32,
    words: &'a [u8],
}

impl TensorSum<'_> {
    pub fn values(&self, divisor: NonZeroU64) -> impl Iterator<Item = f64> {
        // The scale may be beyond one f64, though the result is not.
        let [first, second] = [self.exponent / 2, self.exponent - self.exponent / 2];
        let [first, second] = [first, second].map(|half| libm::scalbn(1.0, (-half).min(1023)));
        self.ring
            .signed(self.words)
            .map(move |word| word as f64 / divisor.get() as f64 * first * second)
    }

    pub fn sum(&self) -> Result<Tensor, Error> {
        self.tensor(NonZeroU64::MIN, f64::INFINITY)
    }

    /// Whether every device has sent these very integers, as far as their sum shows.
    pub fn is_all(&self, tensor: &Tensor, weight: NonZeroU64) -> bool {
        let weighted = tensor
            .integers()
            .into_iter()
            .flatten()
            .map(|value| value.checked_mul(weight.get().into()));
        weighted.eq(self.ring.signed(self.words).map(|word| Some(word.into())))
    }

    /// Only rounding can carry a mean past the largest value of its type.
    pub fn mean(&self, weight: NonZeroU64) -> Result<Tensor, Error> {
        let largest = match self.entry.dtype {
            DType::F16 => half::f16::MAX.into(),
            DType::BF16 => half::bf16::MAX.into(),
            DType::F32 => f32::MAX.into(),
            _ => f64::MAX,
        };
        self.tensor(weight, largest)
    }

    fn tensor(&self, divisor: NonZeroU64, largest: f64) -> Result<Tensor, Error> {
        let Entry { name, shape, dtype, .. } = &*self.entry;
        let tensor = match dtype.is_float() {
            true => Tensor::from_f64(
                *dtype,
                shape,
                self.values(divisor).map(|x| x.clamp(-largest, largest)),
            ),
            false => {
                let exact = self
                    .ring
                    .signed(self.words)
                    .map(|word| divide_to_even(word.into(), divisor.get().into()));
                Tensor::from_integers(*dtype, shape, exact)
            }
        };
        Ok(tensor.map_err(|error| error.in_tensor(name))?)
    }
}

fn divide_to_even(dividend: i128, divisor: i128) -> i128 {
    let (floor, remainder) = (dividend.div_euclid(divisor), dividend.rem_euclid(divisor));
    floor + i128::from(2 * remainder + (floor & 1) > divisor)
}
