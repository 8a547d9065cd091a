//! The operations that need messages. Each has a side for the parties and one for the dealer.

mod beaver;
mod compare;
mod divide;
mod randomness;
mod series;
mod wide_product;
mod width;

use std::num::NonZeroU64;

use hushsum_core::MAX_PARTIES;
use hushsum_core::layout::MAX_VALUES;
use hushsum_core::mpc::Divisor;
use serde::{Deserialize, Serialize};

pub use self::compare::{Comparison, Outcome, Purpose};
use self::randomness::CHUNK;
pub use self::randomness::{Corrections, Randomness, Supply};
pub use self::series::Series;
pub use self::wide_product::{Side, WideProduct};
use super::Error;
use super::algebra::Product;
use super::exchange::Opening;
use crate::kernel::SecretWords;

/// The most bits that a narrowing drops. The low bits of four parties must add up within a word.
pub const MAX_SHIFT: u8 = 62;

/// An operation as the dealer learns of it: its kind and its size.
#[derive(Clone, Serialize, Deserialize)]
pub enum Order {
    Product(Product),
    Square {
        len: usize,
    },
    Divide {
        len: usize,
        divisor: NonZeroU64,
    },
    Compare(Comparison),
    Widen {
        len: usize,
    },
    Narrow {
        len: usize,
        bits: u8,
    },
    WideProduct(WideProduct),
    Series(Series),
    /// Twice a wide product, for two parties.
    Doubled(Product),
}

/// How far a party has come in an operation.
pub enum Step<'a> {
    /// It goes on when these are opened. The closure owns the randomness, which so has one use.
    Open(Vec<Opening>, Resume<'a>),
    Done(SecretWords),
}

type Resume<'a> = Box<dyn FnOnce(Vec<Opening>, &mut Supply<'a>) -> Result<Step<'a>, Error> + 'a>;

impl<'a> Step<'a> {
    pub fn open<const N: usize>(
        openings: [Opening; N],
        resume: impl FnOnce([SecretWords; N], &mut Supply<'a>) -> Result<Self, Error> + 'a,
    ) -> Self {
        Self::Open(
            openings.into(),
            Box::new(|opened, supply| {
                let opened: Vec<_> = opened.into_iter().map(|opening| opening.words).collect();
                resume(opened.try_into().expect("as many come back as went"), supply)
            }),
        )
    }
}

impl Order {
    pub fn rounds(&self) -> u32 {
        if let Self::Compare(comparison) = self { comparison.rounds() } else { 1 }
    }

    /// The values in its result.
    pub fn values(&self) -> usize {
        match *self {
            Self::Product(ref product)
            | Self::Doubled(ref product)
            | Self::WideProduct(WideProduct { ref product, .. }) => product.lengths()[2],
            Self::Square { len }
            | Self::Divide { len, .. }
            | Self::Widen { len }
            | Self::Series(Series { len, .. })
            | Self::Narrow { len, .. } => len,
            Self::Compare(comparison) => comparison.len,
        }
    }

    /// Whether a program could have made it.
    pub fn is_valid(&self) -> bool {
        match self {
            Self::Product(product) | Self::Doubled(product) => product.shape().is_ok(),
            Self::Series(series) => series.is_valid(),
            Self::WideProduct(WideProduct { product, .. }) => {
                product.shape().is_ok() && self.fits(MAX_PARTIES)
            }
            Self::Narrow { bits, .. } if !(1..=MAX_SHIFT).contains(bits) => false,
            Self::Square { len }
            | Self::Divide { len, .. }
            | Self::Widen { len }
            | Self::Narrow { len, .. } => *len <= MAX_VALUES as usize,
            Self::Compare(comparison) => comparison.is_valid(),
        }
    }

    /// Whether so many parties can carry it out.
    pub fn fits(&self, parties: usize) -> bool {
        match self {
            Self::WideProduct(WideProduct { owner: Some((_, owner)), .. }) => {
                usize::from(*owner) < parties
            }
            Self::Doubled(_) => parties == 2,
            _ => true,
        }
    }

    /// As a party, masks the operands.
    pub fn start<'a>(
        &'a self,
        mut operands: impl FnMut() -> SecretWords,
        randomness: Randomness<'a>,
        supply: &Supply<'a>,
    ) -> Step<'a> {
        match self {
            Self::Product(product) => beaver::multiply(product, operands(), operands(), randomness),
            Self::Square { .. } => beaver::square(operands(), randomness),
            Self::Divide { divisor, .. } => {
                divide::divide(Divisor::new(*divisor), operands(), randomness, supply)
            }
            Self::Compare(comparison) => comparison.start(operands(), randomness),
            Self::Series(series) => series.start(operands(), randomness),
            Self::Doubled(product) => {
                wide_product::start_doubled(product, [operands(), operands()], randomness)
            }
            Self::Widen { .. } => width::widen(operands(), randomness, supply),
            Self::Narrow { bits, .. } => width::narrow(*bits, operands(), randomness),
            Self::WideProduct(product) => {
                product.start([operands(), operands()], randomness, supply)
            }
        }
    }

    /// As the dealer, makes what the parties need after the openings of round number `step`.
    pub fn deal(
        &self,
        step: u32,
        randomness: &Randomness<'_>,
        corrections: &mut Corrections<'_>,
    ) -> Result<(), Error> {
        match *self {
            Self::Product(ref product) => beaver::deal_product(product, randomness, corrections),
            Self::Square { len } => beaver::deal_square(len, randomness, corrections),
            Self::Divide { len, divisor } => {
                divide::deal(Divisor::new(divisor), len, randomness, corrections)
            }
            Self::Compare(comparison) => comparison.deal(step, randomness, corrections),
            Self::Widen { len } => width::deal_widening(len, randomness, corrections),
            Self::Narrow { len, bits } => width::deal_narrowing(bits, len, randomness, corrections),
            Self::WideProduct(ref product) => product.deal(randomness, corrections),
            Self::Series(ref series) => series.deal(randomness, corrections),
            Self::Doubled(ref product) => {
                wide_product::deal_doubled(product, randomness, corrections)
            }
        }
    }
}

/// The lengths of the chunks of a vector of `len` values.
fn chunks(len: usize) -> impl Iterator<Item = usize> {
    (0..len).step_by(CHUNK).map(move |start| CHUNK.min(len - start))
}
