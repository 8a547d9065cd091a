//! Arithmetic on whole tensors of wide values, which are held as two words each.

use super::{Multiplier, Product};
use crate::kernel::{SecretWords, Wide};
use crate::mpc::Error;

pub fn add(sum: &mut [u64], terms: &[u64]) {
    let pairs = Wide::all_mut(sum).iter_mut().zip(Wide::all(terms));
    pairs.for_each(|(sum, term)| *sum = sum.plus(term.get()));
}

pub fn subtract(sum: &mut [u64], terms: &[u64]) {
    let pairs = Wide::all_mut(sum).iter_mut().zip(Wide::all(terms));
    pairs.for_each(|(sum, term)| *sum = sum.plus(term.get().wrapping_neg()));
}

/// A factor whose [weight](Product::weight) is under `2^LIGHT_BITS` can be multiplied in pieces.
pub const LIGHT_BITS: u8 = 41;

/// Signed words as wide values.
pub fn extend(words: &[u64]) -> SecretWords {
    let mut values = SecretWords::zeros(2 * words.len());
    let pairs = Wide::all_mut(&mut values).iter_mut().zip(words);
    pairs.for_each(|(value, &word)| *value = Wide::new(i128::from(word as i64) as u128));
    values
}

/// A word of each of `values`, from bit number `bits` on. With `rounds_up`, any bit below counts as one more.
pub fn shift(values: &[u64], bits: u8, rounds_up: bool) -> SecretWords {
    let (mut words, nudge) =
        (SecretWords::zeros(values.len() / 2), u128::from(rounds_up) * ((1 << bits) - 1));
    let pairs = words.iter_mut().zip(Wide::all(values));
    pairs.for_each(|(word, value)| *word = (value.plus(nudge).get() >> bits) as u64);
    words
}

/// An operand as `low + 2^64 * high`, where `low` is signed.
pub struct Halves<'a> {
    low: &'a [u64],
    high: Option<&'a [u64]>,
}

impl<'a> Halves<'a> {
    /// Of signed words, which saves a product.
    pub fn of_words(low: &'a [u64]) -> Self {
        Self { low, high: None }
    }

    /// Sorts `values` into their low and their high halves.
    pub fn of(values: &'a mut SecretWords) -> Self {
        let mut sorted = SecretWords::zeros(values.len());
        let (low, high) = sorted.split_at_mut(values.len() / 2);
        for ((low, high), &[first, second]) in low.iter_mut().zip(high).zip(values.as_chunks().0) {
            (*low, *high) = (first, second.wrapping_add(first >> 63));
        }
        *values = sorted;
        let (low, high) = values.split_at(values.len() / 2);
        Self { low, high: Some(high) }
    }
}

impl Product {
    /// The product of wide `values` and a light `factor`, modulo `2^(64 + bits)`. The lowest `bits` of each value
    /// go in pieces whose sums fit a word, so all takes the faster kernel for words.
    pub fn in_pieces(
        &self,
        multiplier: Multiplier<'_>,
        values: &[u64],
        (factor, factor_first): (&[u64], bool),
        bits: u8,
    ) -> Result<SecretWords, Error> {
        const PIECE: u8 = 63 - LIGHT_BITS;
        let (values, len, side) = (Wide::all(values), self.lengths()[2], usize::from(factor_first));
        let (mut result, mut piece, mut sums) = (
            SecretWords::zeros(2 * len),
            SecretWords::zeros(values.len()),
            SecretWords::zeros(len),
        );
        for start in (0..bits).step_by(PIECE.into()).chain([bits]) {
            let mask = if start == bits { u64::MAX } else { (1 << PIECE.min(bits - start)) - 1 };
            piece
                .iter_mut()
                .zip(values)
                .for_each(|(piece, value)| *piece = (value.get() >> start) as u64 & mask);
            sums.fill(0);
            let both = [&*piece, factor];
            self.add(multiplier, both[side], both[1 - side], &mut sums)?;
            let pairs = Wide::all_mut(&mut result).iter_mut().zip(sums.iter());
            pairs.for_each(|(result, &sum)| {
                *result = result.plus((i128::from(sum as i64) as u128) << start)
            });
        }
        Ok(result)
    }

    /// Adds the product of `x` and `y` to `sum`, modulo 2^128. Only that of the low halves must be exact, so
    /// the others take the faster kernel for words.
    pub fn add_wide(
        &self,
        multiplier: Multiplier<'_>,
        x: &Halves<'_>,
        y: &Halves<'_>,
        sum: &mut [u64],
    ) -> Result<(), Error> {
        let (sum, mut high) = (Wide::all_mut(sum), SecretWords::zeros(self.lengths()[2]));
        self.add(multiplier, x.low, y.low, sum)?;
        for (x, y) in [x.high.map(|high| (high, y.low)), y.high.map(|high| (x.low, high))]
            .into_iter()
            .flatten()
        {
            self.add(multiplier, x, y, &mut high)?;
        }
        sum.iter_mut()
            .zip(high.iter())
            .for_each(|(sum, &high)| *sum = sum.plus(u128::from(high) << 64));
        Ok(())
    }
}
