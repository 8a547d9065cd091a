//! Fast encryption, after Damgård, Jurik and Nielsen (2010).
//!
//! In place of `r^n`, a ciphertext is hidden by `(h^n)^a`. The base `h = -x^2` is drawn once, and `a` is
//! fresh and half as long as `n`. With a table of the base's powers, that takes no squaring.

use crypto_bigint::modular::BoxedMontyForm;
use crypto_bigint::{BoxedUint, CtEq, CtSelect, MontyForm, MontyMultiplier, Word};
use rand::CryptoRng;
use zeroize::Zeroizing;

use super::PublicKey;
use super::public::Secret;
use crate::kernel::Kernels;

/// The bits in a digit of the exponent. A row must be read whole, which for longer ones costs more
/// than the products that they save.
const DIGIT_BITS: u32 = 6;

/// Row `i` has the base to the power of `digit * 64^i`, for each digit. It is public.
pub struct Table(pub(super) Vec<Vec<BoxedMontyForm>>);

impl Table {
    /// It costs as much as this many slow encryptions.
    pub const COST: usize = 6;

    pub const BATCH: usize = 8;

    pub fn new(key: &PublicKey, kernels: &Kernels) -> Self {
        let base = key.random_unit(&mut rand::rng()).square().neg().pow(key.n());
        let shifted = |base: &BoxedMontyForm| (0..DIGIT_BITS).fold(base.clone(), |x, _| x.square());
        let bases = std::iter::successors(Some(base), |base| Some(shifted(base)));
        let rows = key.bits().div_ceil(2).div_ceil(DIGIT_BITS) as usize;
        Self(kernels.on_all_cores(bases.take(rows), |base| {
            let one = BoxedMontyForm::one(key.square());
            let powers = std::iter::successors(Some(one), |power| Some(power * &base));
            powers.take(1 << DIGIT_BITS).collect()
        }))
    }

    /// A row is fetched from memory once for all `plaintexts`, so give a [`BATCH`](Self::BATCH).
    pub fn encrypt(
        &self,
        key: &PublicKey,
        plaintexts: &[Secret],
        rng: &mut impl CryptoRng,
    ) -> Vec<BoxedUint> {
        let mut digits = Zeroizing::new(vec![0; self.0.len() * plaintexts.len()]);
        rng.fill_bytes(&mut digits);
        let mut multiplier = <BoxedMontyForm as MontyForm>::Multiplier::from(key.square());
        let mut products =
            Vec::from_iter(plaintexts.iter().map(|plaintext| key.unhidden(plaintext)));
        let mut power = Zeroizing::new(BoxedMontyForm::one(key.square()));
        for (row, digits) in self.0.iter().zip(digits.chunks(plaintexts.len())) {
            for (product, digit) in products.iter_mut().zip(digits) {
                look_up(row, digit % (1 << DIGIT_BITS), power.as_montgomery_mut().as_mut_words());
                multiplier.mul_assign(product, &power);
            }
        }
        products.iter().map(|product| product.as_montgomery().clone()).collect()
    }
}

/// Reads every entry. Masks, unlike `ct_assign`, let the compiler use SIMD.
fn look_up(row: &[BoxedMontyForm], digit: u8, found: &mut [Word]) {
    found.fill(0);
    for (entry, index) in row.iter().zip(0u8..) {
        let mask = Word::ct_select(&0, &Word::MAX, index.ct_eq(&digit));
        for (found, word) in found.iter_mut().zip(entry.as_montgomery().as_words()) {
            *found |= word & mask;
        }
    }
}
