//! All that firmware does for one fixed-point matrix product as the first of two parties.
//! CI builds it for Cortex-M0, and checks that it needs no floating point and no allocator.

#![cfg_attr(target_os = "none", no_std)]

use core::num::NonZeroU64;

use hushsum_core::Error;
use hushsum_core::mpc::{Divisor, Product, Seat, Tape, Triple, Truncation, open};
use hushsum_core::ring::Element;

/// A share of a 3 by 3 matrix.
pub type Matrix = [Element<u64>; 9];

const ONE: NonZeroU64 = NonZeroU64::new(1 << 16).unwrap();

/// Multiplies two shared matrices. `swap` sends an opening, and overwrites it with the other party's.
pub fn multiply(
    tape: &mut Tape,
    [x, y]: [&Matrix; 2],
    swap: &mut dyn FnMut(&mut [u8]),
) -> Result<Matrix, Error> {
    let (seat, mut z) = (Seat::new(0, 2)?, Matrix::default());
    let mut exchange = |opening: &mut [u8]| {
        let theirs = &mut [0; 2 * size_of::<Matrix>()][..opening.len()];
        theirs.copy_from_slice(opening);
        swap(theirs);
        open::<u64>(opening, theirs)
    };

    let product = Product::Matrix { rows: 3, inner: 3, columns: 3 };
    let opening = &mut [0; 2 * size_of::<Matrix>()];
    let triple = Triple::new(tape.draw()?, seat, product).mask(x, y, opening)?;
    exchange(opening)?;
    triple.combine(opening, &[], &mut z)?;

    let opening = &mut [0; size_of::<Matrix>()];
    let truncation = Truncation::new(tape.draw()?, seat, Divisor::new(ONE)).mask(&z, opening)?;
    exchange(opening)?;
    truncation.combine(opening, &[], &mut z)?;
    Ok(z)
}
