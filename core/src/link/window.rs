//! The segments that may have to be sent again. None can be encoded twice, so their bytes are kept.

use super::Progress;
use crate::wire;

/// A ring of slots in the caller's buffer, each for a tagged segment. Bit `i` of a set stands for
/// segment `first + i`.
pub struct Window<'a> {
    buffer: &'a mut [u8],
    slot_size: usize,
    slots: u32,
    /// The first segment that the leader lacks, and its slot.
    first: u32,
    first_slot: u32,
    /// How many segments are complete from there on.
    complete: u32,
    /// The bytes of the next segment, or after the end those of a short last one.
    filled: usize,
    ended: bool,
    unsent: u32,
    held: u32,
}

impl<'a> Window<'a> {
    /// It has no slots until it is [`cut`](Self::cut).
    pub fn new(buffer: &'a mut [u8]) -> Self {
        Self {
            buffer,
            slot_size: 0,
            slots: 0,
            first: 0,
            first_slot: 0,
            complete: 0,
            filled: 0,
            ended: false,
            unsent: 0,
            held: 0,
        }
    }

    /// Returns how many bytes its slots have.
    pub fn cut(&mut self, slot_size: usize) -> usize {
        self.slot_size = slot_size;
        self.slots = self.buffer.len().checked_div(slot_size).unwrap_or(0).min(32) as u32;
        self.slots as usize * slot_size
    }

    /// The first bytes that were written, until any are acknowledged.
    pub fn start<const N: usize>(&self) -> Option<&[u8; N]> {
        self.buffer
            .first_chunk()
            .filter(|_| self.complete as usize * self.slot_size + self.filled >= N)
    }

    fn room(&self) -> usize {
        match self.ended {
            true => 0,
            false => (self.slots - self.complete) as usize * self.slot_size - self.filled,
        }
    }

    /// Takes as many `bytes` as fit, and returns their number.
    pub fn write(&mut self, bytes: &[u8]) -> usize {
        let len = bytes.len().min(self.room());
        let mut rest = bytes.get(..len).unwrap_or_default();
        while !rest.is_empty() {
            let filled = self.filled;
            let copied =
                wire::copy(self.slot(self.complete).get_mut(filled..).unwrap_or_default(), rest);
            rest = rest.get(copied..).unwrap_or_default();
            self.filled += copied;
            if self.filled == self.slot_size {
                self.filled = 0;
                self.complete_one();
            }
        }
        len
    }

    pub fn end(&mut self) {
        if !self.ended && self.filled != 0 {
            self.complete_one();
        }
        self.ended = true;
    }

    pub fn has_ended(&self) -> bool {
        self.ended
    }

    pub fn is_empty(&self) -> bool {
        self.complete == 0
    }

    /// The index and the bytes of the next segment to send, and whether no other waits.
    pub fn next(&mut self) -> Option<(u32, bool, &[u8])> {
        let place = (self.unsent != 0).then(|| self.unsent.trailing_zeros())?;
        let short = self.ended && self.filled != 0 && place + 1 == self.complete;
        let len = if short { self.filled } else { self.slot_size };
        Some((self.first + place, self.unsent.is_power_of_two(), self.slot(place).get(..len)?))
    }

    pub fn sent_next(&mut self) {
        self.unsent &= self.unsent.wrapping_sub(1);
    }

    /// Drops what the leader has, and queues the rest again. Returns whether it has anything new,
    /// or `None` if it lacks a segment that is gone, or claims one that was never sent.
    pub fn acknowledge(&mut self, Progress { missing, held }: Progress) -> Option<bool> {
        let gone = missing.checked_sub(self.first).filter(|&gone| gone <= self.complete)?;
        let is_news = gone != 0 || held != self.held;
        (self.first, self.first_slot) = (missing, self.slot_index(gone));
        self.complete -= gone;
        // The first missing segment is always sent again, whatever the bitmap says.
        self.unsent = !(held & !1) & !u32::MAX.unbounded_shl(self.complete);
        self.held = held;
        Some(is_news)
    }

    fn complete_one(&mut self) {
        self.unsent |= 1u32.unbounded_shl(self.complete);
        self.complete += 1;
    }

    fn slot_index(&self, place: u32) -> u32 {
        let index = self.first_slot + place;
        index.checked_sub(self.slots).unwrap_or(index)
    }

    fn slot(&mut self, place: u32) -> &mut [u8] {
        let start = self.slot_index(place) as usize * self.slot_size;
        self.buffer.get_mut(start..start + self.slot_size).unwrap_or_default()
    }
}
