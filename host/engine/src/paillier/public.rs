//! The public key: signed words as plaintexts, and their encryption.

use std::fmt;
use std::sync::{Arc, OnceLock};

use crypto_bigint::modular::{BoxedMontyForm, BoxedMontyParams};
use crypto_bigint::{BoxedUint, Choice, ConcatenatingMul, CtEq, Limb, Odd, RandomBits};
use hushsum_core::wire::Digest;
use rand::CryptoRng;
use zeroize::Zeroizing;

use super::table::Table;
use super::{Ciphertext, Error, KEY_BITS};

/// A plaintext keeps this many bits free. So plain sums of fewer than 2^64 cannot wrap the modulus, and
/// what another key encrypted is taken for a number once in 2^64 times.
const FREE_BITS: u32 = 64;

pub(super) type Secret = Zeroizing<BoxedUint>;

/// The key under which anyone can encrypt and add. Clones share it.
#[derive(Clone)]
pub struct PublicKey(Arc<Modulus>);

struct Modulus {
    n: Odd<BoxedUint>,
    square: BoxedMontyParams,
    table: OnceLock<Table>,
}

impl PublicKey {
    /// The key whose modulus has these little-endian `bytes`.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let len = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        let unused = bytes[..len].last().map_or(0, |byte| byte.leading_zeros());
        let bits = u32::try_from(len).map_or(u32::MAX, |len| len.saturating_mul(8)) - unused;
        if !KEY_BITS.contains(&bits) {
            return Err(Error::KeySize(bits));
        }
        let n = BoxedUint::from_le_slice_vartime(&bytes[..len]);
        let n: Odd<_> = n.into_odd().into_option().ok_or(Error::BadKey)?;
        let square = BoxedMontyParams::new_vartime(square(&n));
        Ok(Self(Arc::new(Modulus { n, square, table: OnceLock::new() })))
    }

    /// The modulus, little-endian and without zeros at the end.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.n().to_le_bytes_trimmed_vartime().into()
    }

    /// The size of the modulus.
    pub fn bits(&self) -> u32 {
        self.n().bit_width_vartime()
    }

    /// The SHA-256 of [its bytes](Self::to_bytes), in hexadecimal.
    pub fn fingerprint(&self) -> String {
        Digest::of(&self.to_bytes()).to_string()
    }

    /// Encrypts one integer.
    pub fn encrypt(&self, value: i128, rng: &mut impl CryptoRng) -> Ciphertext {
        self.encrypt_word(&*Zeroizing::new(value.to_le_bytes()), rng)
    }

    /// Encrypts one little-endian signed word, of at most [`capacity`](Self::capacity) bytes.
    pub(super) fn encrypt_word(&self, word: &[u8], rng: &mut impl CryptoRng) -> Ciphertext {
        let plaintext = self.plaintext(word, &sign_of_word(word.len()));
        Ciphertext::unchecked(self, self.encrypt_slowly(&plaintext, rng))
    }

    /// `(1 + m * n) * r^n`
    pub(super) fn encrypt_slowly(
        &self,
        plaintext: &BoxedUint,
        rng: &mut impl CryptoRng,
    ) -> BoxedUint {
        let hidden = Zeroizing::new(self.random_unit(rng).pow(self.n()));
        // Montgomery's factor is in only one of the two, so the product is a plain number.
        (&*self.unhidden(plaintext) * &*hidden).as_montgomery().clone()
    }

    /// `1 + m * n`, as if it were in Montgomery's form.
    pub(super) fn unhidden(&self, plaintext: &BoxedUint) -> Zeroizing<BoxedMontyForm> {
        let mut value = plaintext.concatenating_mul(self.n().as_ref());
        value.wrapping_add_assign(Limb::ONE);
        Zeroizing::new(BoxedMontyForm::from_montgomery(value, self.square()))
    }

    /// It is so long that its remainder modulo `n`, which is all that counts, is as good as uniform.
    pub(super) fn random_unit(&self, rng: &mut impl CryptoRng) -> Zeroizing<BoxedMontyForm> {
        let (bits, precision) = (2 * self.bits() - 2, self.square().bits_precision());
        let random = BoxedUint::random_bits_with_precision(rng, bits, precision);
        Zeroizing::new(BoxedMontyForm::new(random, self.square()))
    }

    /// The bytes of words in one plaintext: a multiple of 8, so that no word lies in two.
    pub(super) fn capacity(&self) -> usize {
        8 * ((self.bits() - 1 - FREE_BITS) / 64) as usize
    }

    /// The number in which each signed word of `words` stands at its place. `signs` has their top
    /// bits set: flipping that bit adds its value to a word, and so makes it unsigned.
    pub(super) fn plaintext(&self, words: &[u8], signs: &[u8]) -> Secret {
        let signs = self.read(signs);
        let unsigned = Zeroizing::new(Zeroizing::new(self.read(words)).bitxor(&signs));
        Zeroizing::new(unsigned.sub_mod(&signs, self.n().as_nz_ref()))
    }

    /// The way back from [`plaintext`](Self::plaintext). Returns whether there are such `words`.
    pub(super) fn words(&self, plaintext: &BoxedUint, signs: &[u8], words: &mut [u8]) -> Choice {
        let signs = self.read(signs);
        let unsigned = Zeroizing::new(plaintext.add_mod(&signs, self.n().as_nz_ref()));
        let bytes = Zeroizing::new(Zeroizing::new(unsigned.bitxor(&signs)).to_le_bytes());
        let (inside, beyond) = bytes.split_at(words.len());
        words.copy_from_slice(inside);
        beyond.iter().fold(0, |bits, byte| bits | byte).ct_eq(&0)
    }

    fn read(&self, bytes: &[u8]) -> BoxedUint {
        BoxedUint::from_le_slice_truncated(bytes, self.n().bits_precision())
    }

    pub(super) fn n(&self) -> &Odd<BoxedUint> {
        &self.0.n
    }

    pub(super) fn square(&self) -> &BoxedMontyParams {
        &self.0.square
    }

    pub(super) fn table(&self) -> &OnceLock<Table> {
        &self.0.table
    }
}

pub(super) fn square(odd: &Odd<BoxedUint>) -> Odd<BoxedUint> {
    let square = odd.as_ref().concatenating_mul(odd.as_ref());
    square.into_odd().expect("an odd number's square is odd")
}

/// The `signs` of a single word of `len` bytes.
pub(super) fn sign_of_word(len: usize) -> Vec<u8> {
    (1..=len).map(|place| if place == len { 0x80 } else { 0 }).collect()
}

impl PartialEq for PublicKey {
    fn eq(&self, other: &Self) -> bool {
        self.n() == other.n()
    }
}

impl Eq for PublicKey {}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PublicKey({}, {} bits)", self.fingerprint(), self.bits())
    }
}
