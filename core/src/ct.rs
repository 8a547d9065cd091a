//! Branch-free building blocks. A *mask* is all ones for true and all zeros for false.
//!
//! Everything is made of 32-bit operations, because variable 64-bit shifts, comparisons and
//! products become branches or library calls on Cortex-M0 and RV32.

/// Returns `x`, and hides from the optimiser what it knew about it.
#[inline(always)]
fn opaque(x: u32) -> u32 {
    #[cfg(any(
        target_arch = "aarch64",
        target_arch = "arm",
        target_arch = "riscv32",
        target_arch = "riscv64",
        target_arch = "x86",
        target_arch = "x86_64"
    ))]
    {
        let mut register = x as usize;
        // SAFETY: the assembly is a comment, so it leaves the register and all else alone.
        #[allow(unsafe_code, reason = "an optimisation barrier")]
        unsafe {
            core::arch::asm!(
                "/* {0} */",
                inout(reg) register,
                options(pure, nomem, nostack, preserves_flags)
            );
        }
        return register as u32;
    }
    #[allow(unreachable_code, reason = "the slower way, for other architectures")]
    core::hint::black_box(x)
}

/// Makes a verdict public: whether `mask` has any bit set. No other branch depends on a secret, and the
/// check under Valgrind excuses this function by its name.
#[inline(never)]
pub fn declassify(mask: u32) -> bool {
    // Behind the barriers, the result is a constant on either path and no longer a copy of the mask.
    if mask == 0 { core::hint::black_box(0u8) != 0 } else { core::hint::black_box(1u32) != 0 }
}

/// The mask of `x >= 2^31`. Without both barriers LLVM finds the comparison and branches on it.
#[inline(always)]
pub fn top_bit(x: u32) -> u32 {
    opaque((opaque(x) as i32 >> 31) as u32)
}

/// The mask of `x != 0`.
#[inline(always)]
pub fn nonzero(x: u32) -> u32 {
    top_bit(x | x.wrapping_neg())
}

/// The same for 64 bits.
#[inline(always)]
pub fn nonzero_wide(x: u64) -> u32 {
    nonzero(x as u32 | (x >> 32) as u32)
}

/// The mask of `a < b`: the borrow of `a - b`.
#[inline(always)]
pub fn less(a: u64, b: u64) -> u32 {
    top_bit((((!a & b) | (!(a ^ b) & a.wrapping_sub(b))) >> 32) as u32)
}

/// `if mask { a } else { b }`
#[inline(always)]
pub fn select(mask: u32, a: u32, b: u32) -> u32 {
    b ^ (mask & (a ^ b))
}

/// The same for 64 bits.
#[inline(always)]
pub fn select_wide(mask: u32, a: u64, b: u64) -> u64 {
    b ^ (widen(mask) & (a ^ b))
}

/// The larger of two numbers that are less than 2^31 apart.
#[inline(always)]
pub fn max(a: i32, b: i32) -> i32 {
    let lead = a.wrapping_sub(b);
    a.wrapping_sub(lead & top_bit(lead as u32) as i32)
}

/// The least `n` with `x < 2^n`.
#[inline(never)]
pub fn bit_length(mut x: u32) -> i32 {
    let (mut length, mut step) = (0, 16);
    while step != 0 {
        let by = step & nonzero(x >> step);
        (x, length, step) = (x.wrapping_shr(by), by.wrapping_add(length), step / 2);
    }
    length.wrapping_add(x) as i32
}

/// The mask of `a != b`, for as many bytes as both have.
pub fn differ(a: &[u8], b: &[u8]) -> u32 {
    nonzero(a.iter().zip(b).fold(0, |bits, (a, b)| opaque(bits | u32::from(a ^ b))))
}

/// `if mask { -x } else { x }`
#[inline(always)]
pub fn negate_if(mask: u32, x: u64) -> u64 {
    let mask = widen(mask);
    (x ^ mask).wrapping_sub(mask)
}

/// `floor(x * 2^by) mod 2^32`, for any `by`.
#[inline(always)]
pub fn shift(x: u32, by: i32) -> u32 {
    let (left, right) = (by as u32, by.wrapping_neg() as u32);
    (x.wrapping_shl(left) & !nonzero(left >> 5)) | (x.wrapping_shr(right) & !nonzero(right >> 5))
}

