//! Fixed-point numbers in the 64-bit ring: what the parties share and multiply.

use zeroize::Zeroize;

use super::check;
use crate::dtype::Float;
use crate::encode::Scale;
use crate::ring::Element;
use crate::{Bound, Error, ct, float};

/// A truncation takes magnitudes below this many ring units.
const RANGE: u64 = 1 << 62;

/// Writes each of `values` times `2^frac_bits`, rounded to the nearest. If any is beyond `bound`
/// or not finite, `words` are left as zeros; which one it was stays secret.
pub fn encode<F: Float>(
    values: &[F],
    frac_bits: u8,
    bound: Bound,
    words: &mut [Element<u64>],
) -> Result<(), Error> {
    check(values.len() == words.len())?;
    if frac_bits > 62 || bound.ring_units(1, frac_bits.into()) >= RANGE {
        return Err(Error::Overflow);
    }
    let scale = Scale::of::<F>(0, bound, frac_bits.into());
    let (mut any_beyond, mut any_infinite) = (0, 0);
    for (slot, &value) in words.iter_mut().zip(values) {
        let (word, [beyond, infinite]) = scale.encode(value, 1, None);
        *slot = Element::new(word);
        any_beyond |= beyond;
        any_infinite |= infinite;
    }
    if !ct::declassify(any_beyond) {
        return Ok(());
    }
    words.zeroize();
    Err(if ct::declassify(any_infinite) { Error::NotFinite } else { Error::BeyondBound })
}

/// Writes the number that is nearest to each of `words` divided by `2^frac_bits`.
pub fn decode<F: Float>(
    words: &[Element<u64>],
    frac_bits: u8,
    values: &mut [F],
) -> Result<(), Error> {
    check(values.len() == words.len())?;
    if frac_bits > 62 {
        return Err(Error::Overflow);
    }
    for (value, word) in values.iter_mut().zip(words) {
        *value = F::with_bits(float::from_fixed(F::DTYPE, word.word(), frac_bits.into()));
    }
    Ok(())
}
