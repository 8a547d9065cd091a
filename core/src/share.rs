//! Additive secret sharing among 2 to 4 parties: the shares add up to the secret, and all but
//! one of them say nothing about it.

use heapless::Vec;
use rand_core::CryptoRng;
use zeroize::ZeroizeOnDrop;

use crate::mask::Seed;
use crate::ring::{Element, Word};
use crate::{Error, MAX_PARTIES, MIN_PARTIES};

/// The shares of one element, in the order of the parties. They are wiped when dropped.
#[derive(Debug)]
pub struct Shares<W: Word>(Vec<Element<W>, MAX_PARTIES>);

impl<W: Word> core::ops::Deref for Shares<W> {
    type Target = [Element<W>];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<W: Word> Drop for Shares<W> {
    fn drop(&mut self) {
        zeroize::Zeroize::zeroize(self.0.as_mut_slice());
    }
}

impl<W: Word> ZeroizeOnDrop for Shares<W> {}

/// Splits `secret` into an explicit share for each party.
pub fn split<W: Word>(
    secret: Element<W>,
    parties: usize,
    rng: &mut (impl CryptoRng + ?Sized),
) -> Result<Shares<W>, Error> {
    check_parties(parties)?;
    let mut shares = Shares(Vec::from_array([secret; MAX_PARTIES]));
    shares.0.truncate(parties);
    if let [first, others @ ..] = shares.0.as_mut_slice() {
        for share in others {
            *share = Element::random(rng);
            *first -= *share;
        }
    }
    Ok(shares)
}

/// Adds every party's share.
pub fn join<W: Word>(shares: &[Element<W>]) -> Result<Element<W>, Error> {
    check_parties(shares.len())?;
    Ok(shares.iter().fold(Element::default(), |sum, &share| sum + share))
}

/// Turns `values` into the first party's share. Each other party gets one of the fresh `seeds`,
/// and [`expand`]s it into its own share.
pub fn split_with_seeds<W: Word>(values: &mut [Element<W>], seeds: &[Seed]) -> Result<(), Error> {
    check_parties(seeds.len() + 1)?;
    for seed in seeds {
        values.iter_mut().zip(seed.clone().into_words()).for_each(|(value, mask)| *value += mask);
    }
    Ok(())
}

/// Writes the share that `seed` stands for: its mask, negated.
pub fn expand<W: Word>(seed: &Seed, share: &mut [Element<W>]) {
    share.iter_mut().zip(seed.clone().into_words()).for_each(|(value, mask)| *value = -mask);
}

pub(crate) fn check_parties(parties: usize) -> Result<(), Error> {
    (MIN_PARTIES..=MAX_PARTIES).contains(&parties).then_some(()).ok_or(Error::Parties)
}
