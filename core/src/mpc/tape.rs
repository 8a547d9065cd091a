//! How one seed from the dealer becomes the randomness of a whole program.

use heapless::Vec;

use super::{Seat, check, holds, read};
use crate::mask::Seed;
use crate::ring::{Element, Word};
use crate::{Error, MAX_PARTIES, share};

/// A party's randomness for one run. It cannot be cloned or wound back, and its seed must never
/// be stored: randomness that is used twice gives the inputs away.
#[derive(Debug)]
pub struct Tape {
    seed: Seed,
    drawn: u32,
}

impl Tape {
    /// Starts on a fresh seed.
    pub fn new(seed: Seed) -> Self {
        Self { seed, drawn: 0 }
    }

    /// The randomness of the next operation.
    pub fn draw(&mut self) -> Result<Draw, Error> {
        let draw = Draw(self.seed.derive(self.drawn));
        self.drawn = self.drawn.checked_add(1).ok_or(Error::TapeEnd)?;
        Ok(draw)
    }
}

/// A party's randomness for one operation, in numbered streams.
#[derive(Debug)]
pub struct Draw(Seed);

impl Draw {
    /// The seed of a stream, for bulk kernels. Its mask is the party's share of a random vector.
    pub fn stream(&self, index: u32) -> Seed {
        self.0.derive(index)
    }

    pub(super) fn share<W: Word>(&self, stream: u32) -> impl Iterator<Item = Element<W>> + use<W> {
        self.stream(stream).into_words()
    }

    /// The party's share of `len` words that the dealer worked out.
    pub(super) fn dealt<'a, W: Word + 'a>(
        &self,
        stream: u32,
        seat: Seat,
        len: usize,
        correction: &'a [u8],
    ) -> Result<impl Iterator<Item = Element<W>> + use<'a, W>, Error> {
        check(holds::<W>(correction, if seat.is_last() { len } else { 0 }))?;
        Ok(read(correction).chain(self.share(stream)).take(len))
    }
}

/// The dealer's view of a stream: the sum of these parties' shares.
pub(super) fn total<W: Word>(draws: &[Draw], stream: u32) -> impl Iterator<Item = Element<W>> {
    let mut shares = Vec::<_, MAX_PARTIES>::new();
    draws.iter().for_each(|draw| _ = shares.push(draw.share(stream)));
    core::iter::repeat_with(move || {
        shares.iter_mut().filter_map(Iterator::next).fold(Element::default(), |sum, x| sum + x)
    })
}

/// The draws of the parties that get no correction.
pub(super) fn all_but_last(draws: &[Draw]) -> Result<&[Draw], Error> {
    share::check_parties(draws.len())?;
    Ok(draws.split_last().map_or(draws, |(_, others)| others))
}
