//! What a wrong answer would not show: that ciphertexts are hidden, and that keys have their form. The
//! judge is num-bigint.

use std::collections::HashSet;

use crypto_bigint::BoxedUint;
use crypto_bigint::modular::BoxedMontyParams;
use hushsum_core::ring::Ring;
use num_bigint::BigUint;
use rand::rngs::ChaCha20Rng;
use rand::{Rng, SeedableRng};

use super::public::sign_of_word;
use super::table::Table;
use super::{Packing, PrivateKey, primes};
use crate::kernel::Kernels;

fn big(value: &BoxedUint) -> BigUint {
    BigUint::from_bytes_le(&value.to_le_bytes())
}

fn key(bits: u32, seed: u64) -> (PrivateKey, [BigUint; 2]) {
    let key = PrivateKey::generate(bits, &mut ChaCha20Rng::seed_from_u64(seed)).unwrap();
    let primes = key.expose().map(|bytes| BigUint::from_bytes_be(&bytes));
    (key, primes)
}

#[test]
fn a_key_has_its_size_and_primes_of_the_form_that_short_exponents_need() {
    for (bits, seed) in [(2048, 0), (2048, 1), (2048, 2), (2049, 3), (2111, 4), (3072, 5)] {
        let (key, [p, q]) = key(bits, seed);
        assert_eq!(((&p * &q).bits(), key.public().bits()), (bits.into(), bits));
        for prime in [&p, &q] {
            assert_eq!(prime % 4u8, 3u8.into());
            assert_eq!(BigUint::from(2u8).modpow(&(prime - 1u8), prime), 1u8.into());
        }
        assert!((p >> 1u8).modinv(&(q >> 1u8)).is_some(), "gcd(p - 1, q - 1) is 2");
    }
}

#[test]
fn the_test_of_primes_sees_through_a_carmichael_number() {
    let rng = &mut ChaCha20Rng::seed_from_u64(0);
    let mut passes = |number: u64| {
        let odd = BoxedMontyParams::new(BoxedUint::from(number).into_odd().unwrap());
        (0..400).filter(|_| primes::passes_euler_test(&odd, rng).to_bool()).count()
    };
    assert_eq!(passes((1 << 61) - 1), 400);
    // 151 * 751 * 28351 passes Fermat's test with almost every base, and this with a quarter.
    assert!((60..140).contains(&passes(3_215_031_751)));
}

#[test]
fn the_table_hides_a_plaintext_by_its_base_to_a_fresh_exponent_of_half_the_length() {
    let (private, [p, q]) = key(2048, 0);
    let (key, n) = (private.public(), &p * &q);
    let (table, square) = (Table::new(key, &Kernels::default()), &n * &n);
    let base = big(&table.0[0][1].retrieve());
    // The base is an n-th power, of a number that is a square modulo neither prime.
    assert_eq!(base.modpow(&((&p - 1u8) * (&q - 1u8)), &square), 1u8.into());
    assert!([&p, &q].iter().all(|&prime| base.modpow(&(prime >> 1u8), prime) == prime - 1u8));
    assert_ne!(base, big(&Table::new(key, &Kernels::default()).0[0][1].retrieve()));

    let mut digits = [[0; 3]; 1024usize.div_ceil(6)];
    ChaCha20Rng::seed_from_u64(0).fill_bytes(digits.as_flattened_mut());
    let plaintexts = [77; 3].map(|value| key.plaintext(&[value], &sign_of_word(1)));
    let found = table.encrypt(key, &plaintexts, &mut ChaCha20Rng::seed_from_u64(0));
    let expected = [0, 1, 2].map(|index| {
        let exponent = BigUint::from_radix_le(&digits.map(|row| row[index] % 64), 64).unwrap();
        (&n * 77u8 + 1u8) * base.modpow(&exponent, &square) % &square
    });
    assert_eq!(Vec::from_iter(found.iter().map(big)), expected);
}

#[test]
fn equal_words_never_give_equal_ciphertexts_with_or_without_the_table() {
    let (key, kernels) = (key(2048, 0).0.public().clone(), Kernels::default());
    for (count, has_table) in [(2, false), (20, true)] {
        let packing = Packing::new(key.clone(), vec![(Ring::Z64, 240 * count as usize)], 0);
        let twice =
            [(); 2].map(|()| packing.encrypt(&vec![0; 240 * count as usize], &kernels)).concat();
        assert_eq!(HashSet::<_>::from_iter(twice.chunks(512)).len(), 2 * count as usize);
        assert_eq!(key.table().get().is_some(), has_table);
    }
}
