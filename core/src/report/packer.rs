//! Compact reports, which have only the top bits of each trained value's masked word.

use super::segment::Tagger;
use crate::mask::{BLOCK, Block};

/// Joins the words of masked blocks, the lowest bit first. A whole word starts a byte.
#[derive(Clone, Copy, Default)]
pub struct Packer {
    /// With 0, the report is not compact.
    pub dropped: u8,
    /// Bit `i` is set if word `i` of the current block is a trained value.
    trained: u16,
    /// The bits that wait to be sent.
    filled: u16,
}

impl Packer {
    #[inline(always)]
    pub fn mark(&mut self, first: usize, count: usize) {
        self.trained |= (1u32.wrapping_shl(count as u32) - 1).wrapping_shl(first as u32) as u16;
    }

    /// The bytes that wait to be sent.
    #[inline(always)]
    pub fn waiting(&self) -> usize {
        usize::from(self.filled + 7) >> 3
    }

    /// Moves `len` bytes of `masked` words to `packed`, and sends that whenever it has no more room.
    #[inline(always)]
    pub fn take(
        &mut self,
        masked: &Block,
        len: usize,
        packed: &mut Block,
        tagger: &mut Tagger,
        sink: &mut dyn FnMut(&[u8]),
    ) {
        let (mut filled, mut trained) =
            (u32::from(self.filled), core::mem::take(&mut self.trained));
        for &word in masked.words().iter().take(len / 4) {
            let mut at = u32::from(self.dropped);
            if trained & 1 == 0 {
                (filled, at) = ((filled + 7) & !7, 0);
            }
            trained >>= 1;
            while at != 32 {
                if filled == 8 * BLOCK as u32 {
                    tagger.write(packed, BLOCK, false, sink);
                    filled = 0;
                }
                let (to, used) = (&mut packed.words_mut()[filled as usize / 32 % 16], filled % 32);
                let kept = u32::from_le_bytes(*to) & !(u32::MAX << used);
                *to = (kept | u32::from_le(word) >> at << used).to_le_bytes();
                let taken = 32 - at.max(used);
                (at, filled) = (at + taken, filled + taken);
            }
        }
        self.filled = filled as u16;
    }
}
