//! Division by a public integer, as in `hushsum_core::mpc::Truncation`, a chunk at a time.

use hushsum_core::mpc::Divisor;
use hushsum_core::ring::Element;

use super::{CHUNK, Corrections, Randomness, Step, Supply, chunks};
use crate::kernel::SecretWords;
use crate::mpc::Error;
use crate::mpc::exchange::Opening;

const MASK: u32 = 0;
const QUOTIENTS: u32 = 1;

pub fn divide<'a>(
    divisor: Divisor,
    mut x: SecretWords,
    randomness: Randomness<'a>,
    supply: &Supply<'a>,
) -> Step<'a> {
    let is_first = supply.seat.is_first();
    if is_first {
        x.iter_mut().for_each(|x| *x = x.wrapping_add(Divisor::offset::<u64>().word()));
    }
    randomness.stream(MASK).add_to(&mut x);
    Step::open([Opening::sum(x)], move |[mut opened], supply| {
        let mut stream = randomness.stream(QUOTIENTS);
        let mut quotients = SecretWords::zeros(2 * opened.len().min(CHUNK));
        for opened in opened.chunks_mut(CHUNK) {
            supply.fill(&mut stream, &mut quotients[..2 * opened.len()])?;
            for (word, pair) in opened.iter_mut().zip(quotients.as_chunks().0) {
                *word =
                    divisor.combine(is_first, Element::new(*word), pair.map(Element::new)).word();
            }
        }
        Ok(Step::Done(opened))
    })
}

pub fn deal(
    divisor: Divisor,
    len: usize,
    randomness: &Randomness<'_>,
    corrections: &mut Corrections<'_>,
) -> Result<(), Error> {
    let (mut masks, mut others) = (randomness.stream(MASK), randomness.others(QUOTIENTS));
    let mut quotients = SecretWords::zeros(2 * len.min(CHUNK));
    for len in chunks(len) {
        for (pair, &r) in quotients.as_chunks_mut().0.iter_mut().zip(masks.take(len).iter()) {
            *pair = divisor.quotients(Element::new(r)).map(Element::word);
        }
        corrections.share(&mut others, &mut quotients[..2 * len])?;
    }
    Ok(())
}
