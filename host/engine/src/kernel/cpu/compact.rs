//! The top bits of 32-bit words, joined with the lowest bit first. They are masked, and so no secret.

use super::simd::{Kernel, WideVector};

/// Eight words take a whole number of bytes.
pub const GROUP: usize = 8;

/// Writes the top `bits` of each of the `words` to `packed`.
pub struct Pack<'a> {
    pub bits: u32,
    pub words: &'a [[u8; 4]],
    pub packed: &'a mut [u8],
}

/// Adds to `sum` the words that `packed` stands for.
pub struct AddPacked<'a> {
    pub bits: u32,
    pub sum: &'a mut [[u8; 4]],
    pub packed: &'a [u8],
}

impl Kernel for Pack<'_> {
    type Output = ();

    #[inline(always)]
    fn simd<V: WideVector>(self) {
        self.portable();
    }

    #[inline(always)]
    fn portable(self) {
        let Self { bits, words, packed } = self;
        if bits == 8 {
            for (byte, &word) in packed.iter_mut().zip(words) {
                *byte = (u32::from_le_bytes(word) >> 24) as u8;
            }
            return;
        }
        let ((whole, rest), mut words) = (packed.as_chunks_mut::<4>(), words.iter());
        let (mut waiting, mut filled) = (0u64, 0);
        let mut next = || {
            while filled < 32 {
                waiting |= u64::from(
                    words.next().map_or(0, |&word| u32::from_le_bytes(word)) >> (32 - bits),
                ) << filled;
                filled += bits;
            }
            let bytes = (waiting as u32).to_le_bytes();
            (waiting, filled) = (waiting >> 32, filled - 32);
            bytes
        };
        whole.fill_with(&mut next);
        rest.copy_from_slice(&next()[..rest.len()]);
    }
}

impl Kernel for AddPacked<'_> {
    type Output = ();

    #[inline(always)]
    fn simd<V: WideVector>(self) {
        self.portable();
    }

    #[inline(always)]
    fn portable(self) {
        let Self { bits, sum, packed } = self;
        match bits {
            8 => {
                for (sum, &top) in sum.iter_mut().zip(packed) {
                    add(sum, top.into(), 8)
                }
            }
            16 => {
                for (sum, &top) in sum.iter_mut().zip(packed.as_chunks().0) {
                    add(sum, u16::from_le_bytes(top).into(), 16)
                }
            }
            _ => {
                for (index, sum) in sum.iter_mut().enumerate() {
                    let at = index * bits as usize;
                    let rest = &packed[at / 8..];
                    let window = match rest.first_chunk() {
                        Some(&bytes) => u64::from_le_bytes(bytes),
                        None => rest.iter().rfold(0, |window, &byte| window << 8 | u64::from(byte)),
                    };
                    add(sum, (window >> (at % 8)) as u32, bits);
                }
            }
        }
    }
}

/// The missing bits are uniform, so their mean lies between two integers. The lowest bit that was sent picks one.
#[inline(always)]
fn add(sum: &mut [u8; 4], top: u32, bits: u32) {
    let word = (top << (32 - bits) | 1 << (31 - bits)) - (top & 1);
    *sum = u32::from_le_bytes(*sum).wrapping_add(word).to_le_bytes();
}
