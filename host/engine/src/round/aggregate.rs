//! A round's sum, and its way back from ring units to tensors.

use std::num::NonZeroU64;

use hushsum_core::ring::Ring;
use hushsum_core::task::Task as CoreTask;

use super::{Entry, Error, Round, Task};
use crate::kernel::SecretBytes;
use crate::tensor::{DType, Tensor, Tensors};

/// All that a round reveals.
#[derive(Debug)]
pub struct Aggregate {
    pub(super) task: Task,
    pub(super) round: Round,
    pub(super) devices: u32,
    pub(crate) sum: SecretBytes,
}

impl Aggregate {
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
        let reported = self.scalars().next().filter(|_| self.task.core().has_weights());
        reported.map_or(self.devices.into(), |weight| weight as u64)
    }

    /// The sum of a metric over the devices. Weights do not apply to it.
    pub fn metric(&self, name: &str) -> Option<f64> {
        let sums = self.scalars().skip(self.task.core().has_weights().into());
        let (metric, sum) = self
            .task
            .core()
            .metrics()
            .zip(sums)
            .find(|(metric, _)| metric.name == name.as_bytes())?;
        Some(libm::scalbn(sum as f64, -i32::from(CoreTask::metric_frac_bits(&metric))))
    }

    /// The weighted sum, in the layout's types. A value beyond its type is an error.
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
        self.task
            .core()
            .is_precise_at(weight.get())
            .then_some(weight)
            .ok_or(Error::TooLight(weight.get()))
    }

    pub(super) fn tensors(&self) -> impl Iterator<Item = TensorSum<'_>> {
        let (ring, mut rest) = (self.task.fields().ring, &self.sum[..]);
        self.task.exponents(self.round.shift()).map(move |(entry, exponent)| {
            let words;
            (words, rest) = rest.split_at(entry.values() * ring.bytes());
            TensorSum { entry, ring, exponent, words }
        })
    }

    fn scalars(&self) -> impl Iterator<Item = i64> {
        Ring::Z64.signed(&self.sum[self.task.vector_len()..])
    }
}

/// One tensor's part of the sum.
pub(super) struct TensorSum<'a> {
    pub entry: &'a Entry,
    ring: Ring,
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
        let Entry { name, shape, dtype, .. } = self.entry;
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
