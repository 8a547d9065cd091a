//! How a PC measures an update, on the bulk kernels and in constant time: its peaks, and under a norm bound
//! its length.

use hushsum_core::encode::Encoder;
use hushsum_core::report::{Draft, MEASURED_BITS, Squares};
use hushsum_core::ring::Ring;

use super::Error;
use crate::kernel::{Kernels, SecretBytes, SecretWords};
use crate::tensor::{DType, Tensor};

/// A peak of this many bits is still above any norm bound.
const TAMED_BITS: i32 = 26;

/// The values in a piece, which stays in the cache.
const PIECE: usize = 1 << 13;

/// A PC can afford to look for an update's peak first, and to halve all values until that is measured
/// in full. So unlike on a microcontroller, even an update that has diverged keeps its direction.
pub struct Halvings(i32);

impl Halvings {
    /// Has `draft` scale the `tensors` to the bound. `exponent` turns their values into ring units.
    pub fn measure(
        draft: &mut Draft<'_>,
        tensors: &[&Tensor],
        exponent: i32,
        kernels: &Kernels,
    ) -> Result<Self, Error> {
        let peak = tensors.iter().fold(0, |peak, tensor| {
            let field =
                (self::peak(tensor, kernels) >> tensor.dtype().fraction_bits().unwrap_or(0)) as i32;
            let bits = field - largest_field(tensor.dtype()) / 2 + 1 + exponent;
            peak ^ ((peak - bits) >> 31 & (peak ^ bits)) // the larger
        });
        let halvings = Self((peak - TAMED_BITS) & (MEASURED_BITS - peak) >> 31);

        let (mut sum, mut words) = (0u128, SecretWords::zeros(PIECE));
        for tensor in tensors {
            let encoder = Encoder::new(draft.measuring_scale(tensor.dtype())?, None);
            halvings.for_pieces(tensor, |values| {
                let words = &mut words[..values.len() / tensor.dtype().bytes()];
                kernels.encode(
                    Ring::Z64,
                    &encoder,
                    None,
                    values,
                    bytemuck::cast_slice_mut(words),
                )?;
                let squares =
                    words.iter().map(|&word| i128::from(word as i64).wrapping_pow(2) as u128);
                sum = squares.fold(sum, u128::wrapping_add);
                Ok(())
            })?;
        }
        draft.scale_to_bound(&Squares::new(sum));
        Ok(halvings)
    }

    /// Hands on the halved values of `tensor`, in order.
    pub fn for_pieces(
        &self,
        tensor: &Tensor,
        mut take: impl FnMut(&[u8]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (dtype, bytes) = (tensor.dtype(), tensor.bytes());
        let mut scratch = SecretBytes::zeros(bytes.len().min(PIECE * dtype.bytes()));
        for values in bytes.chunks(PIECE * dtype.bytes()) {
            let halved = &mut scratch[..values.len()];
            match dtype.bytes() {
                2 => i16::halve(dtype, values, self.0, halved),
                4 => i32::halve(dtype, values, self.0, halved),
                _ => i64::halve(dtype, values, self.0, halved),
            }
            take(halved)?;
        }
        Ok(())
    }
}

/// The bits of the largest magnitude; for integers, of a number that has as many bits.
pub fn peak(tensor: &Tensor, kernels: &Kernels) -> u64 {
    match (tensor.integers(), tensor.dtype().bytes()) {
        (Some(values), _) => values
            .fold(0, |bits, value| bits | (value ^ value >> 127).wrapping_sub(value >> 127) as u64),
        (None, 2) => i16::peak(tensor),
        (None, 4) => kernels.peak(tensor.bytes()).into(),
        (None, _) => i64::peak(tensor),
    }
}

/// The stored exponent of the largest finite number.
fn largest_field(dtype: DType) -> i32 {
    (dtype.max_finite() >> dtype.fraction_bits().unwrap_or(0)) as i32
}

/// The bits of floats of one width. `(a - b) >> SIGN` is all ones if `a < b`, and else zero.
trait Bits {
    fn peak(tensor: &Tensor) -> u64;

    /// What would become subnormal becomes zero, and what is not finite stays so.
    fn halve(dtype: DType, values: &[u8], halvings: i32, halved: &mut [u8]);
}

macro_rules! bits {
    ($($int:ty),*) => {$(
        impl Bits for $int {
            fn peak(tensor: &Tensor) -> u64 {
                const SIGN: u32 = <$int>::BITS - 1;
                let larger = |a: $int, b: $int| a ^ (a.wrapping_sub(b) >> SIGN & (a ^ b));
                let mut peaks = [0; 16];
                for values in tensor.bytes().as_chunks().0.chunks(peaks.len()) {
                    for (peak, &value) in peaks.iter_mut().zip(values) {
                        *peak = larger(*peak, <$int>::from_le_bytes(value) & <$int>::MAX);
                    }
                }
                peaks.into_iter().fold(0, larger) as u64
            }

            fn halve(dtype: DType, values: &[u8], halvings: i32, halved: &mut [u8]) {
                const SIGN: u32 = <$int>::BITS - 1;
                let (shift, largest) = (dtype.fraction_bits().unwrap_or(0), largest_field(dtype) as $int);
                // There are under 2^15 halvings. Without any, subnormals are kept too.
                let (step, least_kept) = ((halvings as $int) << shift, ((halvings + 1) & -halvings >> 31) as $int);
                for (halved, &value) in halved.as_chunks_mut().0.iter_mut().zip(values.as_chunks().0) {
                    let bits = <$int>::from_le_bytes(value);
                    let field = (bits & <$int>::MAX) >> shift;
                    let is_finite = field.wrapping_sub(largest + 1) >> SIGN;
                    let is_lost = field.wrapping_sub(least_kept) >> SIGN & is_finite;
                    *halved = (bits.wrapping_sub(step & is_finite) & !is_lost).to_le_bytes();
                }
            }
        }
    )*};
}
bits!(i16, i32, i64);
