//! `hushsum_dealer`

use hushsum_core::mpc::{Draw, Seat, Tape, Triple, Truncation};
use hushsum_core::{Error, MAX_PARTIES};

use crate::context::{self, Context};
use crate::party::{self, expect_length, hushsum_product};
use crate::result::{Outcome, hushsum_result, run};
use crate::share::{self, bytes_mut, hushsum_seed};

/// The context of the dealer in one run. It sees no input, and must collude with no party.
#[repr(C)]
pub struct hushsum_dealer {
    opaque: [usize; 40],
}

pub(crate) struct Dealer {
    tapes: [Tape; MAX_PARTIES],
    parties: usize,
}

impl Context for hushsum_dealer {
    type State = Dealer;
    const KIND: usize = 0x4853_6465;
}

/// Starts on one fresh seed for each of 2 to 4 parties. Send each its own, and never store them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_dealer_begin(
    dealer: *mut hushsum_dealer,
    seeds: *const hushsum_seed,
    parties: usize,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers.
    run(|| unsafe {
        context::clear(dealer)?;
        Seat::new(0, parties)?;
        context::begin(
            dealer,
            Dealer { tapes: share::seeds(seeds, parties)?.map(Tape::new), parties },
        )
    })
}

/// Writes the last party's correction for a product: a word for each value of the result.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_dealer_multiply(
    dealer: *mut hushsum_dealer,
    product: *const hushsum_product,
    correction: *mut u64,
    count: usize,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers.
    run(|| unsafe {
        context::with(dealer, |dealer| {
            let (product, correction) = (party::product(product)?, bytes_mut(correction, count)?);
            expect_length(count == product.lengths()[2])?;
            dealer.deal(&mut |draws| Triple::<u64>::deal(draws, product, correction))
        })
    })
}

/// Writes the last party's correction for a division: `count` words, two for each value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_dealer_divide(
    dealer: *mut hushsum_dealer,
    divisor: u64,
    correction: *mut u64,
    count: usize,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers.
    run(|| unsafe {
        context::with(dealer, |dealer| {
            let (divisor, correction) = (party::divisor(divisor)?, bytes_mut(correction, count)?);
            expect_length(count.is_multiple_of(2))?;
            dealer.deal(&mut |draws| Truncation::<u64>::deal(draws, divisor, correction))
        })
    })
}

/// Wipes the seeds.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_dealer_wipe(dealer: *mut hushsum_dealer) -> hushsum_result {
    // SAFETY: the caller vouches for its pointer.
    run(|| unsafe { context::clear(dealer) })
}

impl Dealer {
    fn deal(&mut self, deal: &mut dyn FnMut(&[Draw]) -> Result<(), Error>) -> Outcome {
        let [a, b, c, d] = &mut self.tapes;
        let draws = [a.draw()?, b.draw()?, c.draw()?, d.draw()?];
        Ok(deal(draws.get(..self.parties).ok_or(Error::Parties)?)?)
    }
}
