//! A little IEEE 754 arithmetic in constant time, on the bits of `f32` and `f64`. A compiler's
//! soft-float routines branch on their operands, and `-Ofast` lets a NaN slip through.
//!
//! Results are rounded to the nearest, with ties to even. Any NaN comes out as an infinity, which a
//! report refuses just the same, and a zero may have either sign.

use crate::ct;
use crate::dtype::DType;
use crate::encode::Parts;

/// Where a normalised significand has its leading one.
const TOP: u32 = 62;

/// Any shift below 64 is the sum of some of these.
const STEPS: [u32; 6] = [32, 16, 8, 4, 2, 1];

/// `a - b`
#[inline(always)]
pub fn subtract(dtype: DType, a: u64, b: u64) -> u64 {
    let sign = dtype.sign_bit();
    let swap = ct::less(a & !sign, b & !sign);
    let large = Parts::of(dtype, ct::select_wide(swap, b ^ sign, a));
    let small = Parts::of(dtype, ct::select_wide(swap, a, b ^ sign));

    // One bit is left for a carry.
    let up = TOP - 1 - dtype.fraction_bits().unwrap_or(0);
    let aligned = shift_right_sticky(small.mantissa << up, large.field.wrapping_sub(small.field));
    let sum = (large.mantissa << up)
        .wrapping_add(ct::negate_if(large.negative ^ small.negative, aligned));
    pack(dtype, large.magnitude, large.negative, sum, large.field + 1)
}

/// The same for `f32` alone, in a fifth of the instructions on a 32-bit CPU.
#[inline(never)]
pub fn subtract_f32(a: u32, b: u32) -> u32 {
    const SIGN: u32 = 1 << 31;
    const INFINITY: u32 = 0xff << 23;
    let swapped = (a ^ b ^ SIGN) & ct::top_bit((a & !SIGN).wrapping_sub(b & !SIGN));
    let (large, small) = (a ^ swapped, b ^ SIGN ^ swapped);
    // The field less one, or 0 for a subnormal; and the significand, with a normal one's leading one in bit 29.
    let parts = |bits: u32| {
        let stored = bits << 1 >> 24;
        let field = stored.wrapping_add(ct::top_bit(stored.wrapping_neg()));
        (field, (bits & !SIGN).wrapping_sub(field << 23) << 6)
    };
    let ((field, significand), (lower, other)) = (parts(large), parts(small));
    let by = field.wrapping_sub(lower);
    let by = (by | ct::top_bit(31u32.wrapping_sub(by))) & 31;
    let sticky = (other >> by << by).wrapping_sub(other) >> 31;
    let opposed = ct::top_bit(large ^ small);
    let mut sum = significand.wrapping_add((other >> by | sticky) ^ opposed).wrapping_sub(opposed);

    // Moves the leading one up to bit 30, or as far as the field allows.
    let mut field = field + 1;
    let mut raise = |step: u32| {
        let go = ct::top_bit((sum >> (31 - step)).wrapping_sub(1) & !field.wrapping_sub(step));
        (sum, field) = (sum.wrapping_shl(step & go), field.wrapping_sub(step & go));
    };
    _ = (raise(16), raise(8), raise(4), raise(2), raise(1));
    // A normal number's leading one adds 1 to the field here.
    let rounded = sum.wrapping_add(63 + (sum >> 7 & 1)) >> 7;
    let magnitude = ((field & ct::top_bit(sum << 1)) << 23).wrapping_add(rounded);
    let infinite =
        ct::top_bit(magnitude.wrapping_add(1 << 23) | (large & !SIGN).wrapping_add(1 << 23));
    ct::select(infinite, INFINITY, magnitude) | (large & SIGN)
}

/// `scale * multiple` in `f32`, for a multiple from -255 to 255.
pub fn multiply(scale: u32, multiple: i32) -> u32 {
    let scale = Parts::of(DType::F32, scale.into());
    let negative = ct::top_bit(multiple as u32);
    let magnitude = (multiple as u32 ^ negative).wrapping_sub(negative);
    let product = u64::from((scale.mantissa as u32).wrapping_mul(magnitude)) << (TOP - 31);
    pack(DType::F32, scale.magnitude, scale.negative ^ negative, product, scale.field + 8) as u32
}

/// `word * 2^-frac_bits`, for a word in two's complement and at most 62 fractional bits.
#[inline(always)]
pub fn from_fixed(dtype: DType, word: u64, frac_bits: u32) -> u64 {
    let negative = ct::top_bit(ct::halves(word)[1]);
    let magnitude = ct::negate_if(negative, word);
    // 2^63 is one too many for a significand; one less rounds to the same number.
    let magnitude = magnitude.wrapping_sub(magnitude >> 63);
    pack(dtype, 0, negative, magnitude, dtype.bias() as u32 + TOP - frac_bits)
}

