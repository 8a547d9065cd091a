//! Beaver's product modulo 2^128. If one party has an operand whole, half of the bytes and two of the five
//! plain products fall away. Two parties save those two products in any case, if twice the product will do.

use serde::{Deserialize, Serialize};

use super::randomness::Stream;
use super::{CHUNK, Corrections, Randomness, Step, Supply};
use crate::kernel::{SecretWords, Wide};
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
                    multiply(
                        &self.product,
                        supply.multiplier,
                        [std::mem::replace(&mut factors[0], a), b],
                        &mut z,
                    )?;
                }
            }
            multiply(&self.product, supply.multiplier, factors, &mut z)?;
            add_dealt(z, &randomness, supply)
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
        multiply(&self.product, corrections.multiplier, masks, &mut c)?;
        share(c, randomness, corrections)
    }

    fn is_masked_by(&self, side: Side, party: usize) -> bool {
        self.owner.is_none_or(|(owned, owner)| (owned == side) == (usize::from(owner) == party))
    }
}

/// With `e` and `f` opened as usual, each of two parties multiplies `e + 2a` and `f + 2b`. Those products add up to
/// `2xy`, but for a term that only the masks decide.
pub fn start_doubled<'a>(
    product: &'a Product,
    mut operands: [SecretWords; 2],
    randomness: Randomness<'a>,
) -> Step<'a> {
    for (side, operand) in (0..).zip(&mut operands) {
        apply(operand, &mut randomness.stream(side), wide::subtract);
    }
    Step::open(
        operands.map(|operand| Opening::wide(operand, Route::All)),
        move |mut factors, supply| {
            for (side, factor) in (0..).zip(&mut factors) {
                apply(factor, &mut randomness.stream(side), |values, masks| {
                    (0..2).for_each(|_| wide::add(values, masks))
                });
            }
            let mut z = SecretWords::zeros(2 * product.lengths()[2]);
            multiply(product, supply.multiplier, factors, &mut z)?;
            add_dealt(z, &randomness, supply)
        },
    )
}

pub fn deal_doubled(
    product: &Product,
    randomness: &Randomness<'_>,
    corrections: &mut Corrections<'_>,
) -> Result<(), Error> {
    let lengths = product.lengths();
    // The first party's `a` minus the second's, and the other way round for `b`.
    let differences = [0, 1].map(|side| {
        let mut streams = randomness.each(side as u32);
        let mut difference = streams[side].take(2 * lengths[side]);
        apply(&mut difference, &mut streams[1 - side], wide::subtract);
        difference
    });
    let mut c = SecretWords::zeros(2 * lengths[2]);
    multiply(product, corrections.multiplier, differences, &mut c)?;
    Wide::all_mut(&mut c).iter_mut().for_each(|c| *c = c.plus(c.get()));
    share(c, randomness, corrections)
}

fn multiply(
    product: &Product,
    multiplier: Multiplier<'_>,
    [mut x, mut y]: [SecretWords; 2],
    sum: &mut [u64],
) -> Result<(), Error> {
    product.add_wide(multiplier, &Halves::of(&mut x), &Halves::of(&mut y), sum)
}

fn share(
    mut c: SecretWords,
    randomness: &Randomness<'_>,
    corrections: &mut Corrections<'_>,
) -> Result<(), Error> {
    randomness
        .each(C)
        .iter_mut()
        .rev()
        .skip(1)
        .for_each(|other| apply(&mut c, other, wide::subtract));
    Ok(corrections.push(&c)?)
}

fn add_dealt<'a>(
    mut z: SecretWords,
    randomness: &Randomness<'_>,
    supply: &mut Supply<'_>,
) -> Result<Step<'a>, Error> {
    let (mut stream, mut c) = (randomness.stream(C), SecretWords::zeros(z.len().min(CHUNK)));
    for z in z.chunks_mut(CHUNK) {
        supply.fill(&mut stream, &mut c[..z.len()])?;
        wide::add(z, &c[..z.len()]);
    }
    Ok(Step::Done(z))
}

/// Combines `values` with as many of `stream`, a chunk at a time.
fn apply(values: &mut [u64], stream: &mut Stream<'_>, combine: fn(&mut [u64], &[u64])) {
    values.chunks_mut(CHUNK).for_each(|values| combine(values, &stream.take(values.len())));
}
