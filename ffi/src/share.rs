//! Fixed-point words of the 64-bit ring, and their shares.

use hushsum_core::mask::Seed;
use hushsum_core::mpc::fixed;
use hushsum_core::ring::Element;
use hushsum_core::share;
use hushsum_core::{Bound, Error, MAX_PARTIES};

use crate::pointer::{self, array, array_mut};
use crate::result::{Outcome, hushsum_result, run};

/// 32 true random bytes that are secret and used once.
#[repr(C)]
pub struct hushsum_seed {
    #[allow(missing_docs, reason = "the name says it")]
    pub bytes: [u8; 32],
}

pub(crate) unsafe fn elements<'a>(words: *const u64, count: usize) -> Outcome<&'a [Element<u64>]> {
    // SAFETY: the caller vouches for the pointer, and an element is laid out as its word.
    unsafe { array(words.cast(), count) }
}

pub(crate) unsafe fn elements_mut<'a>(
    words: *mut u64,
    count: usize,
) -> Outcome<&'a mut [Element<u64>]> {
    // SAFETY: as above.
    unsafe { array_mut(words.cast(), count) }
}

pub(crate) unsafe fn bytes<'a>(words: *const u64, count: usize) -> Outcome<&'a [u8]> {
    // SAFETY: the caller vouches for the pointer, and the first call checks the size.
    unsafe { array(words, count).and_then(|_| array(words.cast(), 8 * count)) }
}

pub(crate) unsafe fn bytes_mut<'a>(words: *mut u64, count: usize) -> Outcome<&'a mut [u8]> {
    // SAFETY: as above.
    unsafe { array(words, count).and_then(|_| array_mut(words.cast(), 8 * count)) }
}

/// Copies of the seeds, and blanks for the parties that there are not.
pub(crate) unsafe fn seeds(
    seeds: *const hushsum_seed,
    count: usize,
) -> Outcome<[Seed; MAX_PARTIES]> {
    // SAFETY: the caller vouches for the pointer.
    let seeds = unsafe { array(seeds, count) }?;
    Ok(core::array::from_fn(|i| Seed::from_bytes(seeds.get(i).map_or([0; _], |seed| seed.bytes))))
}

/// Writes `round(values[i] * 2^frac_bits)`. `bound * 2^frac_bits` must be under 2^62. If any value
/// is beyond `bound` or not finite, the call fails and leaves zeros.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_fixed_encode_f32(
    words: *mut u64,
    values: *const f32,
    count: usize,
    frac_bits: u8,
    bound: f32,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers.
    run(|| unsafe {
        Ok(fixed::encode(
            array(values, count)?,
            frac_bits,
            Bound::new(bound)?,
            elements_mut(words, count)?,
        )?)
    })
}

/// The same for doubles.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_fixed_encode_f64(
    words: *mut u64,
    values: *const f64,
    count: usize,
    frac_bits: u8,
    bound: f32,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers.
    run(|| unsafe {
        Ok(fixed::encode(
            array(values, count)?,
            frac_bits,
            Bound::new(bound)?,
            elements_mut(words, count)?,
        )?)
    })
}

/// Writes the float that is nearest to `(int64_t)words[i] / 2^frac_bits`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_fixed_decode_f32(
    values: *mut f32,
    words: *const u64,
    count: usize,
    frac_bits: u8,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers.
    run(|| unsafe {
        Ok(fixed::decode(elements(words, count)?, frac_bits, array_mut(values, count)?)?)
    })
}

/// The same for doubles.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_fixed_decode_f64(
    values: *mut f64,
    words: *const u64,
    count: usize,
    frac_bits: u8,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers.
    run(|| unsafe {
        Ok(fixed::decode(elements(words, count)?, frac_bits, array_mut(values, count)?)?)
    })
}

/// Turns `words` into the first party's share. Each of 1 to 3 other parties gets one of `seeds`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_share_split(
    words: *mut u64,
    count: usize,
    seeds: *const hushsum_seed,
    seed_count: usize,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers.
    run(|| unsafe {
        let seeds = self::seeds(seeds, seed_count)?;
        let seeds = seeds.get(..seed_count).ok_or(Error::Parties)?;
        Ok(share::split_with_seeds(elements_mut(words, count)?, seeds)?)
    })
}

/// Writes the share that one of those seeds stands for.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_share_expand(
    share: *mut u64,
    count: usize,
    seed: *const hushsum_seed,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers.
    run(|| unsafe {
        share::expand(&Seed::from_bytes(pointer::one(seed)?.bytes), elements_mut(share, count)?);
        Ok(())
    })
}

/// Adds `addend` to `sum`. All parties' shares add up to the secret, their openings to the opened
/// words, and one party's shares of two secrets to its share of their sum.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_share_add(
    sum: *mut u64,
    addend: *const u64,
    count: usize,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers.
    run(|| unsafe {
        Ok(hushsum_core::mpc::open::<u64>(bytes_mut(sum, count)?, bytes(addend, count)?)?)
    })
}
