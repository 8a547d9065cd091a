//! What can be done with a ciphertext without the private key. All of it is public.

use std::fmt;

use crypto_bigint::modular::BoxedMontyForm;
use crypto_bigint::{BoxedUint, Gcd};

use super::{Error, PublicKey};

/// An encrypted integer, with its key.
#[derive(Clone, PartialEq, Eq)]
pub struct Ciphertext {
    key: PublicKey,
    pub(super) value: BoxedUint,
}

impl Ciphertext {
    /// Reads a ciphertext of `key` from little-endian `bytes`. One of another key may be in range too,
    /// and is then found out only when it is decrypted.
    pub fn from_bytes(key: &PublicKey, bytes: &[u8]) -> Result<Self, Error> {
        let value = key.valid_ciphertext(bytes)?;
        let is_unit = value.rem_vartime(key.n().as_nz_ref()).gcd_vartime(key.n().as_ref()).is_one();
        is_unit.to_bool().then(|| Self::unchecked(key, value)).ok_or(Error::BadCiphertext)
    }

    pub(super) fn unchecked(key: &PublicKey, value: BoxedUint) -> Self {
        Self { key: key.clone(), value }
    }

    /// Its little-endian bytes, of which every ciphertext of a key has as many.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.value.to_le_bytes().into()
    }

    /// The key that it is under.
    pub fn key(&self) -> &PublicKey {
        &self.key
    }

    /// The encryption of the sum.
    pub fn add(&self, other: &Self) -> Result<Self, Error> {
        let sum = || self.key.add(self.value.clone(), other.value.clone());
        (self.key == other.key).then(|| Self::unchecked(&self.key, sum())).ok_or(Error::OtherKey)
    }

    /// The encryption of the product with a public `factor`. Whoever sees both ciphertexts can test a
    /// guess of it, unless an encryption of 0 is added.
    pub fn multiply(&self, factor: i64) -> Self {
        let mut power = self.power(&factor.unsigned_abs().into());
        if factor < 0 {
            // Only a modulus with small factors makes one without an inverse, and that never decrypts.
            power = power.invert_vartime().into_option().unwrap_or(power);
        }
        Self::unchecked(&self.key, power.retrieve())
    }

    /// The encryption of the product with `2^bits`.
    pub(super) fn shift(&self, bits: u32) -> Self {
        let factor = BoxedUint::one_with_precision(bits + 1).shl(bits);
        Self::unchecked(&self.key, self.power(&factor).retrieve())
    }

    fn power(&self, exponent: &BoxedUint) -> BoxedMontyForm {
        BoxedMontyForm::new(self.value.clone(), self.key.square()).pow(exponent)
    }
}

impl PublicKey {
    pub(super) fn ciphertext_len(&self) -> usize {
        self.square().bits_precision() as usize / 8
    }

    /// Two multiples of `n` would turn any sum into zero. Only the key's owner can find another
    /// number that is no unit, so a round spares itself the search for a common factor.
    pub(super) fn valid_ciphertext(&self, bytes: &[u8]) -> Result<BoxedUint, Error> {
        let value = BoxedUint::from_le_slice(bytes, self.square().bits_precision()).ok();
        let is_valid = |value: &BoxedUint| {
            value < self.square().modulus().as_ref()
                && value.rem_vartime(self.n().as_nz_ref()).is_nonzero().to_bool()
        };
        value.filter(is_valid).ok_or(Error::BadCiphertext)
    }

    pub(super) fn add(&self, a: BoxedUint, b: BoxedUint) -> BoxedUint {
        // Montgomery's factor is in only one of the two, so the product is a plain number.
        let a = BoxedMontyForm::from_montgomery(a, self.square());
        (a * BoxedMontyForm::new(b, self.square())).to_montgomery()
    }
}

impl fmt::Debug for Ciphertext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Ciphertext(under {})", self.key.fingerprint())
    }
}
