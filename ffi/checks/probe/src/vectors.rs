//! For `vectors.c`: the operations that a device has and the C API does not offer by themselves.

use hushsum_core::Bound;
use hushsum_core::dtype::DType;
use hushsum_core::encode::{Encoder, Scale};
use hushsum_core::mask::Seed;
use hushsum_core::ring::{Element, Ring, Word};

/// The sum, the difference and the product of two words, and the negation of the first.
#[unsafe(no_mangle)]
pub extern "C" fn probe_arithmetic(bits: u32, a: &i64, b: &i64, results: &mut [i64; 4]) {
    fn of<W: Word>(a: i64, b: i64) -> [i64; 4] {
        let [a, b] = [a, b].map(Element::<W>::from_signed);
        [a + b, a - b, a * b, -a].map(Element::signed)
    }
    *results = match bits {
        16 => of::<u16>(*a, *b),
        32 => of::<u32>(*a, *b),
        _ => of::<u64>(*a, *b),
    };
}

/// Adds block `index` of a seed's mask.
#[unsafe(no_mangle)]
pub extern "C" fn probe_mask(bits: u32, seed: &[u8; 32], index: u32, block: &mut [u8; 64]) {
    Seed::from_bytes(*seed).add_mask(Ring::ALL[bits as usize / 32], index, block);
}

/// How `probe_encode` encodes.
#[repr(C)]
pub struct Encoding {
    dtype: u32,
    prescale: i32,
    clip: f32,
    frac_bits: i32,
}

/// Turns a value's bits into its word. Returns 1 if it is clipped, and 2 if it is not finite.
#[unsafe(no_mangle)]
pub extern "C" fn probe_encode(
    how: &Encoding,
    weight: Option<&u32>,
    dither: Option<&u32>,
    bits: &mut u64,
) -> u32 {
    let (dtype, clip) = (DType::ALL[how.dtype as usize], Bound::new(how.clip).unwrap());
    let scale = Scale::new(dtype, how.prescale as i16, clip, how.frac_bits as i16);
    let encoded = Encoder::new(scale, weight.copied()).encode(*bits, dither.copied());
    *bits = encoded.word;
    if encoded.finite.into() { encoded.clipped.unwrap_u8().into() } else { 2 }
}