/// `x >> by`, with the lowest bit set if any one was shifted out.
fn shift_right_sticky(mut x: u64, by: u32) -> u64 {
    let by = by | ct::nonzero(by >> 6);
    for step in STEPS {
        let sticky = ct::nonzero_wide(x << (64 - step)) & 1;
        x = ct::select_wide(ct::nonzero(by & step), x >> step | u64::from(sticky), x);
    }
    x
}

/// Rounds `significand * 2^(field - bias - TOP)`. An `operand` that is not finite makes it infinite.
#[inline(always)]
fn pack(dtype: DType, operand: u64, negative: u32, significand: u64, field: u32) -> u64 {
    let (significand, field) = normalise(significand, field);
    let fraction_bits = dtype.fraction_bits().unwrap_or(0);
    let down = TOP - fraction_bits;
    // Just under a half; a whole half if the result would be odd.
    let nudge = (1 << (down - 1)) - 1 + (significand >> down & 1);
    // A normal number's leading one adds the 1 that is taken from its field here.
    let field = field.wrapping_sub(1) & ct::nonzero((significand >> TOP) as u32);
    let magnitude =
        (u64::from(field) << fraction_bits).wrapping_add(significand.wrapping_add(nudge) >> down);

    let largest = dtype.max_finite();
    let infinite = ct::less(largest, magnitude) | ct::less(largest, operand);
    ct::select_wide(infinite, largest + 1, magnitude) | (dtype.sign_bit() & ct::widen(negative))
}

/// Moves the leading one up to [`TOP`], or as far as a field of at least 1 allows.
fn normalise(mut significand: u64, mut field: u32) -> (u64, u32) {
    for step in STEPS {
        let fits = !ct::nonzero_wide(significand >> (TOP + 1 - step));
        let go = fits & ct::top_bit(step.wrapping_sub(field));
        significand = ct::select_wide(go, significand << step, significand);
        field = field.wrapping_sub(step & go);
    }
    (significand, field)
}

#[cfg(test)]
mod tests {
    use rand::rngs::ChaCha8Rng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// Extreme exponents and sparse or dense fractions, which make ties, carries and cancellation.
    fn awkward(rng: &mut ChaCha8Rng, dtype: DType, near: u64) -> u64 {
        let bits = dtype.fraction_bits().unwrap();
        let fields = dtype.sign_bit() >> bits;
        let field = match rng.random_range(0..4) {
            0 => rng.random_range(0..fields),
            1 => rng.random_range(fields - 3..fields + 3),
            _ => (near >> bits) + fields + rng.random_range(0..140) / rng.random_range(1..70) - 1,
        };
        let sparse = rng.random::<u64>() >> rng.random_range(0..64) << rng.random_range(0..bits);
        let fraction = [rng.random(), sparse, !sparse, near ^ sparse][rng.random_range(0..4)];
        (field % fields) << bits
            | fraction & ((1 << bits) - 1)
            | rng.random::<u64>() & dtype.sign_bit()
    }

    fn assert_same(ours: f64, theirs: f64, operands: impl std::fmt::Debug) {
        assert!(ours == theirs || ours.is_infinite() && theirs.is_nan(), "{operands:?}: {ours:e}");
    }

    #[test]
    fn every_operation_matches_the_hardware() {
        let rng = &mut ChaCha8Rng::seed_from_u64(1);
        let single = |bits: u64| f32::from_bits(bits as u32);
        for _ in 0..500_000 {
            let a = awkward(rng, DType::F64, 0);
            let b = awkward(rng, DType::F64, a);
            let (x, y) = (f64::from_bits(a), f64::from_bits(b));
            assert_same(f64::from_bits(subtract(DType::F64, a, b)), x - y, (x, y));

            let a = awkward(rng, DType::F32, 0);
            let b = awkward(rng, DType::F32, a);
            let (x, y) = (single(a), single(b));
            assert_same(single(subtract(DType::F32, a, b)).into(), (x - y).into(), (x, y));
            assert_same(
                f32::from_bits(subtract_f32(a as u32, b as u32)).into(),
                (x - y).into(),
                (x, y),
            );

            let word = [rng.random::<i64>(), i64::MIN][usize::from(a.is_multiple_of(9))];
            let (word, frac_bits) = (word >> rng.random_range(0..64), rng.random_range(0..=62));
            let (unit, fixed) = (1u64 << frac_bits, |to| from_fixed(to, word as u64, frac_bits));
            assert_eq!(f64::from_bits(fixed(DType::F64)), word as f64 / unit as f64);
            assert_eq!(single(fixed(DType::F32)), word as f32 / unit as f32);

            let multiple = rng.random_range(-255..=255);
            let product = f32::from_bits(multiply(a as u32, multiple));
            assert_same(product.into(), (x * multiple as f32).into(), (x, multiple));
        }
    }
}
