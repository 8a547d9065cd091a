//! The encoder of `hushsum_core::encode` on 64-bit lanes. It too uses no floating-point
//! instruction, since those can be slower on subnormals.

use hushsum_core::encode::{Encoder, Scale};
use hushsum_core::ring::Ring;
use zeroize::Zeroizing;

use super::simd::{Kernel, MAX_BYTES, WideVector};
use crate::kernel::Tally;

/// Encodes `values` into `words`.
pub struct Encode<'a> {
    pub ring: Ring,
    pub encoder: &'a Encoder,
    pub values: &'a [u8],
    /// For stochastic rounding, four bytes for each value.
    pub dither: Option<&'a [u8]>,
    pub words: &'a mut [u8],
}

impl Kernel for Encode<'_> {
    type Output = Tally;

    #[inline(always)]
    fn simd<V: WideVector>(self) -> Tally {
        let dtype = self.encoder.scale().dtype;
        match (dtype.bytes(), dtype.is_float()) {
            (2, true) => self.vectors::<V, 2, true>(),
            (4, true) => self.vectors::<V, 4, true>(),
            (_, true) => self.vectors::<V, 8, true>(),
            (1, false) => self.vectors::<V, 1, false>(),
            (2, false) => self.vectors::<V, 2, false>(),
            (4, false) => self.vectors::<V, 4, false>(),
            (_, false) => self.vectors::<V, 8, false>(),
        }
    }

    /// Without SIMD only the barriers of `core` keep the compiler from branching.
    fn portable(self) -> Tally {
        let (size, word_size) = (self.encoder.scale().dtype.bytes(), self.ring.bytes());
        let dither = self.dither.map(|dither| dither.as_chunks().0);
        let words = self.words.chunks_exact_mut(word_size);
        let mut tally = Tally::default();
        for (i, (value, word)) in self.values.chunks_exact(size).zip(words).enumerate() {
            let bits = value.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
            let encoded = self.encoder.encode(bits, dither.map(|all| u32::from_le_bytes(all[i])));
            word.copy_from_slice(&encoded.word.to_le_bytes()[..word_size]);
            tally += Tally {
                clipped: encoded.clipped.unwrap_u8().into(),
                not_finite: (!encoded.finite).unwrap_u8().into(),
            };
        }
        tally
    }
}

impl Encode<'_> {
    #[inline(always)]
    fn vectors<V: WideVector, const SIZE: usize, const FLOAT: bool>(self) -> Tally {
        let Self { ring, encoder, values, dither, words } = self;
        let mut lanes = Lanes::<V, SIZE, FLOAT>::new(encoder);
        let whole = values.len() / SIZE / V::LANES * V::LANES;
        let (values, last_values) = values.split_at(whole * SIZE);
        let (words, last_words) = words.split_at_mut(whole * ring.bytes());
        match ring {
            Ring::Z16 => lanes.encode_all::<2>(values, dither, words),
            Ring::Z32 => lanes.encode_all::<4>(values, dither, words),
            Ring::Z64 => lanes.encode_all::<8>(values, dither, words),
        }
        if !last_values.is_empty() {
            // The zeros that pad the last vector are neither clipped nor invalid.
            let mut padded = Zeroizing::new([[0; MAX_BYTES]; 2]);
            let [value_bytes, dither_bytes] = &mut *padded;
            value_bytes[..last_values.len()].copy_from_slice(last_values);
            let mut last_dither = None;
            if let Some(dither) = dither {
                dither_bytes[..dither.len() - 4 * whole].copy_from_slice(&dither[4 * whole..]);
                last_dither = Some(V::load_words::<4>(dither_bytes));
            }
            let encoded = lanes.encode(V::load_words::<SIZE>(value_bytes), last_dither);
            encoded.store_words(ring.bytes(), value_bytes);
            last_words.copy_from_slice(&value_bytes[..last_words.len()]);
        }
        Tally { clipped: lanes.clipped.sum64(), not_finite: lanes.not_finite.sum64() }
    }
}

/// An encoder's constants in every lane, and each lane's tally.
struct Lanes<V, const SIZE: usize, const FLOAT: bool> {
    sign_bit: V,
    fraction_bits: V,
    max_unclipped: V,
    max_finite: V,
    exponent: V,
    clip_mantissa: V,
    clip_exponent: V,
    weight: V,
    clipped: V,
    not_finite: V,
}

impl<V: WideVector, const SIZE: usize, const FLOAT: bool> Lanes<V, SIZE, FLOAT> {
    /// Lanes compare as signed. Only a 64-bit integer's magnitude can have its top bit set, and
    /// flipping that bit on both sides keeps the order.
    const FLIP: u64 = if SIZE == 8 && !FLOAT { 1 << 63 } else { 0 };

