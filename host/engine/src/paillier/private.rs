//! The private key.

use std::fmt;

use crypto_bigint::{BoxedUint, Choice, ConcatenatingMul};
use rand::CryptoRng;
use zeroize::Zeroizing;

use super::half::{Half, Moduli, plaintext};
use super::primes::{self, Prime};
use super::public::sign_of_word;
use super::{Ciphertext, Error, KEY_BITS, PublicKey};

/// The key that decrypts.
#[derive(Clone)]
pub struct PrivateKey {
    public: PublicKey,
    halves: [Half; 2],
}

impl PrivateKey {
    /// A fresh key with a modulus of [so many](KEY_BITS) `bits`.
    pub fn generate(bits: u32, rng: &mut impl CryptoRng) -> Result<Self, Error> {
        if !KEY_BITS.contains(&bits) {
            return Err(Error::KeySize(bits));
        }
        let half = |prime: &Prime| {
            Zeroizing::new(prime.wrapping_shr_vartime(1).into_odd().expect("it is 3 modulo 4"))
        };
        loop {
            let [p, q] = [bits / 2, bits.div_ceil(2)].map(|bits| primes::random(bits, rng));
            // The case for the table's short exponents wants gcd(p - 1, q - 1) = 2. Both are drawn again,
            // or the number of tries would tell of the one that stayed.
            if primes::are_coprime(&half(&q), &half(&p)).to_bool() {
                let [p, q] = [p, q].map(|prime| Zeroizing::new(prime.to_le_bytes()));
                return Self::from_primes(&p, &q);
            }
        }
    }

    /// The key whose primes have these little-endian bytes. Wiping those is up to the caller.
    pub fn from_primes(p: &[u8], q: &[u8]) -> Result<Self, Error> {
        let bits = u32::try_from(8 * p.len().max(q.len())).unwrap_or(u32::MAX);
        if bits > *KEY_BITS.end() {
            return Err(Error::KeySize(bits.saturating_mul(2)));
        }
        let [p, q] = [p, q].map(|bytes| BoxedUint::from_le_slice_truncated(bytes, bits));
        let public = PublicKey::from_bytes(&p.concatenating_mul(&q).to_le_bytes())?;
        let [p, q] =
            [p, q].map(|odd| Zeroizing::new(odd.into_odd().expect("their product is odd")));
        let [(first, is_first_sound), (second, is_second_sound)] =
            [Half::new(Moduli::of(&p), &q), Half::new(Moduli::of(&q), &p)];
        let is_sound = (is_first_sound & is_second_sound).to_bool();
        is_sound.then_some(Self { public, halves: [first, second] }).ok_or(Error::BadKey)
    }

    /// The public half.
    pub fn public(&self) -> &PublicKey {
        &self.public
    }

    /// Decrypts one integer. A sum that does not fit is an error.
    pub fn decrypt(&self, ciphertext: &Ciphertext) -> Result<i128, Error> {
        let mut word = Zeroizing::new([0; _]);
        self.decrypt_word(ciphertext, &mut *word).map(|()| i128::from_le_bytes(*word))
    }

    pub(super) fn decrypt_word(
        &self,
        ciphertext: &Ciphertext,
        word: &mut [u8],
    ) -> Result<(), Error> {
        match *ciphertext.key() == self.public {
            true => self.decrypt_words(&ciphertext.value, &sign_of_word(word.len()), word),
            false => Err(Error::OtherKey),
        }
    }

    pub(super) fn decrypt_words(
        &self,
        ciphertext: &BoxedUint,
        signs: &[u8],
        words: &mut [u8],
    ) -> Result<(), Error> {
        let (plaintext, is_unit) = plaintext(&self.halves, &self.public, ciphertext);
        match [is_unit, self.public.words(&plaintext, signs, words)].map(Choice::to_bool) {
            [false, _] => Err(Error::BadCiphertext),
            [_, false] => Err(Error::Overflow),
            _ => Ok(()),
        }
    }

    /// The primes' big-endian bytes.
    pub(super) fn expose(&self) -> [Zeroizing<Box<[u8]>>; 2] {
        self.halves.each_ref().map(|half| Zeroizing::new(half.prime().to_be_bytes()))
    }
}

impl fmt::Debug for PrivateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PrivateKey(of {})", self.public.fingerprint())
    }
}
