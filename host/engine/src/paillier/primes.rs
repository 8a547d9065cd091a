//! Primes, found in constant time.
//!
//! A sieve would step from one random start, and its timing tell of the prime that it ends at. Here
//! each candidate is drawn afresh, so those that are thrown away say nothing of the one that is kept.

use crypto_bigint::modular::{BoxedMontyForm, BoxedMontyParams};
use crypto_bigint::{BitOps, BoxedUint, Choice, Limb, Odd, RandomBits, Resize};
use rand::CryptoRng;
use zeroize::Zeroizing;

/// FIPS 186-5 asks for 4 or 5 on random candidates of these sizes.
const MILLER_RABIN_ROUNDS: usize = 16;

pub type Prime = Zeroizing<Odd<BoxedUint>>;

/// A prime that is 3 modulo 4. Its two top bits are set, so that a product has all the bits of both.
pub fn random(bits: u32, rng: &mut impl CryptoRng) -> Prime {
    let small_primes = primorial(bits);
    loop {
        let mut candidate = BoxedUint::random_bits(rng, bits);
        [0, 1, bits - 2, bits - 1].into_iter().for_each(|bit| candidate.set_bit_vartime(bit, true));
        let candidate = Zeroizing::new(candidate.into_odd().expect("its lowest bit is set"));
        if !are_coprime(&candidate, &small_primes).to_bool() {
            continue;
        }
        let modulus = BoxedMontyParams::new(Odd::clone(&candidate));
        if (0..MILLER_RABIN_ROUNDS).all(|_| passes_euler_test(&modulus, rng).to_bool()) {
            return candidate;
        }
    }
}

/// The crate's `gcd` has assertions on its operands, which its inversion has not. `other` is no longer.
pub fn are_coprime(odd: &Odd<BoxedUint>, other: &BoxedUint) -> Choice {
    let other = Zeroizing::new(other.resize_unchecked(odd.bits_precision()));
    other.invert_odd_mod(odd).is_some()
}

/// Whether `a^((p - 1) / 2)` is 1 or -1, for a random `a`. Every prime passes, and for a number that
/// is 3 modulo 4 this is a whole round of Miller and Rabin's test.
pub fn passes_euler_test(modulus: &BoxedMontyParams, rng: &mut impl CryptoRng) -> Choice {
    let candidate = modulus.modulus();
    let base = BoxedUint::random_bits(rng, candidate.bits_precision());
    let half = Zeroizing::new(candidate.as_ref().wrapping_shr_vartime(1));
    let power = Zeroizing::new(BoxedMontyForm::new(base, modulus).pow(&half));
    let is_one = |value: &BoxedMontyForm| Zeroizing::new(value.retrieve()).is_one();
    is_one(&power) | is_one(&Zeroizing::new(power.neg()))
}

/// The product of as many small odd primes as fit `bits`.
pub fn primorial(bits: u32) -> BoxedUint {
    let is_prime = |odd: &u32| (3..=odd.isqrt()).all(|divisor| !odd.is_multiple_of(divisor));
    let mut product = BoxedUint::one_with_precision(bits);
    for prime in (3..).step_by(2).filter(is_prime) {
        match product.checked_mul(Limb::from(prime)).into_option() {
            Some(larger) => product = larger,
            None => break,
        }
    }
    product
}
