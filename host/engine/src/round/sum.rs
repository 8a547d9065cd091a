//! Sums as the servers hold them: masked words, or under Paillier ciphertexts.

use hushsum_core::ring::Ring;

use super::record::PartialSum;
use super::safeguards::DEVIATIONS;
use super::{Error, Task};
use crate::kernel::{Kernels, SecretBytes};

impl Task {
    /// The *words* of an update are the vector, of this many bytes, and then the scalars.
    pub(super) fn vector_len(&self) -> usize {
        self.layout().values() as usize * self.fields().ring.bytes()
    }

    /// The bytes of the vector and the scalars, before any encryption.
    pub fn words_len(&self) -> usize {
        self.vector_len() + 8 * self.core().scalars()
    }

    /// The bytes of a partial sum or a share.
    pub fn sum_len(&self) -> usize {
        self.packing().map_or(self.words_len(), |packing| packing.len())
    }

    pub(super) fn empty_sum(&self) -> PartialSum {
        let zeros = || SecretBytes::zeros(self.words_len()).declassify();
        PartialSum { count: 0, bytes: self.packing().map_or_else(zeros, |packing| packing.zero()) }
    }

    /// Adds one sum or share to another.
    pub fn add(&self, sum: &mut [u8], addend: &[u8]) -> Result<(), Error> {
        if let Some(packing) = self.packing() {
            return Ok(packing.add(sum, addend, &Kernels::on_one_core())?);
        }
        let (vector, scalars) = sum.split_at_mut(self.vector_len());
        self.fields().ring.add(vector, addend);
        Ring::Z64.add(scalars, &addend[vector.len()..]);
        Ok(())
    }

    pub(super) fn expect_sum(&self, sum: &PartialSum) -> Result<(), Error> {
        let fits = sum.bytes.len() == self.sum_len();
        fits.then_some(()).ok_or(Error::Inconsistent("a partial sum of another task"))
    }

    /// Whether so many `devices` could have sent `words` between them, if they were honest or have
    /// passed a norm check.
    pub(super) fn is_within_reach(&self, words: &[u8], devices: u32) -> bool {
        let (fields, devices) = (self.fields(), u64::from(devices));
        let (vector, scalars) = words.split_at(self.vector_len());
        let (weight, metrics) = scalars.split_at(8 * usize::from(self.core().has_weights()));
        let all_within = |ring: Ring, words, reach: u64| {
            ring.signed(words).fold(true, |all, word| all & (word.unsigned_abs() <= reach))
        };
        let each = match u64::from(fields.norm_bound) {
            0 => fields.clip_units(),
            bound if self.is_checked() => 2 * bound,
            bound => bound,
        };
        let noise = u128::from(DEVIATIONS) * u128::from(self.safeguards().sigma);
        let noise = (noise.pow(2) * fields.aggregators.len() as u128).isqrt() as u64;
        all_within(fields.ring, vector, devices * each + noise)
            & all_within(Ring::Z64, metrics, devices << 31)
            & Ring::Z64
                .signed(weight)
                .all(|sum| sum as u64 <= devices * u64::from(fields.max_weight))
    }
}
