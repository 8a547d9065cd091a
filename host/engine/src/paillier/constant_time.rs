//! Paillier under Valgrind, with the primes, the words and all randomness marked as secret.

use std::convert::Infallible;
use std::hint::black_box;

use crypto_bigint::BoxedUint;
use rand::{Rng, TryCryptoRng, TryRng};
use zeroize::Zeroizing;

use super::half::{Half, Moduli, plaintext};
use super::public::sign_of_word;
use super::table::Table;
use super::{PrivateKey, primes};
use crate::kernel::Kernels;
use crate::kernel::valgrind::{errors_in, expect_valgrind, mark_secret, secret};

struct SecretRng;

impl TryRng for SecretRng {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok(secret(rand::rng().next_u32(), 1)[0])
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok(secret(rand::rng().next_u64(), 1)[0])
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        rand::rng().fill_bytes(bytes);
        mark_secret(bytes);
        Ok(())
    }
}

impl TryCryptoRng for SecretRng {}

#[test]
#[ignore = "needs Valgrind and a release build: .ci/run constant-time"]
fn valgrind_finds_no_use_of_a_secret_in_paillier() {
    expect_valgrind();
    let private =
        PrivateKey::from_json(include_str!("../../../tests/files/paillier/key.json")).unwrap();
    let (key, signs) = (private.public(), sign_of_word(16));
    let (table, ciphertext) =
        (Table::new(key, &Kernels::on_one_core()), key.encrypt(5, &mut rand::rng()));
    let [p, q] = private.expose().map(|bytes| {
        let mut prime = BoxedUint::from_be_slice_vartime(&bytes);
        mark_secret(prime.as_mut_words());
        prime.as_mut_words()[0] |= 1;
        Zeroizing::new(prime.into_odd().unwrap())
    });
    // Not counted: the crate divides here, and asserts that the divisor's length is in range.
    let [of_p, of_q] = [&p, &q].map(|prime| Moduli::of(prime));

    let encrypting = errors_in(|| {
        let plaintext = key.plaintext(&secret(1, 16), &signs);
        black_box(key.encrypt_slowly(&plaintext, &mut SecretRng));
        black_box(table.encrypt(key, &[plaintext], &mut SecretRng));
    });
    let making_a_key = errors_in(|| {
        black_box((
            primes::are_coprime(&p, &q),
            primes::passes_euler_test(&of_p.prime, &mut SecretRng),
        ));
    });
    let decrypting = errors_in(|| {
        let (halves, mut words) = ([Half::new(of_p, &q).0, Half::new(of_q, &p).0], [0; 16]);
        let (plaintext, is_unit) = plaintext(&halves, key, &ciphertext.value);
        black_box((is_unit, key.words(&plaintext, &signs, &mut words), words));
    });
    assert_eq!([encrypting, making_a_key, decrypting], [0; 3]);
    assert_ne!(errors_in(|| _ = black_box(p.to_string_radix_vartime(10))), 0, "a planted leak");
}