    #[inline(always)]
    fn new(encoder: &Encoder) -> Self {
        let Scale { dtype, max_unclipped, exponent, clip_mantissa, clip_exponent, .. } =
            *encoder.scale();
        // The lesser of the two, without a branch on what may depend on the weight.
        let most = u64::MAX >> 1 | Self::FLIP;
        let max_unclipped = (max_unclipped | ((max_unclipped & !most) as i64 >> 63) as u64) & most;
        Self {
            sign_bit: V::splat64(dtype.sign_bit()),
            fraction_bits: V::splat64(dtype.fraction_bits().unwrap_or(0).into()),
            max_unclipped: V::splat64(max_unclipped ^ Self::FLIP),
            max_finite: V::splat64(dtype.max_finite()),
            exponent: V::splat64(exponent as u64),
            clip_mantissa: V::splat64(clip_mantissa.into()),
            clip_exponent: V::splat64(clip_exponent as u64),
            weight: V::splat64(encoder.expose_weight().into()),
            clipped: V::splat64(0),
            not_finite: V::splat64(0),
        }
    }

    #[inline(always)]
    fn encode_all<const WORD: usize>(
        &mut self,
        values: &[u8],
        dither: Option<&[u8]>,
        words: &mut [u8],
    ) {
        let vectors =
            values.chunks_exact(SIZE * V::LANES).zip(words.chunks_exact_mut(WORD * V::LANES));
        if let Some(dither) = dither {
            for ((values, words), dither) in vectors.zip(dither.chunks_exact(4 * V::LANES)) {
                let dither = Some(V::load_words::<4>(dither));
                self.encode(V::load_words::<SIZE>(values), dither).store_words(WORD, words);
            }
        } else {
            for (values, words) in vectors {
                self.encode(V::load_words::<SIZE>(values), None).store_words(WORD, words);
            }
        }
    }

    #[inline(always)]
    fn encode(&mut self, bits: V, dither: Option<V>) -> V {
        let (zero, one) = (V::splat64(0), V::splat64(1));
        let sign = bits.and(self.sign_bit);
        let negative = zero.sub64(sign.shr(8 * SIZE as u64 - 1));
        let (magnitude, mantissa, exponent);
        if FLOAT {
            magnitude = bits.xor(sign);
            let stored = magnitude.shr64(self.fraction_bits);
            let field_less_one = stored.add64(stored.greater64(zero)); // max(stored, 1) - 1
            mantissa = magnitude.sub64(field_less_one.shl64(self.fraction_bits));
            exponent = field_less_one.add64(self.exponent.add64(one));
            self.not_finite = self.not_finite.sub64(magnitude.greater64(self.max_finite));
        } else {
            magnitude = negate_if(negative, bits.sub64(sign.add64(sign)));
            (mantissa, exponent) = (magnitude, self.exponent);
        }

        let clipped = magnitude.xor(V::splat64(Self::FLIP)).greater64(self.max_unclipped);
        self.clipped = self.clipped.sub64(clipped);
        let mantissa = clipped.select(self.clip_mantissa, mantissa);
        let exponent = clipped.select(self.clip_exponent, exponent);

        // mantissa * weight = low + high * 2^32, where only an 8-byte value has a high part.
        let (mut low, mut high) = (mantissa.mul32(self.weight), None);
        if SIZE == 8 {
            high = Some(mantissa.shr(32).mul32(self.weight).add64(low.shr(32)));
            low = low.and(V::splat64(u32::MAX.into()));
        }
        let whole = window(low, high, exponent);
        let fraction = window(low, high, exponent.add64(V::splat64(64)));
        let carry = match dither {
            Some(dither) => fraction.shr(32).add64(dither).shr(32),
            None => {
                // Round up above a half. An odd integer, or any lower bit, breaks the tie.
                let mut tie_breaker = whole.and(one);
                if SIZE == 8 {
                    let lower = window(low, high, exponent.add64(V::splat64(128)));
                    tie_breaker = tie_breaker.or(lower.or(zero.sub64(lower)).shr(63));
                }
                let above_half = fraction.or(tie_breaker).xor(V::splat64(1 << 63)).greater64(zero);
                zero.sub64(above_half)
            }
        };
        negate_if(negative, whole.add64(carry))
    }
}

/// `floor((low + high * 2^32) * 2^by) mod 2^64`
#[inline(always)]
fn window<V: WideVector>(low: V, high: Option<V>, by: V) -> V {
    match high {
        Some(high) => shift(low, by).or(shift(high, by.add64(V::splat64(32)))),
        None => shift(low, by),
    }
}

/// `floor(x * 2^by) mod 2^64`
#[inline(always)]
fn shift<V: WideVector>(x: V, by: V) -> V {
    x.shl64(by).or(x.shr64(V::splat64(0).sub64(by)))
}

/// `if mask { -x } else { x }`
#[inline(always)]
fn negate_if<V: WideVector>(mask: V, x: V) -> V {
    x.xor(mask).sub64(mask)
}
