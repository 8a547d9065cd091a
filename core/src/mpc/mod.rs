//! Computing on shares: Beaver products and truncation, for 2 to 4 parties and a dealer.
//!
//! Each operation has three steps. A party *masks* its shares, all parties [`open`] the masked
//! values, and each *combines* those with the dealer's randomness into its share of the result.
//! That randomness is a seed, and for the last party also a *correction*.
//!
//! ```
//! use hushsum_core::mask::Seed;
//! use hushsum_core::mpc::{Product, Seat, Tape, Triple, open};
//! use hushsum_core::ring::Element;
//!
//! // The dealer makes a fresh seed for each party, and keeps a copy.
//! let seeds = [Seed::random(&mut rand::rng()), Seed::random(&mut rand::rng())];
//! let draws = || seeds.clone().map(|seed| Tape::new(seed).draw().unwrap());
//! let (product, mut correction) = (Product::Elementwise { len: 1 }, [0; 8]);
//! Triple::<u64>::deal(&draws(), product, &mut correction)?;
//!
//! // The parties hold shares of 6 and of -7.
//! let share = |value| [Element::<u64>::from_signed(value)];
//! let ([draw0, draw1], mut opened, mut theirs) = (draws(), [0; 16], [0; 16]);
//! let first = Triple::new(draw0, Seat::new(0, 2)?, product);
//! let first = first.mask(&share(100), &share(3), &mut opened)?;
//! let last = Triple::new(draw1, Seat::new(1, 2)?, product);
//! let last = last.mask(&share(-94), &share(-10), &mut theirs)?;
//! open::<u64>(&mut opened, &theirs)?;
//!
//! let (mut z0, mut z1) = (share(0), share(0));
//! first.combine(&opened, &[], &mut z0)?;
//! last.combine(&opened, &correction, &mut z1)?;
//! assert_eq!((z0[0] + z1[0]).signed(), -42);
//! # Ok::<(), hushsum_core::Error>(())
//! ```

mod beaver;
mod divisor;
pub mod fixed;
mod message;
mod tape;
mod truncation;

pub use self::beaver::{MaskedTriple, Product, Triple};
pub use self::divisor::Divisor;
pub use self::message::{Fault, Hello, Host, Message};
pub use self::tape::{Draw, Tape};
pub use self::truncation::{MaskedTruncation, Truncation};
use crate::ring::{self, Element, Word};
use crate::{Error, share};

/// One party's place among all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seat {
    index: u8,
    parties: u8,
}

impl Seat {
    /// Party number `index`, counted from 0, of 2 to 4.
    pub fn new(index: usize, parties: usize) -> Result<Self, Error> {
        share::check_parties(parties)?;
        let seat = Self { index: index as u8, parties: parties as u8 };
        (index < parties).then_some(seat).ok_or(Error::Seat)
    }

    /// The party's number.
    pub fn index(self) -> usize {
        self.index.into()
    }

    /// How many parties there are.
    pub fn parties(self) -> usize {
        self.parties.into()
    }

    /// The first party adds the public terms to its share.
    pub fn is_first(self) -> bool {
        self.index == 0
    }

    /// The last party gets the dealer's corrections.
    pub fn is_last(self) -> bool {
        self.index + 1 == self.parties
    }
}

/// Adds another party's opening to this party's. With all of them added, it is the opened value.
pub fn open<W: Word>(sum: &mut [u8], opening: &[u8]) -> Result<(), Error> {
    check(sum.len() == opening.len() && sum.len().is_multiple_of(size_of::<W>()))?;
    ring::add_words::<W>(sum, opening);
    Ok(())
}

fn check(lengths_fit: bool) -> Result<(), Error> {
    lengths_fit.then_some(()).ok_or(Error::Length)
}

fn holds<W: Word>(bytes: &[u8], words: usize) -> bool {
    words.checked_mul(size_of::<W>()) == Some(bytes.len())
}

fn read<W: Word>(bytes: &[u8]) -> impl Iterator<Item = Element<W>> {
    bytes.chunks_exact(size_of::<W>()).map(Element::read)
}

fn write<W: Word>(bytes: &mut [u8], words: impl Iterator<Item = Element<W>>) {
    bytes.chunks_exact_mut(size_of::<W>()).zip(words).for_each(|(bytes, word)| word.write(bytes));
}
