//! The commonest encoding, on 32-bit lanes: `f32` to the nearest word of the 32-bit ring. It
//! takes the steps of the short encoder in `core`.

use std::arch::x86_64::*;

use hushsum_core::dtype::DType;
use hushsum_core::encode::Scale;
use hushsum_core::ring::Ring;

use super::{Avx2, mul32};
use crate::kernel::Tally;
use crate::kernel::cpu::encode::Encode;
use crate::kernel::cpu::simd::Vector;

/// A magnitude is `significand >> (half_shift - field)` halves of a ring unit, where the significand
/// has its leading one in bit 31.
fn half_shift(scale: &Scale) -> i32 {
    7 - scale.exponent
}

/// Subnormals must round to zero, and the clip bound be under 2^31 units. A product with a weight may lose a bit,
/// so it must be under 2^30 units. It is at a scale that follows, which has no clip bound.
pub fn suits(Encode { ring, encoder, dither, .. }: &Encode<'_>) -> bool {
    let scale = encoder.scale();
    (scale.dtype, *ring) == (DType::F32, Ring::Z32)
        && dither.is_none()
        && match encoder.is_weighted() {
            true => half_shift(scale) > 64 && scale.clip_mantissa == 0,
            false => half_shift(scale) > 32 && scale.clip_exponent <= 7,
        }
}

#[target_feature(enable = "avx2")]
pub fn run(work: Encode<'_>) -> Tally {
    if work.encoder.is_weighted() { encode::<true>(work) } else { encode::<false>(work) }
}

#[target_feature(enable = "avx2")]
fn encode<const WEIGHTED: bool>(
    Encode { ring, encoder, values, dither, words }: Encode<'_>,
) -> Tally {
    let scale = encoder.scale();
    // The weight too has its leading one in bit 31, and the upper word of the product is the significand.
    let spare_bits = (encoder.expose_weight() | 1).leading_zeros();
    let weight = _mm256_set1_epi32(encoder.expose_weight().wrapping_shl(spare_bits) as i32);
    let weight_bits = if WEIGHTED { 32u32.wrapping_sub(spare_bits) as i32 } else { 0 };
    let clip_word = encoder.encode(f32::INFINITY.to_bits().into(), None).word;
    let [max_unclipped, max_finite, clip_word] =
        [scale.max_unclipped, DType::F32.max_finite(), clip_word]
            .map(|number| _mm256_set1_epi32(number as i32));
    let [half_shift, sign_bit, one] =
        [half_shift(scale).wrapping_sub(weight_bits), i32::MIN, 1].map(|x| _mm256_set1_epi32(x));
    let [zero, mut clipped, mut not_finite] = [_mm256_setzero_si256(); 3];

    let ((vectors, values), (outputs, words)) =
        (values.as_chunks::<32>(), words.as_chunks_mut::<32>());
    for (vector, output) in vectors.iter().zip(outputs) {
        let bits = Avx2::load(vector).0;
        let magnitude = _mm256_andnot_si256(sign_bit, bits);
        let is_clipped = _mm256_cmpgt_epi32(magnitude, max_unclipped);
        clipped = _mm256_sub_epi32(clipped, is_clipped);
        not_finite = _mm256_sub_epi32(not_finite, _mm256_cmpgt_epi32(magnitude, max_finite));

        let significand = _mm256_or_si256(_mm256_slli_epi32::<8>(bits), sign_bit);
        let [lower, significand] =
            if WEIGHTED { multiply(significand, weight) } else { [zero, significand] };
        let shift = _mm256_sub_epi32(half_shift, _mm256_srli_epi32::<23>(magnitude));
        let halves = _mm256_srlv_epi32(significand, shift);
        let is_exact = _mm256_cmpeq_epi32(_mm256_sllv_epi32(halves, shift), significand);
        let is_exact = _mm256_and_si256(is_exact, _mm256_cmpeq_epi32(lower, zero));
        // A half goes up unless nothing lies below it and the result is even without it.
        let stays = _mm256_andnot_si256(_mm256_srli_epi32::<1>(halves), is_exact);
        let units =
            _mm256_srli_epi32::<1>(_mm256_add_epi32(halves, _mm256_andnot_si256(stays, one)));
        let units = _mm256_blendv_epi8(units, clip_word, is_clipped);
        Avx2(_mm256_sign_epi32(units, bits)).store(output);
    }

    let mut tally = super::run(Encode { ring, encoder, values, dither, words });
    tally += Tally { clipped: total(clipped), not_finite: total(not_finite) };
    tally
}

/// The lower and the upper word of each lane's product with a `factor` that is the same in all.
#[inline]
#[target_feature(enable = "avx2")]
fn multiply(lanes: __m256i, factor: __m256i) -> [__m256i; 2] {
    let (even, odd) = (mul32(lanes, factor), mul32(_mm256_srli_epi64::<32>(lanes), factor));
    [
        _mm256_blend_epi32::<0xaa>(even, _mm256_slli_epi64::<32>(odd)),
        _mm256_blend_epi32::<0xaa>(_mm256_srli_epi64::<32>(even), odd),
    ]
}

fn total(counts: __m256i) -> u64 {
    bytemuck::cast::<_, [u32; 8]>(counts).into_iter().map(u64::from).fold(0, u64::wrapping_add)
}