/// `low + high * 2^32`
#[inline(always)]
pub fn join(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

/// A mask of 64 bits. LLVM would make a long multiplication of two halves that it knew to be equal.
#[inline(always)]
pub fn widen(mask: u32) -> u64 {
    join(mask, opaque(mask))
}

/// The low and the high half.
#[inline(always)]
pub fn halves(x: u64) -> [u32; 2] {
    [x as u32, (x >> 32) as u32]
}

/// `a * b`, in full.
#[inline(always)]
pub fn mul_wide(a: u32, b: u32) -> u64 {
    // Cortex-M0 has no long multiply and libgcc's branches; Cortex-M3's ends early. Only a
    // flag can tell a Cortex-M4 from that.
    if cfg!(all(target_arch = "arm", not(hushsum_long_multiply))) {
        mul_wide_by_halves(a, b)
    } else {
        u64::from(a) * u64::from(b)
    }
}

#[inline(always)]
fn mul_wide_by_halves(a: u32, b: u32) -> u64 {
    let (a0, a1, b0, b1) = (a & 0xffff, a >> 16, b & 0xffff, b >> 16);
    let product = |x: u32, y: u32| u64::from(opaque(x.wrapping_mul(y)));
    let middle = product(a0, b1).wrapping_add(product(a1, b0));
    (product(a0, b0) | product(a1, b1) << 32).wrapping_add(middle << 16)
}

/// `a * b mod 2^64`
#[inline(always)]
pub fn mul_low(a: u64, b: u64) -> u64 {
    let ([a0, a1], [b0, b1]) = (halves(a), halves(b));
    let cross = a0.wrapping_mul(b1).wrapping_add(a1.wrapping_mul(b0));
    mul_wide(a0, b0).wrapping_add(join(0, opaque(cross)))
}

/// `floor(a * b / 2^64)`
#[inline(always)]
pub fn mul_high(a: u64, b: u64) -> u64 {
    match cfg!(target_pointer_width = "64") {
        true => ((u128::from(a) * u128::from(b)) >> 64) as u64,
        false => mul_high_by_halves(a, b),
    }
}

#[inline(always)]
fn mul_high_by_halves(a: u64, b: u64) -> u64 {
    let ([a0, a1], [b0, b1]) = (halves(a), halves(b));
    let first = mul_wide(a1, b0).wrapping_add(mul_wide(a0, b0) >> 32);
    let second = mul_wide(a0, b1).wrapping_add(first & 0xffff_ffff);
    mul_wide(a1, b1).wrapping_add(first >> 32).wrapping_add(second >> 32)
}

#[cfg(test)]
mod tests {
    use super::*;

    const EDGES: [u32; 9] =
        [0, 1, 2, 0xffff, 0x1_0000, 0x7fff_ffff, 0x8000_0000, 0x9e37_79b9, u32::MAX];

    fn pairs() -> impl Iterator<Item = (u32, u32)> {
        EDGES.into_iter().flat_map(|a| EDGES.map(|b| (a, b)))
    }

    #[test]
    fn products_and_comparisons_match_the_plain_operators() {
        for (a, b) in pairs() {
            assert_eq!(mul_wide_by_halves(a, b), u64::from(a) * u64::from(b));
            assert_eq!(bit_length(a ^ b), (32 - (a ^ b).leading_zeros()) as i32);
            for (c, d) in pairs() {
                let (x, y) = (join(a, b), join(c, d));
                assert_eq!(mul_low(x, y), x.wrapping_mul(y));
                assert_eq!(
                    u128::from(mul_high_by_halves(x, y)),
                    (u128::from(x) * u128::from(y)) >> 64
                );
                assert_eq!(less(x, y), if x < y { u32::MAX } else { 0 });
            }
        }
    }

    #[test]
    fn shifts_past_the_word_give_zero() {
        for x in EDGES {
            for by in -40..=40 {
                assert_eq!(shift(x, by), (u128::from(x) << (40 + by) >> 40) as u32);
            }
            assert_eq!([shift(x, i32::MIN), shift(x, i32::MAX)], [0, 0]);
        }
    }
}
