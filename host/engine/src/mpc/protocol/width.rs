//! From shares of words to shares of wide values, and back.

use super::{CHUNK, Corrections, Randomness, Step, Supply, chunks};
use crate::kernel::{SecretWords, Wide};
use crate::mpc::exchange::{Opening, Route};
use crate::mpc::{Error, Host};

const MASK: u32 = 0;
const CARRIES: u32 = 1;
/// Keeps the top bit of a value clear, so that the mask's alone can make it wrap.
const OFFSET: u64 = 1 << 62;

pub fn widen<'a>(mut x: SecretWords, randomness: Randomness<'a>, supply: &Supply<'a>) -> Step<'a> {
    let first = supply.first();
    x.iter_mut().for_each(|x| *x = x.wrapping_add(OFFSET & first));
    randomness.stream(MASK).add_to(&mut x);
    Step::open([Opening::sum(x)], move |[opened], supply| {
        let [mut masks, mut carries] = [MASK, CARRIES].map(|index| randomness.stream(index));
        let mut result = SecretWords::zeros(2 * opened.len());
        for (opened, result) in opened.chunks(CHUNK).zip(result.chunks_mut(2 * CHUNK)) {
            supply.fill(&mut carries, result)?;
            let masks = masks.take(opened.len());
            for ((result, &c), &r) in
                result.as_chunks_mut::<2>().0.iter_mut().zip(opened).zip(masks.iter())
            {
                let carry = u128::from(result[usize::from(c >> 63 == 0)]) << 64;
                let public = u128::from(c & first).wrapping_sub((OFFSET & first).into());
                *result = bytemuck::cast(Wide::new(carry).plus(public.wrapping_sub(r.into())));
            }
        }
        Ok(Step::Done(result))
    })
}

pub fn deal_widening(
    len: usize,
    randomness: &Randomness<'_>,
    corrections: &mut Corrections<'_>,
) -> Result<(), Error> {
    deal(len, randomness, corrections, u64::MAX, |sum| {
        [sum, sum.wrapping_add(1 << 63)].map(|sum| (sum >> 64) as u64)
    })
}

/// Divides by `2^bits`. Only the carry out of the low bits needs a message.
pub fn narrow(bits: u8, mut z: SecretWords, randomness: Randomness<'_>) -> Step<'_> {
    let low_bits = (1 << bits) - 1;
    let mut low = randomness.stream(MASK).take(z.len() / 2);
    let mut high = SecretWords::zeros(low.len());
    for ((low, high), z) in low.iter_mut().zip(high.iter_mut()).zip(Wide::all_mut(&mut z)) {
        let masked = z.plus((*low & low_bits).into()).get();
        (*low, *high) = (masked as u64 & low_bits, (masked >> bits) as u64);
    }
    let opening = Opening { route: Route::To(Host::Party(0)), ..Opening::sum(low) };
    Step::open([opening], move |[low], supply| {
        let mut carries = SecretWords::zeros(high.len());
        supply.fill(&mut randomness.stream(CARRIES), &mut carries)?;
        for ((high, &low), &carry) in high.iter_mut().zip(low.iter()).zip(carries.iter()) {
            *high = high.wrapping_add((low >> bits) & supply.first()).wrapping_sub(carry);
        }
        Ok(Step::Done(high))
    })
}

pub fn deal_narrowing(
    bits: u8,
    len: usize,
    randomness: &Randomness<'_>,
    corrections: &mut Corrections<'_>,
) -> Result<(), Error> {
    deal(len, randomness, corrections, (1 << bits) - 1, |sum| [(sum >> bits) as u64])
}

/// Shares the `carries` of each sum of the parties' masks, of which only the `used` bits count.
fn deal<const N: usize>(
    len: usize,
    randomness: &Randomness<'_>,
    corrections: &mut Corrections<'_>,
    used: u64,
    carries: impl Fn(u128) -> [u64; N],
) -> Result<(), Error> {
    let (mut masks, mut others) = (randomness.each(MASK), randomness.others(CARRIES));
    for len in chunks(len) {
        let (mut sums, mut dealt) = (SecretWords::zeros(2 * len), SecretWords::zeros(N * len));
        let sums = Wide::all_mut(&mut sums);
        for masks in &mut masks {
            sums.iter_mut()
                .zip(masks.take(len).iter())
                .for_each(|(sum, r)| *sum = sum.plus((r & used).into()));
        }
        dealt
            .as_chunks_mut()
            .0
            .iter_mut()
            .zip(sums)
            .for_each(|(dealt, sum)| *dealt = carries(sum.get()));
        corrections.share(&mut others, &mut dealt)?;
    }
    Ok(())
}
