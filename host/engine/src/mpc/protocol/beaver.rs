//! Beaver's product, as in `hushsum_core::mpc::Triple`, for any bilinear map and any size.

use super::{CHUNK, Corrections, Randomness, Step, chunks};
use crate::kernel::SecretWords;
use crate::mpc::Error;
use crate::mpc::algebra::Product;
use crate::mpc::exchange::Opening;

const A: u32 = 0;
const B: u32 = 1;
const C: u32 = 2;

/// Opens `e = x - a` and `f = y - b`; then `x * y = c + e * (b + f) + a * f`. The masks are not
/// kept but expanded again, each into memory that has just become free.
pub fn multiply<'a>(
    product: &'a Product,
    mut x: SecretWords,
    mut y: SecretWords,
    randomness: Randomness<'a>,
) -> Step<'a> {
    randomness.stream(A).subtract_from(&mut x);
    randomness.stream(B).subtract_from(&mut y);
    Step::open([Opening::sum(x), Opening::sum(y)], move |[mut e, f], supply| {
        let mut z = SecretWords::zeros(product.lengths()[2]);
        let mut factor =
            if supply.seat.is_first() { f.clone() } else { SecretWords::zeros(f.len()) };
        randomness.stream(B).add_to(&mut factor);
        product.add(supply.multiplier, &e, &factor, &mut z)?;
        drop(factor);
        randomness.stream(A).fill(&mut e);
        product.add(supply.multiplier, &e, &f, &mut z)?;

        // This comes last, so that the dealer multiplies while the parties do.
        let (mut stream, mut c) = (randomness.stream(C), SecretWords::zeros(z.len().min(CHUNK)));
        for z in z.chunks_mut(CHUNK) {
            supply.fill(&mut stream, &mut c[..z.len()])?;
            z.iter_mut().zip(c.iter()).for_each(|(z, &c)| *z = z.wrapping_add(c));
        }
        Ok(Step::Done(z))
    })
}

/// Opens `e = x - a`; then `x^2 = c + e * (2a + e)`.
pub fn square(mut x: SecretWords, randomness: Randomness<'_>) -> Step<'_> {
    randomness.stream(A).subtract_from(&mut x);
    Step::open([Opening::sum(x)], move |[mut opened], supply| {
        let [mut a_stream, mut c_stream] = [A, C].map(|index| randomness.stream(index));
        let (mut c, first) = (SecretWords::zeros(opened.len().min(CHUNK)), supply.first());
        for opened in opened.chunks_mut(CHUNK) {
            supply.fill(&mut c_stream, &mut c[..opened.len()])?;
            let a = a_stream.take(opened.len());
            for ((e, &a), &c) in opened.iter_mut().zip(a.iter()).zip(c.iter()) {
                *e = e.wrapping_mul((a << 1).wrapping_add(*e & first)).wrapping_add(c);
            }
        }
        Ok(Step::Done(opened))
    })
}

pub fn deal_product(
    product: &Product,
    randomness: &Randomness<'_>,
    corrections: &mut Corrections<'_>,
) -> Result<(), Error> {
    let [x_len, y_len, len] = product.lengths();
    let mut c = SecretWords::zeros(len);
    let (a, b) = (randomness.stream(A).take(x_len), randomness.stream(B).take(y_len));
    product.add(corrections.multiplier, &a, &b, &mut c)?;
    drop((a, b));
    Ok(corrections.share(&mut randomness.others(C), &mut c)?)
}

pub fn deal_square(
    len: usize,
    randomness: &Randomness<'_>,
    corrections: &mut Corrections<'_>,
) -> Result<(), Error> {
    let (mut masks, mut others) = (randomness.stream(A), randomness.others(C));
    for len in chunks(len) {
        let mut squares = masks.take(len);
        squares.iter_mut().for_each(|a| *a = a.wrapping_mul(*a));
        corrections.share(&mut others, &mut squares)?;
    }
    Ok(())
}
