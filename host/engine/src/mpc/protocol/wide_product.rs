//! Beaver's product modulo 2^128. If one party has an operand whole, half of the bytes and two of the five
//! plain products fall away.

use serde::{Deserialize, Serialize};

use super::randomness::Stream;
use super::{CHUNK, Corrections, Randomness, Step, Supply};
use crate::kernel::SecretWords;
use crate::mpc::algebra::wide::{self, Halves};
use crate::mpc::algebra::{Multiplier, Product};
use crate::mpc::exchange::{Opening, Route};
use crate::mpc::{Error, Host};

/// After the streams of the two masks.
const C: u32 = 2;

#[derive(Clone, Serialize, Deserialize)]
pub struct WideProduct {
    pub product: Product,
    /// An operand, and the party that has it whole.
    pub owner: Option<(Side, u8)>,
}

/// Its number is that of its mask's stream.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Side {
    X,
    Y,
}

impl WideProduct {
    pub fn start<'a>(
        &'a self,
        mut operands: [SecretWords; 2],
        randomness: Randomness<'a>,
        supply: &Supply<'a>,
    ) -> Step<'a> {
        let me = supply.seat.index();
        let kept = self
            .owner
            .filter(|&(_, owner)| usize::from(owner) == me)
            .map(|(side, _)| operands[side as usize].clone());
        for side in [Side::X, Side::Y].into_iter().filter(|&side| self.is_masked_by(side, me)) {
            apply(
                &mut operands[side as usize],
                &mut randomness.stream(side as u32),
                wide::subtract,
            );
        }
        let route = |side| match self.owner {
            None => Route::All,
            Some((owned, owner)) if owned == side => Route::From(Host::Party(owner)),
            Some((_, owner)) => Route::To(Host::Party(owner)),
        };
        let [x, y] = operands;
        let openings = [Opening::wide(x, route(Side::X)), Opening::wide(y, route(Side::Y))];
        Step::open(openings, move |mut factors, supply| {
            let mask = |side: usize, len| randomness.stream(side as u32).take(len);
            let mut z = SecretWords::zeros(2 * self.product.lengths()[2]);
            match (self.owner, kept) {
                (Some((side, _)), Some(kept)) => factors[side as usize] = kept,
                (Some((side, _)), None) => {
                    factors[1 - side as usize] =
                        mask(1 - side as usize, factors[1 - side as usize].len())
                }
                (None, _) => {
                    let mut b = mask(1, factors[1].len());
                    if supply.seat.is_first() {
                        wide::add(&mut b, &factors[1]);
                    }
                    let a = mask(0, factors[0].len());
                    self.add(
                        supply.multiplier,
                        [std::mem::replace(&mut factors[0], a), b],
                        &mut z,
                    )?;
                }
            }
            self.add(supply.multiplier, factors, &mut z)?;
            let (mut stream, mut c) =
                (randomness.stream(C), SecretWords::zeros(z.len().min(CHUNK)));
            for z in z.chunks_mut(CHUNK) {
                supply.fill(&mut stream, &mut c[..z.len()])?;
                wide::add(z, &c[..z.len()]);
            }
            Ok(Step::Done(z))
        })
    }

    pub fn deal(
        &self,
        randomness: &Randomness<'_>,
        corrections: &mut Corrections<'_>,
    ) -> Result<(), Error> {
        let lengths = self.product.lengths();
        let masks = [Side::X, Side::Y].map(|side| {
            let mut mask = SecretWords::zeros(2 * lengths[side as usize]);
            for (party, stream) in randomness.each(side as u32).iter_mut().enumerate() {
                if self.is_masked_by(side, party) {
                    apply(&mut mask, stream, wide::add);
                }
            }
            mask
        });
        let mut c = SecretWords::zeros(2 * lengths[2]);
        self.add(corrections.multiplier, masks, &mut c)?;
        randomness
            .each(C)
            .iter_mut()
            .rev()
            .skip(1)
            .for_each(|other| apply(&mut c, other, wide::subtract));
        Ok(corrections.push(&c)?)
    }

    fn is_masked_by(&self, side: Side, party: usize) -> bool {
        self.owner.is_none_or(|(owned, owner)| (owned == side) == (usize::from(owner) == party))
    }

    fn add(
        &self,
        multiplier: Multiplier<'_>,
        [mut x, mut y]: [SecretWords; 2],
        sum: &mut [u64],
    ) -> Result<(), Error> {
        self.product.add_wide(multiplier, &Halves::of(&mut x), &Halves::of(&mut y), sum)
    }
}

/// Combines `values` with as many of `stream`, a chunk at a time.
fn apply(values: &mut [u64], stream: &mut Stream<'_>, combine: fn(&mut [u64], &[u64])) {
    values.chunks_mut(CHUNK).for_each(|values| combine(values, &stream.take(values.len())));
}
